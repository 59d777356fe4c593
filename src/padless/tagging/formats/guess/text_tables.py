"""Detecting a table whose rows are raw documents to tag, and not tokens or tokenized sentences."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

from padless.tagging.formats.cells import Dialect, QuoteError, stripped
from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.guess.table_sample import HEADER_SEARCH_ROWS, TableSample
from padless.tagging.formats.json_sentences import is_prediction
from padless.tagging.formats.list_cells import is_list, parse_list
from padless.tagging.formats.reader import ReadRequest, split_words
from padless.tagging.formats.sentence_table import tags_in


def find_text_table(
    request: ReadRequest, lines: list[str], known_format: str | None
) -> TableSample | None:
    """Return the lines as a table whose header names a column of raw text, or else None."""
    text = "\n".join(lines)
    options = request.options
    separators = options.separator or ("\t" if known_format == "tsv" else ",\t;|")
    is_pure_guess = not (options.token_column or known_format or options.separator)
    for separator in separators:
        quoted = known_format == "csv" or (
            known_format != "columns" and _uses_csv_quoting(text, separator)
        )
        dialect = Dialect(separator, quoted)
        rows = [stripped(row) for _, row in dialect.rows(text, strict=False) if any(row)]
        # Try each of the first rows as the header.
        for position, row in enumerate(islice(rows, HEADER_SEARCH_ROWS)):
            # The last row is not checked, because the sample may end in the middle of it.
            is_only_column = (
                len(row) == 1 and position == 0 and all(len(other) == 1 for other in rows[:-1])
            )
            if not (len(row) > 1 or (is_only_column and quoted)):
                continue
            name = _text_column_name(row, options.token_column)
            if not name:
                continue
            request_with_column = replace(request, options=replace(options, token_column=name))
            sample = TableSample(request_with_column, text, dialect)
            if sample.header != row or (is_pure_guess and _is_prose_with_commas(sample)):
                continue
            if holds_documents(sample) and (options.token_column or not _has_token_column(sample)):
                sample.request = request
                return sample
    return None


def unrecognized_header(lines: list[str]) -> tuple[int, list[str], str] | None:
    """Return the header's line number, cells and separator, if the lines look like a table.

    In prose a space follows a comma, and the number of commas varies from line to line.
    """
    text = "\n".join(lines)
    for separator in "\t,;|":
        dialect = Dialect(separator, _uses_csv_quoting(text, separator))
        rows = [(line, stripped(row)) for line, row in dialect.rows(text, strict=False) if any(row)]
        widths = [len(row) for _, row in rows]
        start = next((i for i, (_, row) in enumerate(rows) if sum(map(bool, row)) > 1), None)
        if start is None or start >= HEADER_SEARCH_ROWS:
            continue
        line, header = rows[start]
        unquoted = re.sub(r'"[^"]*"', '""', lines[line - 1])
        is_sentence = f"{separator} " in unquoted or re.search(r"\d,\d{3}\b|[.!。！]$", unquoted)
        below = widths[start + 1 :]
        # A single row is too little evidence, unless each cell of the header is a single word.
        has_enough_rows = len(below) > 1 or not any(map(_is_phrase, header))
        if has_enough_rows and not is_sentence and below.count(len(header)) > 0.8 * len(below):
            return line, header, separator
    return None


def holds_documents(sample: TableSample) -> bool:
    """Return True if each cell of the table's token column is a raw text."""
    columns = sample.columns
    text_column = columns.token()
    cells = [cell for cell in columns.cells[text_column] if cell]
    if heuristics.is_named(columns.names[text_column], "token word") or _mostly(is_list, cells):
        return False
    if is_prediction(dict.fromkeys(columns.names)):  # The file is output of `padless predict`.
        return True
    others = [c for c in range(sample.width) if c != text_column]
    word_counts = [len(split_words(cell)) for cell in columns.cells[text_column]]
    if _mostly(_is_phrase, cells) or sum(count > 3 for count in word_counts) > len(cells) / 20:
        # Cells with several words are raw texts, unless another column has a tag for each word.
        return not any(_has_one_tag_per_word(columns.cells[c], word_counts) for c in others)
    if is_prose(cells):
        return True
    # Single words are tokens if blank lines or ids group them into sentences, or if they have tags.
    ids = [c for c in others if heuristics.is_named(columns.names[c], heuristics.ID_NAMES)]
    if any(len(set(columns.cells[c])) < len(word_counts) for c in ids):
        return False
    are_short_texts = sum(map(_is_phrase, cells)) >= len(cells) / 4
    if are_short_texts and not sample.breaks:
        return True
    # Among short texts that each have an id of their own, a blank line is just an empty row.
    if sample.breaks and not (ids and are_short_texts):
        return False
    # Labels can look like tags. "POS" is a Penn Treebank tag, but also marks positive reviews.
    labels = ([cell for cell in columns.cells[c] if cell != "POS"] for c in others)
    return not any(map(heuristics.are_known_tags, labels))


def is_prose(lines: list[str]) -> bool:
    """Return True if at least half of the lines are long, or end as a sentence does.

    This tells tokens from sentences that have no spaces: Chinese, Japanese, or "Thanks!".
    """
    non_blank = [line for line in lines if split_words(line)]
    sentences = [line for line in non_blank if len(line) > 30 or re.search(r"\w[.!?。！？]$", line)]
    return len(sentences) >= len(non_blank) / 2


def _is_prose_with_commas(sample: TableSample) -> bool:
    """Return True if the supposed header is really a sentence that contains the separator.

    For example, "Thanks, message, and goodbye" splits into cells of which one is a column name.
    """
    separator = sample.dialect.separator
    line = sample.text.split("\n")[sample.header_line - 1]
    has_space_after_separator = f"{separator} " in line and separator != "\t"
    rows_lack_separator = _mostly(lambda row: len(row) < 2, list(sample.body.values()))
    header_has_phrase = any(map(_is_phrase, sample.header))
    return has_space_after_separator and (rows_lack_separator or header_has_phrase)


def _has_token_column(sample: TableSample) -> bool:
    """Return True if another column holds the tokens of the text column.

    A row may have all the tokens of its text, or one token while the text repeats in each row.
    """
    columns = sample.columns
    token_column = heuristics.find_name(columns.names, "token word form")
    texts = columns.cells[columns.token()]
    if token_column is None or is_prediction(dict.fromkeys(columns.names)):
        return False
    texts_repeat = sum(after in ("", before) for before, after in pairwise(texts)) >= len(texts) / 2
    texts_are_ids = heuristics.are_ids(texts) or not _mostly(_is_phrase, texts)
    if texts_repeat or texts_are_ids:
        return True
    name, cells = columns.names[token_column], columns.cells[token_column]
    if not _mostly(lambda cell: is_list(cell) or _is_phrase(cell), cells):
        return False
    text_name = columns.names[columns.token()]
    rows = [(_items_in(c), name, text, text_name) for c, text in zip(cells, texts, strict=True)]
    return _mostly(lambda row: not heuristics.is_unrelated_list(*row), rows)


def _items_in(cell: str) -> list[str]:
    """Return the items of a cell that holds a list, or else the cell's words."""
    try:
        return parse_list(cell)
    except ValueError:
        return split_words(cell)


def _is_phrase(cell: str) -> bool:
    return len(split_words(cell)) > 1


def _mostly(predicate: Callable[[Any], bool], items: Sequence) -> bool:
    """Return True if there are items, and `predicate` holds for at least half of them."""
    return len(items) > 0 and sum(map(predicate, items)) >= len(items) / 2


def _text_column_name(row: list[str], requested: int | str | None) -> str | None:
    """Return the cell of a possible header that names the text column, or None.

    `requested` is the `token_column` option. Without it, the usual names are looked for.
    """
    if requested is not None:
        return next((cell for cell in row if cell.casefold() == str(requested).casefold()), None)
    index = heuristics.find_name(row, heuristics.TEXT_NAMES if len(row) > 1 else "text")
    is_header = all(len(cell) < 40 and not re.search(r"[.!?]$", cell) for cell in row)
    return row[index] if index is not None and is_header else None


def _uses_csv_quoting(text: str, separator: str) -> bool:
    """Return True if quotation marks should be read as CSV quoting.

    In a tab-separated file whose quoting doesn't parse, they are just characters of the text.
    """
    try:
        for _ in Dialect(separator, quoted=True).rows(text):
            pass
    except QuoteError as error:
        # An error near the end of a long sample may only mean that it was cut inside a cell.
        error_line = error.args[0]
        near_the_end = 0.9 * text.count("\n")
        return separator != "\t" or (near_the_end > 50 and error_line > near_the_end)
    return True


def _has_one_tag_per_word(cells: Sequence[str], word_counts: list[int]) -> bool:
    """Return True if nearly every cell holds as many tags as its row's text has words."""
    tag_counts = [cell.count(",") + 1 if is_list(cell) else len(tags_in(cell)) for cell in cells]
    num_matching = sum(a == b for a, b in zip(tag_counts, word_counts, strict=True))
    if num_matching <= 0.9 * len(word_counts):
        return False
    return heuristics.could_be_tags(tags_in(" ".join(cells)), expected=True)
