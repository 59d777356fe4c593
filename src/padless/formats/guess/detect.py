"""Picks the reader for a file from its first lines. The file's name plays no part."""

import re

from padless.formats.cells import Dialect, uses_quotes
from padless.formats.conllu import ConlluReader, is_conllu
from padless.formats.guess import clues
from padless.formats.guess.sample import Sample
from padless.formats.inline import LineReader, SlashReader, find_joiner
from padless.formats.reader import Reader, Request, words
from padless.formats.records import OBJECT, ArrayReader, RecordReader
from padless.formats.sentence_table import SentenceTableReader, holds_sentences
from padless.formats.token_table import TokenTableReader

SAMPLE_LINES = 2000
SAMPLE_SIZE = 150_000
TABLE_SEPARATORS = "\t,;| "


def detect(request: Request, head: str, form: str | None) -> Reader:
    """`head` is the start of the file. `form` is its format, if that is known already."""
    if not head.strip(" \t\n"):
        if request.tagged:
            raise request.no_sentences()
        return LineReader(request)
    if form in ("json", "jsonl"):
        return ArrayReader(request, head) if form == "json" else RecordReader(request, head)

    lines = _first_lines(head)
    first = next(number for number, line in enumerate(lines, 1) if words(line))
    if form is None and re.match(rf"\s*(#|//|```).*\n[\s\[]*{OBJECT}", head[:SAMPLE_SIZE]):
        raise request.error(first, "this line is not JSON, though what follows is; remove it")
    if form == "conllu" or (form is None and is_conllu(lines)):
        return ConlluReader(request, lines)

    joiner = find_joiner(request, lines)
    if form == "slash" or (form is None and joiner and not _has_one_word_a_line(lines)):
        return SlashReader(request, lines, request.options.separator or joiner or "/")
    if form != "lines" and (sample := _find_table(request, lines, form, joiner)):
        return SentenceTableReader(sample) if holds_sentences(sample) else TokenTableReader(sample)
    if form is None and joiner:
        return SlashReader(request, lines, joiner)
    if request.tagged:
        cause = "no tags were found; if there are some, set input_format= or separator="
        raise request.error(first, cause)
    return LineReader(request)


def _first_lines(head: str) -> list[str]:
    blank = len(head) - len(head.lstrip(" \t\n"))
    end = head.find("\n", blank + SAMPLE_SIZE)
    lines = head[: end if end > 0 else None].split("\n")
    return lines[: head.count("\n", 0, blank) + SAMPLE_LINES]


def _find_table(
    request: Request, lines: list[str], form: str | None, joiner: str | None
) -> Sample | None:
    """Try each separator, and keep the one that gives the most convincing table."""
    text = "\n".join(lines)

    def sample_with(separator: str) -> Sample:
        quoted = form == "csv" or (form != "columns" and uses_quotes(lines, separator))
        return Sample(request, text, Dialect(separator, quoted)).squeezed()

    if given := request.options.separator or (form == "tsv" and "\t"):
        return sample_with(given)
    present = [mark for mark in TABLE_SEPARATORS + (joiner or "") if mark in text]
    samples = [sample_with(separator) for separator in present or ","]
    if tables := [sample for sample in samples if sample.is_table()]:
        if tables[0].dialect.separator == "\t":
            return tables[0]  # the cells between tabs may hold anything
        return max(tables, key=lambda sample: (bool(sample.header), sample.regularity))

    wide = [sample for sample in samples if sample.width > 1 and sample.regularity > 0.5]
    if form and wide:
        return max(wide, key=lambda sample: sample.regularity)
    if form or (not request.tagged and _has_one_word_a_line(lines) and not _is_prose(lines)):
        return Sample(request, text, Dialect("," if form == "csv" else "\t", form == "csv"))
    return None


def _has_one_word_a_line(lines: list[str]) -> bool:
    lengths = [len(words(line)) for line in lines if words(line) and not clues.COMMENT.match(line)]
    return lengths.count(1) >= max(2, 0.95 * len(lengths))


def _is_prose(lines: list[str]) -> bool:
    """Chinese and Japanese sentences have no spaces either, and nor has "Thanks!"."""
    filled = [line for line in lines if words(line)]
    sentences = [line for line in filled if len(line) > 30 or re.search(r"\w[.!?。！？]$", line)]
    return len(sentences) >= len(filled) / 2
