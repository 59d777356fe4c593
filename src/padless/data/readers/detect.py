"""Picks the reader for a file from its first lines. The file's name plays no part."""

import re
from dataclasses import replace

from padless.data.readers import clues
from padless.data.readers.cells import Dialect
from padless.data.readers.conllu import ConlluReader, is_conllu
from padless.data.readers.inline import LineReader, SlashReader, find_separator
from padless.data.readers.lists import ListTableReader, holds_sentences
from padless.data.readers.reader import Reader, Request, words
from padless.data.readers.records import ArrayReader, RecordReader
from padless.data.readers.sample import COMMENT, Sample
from padless.data.readers.table import HeaderFoundError, TokenTableReader

SAMPLE_LINES = 2000
SAMPLE_SIZE = 200_000
TABLE_SEPARATORS = "\t,;| "


def detect(request: Request, head: str, form: str | None) -> Reader:
    """`head` is the start of the file. `form` is its format, if that is known already."""
    if not head.strip(" \t\n"):
        return LineReader(request)
    if form in ("json", "jsonl"):
        return ArrayReader(request, head) if form == "json" else RecordReader(request, head)

    lines = _first_lines(head)
    if form == "conllu" or (form is None and is_conllu(lines)):
        return ConlluReader(request, lines)
    separator = find_separator(request, lines)
    if form == "slash":
        return SlashReader(request, lines, request.options.separator or separator or "/")
    if form is None and separator and not _is_one_word_a_line(lines):
        return SlashReader(request, lines, separator)
    if form != "lines" and (sample := _find_table(request, lines, form, separator)):
        return _table_reader(sample, lines)
    if form is None and separator:
        return SlashReader(request, lines, separator)
    if request.tagged:
        cause = "no tags were found; if there are some, set input_format= or separator="
        raise request.error(next((n for n, line in enumerate(lines, 1) if words(line)), 1), cause)
    return LineReader(request)


def _first_lines(head: str) -> list[str]:
    blank = len(head) - len(head.lstrip(" \t\n"))
    end = head.find("\n", blank + SAMPLE_SIZE)
    lines = head[: end if end > 0 else None].split("\n")
    return lines[: head.count("\n", 0, blank) + SAMPLE_LINES]


def _find_table(
    request: Request, lines: list[str], form: str | None, joiner: str | None
) -> Sample | None:
    text = "\n".join(lines)
    separators = request.options.separator or TABLE_SEPARATORS + (joiner or "")
    samples = [
        Sample(request, text, _dialect(separator, text, form)).squeezed(text)
        for separator in separators
        if separator in text or len(separators) == 1
    ]
    if tables := [sample for sample in samples if sample.is_table()]:
        # Tabs win if most lines have one, since the cells between them may hold anything.
        if tables[0].dialect.separator == "\t" and tables[0].regularity > 0.5:
            return tables[0]
        return max(tables, key=lambda sample: (bool(sample.header), sample.regularity))
    single = Sample(request, text, Dialect("\t", quoted=False))
    if form or request.options.separator:
        wide = [sample for sample in samples if sample.width > 1 and sample.regularity >= 0.5]
        return max(wide, key=lambda sample: sample.regularity, default=single)
    listed = Sample(request, text, Dialect(",", quoted=True))
    if listed.is_table():
        return listed
    return single if not request.tagged and _is_one_word_a_line(lines, short=True) else None


def _dialect(separator: str, text: str, form: str | None) -> Dialect:
    """Column files take quotes literally. Spreadsheets, pandas and R quote even between tabs."""
    if form is not None:
        return Dialect(separator, quoted=form == "csv")
    if separator in ",;|":
        return Dialect(separator, quoted=True)
    cells = [cell for cell in re.split(f"[{re.escape(separator)}\n]", text) if cell]
    quoted = [cell for cell in cells if '"' in cell]
    proper = all(re.fullmatch(r'"([^"]|"")*"', cell) for cell in quoted)
    needed = any('""' in cell[1:-1] for cell in quoted) or len(quoted) > len(cells) / 2
    tags = any(clues.is_known_tag(cell[1:-1]) for cell in quoted) and '"' in text[:2]
    lists = bool(re.search(r'\t"\[[\'"]|^"\[[\'"]', text, re.MULTILINE))
    return Dialect(separator, quoted=separator == "\t" and (lists or (proper and (needed or tags))))


def _table_reader(sample: Sample, lines: list[str]) -> Reader:
    if holds_sentences(sample):
        return ListTableReader(sample)
    try:
        return TokenTableReader(sample)
    except HeaderFoundError:
        request = replace(sample.request, options=replace(sample.request.options, header=True))
        return TokenTableReader(Sample(request, "\n".join(lines), sample.dialect))


def _is_one_word_a_line(lines: list[str], short: bool = False) -> bool:
    rows = [words(line) for line in lines if words(line) and not COMMENT.match(line)]
    single = [row[0] for row in rows if len(row) == 1]
    if len(single) < 2 or len(single) < 0.95 * len(rows):
        return False
    # Chinese and Japanese sentences have no spaces either, nor has "Thanks!"
    sentences = [word for word in single if len(word) > 30 or re.search(r"\w[.!?。！？]$", word)]
    return not short or len(sentences) < len(single) / 2
