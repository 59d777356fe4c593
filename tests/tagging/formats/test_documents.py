"""Small files as annotation tools and corpora have them, each beside its right result."""

import json
from itertools import groupby
from pathlib import Path

import pytest
from helpers import run
from taggers import spans_in

from padless import DataError, Sentence, read
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.schemes import detect_scheme

FOLDER = Path(__file__).parent / "documents"
CASES = {
    path.name.split(".")[0]: json.loads(path.read_text(encoding="utf-8"))
    for path in sorted(FOLDER.glob("*.expected.json"))
}
REFUSED = [
    name for name, case in CASES.items() if {"refused_naming", "or_refused_naming"} & {*case}
]


def file_of(name):
    return min(path for path in FOLDER.glob(f"{name}.*") if len(path.suffixes) == 1)


def cases_with(key):
    return [
        n for n, case in CASES.items() if key in case and "command" not in case and n not in REFUSED
    ]


@pytest.mark.parametrize("name", cases_with("sentences"))
def test_a_tagged_file_gives_its_sentences_and_entities(name):
    case = CASES[name]
    tags = {"tags_file": FOLDER / case["tags_file"]} if "tags_file" in case else {}
    sentences = list(read(file_of(name), **case.get("options", {}), **tags))
    assert sentences == [Sentence(each["tokens"], each["tags"]) for each in case["sentences"]]

    if "entities" in case["sentences"][0]:
        corpus = Corpus.from_sentences(sentences)
        tagset = detect_scheme(corpus.tag_names, corpus.tags, corpus.offsets)
        found = zip(*tagset.spans(corpus.tags, corpus.offsets), strict=True)
        assert [(start, end, tagset.types[kind]) for start, end, kind in found] == [
            (at + start, at + end, kind)
            for at, each in zip(corpus.offsets, case["sentences"], strict=False)
            for start, end, kind in each["entities"]
        ]
        assert tagset.adopt(corpus.tag_names, corpus.tags, corpus.offsets).repairs == 0


@pytest.mark.parametrize("name", cases_with("documents"))
def test_an_export_gives_its_spans(name):
    documents = [list(group) for _, group in groupby(read(file_of(name)), lambda s: s.line)]
    for sentences, expected in zip(documents, CASES[name]["documents"], strict=True):
        text = expected["text"]
        assert spans_in(sentences) == expected["entities"]
        assert all(s.tokens == [text[a:b] for a, b in s.offsets] for s in sentences)
        assert "".join(token for s in sentences for token in s.tokens) == "".join(text.split())


@pytest.mark.parametrize("name", REFUSED)
def test_a_form_that_is_not_read_is_refused_by_name(name):
    with pytest.raises(DataError) as caught:
        list(read(file_of(name)))
    assert (
        CASES[name].get("refused_naming") or CASES[name]["or_refused_naming"]
    ) in caught.value.cause
    assert "_column=" not in caught.value.cause and "input_format=" not in caught.value.cause


def test_bytes_that_are_no_text_are_shown():
    with pytest.raises(DataError, match=r"ed a0 bd.*Mend that place") as caught:
        list(read(file_of("surrogate_halves")))
    assert caught.value.line == CASES["surrogate_halves"]["error_line"]


@pytest.mark.parametrize(
    "name", [n for n, case in CASES.items() if case.get("command") == "predict"]
)
def test_predict_splits_its_input(name, request):
    case = CASES[name]
    model = request.getfixturevalue("character_run" if "model" in case else "ner_run")
    result = run("predict", f"model={model}", f"input={file_of(name)}", "format=jsonl")
    records = [json.loads(line) for line in result.out.splitlines()]
    assert (result.code, result.err) == (0, "")
    if "all_tokens" in case:
        assert [token for record in records for token in record["tokens"]] == case["all_tokens"]
    else:
        assert [{"tokens": record["tokens"]} for record in records] == case["sentences"]
    if "lines" in case:
        assert [record["line"] for record in records] == case["lines"]
    if "offsets" in case:
        assert all(r["tokens"] == [r["text"][a:b] for a, b in r["offsets"]] for r in records)
