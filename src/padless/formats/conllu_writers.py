"""Tagged sentences as new CoNLL-U, or put into the CoNLL-U that they came from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

from padless.formats.conllu import FIELDS
from padless.formats.tagged import Tagged
from padless.formats.writers import ESCAPES, NO_CELL, watched
from padless.system.notices import log


@dataclass
class Slot:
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


def conllu(sentences: Iterable[Tagged], slot: Slot) -> Iterator[str]:
    """Tokens with no offsets have a space between each two."""
    ahead = pairwise(chain(watched(sentences, "conllu", NO_CELL.search), [Tagged([])]))
    for sentence_id, (sentence, following) in enumerate(ahead, 1):
        places = [*(sentence.offsets or ()), *(following.offsets or ())[:1]]
        glued = {n for n, (a, b) in enumerate(pairwise(places), 1) if a[1] == b[0]}
        text, rows = "", []
        for number, (token, tag) in enumerate(zip(sentence.tokens, sentence.tags, strict=True), 1):
            misc = "SpaceAfter=No" if number in glued else "_"
            fields = [str(number), token.translate(ESCAPES), *"_______", misc]
            text += fields[1] + " " * (number not in glued)
            slot.fill(fields, tag)
            rows.append("\t".join(fields) + "\n")
        yield f"# sent_id = {sentence_id}\n# text = {text.rstrip(' ')}\n{''.join(rows)}\n"


def conllu_rewritten(
    lines: Iterable[str], sentences: Iterable[Tagged], slot: Slot
) -> Iterator[str]:
    """The `lines` of a CoNLL-U file, with only the words' `slot` changed."""
    tags, erased = (tag for sentence in sentences for tag in sentence.tags), 0
    for line in lines:
        content = line.rstrip("\r\n")
        fields = content.split("\t")
        if fields[0].strip(" ").isdigit():  # not a comment, a range or an empty node
            before = fields[slot.column]
            slot.fill(fields, next(tags))
            erased += slot == Slot(FIELDS.index("MISC")) and "=" in before
        yield "\t".join(fields) + line[len(content) :]
    next(tags, None)  # a fault after the last word is still a fault
    if erased:
        log.warning("the tags replace %d words' MISC; tag_column=misc.NE keeps its keys", erased)
