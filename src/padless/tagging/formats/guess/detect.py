"""Detecting a file's format from its first lines, and choosing the reader for it.

File extensions are ignored, except for the `.txt` and `.ann` pairs of the brat annotation tool.
"""

import re
from dataclasses import replace
from pathlib import Path

from padless.tagging.formats.cells import Dialect, uses_quotes
from padless.tagging.formats.conllu import ConlluReader, is_conllu
from padless.tagging.formats.decoding import TextFile
from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.guess.json_texts import first_records, holds_texts
from padless.tagging.formats.guess.predicted_or_annotated import (
    ANNOTATIONS_NOTICE,
    annotated_json_inputs,
    prediction_notices,
    refuse_annotations_in_cells,
)
from padless.tagging.formats.guess.table_sample import TableSample
from padless.tagging.formats.guess.text_tables import find_text_table, holds_documents, is_prose
from padless.tagging.formats.guess.unsupported import (
    refuse_inline_markup,
    refuse_unsupported_format,
)
from padless.tagging.formats.inline import LineReader, SlashReader, find_joiner
from padless.tagging.formats.json_records import OBJECT_START, JsonRecords
from padless.tagging.formats.json_sentences import JsonSentenceReader
from padless.tagging.formats.parallel_files import ParallelFilesReader
from padless.tagging.formats.prediction_records import InputRecords
from padless.tagging.formats.reader import Reader, ReadRequest, split_words
from padless.tagging.formats.sentence_table import SentenceTableReader, holds_sentences
from padless.tagging.formats.spans.docbin import DocBinReader, is_docbin
from padless.tagging.formats.spans.exports import ExportReader
from padless.tagging.formats.spans.standoff import (
    BRAT_ENTITY,
    PASSAGE,
    BratReader,
    PubTatorReader,
    brat_files,
)
from padless.tagging.formats.text_table import TextTableReader
from padless.tagging.formats.token_table import TokenTableReader

# Detection looks at no more than this many lines, and about this many characters.
SAMPLE_LINES = 2000
SAMPLE_CHARACTERS = 150_000
TABLE_SEPARATORS = "\t,;| "
# Matches a comment line or a Markdown code fence that is followed by JSON.
COMMENT_ABOVE_JSON = rf'\s*(#|//|```).*\n([\s\[]*{OBJECT_START}|\s*\[\s*\[\s*".*"\s*,)'


def detect_by_file(request: ReadRequest, file: TextFile, tags_file: Path | None) -> Reader | None:
    """Return the reader for an input that isn't a single text file, or None if it is one.

    These inputs are words with a separate file of tags, spaCy's binary DocBin, and brat's pairs.
    """
    input_format = request.options.input_format
    if tags_file is not None:
        return ParallelFilesReader(request, file, tags_file)
    if input_format == "spacy" or (input_format is None and is_docbin(file.start)):
        return DocBinReader(request, file)
    # If no tags are needed, the `.txt` file of a brat pair is read as plain text.
    is_brat = brat_files(request.path) and (request.tagged or request.path.suffix == ".ann")
    if input_format == "brat" or (input_format is None and is_brat):
        return BratReader(request)
    return None


def detect(request: ReadRequest, file: TextFile, head: str, known_format: str | None) -> Reader:
    """Return the reader for a text file, trying the most distinctive formats first.

    `head` is the start of the file. `known_format` is None unless the user has set the format,
    or the file was recognized as JSON.
    """
    options = request.options
    if not head.strip(" \t\n"):
        if request.tagged:
            raise request.no_sentences()
        return LineReader(request)
    if not (options.input_format or options.token_column):
        refuse_unsupported_format(request, head)
    if known_format in ("json", "jsonl"):
        return _json_reader(request, file, head, known_format)

    must_guess = known_format is None
    lines = _sample_lines(head)
    first_line = next(number for number, line in enumerate(lines, 1) if split_words(line))
    if must_guess and re.match(COMMENT_ABOVE_JSON, head[:SAMPLE_CHARACTERS]):
        raise request.error(first_line, "this line is not JSON, though what follows is; remove it")
    if known_format == "conllu" or (must_guess and is_conllu(request, lines)):
        return ConlluReader(request, lines, file.bare_lines())
    first_two_lines = lines[first_line - 1 : first_line + 1]
    if known_format == "pubtator" or (must_guess and _is_pubtator(first_two_lines)):
        return PubTatorReader(request)
    if must_guess and BRAT_ENTITY.fullmatch(lines[first_line - 1]):
        return BratReader(request)  # This raises an error that says the `.txt` file is missing.
    if request.allow_documents and known_format not in ("slash", "lines"):
        sample = find_text_table(request, lines, known_format)
        if sample:
            return TextTableReader(sample, file)

    # The character between each token and its tag, such as the slash in `The/DET cat/NOUN`.
    joiner = find_joiner(request, lines)
    if known_format == "slash" or (must_guess and joiner and not _has_one_word_per_line(lines)):
        return SlashReader(request, lines, options.separator or joiner or "/")
    if known_format != "lines":
        sample = _find_table(request, lines, known_format, joiner)
        if must_guess and not (joiner or (sample and _is_surely_a_table(sample))):
            refuse_inline_markup(request, lines)
        if sample:
            return _table_reader(request, sample, file)
    if must_guess and joiner:
        return SlashReader(request, lines, joiner)
    if request.tagged:
        raise request.error(first_line, _no_tags_message(request.path, lines))
    return LineReader(request)


def _table_reader(request: ReadRequest, sample: TableSample, file: TextFile) -> Reader:
    """Return the reader for a table whose rows are tokens, raw documents or sentences."""
    refuse_annotations_in_cells(sample, file)
    if not holds_sentences(sample):
        return TokenTableReader(sample)
    if request.allow_documents and sample.dialect.separator != " " and holds_documents(sample):
        return TextTableReader(sample, file)
    reader = SentenceTableReader(sample)
    reader.notices += prediction_notices(request, dict.fromkeys(sample.header))
    return reader


def _json_reader(request: ReadRequest, file: TextFile, head: str, json_format: str) -> Reader:
    """Return the reader for JSON records of raw texts with spans, or of tokenized sentences."""
    parser = JsonRecords(request, json_format, head.lstrip().startswith("["), numbers=True)
    if records := annotated_json_inputs(parser, file, head):
        parser = InputRecords(**vars(parser))
        notices = [ANNOTATIONS_NOTICE]
    else:
        records = first_records(parser, head)
        notices = prediction_notices(request, records[0] if records else {})
    reader: Reader
    if request.options.input_format == "spans" or holds_texts(request, records):
        reader = ExportReader(request, parser, records)
    else:
        reader = JsonSentenceReader(request, replace(parser, numbers=False), head)
    reader.notices += notices
    return reader


def _is_pubtator(lines: list[str]) -> bool:
    """Return True if the first line is a PubTator title, `ID|t|text`.

    The id must be a number, or else the next line must be a passage with the same id.
    """
    title, *others = map(PASSAGE.fullmatch, lines)
    if not title or title[2] != "t":
        return False
    return title[1].isdigit() or any(other and other[1] == title[1] for other in others)


def _no_tags_message(path: Path, lines: list[str]) -> str:
    """Return the error message for a file without tags, with the advice that fits its lines."""
    # `multi_column.py` looks for the words "no tags" in these messages.
    if path.suffix == ".txt" and any(path.parent.glob("*.ann")):
        return f"no tags were found, and brat's {path.with_suffix('.ann').name} is missing"
    non_blank = [line for line in lines if split_words(line)]
    # A tab, or punctuation inside a word, could be a separator if each of the first lines has it.
    possible_separator = re.compile(r"(?<=\S)[^\w\s.'’\"-](?=\w)|\t")
    in_each_line = [set(possible_separator.findall(line)) for line in non_blank[:20]]
    if separators := set.intersection(*in_each_line):
        separator = "tab" if "\t" in separators else repr(min(separators))
        return f"no tags were found; if {separator} stands before each tag, say so with separator="
    message = (
        "no tags were found. If another file has them, name it with tags_file=, "
        "or in training with data.train_tags="
    )
    word_counts = {len(split_words(line)) for line in non_blank}
    if len(word_counts) == 1 and min(word_counts) > 1:
        message += ". If each line is a token and its tag, set input_format=columns"
    return message


def _sample_lines(head: str) -> list[str]:
    """Return the first lines of the file. Leading blank lines don't count against the limits."""
    content_start = len(head) - len(head.lstrip(" \t\n"))
    end = head.find("\n", content_start + SAMPLE_CHARACTERS)
    text = head[:end] if end > 0 else head
    num_blank_lines = head.count("\n", 0, content_start)
    return text.split("\n")[: num_blank_lines + SAMPLE_LINES]


def _find_table(
    request: ReadRequest, lines: list[str], known_format: str | None, joiner: str | None
) -> TableSample | None:
    """Try each separator, and return the most convincing table, or None if there is no table."""
    text = "\n".join(lines)
    is_csv = known_format == "csv"

    def sample_with(separator: str) -> TableSample:
        quoted = is_csv or (known_format != "columns" and uses_quotes(lines, separator))
        return TableSample(request, text, Dialect(separator, quoted)).squeezed_if_needed()

    if request.options.separator:
        return sample_with(request.options.separator)
    if known_format == "tsv":
        return sample_with("\t")
    separators = [s for s in TABLE_SEPARATORS + (joiner or "") if s in text]
    samples = [sample_with(separator) for separator in separators or [","]]
    if tables := [sample for sample in samples if sample.is_table()]:
        if tables[0].dialect.separator == "\t":
            return tables[0]  # Tabs win, because their cells may contain any other separator.
        return max(tables, key=lambda sample: (bool(sample.header), sample.regularity))

    # No table is convincing. If the user says that the file is a table, take the most regular.
    multi_column = [sample for sample in samples if sample.width > 1 and sample.regularity > 0.5]
    if known_format and multi_column:
        return max(multi_column, key=lambda sample: sample.regularity)
    # The last resort is a single column, as in a list of untagged tokens.
    if known_format or (
        not request.tagged and _has_one_word_per_line(lines) and not is_prose(lines)
    ):
        return TableSample(request, text, Dialect("," if is_csv else "\t", is_csv))
    return None


def _is_surely_a_table(sample: TableSample) -> bool:
    """Return False for a table that may be sentences that happen to be equally long."""
    options = sample.request.options
    if sample.header or sample.dialect.separator == "\t" or options.separator or options.tag_column:
        return True
    return bool(sample.breaks and sample.regularity > 0.9) or any(
        map(heuristics.are_known_tags, sample.columns.cells[1:])
    )


def _has_one_word_per_line(lines: list[str]) -> bool:
    """Return True if nearly every line has a single word, ignoring blank lines and comments."""
    word_counts = [
        len(split_words(line))
        for line in lines
        if split_words(line) and not heuristics.COMMENT.match(line)
    ]
    return word_counts.count(1) >= max(2, 0.95 * len(word_counts))
