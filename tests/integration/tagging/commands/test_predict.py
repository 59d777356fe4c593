"""Tests of `padless predict` on sentences, in each input and output format."""

import json
import os
import pty
import subprocess
import sys

import pytest
from helpers import ROOT, refusal, run
from taggers import sample, train

import padless

CONLLU = (
    "# text = We don't\r\n"
    "1\tWe\twe\t_\tPRP\t_\t0\troot\t_\t_\r\n"
    "2-3\tdon't\t_\t_\t_\t_\t_\t_\t_\t_\r\n"
    "2\tdo\tdo\tX\tVBP\t_\t1\tdep\t_\tA=b\r\n"
    "2.1\tgo\t_\tKEEP\t_\t_\t_\t_\t1:dep\t_\r\n"
    "3\tn't\tnot\t_\tRB\t_\t1\tdep\t_\t_\r\n"
    "\r\n"
    "1\t#\t_\t_\tSYM\t_\t0\troot\t_\t_"
)


@pytest.fixture
def predict(tmp_path, monkeypatch):
    """Return a function that runs `padless predict` on some text, and returns the output."""
    monkeypatch.chdir(tmp_path)

    def predict(model, content, *arguments):
        (tmp_path / "input").write_bytes(content.encode())
        result = run("predict", f"model={model}", "input=input", *arguments)
        assert result.code == 0, result.err
        return result.out

    return predict


def records(output):
    """Parse JSON Lines."""
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize(
    "content",
    [
        "Time flies. So do we.\n",
        "Time flies .\n\n\nSo do we .",
        "Time\nflies\n.\n\nSo\ndo\nwe\n.\n",
        "Time\tN\nflies\tV\n.\tP\n\nSo\tA\ndo\tV\nwe\tN\n.\tP\n",
        '{"tokens": ["Time", "flies", "."]}\n{"tokens": ["So", "do", "we", "."]}\n',
        "Time/NOUN flies/VERB ./PUNCT\nSo/ADV do/AUX we/PRON ./PUNCT\n",
        "sentence_id,word\n1,Time\n1,flies\n1,.\n2,So\n2,do\n2,we\n2,.\n",
    ],
)
def test_every_input_format_gives_the_same_predictions(content, predict, pos_run):
    expected = padless.load(pos_run).tag([["Time", "flies", "."], ["So", "do", "we", "."]])
    found = records(predict(pos_run, content, "format=jsonl"))
    for record, sentence in zip(found, expected, strict=True):
        assert (record["tokens"], record["tags"]) == (sentence.tokens, sentence.tags)
        assert record["entities"] == []
        assert record["scores"] == pytest.approx(sentence.scores)
    assert os.listdir() == ["input"]  # noqa: PTH208


def test_input_format_decides_whether_text_is_tokenized(predict, pos_run):
    for file_format, content, tokens in [
        ("lines", "Hi, you.", ["Hi,", "you."]),
        ("text", "(a)", ["(", "a", ")"]),
    ]:
        (record,) = records(
            predict(pos_run, content, "format=jsonl", f"input_format={file_format}")
        )
        assert record["tokens"] == tokens


@pytest.mark.parametrize("content", ["", "\n \n"])
@pytest.mark.parametrize("file_format", ["columns", "conllu", "jsonl", "text"])
def test_empty_input_gives_empty_output(content, file_format, predict, pos_run):
    assert predict(pos_run, content, f"format={file_format}") == ""


@pytest.mark.parametrize(("arguments", "column"), [([], 3), (["tag_column=xpos"], 4)])
def test_conllu_output_changes_only_the_tags(arguments, column, predict, pos_run):
    tags = [tag for s in padless.load(pos_run).tag([["We", "do", "n't"], ["#"]]) for tag in s.tags]
    expected = [line.split("\t") for line in CONLLU.split("\r\n")]
    for line, tag in zip([1, 3, 5, 7], tags, strict=True):
        expected[line][column] = tag
    assert predict(pos_run, CONLLU, *arguments) == "\r\n".join(map("\t".join, expected))


def test_a_model_writes_and_scores_the_conllu_column_it_was_trained_on(predict, tmp_path):
    (tmp_path / "a.conllu").write_text(f"{CONLLU}\n\n{CONLLU}\n\n".replace("\r", ""))
    train("run", "data=files", "data.train=a.conllu", "data.tag_column=5")
    first = predict("run", CONLLU).splitlines()[1].split("\t")
    assert first[3] == "_" and first[4] in ("PRP", "VBP", "RB", "SYM")
    assert "PRP" in run("evaluate", "model=run", "input=a.conllu").out


@pytest.mark.parametrize("file_format", ["columns", "conllu", "jsonl"])
def test_tagged_sentences_can_be_read_back_in_each_format(file_format, predict, ner_run, tmp_path):
    tokens = [s.tokens for s in sample("test")] + [["a b", "x\u2028y", "#", '"']]
    content = "".join(json.dumps({"tokens": row}) + "\n" for row in tokens)
    assert predict(ner_run, content, f"format={file_format}", "output=new/out") == ""
    expected = [(s.tokens, s.tags) for s in padless.load(ner_run).tag(tokens)]
    assert [(s.tokens, s.tags) for s in padless.read(tmp_path / "new/out")] == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("input=absent", "absent"),
        ("input=in format=xml", "format must be"),
        ("input=in output=in", "same file"),
        ("input=in output=in/out", "can't write"),
        ("input=in device=abacus", "device=abacus"),
        ("input=in max_token_length=x", "max_token_length must be"),
        ("imput=in", "Did you mean input?"),
        ("in", "key=value"),
    ],
)
def test_an_invalid_predict_argument_is_rejected(arguments, cause, pos_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").write_text("Hello there")
    assert cause in refusal("predict", f"model={pos_run}", *arguments.split())


@pytest.mark.slow
def test_terminal_output_is_coloured_and_escapes_control_characters(ner_run):
    screen, terminal = pty.openpty()
    text = "\n".join(" ".join(s.tokens) for s in sample()[:10]) + "\nclear \x1b[2J ."
    command = [sys.executable, "-m", "padless", "predict", f"model={ner_run}"]
    environment = {**os.environ, "NO_COLOR": ""}
    subprocess.run(
        command, input=text.encode(), stdout=terminal, cwd=ROOT / "src", env=environment, check=True
    )
    shown = os.read(screen, 100_000).decode()
    assert "]\x1b[0m" in shown and "\\x1b[2J" in shown and "\x1b[2J" not in shown


def test_spaces_as_tokens_work_in_training_tagging_and_scoring(predict, tmp_path):
    rows = [[" ", "비", " ", "강", " ", "변"], ["다", " ", "온"]]
    text = " \tO\n비\tO\n \tO\n강\tB-LC\n \tI-LC\n변\tI-LC\n\n다\tO\n \tO\n온\tO\n"
    (tmp_path / "gold").write_text(text, encoding="utf-8")
    train("run", "data=files", "data.train=gold", "data.val=gold")
    expected = padless.evaluate("run", "gold")
    assert expected["tokens"] == 9
    for file_format in ("columns", "conllu", "jsonl", "csv"):
        predict("run", text, f"format={file_format}", "output=out")
        assert [sentence.tokens for sentence in padless.read("out")] == rows
        assert run("evaluate", "gold=gold", "predicted=out", "output=scores.json").code == 0
        scores = json.loads((tmp_path / "scores.json").read_text())
        assert scores["accuracy"] == expected["accuracy"]


@pytest.mark.parametrize(
    ("fields", "row", "arguments"),
    [
        ("FORM LEMMA UPOS", "{word}\t_\t{tag}", []),
        ("UPOS FORM MY:NER", "{tag}\t{word}\tO", ["tag_column=upos"]),
        ("ID FORM MISC UPOS", "{id}\t{word}\tA=b\t{tag}", []),
        (
            "ID FORM UPOS A B C D E F G",
            "{id}\t{word}\tX\t_\t_\t_\t_\t_\t_\t{tag}",
            ["tag_column=g"],
        ),
    ],
)
def test_conllu_plus_output_changes_only_the_tags(fields, row, arguments, predict, pos_run):
    words = ["We", "#", "7"]

    def content(tags):
        rows = [row.format(id=i + 1, word=words[i], tag=tag) for i, tag in enumerate(tags)]
        return "\n".join([f"# global.columns = {fields}", "# text = We # 7", *rows, ""])

    (tagged,) = padless.load(pos_run).tag([words])
    assert predict(pos_run, content("___"), *arguments) == content(tagged.tags)


def test_the_warning_about_overwriting_misc_follows_the_declared_fields(pos_run, tmp_path):
    path = tmp_path / "input"
    path.write_text("# global.columns = ID FORM MISC A B C D E F G\n1\tWe" + "\tA=b" * 8)
    command = "predict", f"model={pos_run}", f"input={path}"
    assert "overwrite the MISC field of 1 word" in run(*command, "tag_column=misc").err
    assert run(*command, "tag_column=g").err == ""
