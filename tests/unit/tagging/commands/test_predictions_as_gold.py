"""The output of `padless predict`, as gold data and as the `predicted=` file of `evaluate`."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import refusal, run
from taggers import sample, sample_data, sample_export, tiny_module, write_columns, write_records

import padless
from padless import DataError, read
from padless.tagging.commands import predict as predict_command

EXPORT = sample_export("test")[:8]


def objects(record, start="start", end="end"):
    return [{start: a, end: b, "label": label} for a, b, label in record["label"]]


def regions(record):
    return [{"start": a, "end": b, "labels": [label]} for a, b, label in record["label"]]


FORMS = {
    "doccano": lambda r: r,
    "doccano objects": lambda r: {
        "text": r["text"],
        "entities": objects(r, "start_offset", "end_offset"),
    },
    "prodigy": lambda r: {
        "text": r["text"],
        "tokens": [{"text": word} for word in r["text"].split()],
        "spans": objects(r),
        "answer": "reject" if r["id"] == 2 else "accept",
    },
    "label studio": lambda r: {
        "data": {"text": r["text"]},
        "annotations": [{"result": [{"value": value} for value in regions(r)]}],
    },
    "json-min": lambda r: r | {"label": regions(r), "annotator": 1, "annotation_id": r["id"] + 1},
    "spacy pairs": lambda r: [r["text"], {"entities": r["label"]}],
    "span objects": lambda r: {"content": r["text"], "marks": objects(r), "tags": ["news"]},
}


def untrained(column="ner", **reading):
    module = tiny_module(sample_data(column))
    return padless.Tagger(replace(module.blueprint, reading=reading), module.network)


@pytest.fixture(scope="module")
def tagger():
    return untrained()


@pytest.fixture
def predict(tagger, tmp_path, monkeypatch):
    """Return a function that tags records, or the last output again, with an untrained model."""
    monkeypatch.chdir(tmp_path)

    def predict(records=None, *arguments, output="out.jsonl", model=tagger):
        monkeypatch.setattr(predict_command, "open_tagger", lambda arguments, threads: model)
        path = write_records(Path("gold"), records) if records else Path(output).rename("before")
        result = run("predict", "model=any", f"input={path}", f"output={output}", *arguments)
        assert result.code == 0, result.err
        return output

    return predict


def notices_for(path, *arguments):
    return run("inspect", f"input={path}", *arguments).err


def scores_of(*arguments):
    result = run("evaluate", *arguments, "output=scores.json")
    assert result.code == 0, result.err
    return json.loads(Path("scores.json").read_text())


@pytest.mark.parametrize("form", FORMS)
def test_annotations_are_the_gold_tags_and_predictions_the_predicted(form, predict, tagger):
    output = predict(list(map(FORMS[form], EXPORT)))
    gold = list(read("gold"))
    assert list(read(output)) == gold and "predictions are ignored" in notices_for(output)
    expected = padless.evaluate(tagger, "gold")
    assert padless.evaluate(tagger, output) == expected and expected["f1"] < 0.5
    for gold_file in ("gold", output):
        scores = scores_of(f"gold={gold_file}", f"predicted={output}")
        assert scores["per_type"] == expected["per_type"]
    assert list(read(predict())) == list(read(predict())) == gold  # tagged twice, and three times


def test_the_extra_columns_of_a_model_are_not_taken_for_annotations(predict):
    output = predict(list(map(FORMS["prodigy"], EXPORT)), model=untrained(["ner", "upos"]))
    assert list(read(output)) == list(read(predict())) == list(read("gold"))


@pytest.mark.parametrize("form", ["doccano", "doccano objects"])
@pytest.mark.parametrize("column", ["tags", "entities"])
def test_a_saved_tag_column_does_not_select_the_predictions(form, column, predict):
    model = untrained(tag_column=column, input_format="jsonl")
    output = predict(list(map(FORMS[form], EXPORT)))
    assert padless.evaluate(model, output) == padless.evaluate(model, "gold")


def test_tag_column_names_the_annotations_or_else_the_predictions(predict, tagger):
    output = predict(list(map(FORMS["doccano objects"], EXPORT)))
    for column in ("entities", "input_entities"):
        assert list(read(output, tag_column=column)) == list(read("gold"))
        assert "a model's predictions" not in notices_for(output, f"tag_column={column}")
    assert padless.evaluate(tagger, output, tag_column="tags")["accuracy"] == 1
    assert "a model's predictions" in notices_for(output, "tag_column=tags")


def test_annotations_are_found_far_down_and_in_output_that_follows_an_export(predict):
    records = [{"text": "No.", "label": []}] * 1001 + EXPORT
    assert list(read(predict(records))) == list(read("gold"))
    output = predict(list(map(FORMS["doccano objects"], EXPORT)))
    Path("both").write_text(Path("gold").read_text() + Path(output).read_text())
    assert list(read("both", tag_column="entities")) == list(read("gold")) * 2


def test_gold_tags_that_were_copied_to_the_output_are_read(predict):
    gold = sample("test", "ner")[:5]
    records = [{"text": "".join(s.tokens), "tokens": s.tokens, "tags": s.tags} for s in gold]
    assert list(read(predict(records, "input_format=spans"))) == gold


@pytest.mark.parametrize("form", ["doccano", "doccano objects", "prodigy", "label studio"])
def test_annotations_in_the_cells_of_a_table_are_refused(form, predict):
    output = predict(list(map(FORMS[form], EXPORT)), output="out.csv")
    with pytest.raises(DataError, match=r"table's cells.*tag_column=tags"):
        read(output)
    assert len(list(read(output, tag_column="tags"))) == len(EXPORT)


def test_annotations_that_came_from_the_cells_of_a_table_are_refused(predict):
    output = predict([r | {"label": json.dumps(regions(r))} for r in EXPORT])
    assert "table's cells" in refusal("inspect", f"input={output}")


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
@pytest.mark.parametrize("fields", [{}, {"label": []}, {"entities": {"urls": []}}])
def test_output_without_annotations_is_read_with_a_notice(fields, output, predict, tagger):
    predict([{"text": "We met in Lima."} | fields], output=output)
    assert padless.evaluate(tagger, output)["accuracy"] == 1
    assert "a model's predictions" in notices_for(output)


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
def test_tokenized_output_gets_a_notice_as_gold_but_not_as_predicted(output, predict, tagger):
    gold = sample("test", "ner")[:5]
    predict([{"tokens": s.tokens, "tags": s.tags} for s in gold], output=output)
    write_columns(Path("columns"), gold)
    assert "padless predict" in run("evaluate", f"gold={output}", "predicted=columns").err
    assert "padless predict" not in run("evaluate", "gold=columns", f"predicted={output}").err
    scores = scores_of("gold=columns", f"predicted={output}")
    assert scores["accuracy"] == padless.evaluate(tagger, gold)["accuracy"]


def test_predicted_offsets_count_characters_even_if_the_gold_ones_do_not(predict):
    output = Path(predict([{"text": "😀 We met in Lima today.", "label": [[13, 17, "LOC"]]}]))
    entity = {"type": "LOC", "text": "Lima", "start_char": 12, "end_char": 16}
    write_records(output, [json.loads(output.read_bytes()) | {"entities": [entity]}])
    assert scores_of("gold=gold", f"predicted={output}", "offset_unit=utf-16")["f1"] == 1
