"""CoNLL-U, the format of Universal Dependencies, with its relatives CoNLL-X and CoNLL-U Plus."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from reprlib import repr as brief

from padless.tagging.formats.guess.column_choice import ColumnChooser
from padless.tagging.formats.guess.heuristics import NEW_DOCUMENT, NOT_A_WORD
from padless.tagging.formats.reader import ReadRequest, RowGroup, RowReader, Sentence, split_words

FIELDS = ["ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC"]
WORD_LINE = re.compile(r"[-.0-9]+ *(\t[^\t]*){5}\t *([0-9]+|_) *(\t[^\t]*){3}[\t ]*")
UP_TO_LAST_BLANK_LINE = re.compile(r".*\n[ \t]*\n", re.DOTALL)


def is_conllu(lines: list[str]) -> bool:
    if _declared_fields(lines):
        return True
    rows = [line for line in lines if split_words(line) and line[0] != "#"]
    fitting = sum(bool(WORD_LINE.fullmatch(row)) for row in rows)
    return fitting >= len(rows) / 2 > 0 and bool(re.match(r"1\b|0\.1\b", rows[0]))


class ConlluReader(RowReader):
    format = "conllu"

    def __init__(self, request: ReadRequest, lines: list[str], all_lines: Iterable[str]) -> None:
        super().__init__(request)
        self.names = fields_of(lines)
        field, self.key = field_and_key(request.tag_column)
        whole = replace(request, options=replace(self.options, tag_column=field))
        columns = ColumnChooser(whole, 1, self.names, [])
        self.token = _column(columns, "token_column", "FORM")
        self.tag = _column(columns, "tag_column", "UPOS")
        self.adopt(columns.choice(self.token, self.tag))
        rows = [line.split("\t") for line in lines if line[:1].isdigit()]
        cells = {row[self.tag].strip(" ") for row in rows if len(row) > self.tag}
        # In FEATS or MISC, "_" is a value like any other, unless there is no other.
        may_be_blank = self.names[self.tag] == "FEATS" and request.may_lack_tags(len(rows))
        is_blank = cells <= {"_"} and not may_be_blank
        self.needs_value = not self.key and (is_blank or self.names[self.tag] == "UPOS")
        if self.key:
            self.details["tag column"] += f", key {self.key}"
            self.absent = absent_value(self.names[self.tag])
            keys = sorted({key for cell in cells for key in pairs_in(cell)})
            anywhere = re.compile(rf"[0-9].*[\t|]{re.escape(self.key)}=")
            if request.tagged and self.key not in keys and not any(map(anywhere.match, all_lines)):
                there = f"its keys are {', '.join(keys[:20])}" if keys else "it is empty"
                raise request.error(1, f"{self.names[self.tag]} has no key {self.key}; {there}")

    def split(self, text: str, line: int) -> tuple[str, str]:
        if whole := UP_TO_LAST_BLANK_LINE.match(text):
            return whole[0], text[whole.end() :]
        self.refuse_if_endless(text, line)
        return "", text

    def row_groups(self, text: str, line: int) -> Iterator[RowGroup]:
        width, limit = len(self.names), self.options.max_sentence_length
        rows: list[list[str]] = []
        lines: list[int] = []
        for number, content in enumerate([*text.split("\n"), ""], line):
            row = content.split("\t")
            if len(row) != width or row[0] != str(len(rows) + 1):
                if rows and not content.strip(" \t"):
                    yield rows, lines
                    rows, lines = [], []
                if not self._is_word(content, len(rows) + 1, number):
                    continue
            if len(rows) == limit:
                raise self.too_many_tokens(lines[0])
            rows.append(row)
            lines.append(number)

    def _is_word(self, content: str, expected: int, line: int) -> bool:
        """False for a blank line, a comment, a range or an empty node."""
        if content.lstrip(" \t")[:1] in ("", "#"):
            if NEW_DOCUMENT.match(content):
                self.openings.append(line)
            return False
        row, width = [field.strip(" ") for field in content.split("\t")], len(self.names)
        if len(row) < width or any(row[width:]):
            cause = f"CoNLL-U has {width} fields separated by tabs, but this line has {len(row)}"
            raise self.request.error(line, f"{cause}; other layouts need input_format=columns")
        if NOT_A_WORD.fullmatch(row[0]):
            return False
        if row[0] != str(expected):
            cause = f"word {expected} should come next, not {brief(row[0])}"
            raise self.request.error(line, f"{cause}; a word or a blank line is missing or extra")
        return True

    def sentence_of(self, rows: list[list[str]], lines: list[int]) -> Sentence:
        tokens = [row[self.token].strip(" ") for row in rows]
        if not self.request.tagged:
            return self.sentence(tokens, None, lines)
        tags = [row[self.tag].strip(" ") for row in rows]
        if self.key:
            tags = [pairs_in(cell).get(self.key, self.absent) for cell in tags]
        if self.needs_value and "_" in tags:
            at = tags.index("_")
            cause = f"the token {brief(tokens[at])} has no {self.names[self.tag]} tag, only '_'"
            raise self.request.error(lines[at], f"{cause}; tag_column= chooses another field")
        return self.sentence(tokens, tags, lines)


def field_and_key(column: int | str | None) -> tuple[int | str | None, str | None]:
    """`misc.NE` is the key `NE` of the field MISC."""
    field, _, key = str(column).partition(".")
    return (field, key) if key and field.upper() in ("MISC", "FEATS") else (column, None)


def absent_value(field: str) -> str:
    """The tag of a word that lacks the key."""
    return "O" if field == "MISC" else "_"


def pairs_in(cell: str) -> dict[str, str]:
    items = (item.partition("=") for item in cell.split("|") if item != "_")
    return {key: value for key, _, value in items}


def fields_of(lines: list[str]) -> list[str]:
    return _declared_fields(lines) or FIELDS


def _declared_fields(lines: list[str]) -> list[str]:
    """CoNLL-U Plus names its fields on the first line."""
    return split_words(lines[0])[3:] if lines[0].startswith("# global.columns = ID ") else []


def _column(columns: ColumnChooser, option: str, default: str) -> int:
    if (column := columns.chosen(option)) is not None:
        return column
    if default not in columns.names:
        raise columns.request.error(1, f"there is no {default} field; choose one with {option}=")
    return columns.names.index(default)
