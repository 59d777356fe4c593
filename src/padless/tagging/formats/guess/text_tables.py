"""Whether a table's rows are documents to tag, rather than tokens or tokenised sentences."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

from padless.tagging.formats.cells import Dialect, QuoteError, stripped
from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.guess.table_sample import TITLE_ROWS, TableSample
from padless.tagging.formats.json_sentences import is_prediction
from padless.tagging.formats.list_cells import is_list
from padless.tagging.formats.reader import ReadRequest, split_words
from padless.tagging.formats.sentence_table import tags_in


def find_text_table(request: ReadRequest, lines: list[str], form: str | None) -> TableSample | None:
    """A table whose header names a column of text."""
    text, wanted = "\n".join(lines), request.options.token_column
    for separator in request.options.separator or ("\t" if form == "tsv" else ",\t;|"):
        quoted = form == "csv" or (form != "columns" and _is_quoted(text, separator))
        dialect = Dialect(separator, quoted)
        rows = [stripped(row) for _, row in dialect.rows(text, strict=False) if any(row)]
        for position, row in enumerate(islice(rows, TITLE_ROWS)):
            alone = len(row) == 1 and position == 0 and all(len(other) == 1 for other in rows[:-1])
            if (len(row) > 1 or (alone and quoted)) and (name := _text_name(row, wanted)):
                named = replace(request, options=replace(request.options, token_column=name))
                sample = TableSample(named, text, dialect)
                is_guess = not (wanted or form or request.options.separator)
                if sample.header != row or (is_guess and _is_prose_with_commas(sample)):
                    continue
                if holds_documents(sample) and (wanted or not _has_its_tokens(sample)):
                    sample.request = request
                    return sample
    return None


def holds_documents(sample: TableSample) -> bool:
    columns, column = sample.columns, sample.columns.token()
    cells = [cell for cell in columns.cells[column] if cell]
    if heuristics.is_named(columns.names[column], "token word") or _mostly(is_list, cells):
        return False
    if is_prediction(dict.fromkeys(columns.names)):
        return True
    others = [c for c in range(sample.width) if c != column]
    lengths = [len(split_words(cell)) for cell in columns.cells[column]]
    if _mostly(_is_phrase, cells) or sum(length > 3 for length in lengths) > len(cells) / 20:
        return not any(_has_a_tag_a_word(columns.cells[c], lengths) for c in others)
    # Single words are tokens if something divides them into sentences, or tags them.
    divided = sample.breaks or any(
        heuristics.is_named(columns.names[c], heuristics.ID_NAMES)
        and len({*columns.cells[c]}) < len(lengths)
        for c in others
    )
    tagged = any(heuristics.are_known_tags(columns.cells[c]) for c in others)
    return is_prose(cells) or not (divided or tagged)


def is_prose(lines: list[str]) -> bool:
    """Chinese and Japanese sentences have no spaces either, and nor has "Thanks!"."""
    filled = [line for line in lines if split_words(line)]
    sentences = [line for line in filled if len(line) > 30 or re.search(r"\w[.!?。！？]$", line)]
    return len(sentences) >= len(filled) / 2


def _is_prose_with_commas(sample: TableSample) -> bool:
    """As in "Thanks for your message, review and comments", where one piece is a column's name."""
    line = sample.text.split("\n")[sample.header_line - 1]
    is_spaced = f"{sample.dialect.separator} " in line and sample.dialect.separator != "\t"
    is_narrow = _mostly(lambda row: len(row) < 2, list(sample.body.values()))
    return is_spaced and (is_narrow or any(map(_is_phrase, sample.header)))


def _has_its_tokens(sample: TableSample) -> bool:
    """Whether another column has each text's tokens, or one token while the text repeats."""
    columns = sample.columns
    at, texts = (
        heuristics.find_name(columns.names, "token word form"),
        columns.cells[columns.token()],
    )
    if at is None or is_prediction(dict.fromkeys(columns.names)):
        return False
    repeats = sum(after in ("", before) for before, after in pairwise(texts)) >= len(texts) / 2
    are_ids = heuristics.are_ids(texts) or not _mostly(_is_phrase, texts)
    return repeats or are_ids or _mostly(lambda c: is_list(c) or _is_phrase(c), columns.cells[at])


def _is_phrase(cell: str) -> bool:
    return len(split_words(cell)) > 1


def _mostly(is_so: Callable[[Any], bool], items: Sequence) -> bool:
    return sum(map(is_so, items)) >= len(items) / 2 > 0


def _text_name(row: list[str], wanted: int | str | None) -> str | None:
    if wanted is not None:
        return next((cell for cell in row if cell.casefold() == str(wanted).casefold()), None)
    at = heuristics.find_name(row, heuristics.TEXT_NAMES if row[1:] else "text")
    is_header = all(len(cell) < 40 and not re.search(r"[.!?]$", cell) for cell in row)
    return row[at] if at is not None and is_header else None


def _is_quoted(text: str, separator: str) -> bool:
    """Between tabs, a quote may be only the first character of a text."""
    try:
        for _ in Dialect(separator, quoted=True).rows(text):
            pass
    except QuoteError as error:  # or the sample ends inside a cell
        return separator != "\t" or error.args[0] > 0.9 * text.count("\n") > 50
    return True


def _has_a_tag_a_word(cells: Sequence[str], lengths: list[int]) -> bool:
    counts = [cell.count(",") + 1 if is_list(cell) else len(tags_in(cell)) for cell in cells]
    alike = sum(a == b for a, b in zip(counts, lengths, strict=True))
    return alike > 0.9 * len(lengths) and heuristics.could_be_tags(tags_in(" ".join(cells)), True)
