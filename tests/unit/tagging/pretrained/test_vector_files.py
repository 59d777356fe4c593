"""Reading word vectors from GloVe and word2vec text files."""

import gzip
import json
from pathlib import Path

import pytest
import torch

import padless
from padless.tagging.pretrained.vector_files import load_word_vectors

CASES = [
    path
    for path in sorted((Path(__file__).parent / "vectors").glob("v*"))
    if path.suffix != ".json"
]
SAVED_AS = {
    "plain": lambda content: content,
    "gzip": gzip.compress,
    "windows": lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"),
    "old mac": lambda content: content.replace(b"\n", b"\r"),
    "utf-16": lambda content: content.decode().encode("utf-16"),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_a_sample_file_gives_its_expected_vectors_or_error_in_any_encoding(
    case, saved_as, tmp_path
):
    expected = json.loads(case.with_suffix(".expected.json").read_text())
    path = tmp_path / "vectors"
    path.write_bytes(SAVED_AS[saved_as](case.read_bytes()))
    if "error_line" in expected:
        with pytest.raises(padless.DataError) as caught:
            load_word_vectors(path)
        assert caught.value.line == expected["error_line"]
    else:
        vectors = load_word_vectors(path)
        assert vectors.index == list(expected["vectors"])
        assert vectors.table.equal(torch.tensor(list(expected["vectors"].values())).float())


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (b"3 2\na 1 2\nb 3 4\n", 3, "promises 3 words"),
        (b"a 1 2\nb 3 4\nc 0.5 6 7\n", 3, "2 numbers, found 3"),
        (b"a 1 2\nb 3 4\nc 5 x\n", 3, "2 numbers"),
        (b"a 1 2\nb nan 4\n", 2, "not a finite"),
        (b"1 2\na \x00\x00\x80?\x00\x00\x80?\n", 2, "binary"),
        (b"just some words\n", 1, "a word and then its numbers"),
        (b"", None, "no vectors"),
        (gzip.compress(b"a 1 2\n" * 999, mtime=0)[:-12], None, "cut short"),
    ],
)
def test_a_broken_file_is_rejected_with_its_line_and_cause(content, line, cause, tmp_path):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(padless.DataError, match=cause) as caught:
        load_word_vectors(tmp_path / "vectors")
    assert caught.value.line == line


@pytest.mark.parametrize("header", [b"", b"3 2\n"])
@pytest.mark.parametrize("word", [b"", b" ", b"\t", b"\x0c"])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_row_with_an_empty_word_does_not_affect_the_other_rows(header, word, place, tmp_path):
    rows = [b"a 1 2\n", b"  b 3 4\n"]
    rows.insert(place, word + b" 0.5 6\n")
    (tmp_path / "v").write_bytes(header + b"".join(rows))
    vectors = load_word_vectors(tmp_path / "v")
    found = dict(zip(vectors.index, vectors.table.tolist(), strict=True))
    assert found == {"a": [1, 2], "b": [3, 4], "": [0.5, 6]}


@pytest.mark.parametrize(
    ("content", "words", "notice"),
    [
        ("café 1 2\nnaïve 3 4\n".encode("cp1252"), ["café", "naïve"], "cp1252"),
        (
            "café 1 2\n".encode() + b"\xe6\x9d 3 4\n",
            ["café", "\ufffd"],
            "1 word with bytes that aren't utf-8",
        ),
        pytest.param(
            b"caf\xc3 1 2\n" + b"a 1 2\n" * 50_000 + "über 3 4".encode(),
            ["caf\ufffd", *"a" * 50_000, "über"],
            "1 word with bytes that aren't utf-8",
            id="far apart",
        ),
        (b"the 1 2\na\0b 3 4\n", ["the", "a\ufffdb"], "1 word with bytes that aren't utf-8"),
    ],
)
def test_words_that_are_not_utf8_get_a_notice_even_when_loaded_from_the_cache(
    content, words, notice, tmp_path, caplog
):
    (tmp_path / "v").write_bytes(content)
    assert [load_word_vectors(tmp_path / "v").index for _ in range(2)] == [words, words]
    assert caplog.text.count(notice) == 2


def test_a_word_is_looked_up_as_written_and_then_in_lower_case(tmp_path):
    (tmp_path / "v").write_text("4 2\nUS 1 2\nus 2 1\ncafé 0 1\nlate 1 1\n", encoding="utf-8")
    vectors = load_word_vectors(tmp_path / "v", max_words=3)
    words = ["US", "Us", "late", "cafe\u0301"]
    assert vectors.rows(words) == [[0], [1], [], [2]]
    assert vectors.look_up(words).any(1).tolist() == [True, True, False, True]
