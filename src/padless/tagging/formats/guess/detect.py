"""Picks the reader for a file from its first lines. Only brat's files are known by their names."""

import re
from pathlib import Path

from padless.tagging.formats.cells import Dialect, uses_quotes
from padless.tagging.formats.conllu import ConlluReader, is_conllu
from padless.tagging.formats.decoding import TextFile
from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.guess.table_sample import TableSample
from padless.tagging.formats.guess.text_tables import find_text_table, holds_documents, is_prose
from padless.tagging.formats.guess.unsupported import refuse_unsupported_format
from padless.tagging.formats.inline import LineReader, SlashReader, find_joiner
from padless.tagging.formats.json_records import OBJECT, JsonRecords
from padless.tagging.formats.json_sentences import JsonSentenceReader
from padless.tagging.formats.parallel_files import ParallelFilesReader
from padless.tagging.formats.reader import Reader, ReadRequest, split_words
from padless.tagging.formats.sentence_table import SentenceTableReader, holds_sentences
from padless.tagging.formats.spans.docbin import DocBinReader, is_docbin
from padless.tagging.formats.spans.exports import ExportReader, first_records, holds_texts
from padless.tagging.formats.spans.standoff import (
    BRAT_ENTITY,
    PASSAGE,
    BratReader,
    PubTatorReader,
    brat_files,
)
from padless.tagging.formats.text_table import TextTableReader
from padless.tagging.formats.token_table import TokenTableReader

SAMPLE_LINES = 2000
SAMPLE_SIZE = 150_000
TABLE_SEPARATORS = "\t,;| "
ABOVE_JSON = rf'\s*(#|//|```).*\n\s*([\s\[]*{OBJECT}|\[\s*\[\s*".*"\s*,)'


def detect_by_file(request: ReadRequest, file: TextFile, tags_file: Path | None) -> Reader | None:
    """The forms that aren't one file of text."""
    form = request.options.input_format
    if tags_file is not None:
        return ParallelFilesReader(request, file, tags_file)
    if form == "spacy" or (form is None and is_docbin(file.start)):
        return DocBinReader(request, file)
    in_pair = brat_files(request.path) and (request.tagged or request.path.suffix == ".ann")
    return BratReader(request) if form == "brat" or (form is None and in_pair) else None


def detect(request: ReadRequest, file: TextFile, head: str, form: str | None) -> Reader:
    """`head` is the start of the file. `form` is its format, if that is known already."""
    options = request.options
    if not head.strip(" \t\n"):
        if request.tagged:
            raise request.no_sentences()
        return LineReader(request)
    if not (options.input_format or options.token_column):
        refuse_unsupported_format(request, head)
    if form in ("json", "jsonl"):
        return _of_json(request, head, form)

    lines = _first_lines(head)
    first = next(number for number, line in enumerate(lines, 1) if split_words(line))
    if form is None and re.match(ABOVE_JSON, head[:SAMPLE_SIZE]):
        raise request.error(first, "this line is not JSON, though what follows is; remove it")
    if form == "conllu" or (form is None and is_conllu(lines)):
        return ConlluReader(request, lines, file.bare_lines())
    if form == "pubtator" or (form is None and _is_pubtator(lines[first - 1 : first + 1])):
        return PubTatorReader(request)
    if form is None and BRAT_ENTITY.fullmatch(lines[first - 1]):
        return BratReader(request)  # which says that its text is missing
    may_be_texts = request.texts and form not in ("slash", "lines")
    if may_be_texts and (sample := find_text_table(request, lines, form)):
        return TextTableReader(sample, file)

    joiner = find_joiner(request, lines)
    if form == "slash" or (form is None and joiner and not _has_one_word_a_line(lines)):
        return SlashReader(request, lines, options.separator or joiner or "/")
    if form != "lines" and (sample := _find_table(request, lines, form, joiner)):
        if not holds_sentences(sample):
            return TokenTableReader(sample)
        as_texts = request.texts and sample.dialect.separator != " " and holds_documents(sample)
        return TextTableReader(sample, file) if as_texts else SentenceTableReader(sample)
    if form is None and joiner:
        return SlashReader(request, lines, joiner)
    if request.tagged:
        raise request.error(first, _no_tags(request.path, lines))
    return LineReader(request)


def _of_json(request: ReadRequest, head: str, form: str) -> Reader:
    bracketed = head.lstrip().startswith("[")
    with_numbers = JsonRecords(request, form, bracketed, numbers=True)
    records = first_records(with_numbers, head)
    if request.options.input_format == "spans" or holds_texts(request, records):
        return ExportReader(request, with_numbers, records)
    return JsonSentenceReader(request, JsonRecords(request, form, bracketed), head)


def _is_pubtator(lines: list[str]) -> bool:
    title, *others = map(PASSAGE.fullmatch, lines)
    if not title or title[2] != "t":
        return False
    return title[1].isdigit() or any(other and other[1] == title[1] for other in others)


def _no_tags(path: Path, lines: list[str]) -> str:
    """With advice only where something could divide a token from its tag."""
    if path.suffix == ".txt" and any(path.parent.glob("*.ann")):
        return f"no tags were found, and brat's {path.with_suffix('.ann').name} is missing"
    filled = [line for line in lines if split_words(line)]
    between = re.compile(r"(?<=\S)[^\w\s.'’\"-](?=\w)|\t")
    marks = set.intersection(*(set(between.findall(line)) for line in filled[:20]))
    if marks:
        mark = "tab" if "\t" in marks else repr(min(marks))
        return f"no tags were found; if {mark} stands before each, say so with separator="
    is_even = (
        len({len(split_words(line)) for line in filled}) == 1 and len(split_words(filled[0])) > 1
    )
    return (
        "no tags were found. If another file has them, name it with tags_file=, "
        "or in training with data.train_tags="
    ) + ". If each line is a token and its tag, set input_format=columns" * is_even


def _first_lines(head: str) -> list[str]:
    blank = len(head) - len(head.lstrip(" \t\n"))
    end = head.find("\n", blank + SAMPLE_SIZE)
    lines = head[: end if end > 0 else None].split("\n")
    return lines[: head.count("\n", 0, blank) + SAMPLE_LINES]


def _find_table(
    request: ReadRequest, lines: list[str], form: str | None, joiner: str | None
) -> TableSample | None:
    """Try each separator, and keep the one that gives the most convincing table."""
    text = "\n".join(lines)

    def sample_with(separator: str) -> TableSample:
        quoted = form == "csv" or (form != "columns" and uses_quotes(lines, separator))
        return TableSample(request, text, Dialect(separator, quoted)).squeezed()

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
    if form or (not request.tagged and _has_one_word_a_line(lines) and not is_prose(lines)):
        return TableSample(request, text, Dialect("," if form == "csv" else "\t", form == "csv"))
    return None


def _has_one_word_a_line(lines: list[str]) -> bool:
    lengths = [
        len(split_words(line))
        for line in lines
        if split_words(line) and not heuristics.COMMENT.match(line)
    ]
    return lengths.count(1) >= max(2, 0.95 * len(lengths))
