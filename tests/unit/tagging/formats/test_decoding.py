"""Decoding text files: encodings, line ends and gzip."""

import gzip
from itertools import product
from random import Random

import pytest

from padless import DataError, Sentence, read
from padless.tagging.formats import FileSource
from padless.tagging.formats.decoding import BLOCK_SIZE, TextFile

TEXT = "Málaga\tB-LOC\n’s\tO\n\n€\tO\n"
SENTENCES = [Sentence(["Málaga", "’s"], ["B-LOC", "O"]), Sentence(["€"], ["O"])]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_any_encoding_and_line_end_is_detected_with_or_without_gzip(write, encoding, end, pack):
    text = TEXT.replace("\n", end)
    source = FileSource(write(pack(text.encode(encoding))))
    assert list(source.sentences()) == SENTENCES
    assert [sentence.line for sentence in source.sentences()] == [1, 4]
    assert list(source.lines()) == [line + end for line in TEXT.split("\n")[:-1]]
    assert len(source.notices) == (encoding == "cp1252")


def test_cp1252_is_detected_late_in_a_file(write):
    source = FileSource(write(b"a\tO\n\n" * BLOCK_SIZE + TEXT.encode("cp1252")))
    assert source.encoding == "cp1252"


ROW_TEMPLATES = ["{}\tO\n", "{} B-LOC\r\n", "1\t{}\t_\tNOUN\tNN\tCase=Nom\t3\tnsubj\t_\t_\n"]
WESTERN = [
    "hyvää päivää yöllä ääni",
    "L’ été « œuvre » déjà ……………",
    "of 5€ Müller „ schön “ Straße",
]
OTHERS = ["Москва является столицей", "नमस्ते दुनिया", "京 。 东", "❤️ 😂😂😂 !!!!", "\xa0 \x1b[0m"]


@pytest.mark.parametrize("words", WESTERN + OTHERS)
def test_the_encoding_is_detected_even_for_random_word_sequences(write, words):
    random = Random(0)
    encodings = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
    for template, size in product(ROW_TEMPLATES, (3, 20, 200)):
        text = "".join(map(template.format, random.choices(words.split(" "), k=size)))
        for encoding in encodings + ["cp1252"] * (words in WESTERN):
            assert "".join(TextFile(write(text.encode(encoding)), None).lines()) == text


@pytest.mark.parametrize("template", ROW_TEMPLATES)
def test_other_scripts_and_damaged_utf8_are_not_taken_for_cp1252(write, template):
    russian = "".join(map(template.format, OTHERS[0].split() * 50)).encode("cp1251")
    damaged = b"\xe9" + "".join(map(template.format, WESTERN[1].split() * 50)).encode()
    for content in (russian, damaged):
        with pytest.raises(DataError, match="line 1: not valid utf-8"):
            list(TextFile(write(content), None).lines())


@pytest.mark.parametrize("shift", range(4))
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_the_bytes_used_to_detect_the_encoding_may_end_inside_a_character(write, encoding, shift):
    text = "a" * shift + "😂😂😂\tO\n" * BLOCK_SIZE
    assert "".join(TextFile(write(text.encode(encoding)), None).lines()) == text


def test_a_byte_order_mark_overrides_a_named_encoding(write):
    for encoding in ("utf-8-sig", "utf-16", "utf-32"):
        assert list(read(write(TEXT.encode(encoding)), encoding="cp1251")) == SENTENCES


def test_a_named_encoding_is_used(write):
    path = write("Москва\tB-LOC\n".encode("cp1251"))
    assert list(read(path, encoding="cp1251")) == [Sentence(["Москва"], ["B-LOC"])]


@pytest.mark.parametrize("shift", range(12))
def test_blocks_may_end_inside_a_character_or_a_line_end(write, shift):
    text = "#" * (BLOCK_SIZE - shift - 2) + "\r\n" + "€\tO\r\r\nb\tO\r\nc\tO"
    source = FileSource(write(text))
    assert list(source.sentences()) == [Sentence(["€", "b", "c"], ["O", "O", "O"])]
    assert "".join(source.lines()) == text
