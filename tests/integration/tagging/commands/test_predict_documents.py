"""Tests of `padless predict` on raw text: plain files, and tables or JSON with a text column."""

import csv
import io
import json
import re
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


@pytest.mark.parametrize("file_format", [",", ";", "\t", "json", "jsonl"])
def test_each_output_record_keeps_the_fields_of_its_input_record(file_format, predict, ner_run):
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
        ("id,text,label\n1,great,POS\n2,fine,POS\n", [], ["great", "fine"]),
        ("id,text,label\n1,great,POS\n\n2,bad,NEG\n3,so so,POS\n", [], ["great", "bad", "so so"]),
        ("id,text,state\n1,great,IN\n2,bad,MD\n3,so so,IN\n", [], ["great", "bad", "so so"]),
        (
            "1\tWe left\n2\tSo did we\n",
            ["input_format=tsv", "token_column=2"],
            ["We left", "So did we"],
        ),
        ("by;says\nKim;We left\n", ["input_format=csv", "token_column=says"], ["We left"]),
        ("author,feedback\nKim,We left.\n", ["token_column=feedback"], ["We left ."]),
        ("id,text,words\n1,We left.,\"['go', 'us']\"\n", [], ["We left ."]),
        ("id,text,words\n1,We left.,go us\n", [], ["We left ."]),
        # Plain text, although the first line looks like the header of a table.
        (
            "Dear all, message, below\nYes, we, too.\n",
            [],
            ["Dear all , message , below", "Yes , we , too ."],
        ),
        ("Subject | Message\nWe left.\n", [], ["Subject | Message", "We left ."]),
        (
            "author,feedback\nKim,We left.\n",
            ["input_format=lines"],
            ["author,feedback", "Kim,We left."],
        ),
        ("Hi,how are you?\nFine,thanks\n", [], ["Hi , how are you ?", "Fine , thanks"]),
        ("Yes, we can\nNo, we won't\n", [], ["Yes , we can", "No , we wo n't"]),
        ("1,000 came\n2,000 left\n", [], ["1,000 came", "2,000 left"]),
        # Input that is tokenized already.
        ("text,words\nWe left.,\"['We', 'left.']\"\n", [], ["We left."]),
        ("text,tokens\nWe left.,\"['We left', '.']\"\n", [], ["We left ."]),
        ("text,word,tag\nWe left.,We,O\nWe left.,left,O\n", ["sentence_column=text"], ["We left"]),
        ("text,tags\nSt. Ives isn't,B-LOC I-LOC O\n", [], ["St. Ives isn't"]),
        ('{"text": "St. Ives isn\'t", "tags": ["B-LOC", "I-LOC", "O"]}', [], ["St. Ives isn't"]),
        ("sentence_id,text\n1,We\n1,left\n2,So\n", [], ["We left", "So"]),
        ("text\tpos\nWe\tPRON\nleft\tVERB\n", [], ["We left"]),
    ],
)
def test_the_text_column_of_the_input_is_detected_and_tokenized(
    content, arguments, tokens, predict
):
    found = records(predict(content, "format=jsonl", *arguments))
    assert [" ".join(record["tokens"]) for record in found] == tokens


def test_csv_output_matches_jsonl_output_and_escapes_formulas(predict):
    rows = [{"id": -n, "text": text, "tags": "mine"} for n, text in enumerate(TEXTS)]
    rows[2]["late"] = None
    content = "\n".join(map(json.dumps, rows))
    expected, result = records(predict(content)), predict(content, "output=out.csv")
    assert "put a ' before 1 cell " in result.err and "kept as input_tags" in result.err
    with Path("out.csv").open(newline="") as file:
        found = list(csv.DictReader(file))
    assert [row["text"] for row in found] == [*TEXTS[:3], f"'{TEXTS[3]}"]
    for row, record in zip(found, expected, strict=True):
        assert (row["input_tags"], record["input_tags"], row["late"]) == ("mine", "mine", "")
        for key in ("id", "tokens", "tags", "scores", "entities", "offsets", "sentences"):
            assert json.loads(row[key]) == record[key]


def test_an_empty_table_gives_no_output_and_sentences_can_be_written_as_csv(predict):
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
        ("author,feedback\nKim,We left.\n", [], "line 1: .*'feedback'.*token_column="),
        ('Survey\n\nName;How was it?\nKim;"Good; new"\nLee;Ok\n', [], "line 3: .*token_column="),
        ('Time,"Why, if so?"\n10:00,The boots.\n11:00,The hat.\n', [], "token_column="),
        ("Order No.,Q1,2023 notes\n1,a,The boots leak.\n2,b,So do I.\n", [], "token_column="),
        ("1\tWe left Oslo\n2\tSo did we\n3\tAnd so on\n", [], "input_format=tsv token_column="),
        ("author\tfeedback\r\nKim\tWe left.\r\nLee\tSo did we.\r\n", [], "token_column="),
        ("id,author,feedback,label\n1,Kim,We left.,a\n2,Lee,So did we.,b\n", [], "token_column="),
        ('{"text": "We left.", "a": 1, "a": 2}', [], "line 1: a key appears twice"),
        ('{"text": "So."}\n{"text": "Go.", "by": {"a": 1, "a": 2}}', [], "line 2: a key appears"),
        ('id\ttext\n1\t"So\n2\t5 feet"\n', [], "line 2: .*look like rows"),
    ],
)
def test_malformed_documents_and_unused_options_are_rejected(
    content, arguments, cause, ner_run, tmp_path
):
    (tmp_path / "a").write_text(content)
    message = refusal("predict", f"model={ner_run}", f"input={tmp_path}/a", *arguments)
    assert re.search(cause, message)


def test_output_for_plain_text_gives_the_line_where_each_sentence_starts(predict):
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


def test_an_output_format_that_drops_the_inputs_fields_gives_a_notice(predict):
    assert "no room" in predict("id,text\n1,We left.\n", "output=out.tsv").err


def test_tagged_documents_can_be_read_back_in_each_format(predict, pos_run):
    content = "\n".join(json.dumps({"text": text}) for text in ["", *TEXTS])
    expected = [
        padless.Sentence(s.tokens, s.tags)
        for text in TEXTS
        for s in padless.load(pos_run).tag_text(text)
    ]
    for name in ("out.jsonl", "out.conllu", "out.tsv"):
        predict(content, f"output={name}", model=pos_run)
        assert list(padless.read(name)) == expected


def test_conllu_output_for_raw_text_has_ids_text_and_spacing(predict):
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


def test_writing_one_key_of_the_conllu_misc_field_keeps_the_other_keys(predict):
    row = "{}\t{}\t_\tX\t_\t_\t0\tdep\t_\t{}\n"
    before = [(1, "to", "NE=B-OLD|Gloss=a=b"), (2, "the", "SpaceAfter=No"), (3, ".", "_")]
    after = [(1, "to", "NE=O|Gloss=a=b"), (2, "the", "SpaceAfter=No|NE=O"), (3, ".", "NE=O")]
    content = "".join(row.format(*cells) for cells in before)
    hint = re.search(r"tag_column=\S+", predict(content).err)[0]
    assert predict(content, hint).out == "".join(row.format(*cells) for cells in after)
    assert "overwrite the MISC field of 2 words" in predict(content, "tag_column=misc").err


@pytest.mark.parametrize(
    "content", ["王芳在海边\n书店在海边\n", "王 芳 在 海 边\n书 店 在 海 边\n"]
)
def test_text_is_split_into_characters_for_a_model_trained_on_characters(
    content, predict, character_run
):
    result = predict(content, "format=jsonl", model=character_run)
    assert [r["tokens"] for r in records(result)] == [list("王芳在海边"), list("书店在海边")]
    assert result.err == ""


def test_tokens_unlike_any_in_training_get_a_warning(predict, character_run, caplog):
    assert "unlike any" in predict("王芳在海边书店工作。\n").err
    assert "unlike any" in predict("王芳在海边。\n", "tokenizer=treebank", model=character_run).err
    assert "unlike any" in predict('{"tokens": ["Москва", "is"]}').err
    assert predict("See https://example.org/a/very/long/address/indeed, Zbigniew.\n").err == ""


def test_predicted_documents_can_be_scored_against_an_annotation_export(predict, ner_run, tmp_path):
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


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("text,a,a,a", ["text", "a", "a_3", "a_4"]),
        ("text,a,a,a_3", ["text", "a", "a_3_3", "a_3"]),
        ("text,a_4,a,a", ["text", "a_4", "a", "a_4_4"]),
    ],
)
def test_columns_with_the_same_name_are_all_kept(header, names, predict):
    result = predict(f"{header}\nWe left.,x,y,z\n")
    (record,) = records(result)
    assert [record[name] for name in names] == ["We left.", "x", "y", "z"]
    assert "the header repeats a" in result.err


def test_a_renamed_field_stays_in_its_own_csv_column(predict):
    content = '{"text": "So.", "tags": "a"}\n{"text": "Go.", "input_tags": "b"}'
    rows = csv.DictReader(predict(content, "format=csv").out.splitlines())
    assert [(row["input_input_tags"], row["input_tags"]) for row in rows] == [("a", ""), ("", "b")]


def test_numbers_in_the_inputs_fields_keep_their_spelling(predict):
    numbers = ["12345678901234567.89", "1e400", "1.10", "-0", "1E5", "-1e-400", "7", "9" * 5000]
    fields = [f'"text": "So.", "n": {n}, "deep": [{{"n": {n}, "é": null}}]' for n in numbers]
    content = "".join(f"{{{line}}}\n" for line in fields)
    for line, expected in zip(predict(content).out.splitlines(), fields, strict=True):
        assert line.startswith(f"{{{expected}, ")
    rows = csv.DictReader(predict(content, "format=csv").out.splitlines())
    assert [(row["n"], row["deep"]) for row in rows] == [
        (n, f'[{{"n": {n}, "é": null}}]') for n in numbers
    ]
