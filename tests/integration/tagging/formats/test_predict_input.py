"""How the `predict` command splits sample files into sentences and tokens."""

import json

import pytest
from document_cases import CASES, file_of
from helpers import run


@pytest.mark.parametrize(
    "name", [n for n, case in CASES.items() if case.get("command") == "predict"]
)
def test_predict_splits_its_input_into_the_expected_sentences_and_tokens(name, request):
    case = CASES[name]
    model = request.getfixturevalue("character_run" if "model" in case else "ner_run")
    result = run("predict", f"model={model}", f"input={file_of(name)}", "format=jsonl")
    records = [json.loads(line) for line in result.out.splitlines()]
    notices = [line for line in result.err.splitlines() if "is kept as input_" not in line]
    assert (result.code, notices) == (0, [])
    if "all_tokens" in case:
        assert [token for record in records for token in record["tokens"]] == case["all_tokens"]
    else:
        assert [{"tokens": record["tokens"]} for record in records] == case["sentences"]
    if "lines" in case:
        assert [record["line"] for record in records] == case["lines"]
    if "offsets" in case:
        assert all(r["tokens"] == [r["text"][a:b] for a, b in r["offsets"]] for r in records)
