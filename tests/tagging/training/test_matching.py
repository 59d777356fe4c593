"""Which of a file's columns is which of a model's, when they have moved or have other names."""

import json

import pytest
from helpers import run
from taggers import sample, tiny_module

import padless
from padless.tagging.corpus.download import SAMPLE

# For each test sentence, its tokens and four columns that a test can write in any order.
ROWS = [
    {"upos": s.columns["upos"], "ner": s.columns["ner"], "token": s.tokens}
    | {"case": ["upper" if token[0].isupper() else "lower" for token in s.tokens]}
    | {"animal": ["B-ANIMAL" if tag == "B-PER" else "O" for tag in s.columns["ner"]]}
    for s in sample("test", ["upos", "ner"])
]


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes the tokens and the named columns of ROWS to a TSV file."""

    def write(*columns, header=()):
        path = tmp_path / f"{'-'.join([*columns, *header])}.tsv"
        lines = ["\t".join(["token", *header])] if header else []
        for row in ROWS:
            values = [row[column] for column in ["token", *columns]]
            lines += ["\t".join(cells) for cells in zip(*values, strict=True)]
            lines.append("")
        path.write_text("\n".join(lines))
        return path

    return write


def save_model(path, **options):
    """Save an untrained model for this training file, and return the model's folder."""
    tiny_module(padless.TaggingData(path, False, **options)).save(path.with_suffix(""))
    return path.with_suffix("")


def extended_vocabulary(model, path, **options):
    """Return the model's vocabulary, extended with a new training file as in fine-tuning."""
    start = padless.load(model).blueprint.vocabulary
    return padless.TaggingData(path, False, vocabulary=start, grow=True, **options).vocabulary


def test_numbers_go_in_order_even_if_they_are_the_models_own(write_file):
    model = save_model(write_file("upos", "ner"), tag_column=[2, 3])
    expected = padless.evaluate(model, write_file("upos", "ner"))
    assert padless.evaluate(model, write_file("ner", "upos"), tag_column=[3, 2]) == expected
    assert padless.evaluate(model, write_file("ner"))["columns"] == {"3": expected["columns"]["3"]}

    model = save_model(write_file("upos", "case", "ner"), tag_column=4, feature_columns=[2, 3])
    moved = padless.evaluate(model, write_file("case", "upos", "ner"), feature_columns=[3, 2])
    assert moved == padless.evaluate(model, write_file("upos", "case", "ner"))


def test_a_numbered_head_follows_its_tags(write_file):
    model = save_model(write_file("upos", "ner"), tag_column=[2, 3])
    upos, ner = padless.load(model).blueprint.vocabulary.tagsets
    assert extended_vocabulary(model, write_file("ner"), tag_column=2).tagsets == [ner]
    assert extended_vocabulary(model, write_file("ner", "upos"), tag_column=[2, 3]).tagsets == [
        ner,
        upos,
    ]


def test_other_entities_get_a_new_head(write_file):
    path = write_file("upos", "animal", header=["upos", "animal"])
    vocabulary = extended_vocabulary(
        save_model(write_file("upos", "ner"), tag_column=[2, 3]), path, tag_column=[2, 3]
    )
    assert list(vocabulary.tagsets[1].types) == ["ANIMAL"]


def test_inputs_take_their_new_names_and_never_the_place_of_tags(write_file):
    model = save_model(write_file("upos", "ner"), tag_column=3, feature_columns=[2])
    old = padless.load(model).blueprint.vocabulary
    new = extended_vocabulary(
        model, write_file("ner", "case", "upos"), tag_column=[2, 3], feature_columns=[4]
    )
    assert new.columns["2"] == old.tags and new.feature_columns == {"4": old.feature_columns["2"]}


def test_crossed_inputs_get_a_notice_in_fine_tuning(write_file, caplog):
    path = write_file("upos", "case", "ner")
    model = save_model(path, tag_column=4, feature_columns=[2, 3])
    extended_vocabulary(model, path, tag_column=4, feature_columns=[2, 3])
    assert "new to the model" not in caplog.text
    extended_vocabulary(model, path, tag_column=4, feature_columns=[3, 2])
    assert "100% of the values of 3 are new to the model" in caplog.text


@pytest.mark.parametrize("suffix", ["tsv", "jsonl", "csv", "conllu"])
@pytest.mark.parametrize("columns", [[3, 2], ["ner", "upos"]], ids=["numbers", "names"])
def test_predicts_output_is_scored_as_the_model_is(columns, suffix, write_file, tmp_path):
    gold = write_file("upos", "ner", header=["upos", "ner"] if "ner" in columns else [])
    model, output = save_model(gold, tag_column=columns), tmp_path / f"tagged.{suffix}"
    run("predict", f"model={model}", f"input={gold}", f"output={output}")
    expected = padless.evaluate(model, gold)["columns"]

    def scores(wanted):
        files = f"gold={gold}", f"predicted={output}", f"output={tmp_path}/scores.json"
        assert run("evaluate", *files, f"tag_column={wanted}").code == 0
        return json.loads((tmp_path / "scores.json").read_text())

    together = scores(f"[{columns[0]},{columns[1]}]")["columns"]
    for name, own in expected.items():
        assert together[name]["confusions"] == scores(name)["confusions"] == own["confusions"]


def test_predict_puts_a_named_column_in_the_field_of_its_name(joint_run):
    command = "predict", f"model={joint_run}", f"input={SAMPLE}/test.tsv", "format=conllu"
    assert run(*command, "tag_column=[ner,upos]").out == run(*command).out


def test_a_column_that_sentences_lack_is_not_left_out_silently(joint_run, caplog):
    sentences = []
    for sentence in sample("test", ["upos", "ner"]):
        upos, ner = sentence.columns["upos"], sentence.columns["ner"]
        sentences.append(padless.Sentence(sentence.tokens, upos, columns={"upos": upos, "NE": ner}))
    assert list(padless.evaluate(joint_run, sentences)["columns"]) == ["upos"]
    assert "no column is named ner" in caplog.text
    both = padless.evaluate(joint_run, sentences, tag_column=["NE", "upos"])
    assert both == padless.evaluate(joint_run, SAMPLE / "test.tsv")


@pytest.mark.parametrize("suffix", ["tsv", "jsonl", "csv", "conllu"])
def test_a_single_columns_output_is_scored_as_the_model_is(suffix, ner_run, tmp_path):
    gold, output = SAMPLE / "test.tsv", tmp_path / f"tagged.{suffix}"
    run("predict", f"model={ner_run}", f"input={gold}", f"output={output}")
    out = run("evaluate", f"gold={gold}", f"predicted={output}", "tag_column=ner").out
    assert f"{padless.evaluate(ner_run, gold)['f1']:.2%}" in out
