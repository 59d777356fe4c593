"""Choosing the token column and the tag column: by option, else by name, else by content."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.reader import ColumnChoice, ReadRequest


@dataclass
class ColumnChooser:
    """The columns of a file's first rows. `names` are empty where there is no header."""

    request: ReadRequest
    line: int
    names: Sequence[str]
    cells: Sequence[Sequence[str]]

    def label(self, column: int) -> str:
        return f"{column + 1} ({self.names[column]})" if self.names[column] else str(column + 1)

    def chosen(self, option: str) -> int | None:
        """The column that the user named with `option`, if any."""
        wanted = getattr(self.request.options, option)
        if wanted is None:
            return None
        column = locate(wanted, self.names)
        if column is None:
            labels = ", ".join(map(self.label, range(min(len(self.names), 30))))
            cause = f"{option}={wanted} matches no column; the columns are {labels}"
            raise self.request.error(self.line, cause)
        return column

    def token(self) -> int:
        if (column := self.chosen("token_column")) is not None:
            return column
        # "Sentence" names a column of sentence numbers as often as one of text.
        names = [
            "" if "sent" in name.lower() and not any(map(_is_text, cells)) else name
            for name, cells in zip(self.names, self.cells, strict=True)
        ]
        if (column := heuristics.find_name(names, heuristics.TOKEN_NAMES)) is not None:
            return column
        free = [
            c
            for c, name in enumerate(self.names)
            if any(self.cells[c])
            and not heuristics.is_named(name, f"{heuristics.TAG_NAMES} {heuristics.ID_NAMES}")
        ]
        if not free:
            raise self.request.error(self.line, "no column holds tokens; set token_column=")
        return self._likeliest_token(free)

    def document(self, *taken: int | None) -> int | None:
        """The column of document ids, which is none of those `taken`."""
        names = ["" if c in taken else name for c, name in enumerate(self.names)]
        return heuristics.find_name(names, heuristics.DOCUMENT_NAMES)

    def choose(self, token: int, ignored: Sequence[int] = ()) -> ColumnChoice:
        """Add the tag column to `token`. It is none of `ignored`, unless the user says so."""
        others = [c for c in range(len(self.names)) if c != token and c not in ignored]
        plausible = [c for c in others if self._may_hold_tags(c, token)]
        wanted = self.request.tag_column
        tag = locate(wanted, self.names) if wanted else self._likeliest_tag(plausible, token)
        if not self.request.tagged:
            return self.choice(token, None if tag == token else tag)

        self.chosen("tag_column")  # refuses a name that matches nothing
        cells = () if tag is None else self.cells[tag]
        is_blank = set(cells) == {"_"} and not self.request.may_lack_tags(len(cells))
        if tag is None or set(cells) == {""} or is_blank:
            filled = [c for c in range(len(self.names)) if c != token and self._is_filled(c)]
            advice = "; if a column has them, name it with tag_column=" * bool(filled)
            raise self.request.error(self.line, f"there are no tags{advice}")
        choice = self.choice(token, tag)
        taken = [tag, *(locate(name, self.names) for name in self.request.named)]
        if not wanted and (rivals := [self.label(c) for c in plausible if c not in taken]):
            choice.notices.append(
                f"tags are taken from column {self.label(tag)}, not {' or '.join(rivals[:9])}; "
                "tag_column= chooses another"
            )
        return choice

    def choice(self, token: int, tag: int | None) -> ColumnChoice:
        if tag == token:
            cause = f"column {self.label(token)} can't be both token_column and tag_column"
            raise self.request.error(self.line, cause)
        others = [self.label(c) for c in range(len(self.names)) if c not in (token, tag)]
        details = {
            "token column": self.label(token),
            "tag column": "none" if tag is None else self.label(tag),
            "other columns": ", ".join(others) or "none",
        }
        return ColumnChoice(tag, details, [])

    def _is_filled(self, column: int) -> bool:
        """Whether it has a value for each token."""
        cells = self.cells[column]
        return not set(cells) <= {"", "_"} and len(cells) == max(map(len, self.cells))

    def _likeliest_token(self, free: list[int]) -> int:
        """The first column of words. Ids may stand before it, and in some corpora the tags do."""
        first = self.cells[free[0]]
        words = [c for c in free if not heuristics.are_ids(self.cells[c])]
        if len(free) == 2 and not any(self.names) and not heuristics.is_row_number_column(first):
            words = free  # a short file's tokens may well all be numbers
        tags = [c for c in words if heuristics.are_known_tags(" ".join(self.cells[c]).split())]
        if tags == words:
            return max((c for c in free if c < min(tags, default=0)), default=free[0])
        if tags and tags[0] == words[0] and len(set(first)) == len(first) < 3:
            return words[0]  # too few rows to believe that the tags come first
        return next(c for c in words if c not in tags)

    def _may_hold_tags(self, column: int, token: int) -> bool:
        cells = self.cells[column]
        if cells and all(cell.startswith(("[]", '[{"')) for cell in cells):
            return False  # such as the entities that `predict` writes beside its tags
        if heuristics.is_named(
            self.names[column], heuristics.TAG_NAMES
        ) or heuristics.are_known_tags(cells):
            return True
        if len(self.cells) == 2 and column > token:
            return True
        if set(cells) <= {"", "_", "-"} or (column < token and heuristics.are_ids(cells)):
            return False
        scores = all(re.fullmatch(r"-?\d*\.\d+(e-?\d+)?", cell) for cell in cells)
        lemmas = sum(a.lower() == b.lower() for a, b in zip(cells, self.cells[token], strict=False))
        return not scores and lemmas <= len(cells) / 2

    def _likeliest_tag(self, plausible: list[int], token: int) -> int | None:
        named = heuristics.find_name([self.names[c] for c in plausible], heuristics.TAG_NAMES)
        if named is not None:
            return plausible[named]
        known = [c for c in plausible if heuristics.are_known_tags(self.cells[c])]
        entities = [c for c in known if heuristics.are_entity_tags(self.cells[c])]
        covered = {c: heuristics.inside_entities(self.cells[c]) for c in entities}
        layers = [rows for c, rows in covered.items() if len(rows) < len(self.cells[c])]
        outer = [c for c in entities if not any(covered[c] < other for other in layers)]
        if token == 0 and outer == entities:  # as in CoNLL-2003, the target comes last
            return next(reversed(entities or plausible), None)
        # Among layers, or after an index, the main one comes first (HIPE, GermEval, Universal NER).
        return next(iter(outer or known or plausible[::-1]), None)


def locate(wanted: int | str, names: Sequence[str]) -> int | None:
    """The 0-based position of a column given by number or by name."""
    if isinstance(wanted, int):
        return (wanted - (wanted > 0)) % len(names) if abs(wanted) <= len(names) else None
    if wanted in names:
        return names.index(wanted)
    folded = [name.casefold() for name in names]
    return folded.index(wanted.casefold()) if wanted.casefold() in folded else None


def _is_text(cell: str) -> bool:
    return bool(re.search(r"[^\W\d]", cell)) and not cell[-1].isdigit()
