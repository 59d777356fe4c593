"""CoNLL-U, the format of Universal Dependencies, with its relatives CoNLL-X and CoNLL-U Plus."""

import re
from collections.abc import Iterator
from reprlib import repr as brief

from padless.data.readers.choice import Columns
from padless.data.readers.reader import Reader, Request, Sentence, words

FIELDS = "ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC".split()
NOT_A_WORD = re.compile(r"[0-9]+[-.][0-9]+")  # a range such as 2-3, or an empty node such as 5.1
DECLARATION = "# global.columns ="
UP_TO_LAST_BLANK_LINE = re.compile(r".*\n[ \t]*\n", re.DOTALL)


def is_conllu(lines: list[str]) -> bool:
    if lines[0].startswith(DECLARATION) and words(lines[0])[3:4] == ["ID"]:
        return True
    rows = [_fields(line, len(FIELDS)) for line in lines if words(line) and line[0] != "#"]
    fitting = [row for row in rows if len(row) == len(FIELDS) and re.match("[0-9]", row[0])]
    heads = all(re.fullmatch("[0-9]+|_", row[6]) for row in fitting[:3])
    return len(fitting) >= len(rows) / 2 > 0 and heads and rows[0][0].split("-")[0] in ("1", "0.1")


class ConlluReader(Reader):
    format = "conllu"

    def __init__(self, request: Request, lines: list[str]) -> None:
        super().__init__(request)
        names = (lines[0].startswith(DECLARATION) and words(lines[0])[3:]) or FIELDS
        columns = Columns(request, 1, names, [[] for _ in names])
        self.names = names
        self.token = _column(columns, "token_column", "FORM")
        self.tag = self.tag_index = _column(columns, "tag_column", "UPOS")
        others = [name for c, name in enumerate(names) if c not in (self.token, self.tag)]
        self.details = {
            "token column": columns.label(self.token),
            "tag column": columns.label(self.tag),
            "other columns": ", ".join(others),
        }
        # In FEATS or MISC, "_" is a value like any other, unless there is no other.
        rows = (_fields(line, len(names)) for line in lines if line[:1].isdigit())
        unused = all(row[self.tag] == "_" for row in rows if len(row) == len(names))
        self.needs_value = unused or names[self.tag] == "UPOS"

    def split(self, text: str, line: int) -> tuple[str, str]:
        if whole := UP_TO_LAST_BLANK_LINE.match(text):
            return whole[0], text[whole.end() :]
        self.refuse_if_endless(text, line)
        return "", text

    def parse(self, text: str, line: int) -> Iterator[Sentence]:
        width, limit = len(self.names), self.options.max_sentence_length
        rows: list[list[str]] = []
        lines: list[int] = []
        for number, content in enumerate([*text.split("\n"), ""], line):
            row = content.split("\t")
            if len(row) != width or row[0] != str(len(rows) + 1):
                if not content.strip(" \t"):
                    if rows:
                        yield self._sentence(rows, lines)
                        rows, lines = [], []
                    continue
                if content.lstrip(" \t").startswith("#"):
                    continue
                row = self._irregular(content, len(rows) + 1, number)
                if NOT_A_WORD.fullmatch(row[0]):
                    continue
            if len(rows) == limit:
                raise self.too_many_tokens(lines[0])
            rows.append(row)
            lines.append(number)

    def _irregular(self, content: str, expected: int, line: int) -> list[str]:
        row = _fields(content, len(self.names))
        if len(row) != len(self.names):
            cause = f"{len(row)} fields, where CoNLL-U has {len(self.names)} separated by tabs"
            raise self.request.error(line, f"{cause}; other layouts need input_format=columns")
        if row[0] != str(expected) and not NOT_A_WORD.fullmatch(row[0]):
            cause = f"word {expected} should come next, not {brief(row[0])}"
            raise self.request.error(line, f"{cause}; a line, or a blank line, is missing or extra")
        return row

    def _sentence(self, rows: list[list[str]], lines: list[int]) -> Sentence:
        tokens = [row[self.token].strip(" ") for row in rows]
        if not self.request.tagged:
            return self.sentence(tokens, None, lines)
        tags = [row[self.tag] for row in rows]
        if self.needs_value and "_" in tags:
            at = tags.index("_")
            cause = f"the token {brief(tokens[at])} has no {self.names[self.tag]} tag, only '_'"
            raise self.request.error(lines[at], f"{cause}; tag_column= chooses another field")
        return self.sentence(tokens, tags, lines)


def _column(columns: Columns, option: str, default: str) -> int:
    if (column := columns.chosen(option)) is not None:
        return column
    return columns.names.index(default) if default in columns.names else len(columns.names) - 1


def _fields(line: str, width: int) -> list[str]:
    """A line's fields, forgiving stray tabs, and tabs that an editor turned into spaces."""
    if "\t" not in line.strip(" \t"):
        return words(line)
    fields = [field.strip(" ") for field in line.split("\t")]
    return fields if len(fields) == width else [field for field in fields if field]
