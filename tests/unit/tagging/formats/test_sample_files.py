"""Reading the files in `inputs/`, each beside its expected result, and the real corpora."""

import json
import os
from pathlib import Path

import pytest

from padless import DataError, Sentence, read

FILES = sorted(p for p in (Path(__file__).parent / "inputs").glob("[!.]*") if len(p.suffixes) == 1)
GOOD = [path for path in FILES if not path.name.startswith("bad_")]
BAD = [path for path in FILES if path.name.startswith("bad_")]


def expected(path):
    return json.loads(path.with_suffix(".expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("path", GOOD, ids=lambda path: path.name)
def test_a_good_file_gives_its_sentences(path):
    assert list(read(path)) == [Sentence(**each) for each in expected(path)["sentences"]]


@pytest.mark.parametrize("path", GOOD, ids=lambda path: path.name)
def test_a_good_file_gives_the_same_tokens_with_tagged_false(path):
    sentences = [Sentence(each["tokens"]) for each in expected(path)["sentences"]]
    assert list(read(path, tagged=False)) == sentences


@pytest.mark.parametrize("path", BAD, ids=lambda path: path.name)
def test_a_bad_file_is_rejected_with_its_line(path):
    with pytest.raises(DataError) as caught:
        list(read(path))
    assert (caught.value.path, caught.value.line) == (path, expected(path)["error_line"])


@pytest.mark.parametrize(
    ("name", "sentences", "words"),
    [
        ("ud_ewt/en_ewt-ud-train.conllu", 12_544, 204_577),
        ("ud_ewt/en_ewt-ud-dev.conllu", 2_001, 25_147),
        ("ud_ewt/en_ewt-ud-test.conllu", 2_077, 25_094),
        ("wnut17/wnut17train.conll", 3_394, 62_730),
        ("wnut17/emerging.dev.conll", 1_009, 15_733),
        ("wnut17/emerging.test.annotated", 1_287, 23_394),
    ],
)
def test_a_real_corpus_has_its_published_size(name, sentences, words):
    folder = os.environ.get("PADLESS_DATA")
    if not folder or not Path(folder, name).exists():
        pytest.skip(f"PADLESS_DATA does not name a folder that holds {name}")
    lengths = [len(sentence.tokens) for sentence in read(Path(folder, name))]
    assert (len(lengths), sum(lengths)) == (sentences, words)
