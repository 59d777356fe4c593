"""Tagged sentences as new CoNLL-U, or put into the CoNLL-U that they came from."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

from padless.errors import ConfigError
from padless.system.notices import log
from padless.tagging.formats.column_names import output_name
from padless.tagging.formats.conllu import FIELDS, field_and_key
from padless.tagging.formats.guess.column_choice import locate
from padless.tagging.formats.options import Column
from padless.tagging.formats.tagged import Tagged
from padless.tagging.formats.writers import (
    ESCAPES,
    NO_CELL,
    tags_by_token,
    warn_about_changed_tokens,
)


@dataclass
class OutputField:
    """Where a tag goes: a field, counted from 0, or one key of it."""

    column: int
    key: str | None = None

    def fill(self, fields: list[str], tag: str) -> None:
        if self.key:
            items = [item for item in fields[self.column].split("|") if item.strip() != "_"]
            keys = [item.partition("=")[0] for item in items]
            at = keys.index(self.key) if self.key in keys else len(keys)
            items[at : at + 1] = [f"{self.key}={tag}"] * (tag != "_")
            tag = "|".join(items) or "_"
        fields[self.column] = tag


def output_fields_for(
    columns: Sequence[Column], fields: Sequence[str], by_number: bool
) -> list[OutputField]:
    """For several tag columns. One that is none of the `fields` becomes a key of MISC."""
    slots = []
    for column in columns:
        field, key = field_and_key(column)
        place = locate(field, fields) if field and (by_number or isinstance(field, str)) else None
        if place is None or fields[place] in ("ID", "FORM"):
            slot = misc_field(column, fields)
        else:
            slot = OutputField(place, key)
        if slot in slots:
            raise _no_field(column)
        slots.append(slot)
    return slots


def misc_field(column: Column, fields: Sequence[str]) -> OutputField:
    if (place := locate("MISC", fields)) is None:
        raise _no_field(column)
    return OutputField(place, re.sub(r"[\s=|]", "_", output_name(column)))


def _no_field(column: Column) -> ConfigError:
    return ConfigError(f"no field is free for the tags of {column}; choose with tag_column=")


def _in_turn(slots: Sequence[OutputField]) -> list[tuple[int, OutputField]]:
    """Each with its tag column. Whole fields come first, or they would overwrite a key."""
    return sorted(enumerate(slots), key=lambda pair: bool(pair[1].key))


def conllu(sentences: Iterable[Tagged], slots: Sequence[OutputField]) -> Iterator[str]:
    """Tokens with no offsets have a space between each two."""
    turns = _in_turn(slots)
    ahead = pairwise(
        chain(warn_about_changed_tokens(sentences, "conllu", NO_CELL.search), [Tagged([])])
    )
    for sentence_id, (sentence, following) in enumerate(ahead, 1):
        places = [*(sentence.offsets or ()), *(following.offsets or ())[:1]]
        glued = {n for n, (a, b) in enumerate(pairwise(places), 1) if a[1] == b[0]}
        text, rows = "", []
        words = zip(sentence.tokens, tags_by_token(sentence), strict=True)
        for number, (token, tags) in enumerate(words, 1):
            misc = "SpaceAfter=No" if number in glued else "_"
            fields = [str(number), token.translate(ESCAPES), *"_______", misc]
            text += fields[1] + " " * (number not in glued)
            for column, slot in turns:
                slot.fill(fields, tags[column])
            rows.append("\t".join(fields) + "\n")
        yield f"# sent_id = {sentence_id}\n# text = {text.rstrip(' ')}\n{''.join(rows)}\n"


def conllu_rewritten(
    lines: Iterable[str], sentences: Iterable[Tagged], slots: Sequence[OutputField]
) -> Iterator[str]:
    """The `lines` of a CoNLL-U file, with only the words' `slots` changed."""
    tags, erased, misc = chain.from_iterable(map(tags_by_token, sentences)), 0, FIELDS.index("MISC")
    turns, erases = _in_turn(slots), OutputField(misc) in slots
    for line in lines:
        content = line.rstrip("\r\n")
        fields = content.split("\t")
        if fields[0].strip(" ").isdigit():  # not a comment, a range or an empty node
            erased += erases and "=" in fields[misc]
            own = next(tags)
            for column, slot in turns:
                slot.fill(fields, own[column])
        yield "\t".join(fields) + line[len(content) :]
    next(tags, None)  # a fault after the last word is still a fault
    if erased:
        log.warning("the tags replace %d words' MISC; tag_column=misc.NE keeps its keys", erased)
