"""Documents in, documents out."""

import csv
import io
import json
import re
from itertools import count, islice
from pathlib import Path

import pytest
from helpers import refusal, run
from taggers import assert_alike, sample_export, write_records

import padless

TEXTS = ['Maria flew to Paris.  She left,\r\nand "so" did Tom.', "", " Fine", "=1+1 in Oslo"]


@pytest.fixture
def predict(ner_run, tmp_path, monkeypatch):
    """Return a function that runs `padless predict` on some text, and returns the `Result`."""
    monkeypatch.chdir(tmp_path)

    def predict(content, *arguments, model=ner_run):
        Path("input").write_bytes(content.encode())
        result = run("predict", f"model={model}", "input=input", *arguments)
        assert result.code == 0, result.err
        return result

    return predict


def records(result):
    """Parse the JSON Lines that a command has printed."""
    return [json.loads(line) for line in result.out.splitlines()]


def as_csv(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def test_a_document_is_its_sentences_put_together(ner_run, monkeypatch):
    monkeypatch.setattr("padless.tagging.tagger.WINDOW", 40)
    tagger, texts = padless.load(ner_run), ["", *(r["text"] for r in sample_export("test")), " "]
    documents = list(tagger.tag_documents(texts))
    assert sum(len(document.entities) for document in documents) > 10
    for text, document in zip(texts, documents, strict=True):
        sentences = tagger.tag_text(text)
        assert [document.tags[a:b] for a, b in document.sentences] == [s.tags for s in sentences]
        assert document.scores == [score for s in sentences for score in s.scores]
        assert document.tokens == [text[a:b] for a, b in document.offsets]
        assert [e.text for e in document.entities] == [
            e.text for s in sentences for e in s.entities
        ]
        for e in document.entities:
            assert document.offsets[e.start][0] == e.start_char
            assert document.offsets[e.end - 1][1] == e.end_char


@pytest.mark.parametrize("text", ["", "Paris is near."])
def test_documents_stream_and_share_batches(text, ner_run, monkeypatch):
    monkeypatch.setattr("padless.tagging.tagger.WINDOW", 60)
    taken = count()
    endless = (text for _ in taken)
    assert len(list(islice(padless.load(ner_run).tag_documents(endless), 3))) == 3
    assert 10 <= next(taken) <= 61


def test_what_tag_documents_takes(ner_run):
    tagger = padless.load(ner_run)
    assert [d.tokens for d in tagger.tag_documents([None, float("nan")])] == [[], []]
    (document,) = tagger.tag_documents(["a-b c"], tokenizer=lambda text: text.split("-"))
    assert document.tokens == ["a", "-", "b c"]
    for texts, options, message in [
        ("One text", {}, "several texts"),
        (["a", ["b"]], {}, "texts[1]"),
        (["a"], {"lang": "de"}, "lang is not an option"),
    ]:
        with pytest.raises(TypeError, match=re.escape(message)):
            list(tagger.tag_documents(texts, **options))


@pytest.mark.parametrize("file_format", [",", ";", "\t", "json", "jsonl"])
def test_each_record_comes_back_with_its_own_fields(file_format, predict, ner_run):
    rows = [{"review_id": f"00{n}", "text": text, "shop": "a, b"} for n, text in enumerate(TEXTS)]
    if file_format.startswith("json"):
        rows[1] |= {"text": None, "stars": 4.5, "seen": [1, {"by": True}]}
        content = json.dumps(rows) if file_format == "json" else "\n".join(map(json.dumps, rows))
    else:
        content = as_csv([rows[0], *(row.values() for row in rows)], file_format)
    result = predict(content)
    assert result.err == ""
    for record, row, tagged in zip(
        records(result), rows, padless.load(ner_run).tag_documents(TEXTS), strict=True
    ):
        assert list(record) == [
            *row,
            "tokens",
            "tags",
            "scores",
            "entities",
            "offsets",
            "sentences",
        ]
        assert {key: record[key] for key in row} == row
        entities = [padless.Entity(**entity) for entity in record["entities"]]
        written = padless.Tagged(record["tokens"], record["tags"], record["scores"], entities)
        assert_alike([written], [tagged])
        assert record["offsets"] == list(map(list, tagged.offsets))
        assert record["sentences"] == list(map(list, tagged.sentences))


@pytest.mark.parametrize(
    ("content", "arguments", "tokens"),
    [
        ('text\n"Hi, you."\n\nBye now\n', [], ["Hi , you .", "", "Bye now"]),
        ("id,text\n1,Great!\n2,\n3,Bad\n", [], ["Great !", "", "Bad"]),
        ("Reviews of May\n\nid;Text\n1;We left.\n", [], ["We left ."]),
        ('id\ttext\n1\t"Hi" you.\n2\tSo.\n', [], ['" Hi " you .', "So ."]),
        ("who,said\nKim Lee,We left.\n", ["token_column=said"], ["We left ."]),
        ('{"who": "Kim Lee", "said": "We left."}', ["token_column=said"], ["We left ."]),
        (
            "7\tWe left at noon.\n8\tSo did they all.\n",
            ["input_format=tsv"],
            ["We left at noon .", "So did they all ."],
        ),
        ("id,text\n1,We left.\n", ["tokenizer=whitespace"], ["We left."]),
        ("1|t|Gout.\n1|a|No flu.\n", [], ["Gout . No flu ."]),
        ("id,word,text\n1,left,We left.\n2,so,Is it so?\n", [], ["We left .", "Is it so ?"]),
        ("id,text\n1,ok\n1,no\n2,We left at noon.\n", [], ["ok", "no", "We left at noon ."]),
        ("text\nWe left.\n['So' so]\nGo on\n", [], ["We left .", "[ ' So ' so ]", "Go on"]),
        ("1,We left.\n2,\n", ["input_format=csv", "token_column=2"], ["We left .", ""]),
        ('id\ttext\n1\t"So\n2\t5 feet"\n', ["input_format=columns"], ['" So', '5 feet "']),
        ('id\ttext\n1\t"So\n2\t5 feet"\n', ["input_format=tsv"], ["So 2 5 feet"]),
        ('{"text": "We left.", "terms": ["go"]}', [], ["We left ."]),
        (
            '{"text": "We left.", "tags": ["us", "go"]}\n{"text": "So.", "tags": []}',
            [],
            ["We left .", "So ."],
        ),
        # Plain text, although the first line looks like the header of a table.
        (
            "Dear all, message, below\nYes, we, too.\n",
            [],
            ["Dear all , message , below", "Yes , we , too ."],
        ),
        ("Subject | Message\nWe left.\n", [], ["Subject | Message", "We left ."]),
        # Input that is tokenized already.
        ("text,tokens\nWe left.,\"['We left', '.']\"\n", [], ["We left ."]),
        ("text,word,tag\nWe left.,We,O\nWe left.,left,O\n", ["sentence_column=text"], ["We left"]),
        ("text,tags\nSt. Ives isn't,B-LOC I-LOC O\n", [], ["St. Ives isn't"]),
        ('{"text": "St. Ives isn\'t", "tags": ["B-LOC", "I-LOC", "O"]}', [], ["St. Ives isn't"]),
        ("sentence_id,text\n1,We\n1,left\n2,So\n", [], ["We left", "So"]),
        ("text\tpos\nWe\tPRON\nleft\tVERB\n", [], ["We left"]),
    ],
)
def test_which_column_is_a_document(content, arguments, tokens, predict):
    found = records(predict(content, "format=jsonl", *arguments))
    assert [" ".join(record["tokens"]) for record in found] == tokens


def test_csv_is_real_and_runs_no_formula(predict):
    rows = [{"id": -n, "text": text, "tags": "mine"} for n, text in enumerate(TEXTS)]
    rows[2]["late"] = None
    content = "\n".join(map(json.dumps, rows))
    expected, result = records(predict(content)), predict(content, "output=out.csv")
    assert "1 cells start like a formula" in result.err and "kept as input_tags" in result.err
    with Path("out.csv").open(newline="") as file:
        found = list(csv.DictReader(file))
    assert [row["text"] for row in found] == [*TEXTS[:3], f"'{TEXTS[3]}"]
    for row, record in zip(found, expected, strict=True):
        assert (row["input_tags"], record["input_tags"], row["late"]) == ("mine", "mine", "")
        for key in ("id", "tokens", "tags", "scores", "entities", "offsets", "sentences"):
            assert json.loads(row[key]) == record[key]


def test_a_table_with_no_rows_and_sentences_as_csv(predict):
    assert predict("id,text\n").out == ""
    header, row = csv.reader(predict("\nWe left .\n", "format=csv").out.splitlines())
    assert header == ["line", "tokens", "tags", "scores", "entities"]
    assert row[:2] == ["2", '["We", "left", "."]']


@pytest.mark.parametrize(
    ("content", "arguments", "cause"),
    [
        ("id,text\n1,We left\n2,So, too\n", [], "line 3: .*needs quotes"),
        ('id,text\n1,We left\n2,"So too\n3,Yes\n', [], "line 3: a quoted cell"),
        ('{"text": "We left"}\n{"body": "So"}', [], "line 2: this record lacks 'text'"),
        ('{"tokens": ["We"]}', ["language=de"], "language says how raw text is split"),
        ("id,text\n1,We left\n", ["offset_unit=utf-16"], "offset_unit"),
        ("id,text\n1,We left\n", ["sentence_column=id"], "these are documents"),
        ("1,We left.\n2,So.\n3,\n", ["token_column=2"], "input_format=csv"),
        ('id\ttext\n1\t"So\n2\t5 feet"\n', [], "line 2: .*look like rows"),
    ],
)
def test_bad_documents(content, arguments, cause, ner_run, tmp_path):
    (tmp_path / "a").write_text(content)
    message = refusal("predict", f"model={ner_run}", f"input={tmp_path}/a", *arguments)
    assert re.search(cause, message)


def test_plain_text_says_on_which_line_each_sentence_starts(predict):
    found = records(
        predict("\r\nOne. Two\r\nthree. Four.\r\n\r\nFive.", "format=jsonl", "line_breaks=space")
    )
    assert [record["line"] for record in found] == [2, 2, 3, 5]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_tagged_documents_can_be_tagged_again(name, predict):
    predict(as_csv([["id", "text"], *enumerate(TEXTS[:3])]), f"output={name}")
    found = records(predict(Path(name).read_bytes().decode()))
    assert [(r["id"], r["text"]) for r in found] == list(zip("012", TEXTS, strict=False))
    assert all("input_tags" in record for record in found)


def test_a_form_with_no_room_for_the_fields_says_so(predict):
    assert "no room" in predict("id,text\n1,We left.\n", "output=out.tsv").err


def test_what_is_written_can_be_read(predict, pos_run):
    content = "\n".join(json.dumps({"text": text}) for text in ["", *TEXTS])
    expected = [
        padless.Sentence(s.tokens, s.tags)
        for text in TEXTS
        for s in padless.load(pos_run).tag_text(text)
    ]
    for name in ("out.jsonl", "out.conllu", "out.tsv"):
        predict(content, f"output={name}", model=pos_run)
        assert list(padless.read(name)) == expected


def test_new_conllu_has_ids_text_and_spacing(predict):
    result = predict("We  didn't, Tom. Go", "format=conllu", "tag_column=misc.NE")
    lines = result.out.splitlines()
    assert [line for line in lines if line[:1] == "#"] == [
        *("# sent_id = 1", "# text = We didn't, Tom."),
        *("# sent_id = 2", "# text = Go"),
    ]
    rows = [line.split("\t") for line in lines if line[:1].isdigit()]
    without_space = [row[1] for row in rows if row[9].startswith("SpaceAfter=No|NE=")]
    assert without_space == ["did", "n't", "Tom"]
    assert all("NE=" in row[9] and row[3] == "_" for row in rows) and result.err == ""


def test_one_key_of_misc_is_written_and_the_others_stay(predict):
    row = "{}\t{}\t_\tX\t_\t_\t0\tdep\t_\t{}\n"
    before = [(1, "to", "NE=B-OLD|Gloss=a=b"), (2, "the", "SpaceAfter=No"), (3, ".", "_")]
    after = [(1, "to", "NE=O|Gloss=a=b"), (2, "the", "SpaceAfter=No|NE=O"), (3, ".", "NE=O")]
    content = "".join(row.format(*cells) for cells in before)
    hint = re.search(r"tag_column=\S+", predict(content).err)[0]
    assert predict(content, hint).out == "".join(row.format(*cells) for cells in after)
    assert "replace 2 words' MISC" in predict(content, "tag_column=misc").err


@pytest.mark.parametrize(
    "content", ["王芳在海边\n书店在海边\n", "王 芳 在 海 边\n书 店 在 海 边\n"]
)
def test_a_model_of_characters_gets_characters(content, predict, character_run):
    result = predict(content, "format=jsonl", model=character_run)
    assert [r["tokens"] for r in records(result)] == [list("王芳在海边"), list("书店在海边")]
    assert result.err == ""


def test_tokens_unlike_any_in_training_get_a_warning(predict, character_run, caplog):
    assert "unlike any" in predict("王芳在海边书店工作。\n").err
    assert "unlike any" in predict("王芳在海边。\n", "tokenizer=treebank", model=character_run).err
    assert "unlike any" in predict('{"tokens": ["Москва", "is"]}').err
    assert predict("See https://example.org/a/very/long/address/indeed, Zbigniew.\n").err == ""


def test_predictions_are_scored_against_an_export(predict, ner_run, tmp_path):
    def as_label_studio_task(record):
        regions = [{"value": {"start": a, "end": b, "labels": [t]}} for a, b, t in record["label"]]
        return {"data": {"text": record["text"]}, "annotations": [{"result": regions}]}

    export = sample_export("test")
    for gold in (
        export,
        [{"data": {"text": "No."}, "annotations": []}, *map(as_label_studio_task, export)],
    ):
        expected = padless.evaluate(ner_run, write_records(tmp_path / "gold", gold))
        predict(Path("gold").read_text(), "output=out.jsonl")
        assert run("evaluate", "gold=gold", "predicted=out.jsonl", "output=s.json").code == 0
        scores = json.loads(Path("s.json").read_text())
        assert scores["per_type"] == expected["per_type"] and 0 < scores["f1"] < 1
