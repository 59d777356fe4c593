"""Tag schemes: how tags spell out entities, and which tag may follow which."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from padless.system.notices import log
from padless.tagging.formats.guess.heuristics import OUTSIDE_TAGS

OUTSIDE = "O"
SPELLINGS = {  # where the letter stands, and in which case
    "B-X": re.compile(r"(?P<letter>[BIESLUM])(?:(?P<separator>[-_])(?P<type>.+))?", re.DOTALL),
    "X-B": re.compile(r"(?P<type>.+)(?P<separator>[-_])(?P<letter>[BIESLUM])", re.DOTALL),
    "b-X": re.compile(r"(?P<letter>[bieslum])(?P<separator>[-_])(?P<type>.+)", re.DOTALL),
}

PREFIXES = {
    # the prefix of an entity's: only token, first, last, middle
    "bio": ("B", "B", "I", "I"),
    "iob1": ("I", "I", "I", "I"),  # and B where an entity touches one of its own type
    "ioe": ("E", "I", "E", "I"),
    "bioes": ("S", "B", "E", "I"),
    "bilou": ("U", "B", "L", "I"),
    "bmes": ("S", "B", "E", "M"),
    "bare": ("", "", "", ""),  # PER PER O: a run of one type is one entity
}
SCHEMES = ("plain", *PREFIXES)  # plain tags, such as parts of speech, have no entities
OPENERS, CLOSERS = ("B", "S", "U"), ("E", "L", "S", "U")


class Spans(NamedTuple):
    """Entity `i` covers the tokens `starts[i]:ends[i]` and has type number `types[i]`."""

    starts: np.ndarray
    ends: np.ndarray
    types: np.ndarray


class ConvertedTags(NamedTuple):
    tagset: "TagSet"  # extended with any tags that it lacked
    tags: np.ndarray
    repairs: int

    def report(self, name: str, known: "TagSet | None" = None) -> None:
        """Say how many tags were repaired, and which a model with the `known` tags can't give."""
        if self.repairs:
            message = (
                "%s: %d tags break the %s scheme or its spelling. As in conlleval, they are "
                "repaired to find the entities, and count as written for accuracy"
            )
            log.warning(message, name, self.repairs, self.tagset.scheme.upper())
        if known is not None and (new := self.tagset.names[len(known) :]):
            message = "%s: %d tokens have tags that training never saw, and count as errors: %s"
            shown = ", ".join(new[:8]) + (", ..." if len(new) > 8 else "")
            log.warning(message, name, (self.tags >= len(known)).sum(), shown)


@dataclass(frozen=True)
class TagSet:
    """Numbered tags. Methods take flat tag numbers, and the offsets of their sentences."""

    names: tuple[str, ...]
    scheme: str = "plain"
    separator: str = "-"
    spelling: str = "B-X"
    outside: str = OUTSIDE

    def __len__(self) -> int:
        return len(self.names)

    @property
    def has_entities(self) -> bool:
        return self.scheme != "plain"

    def extended(self, names: Iterable[str]) -> "TagSet":
        """This set with any new names added. Old tags and old types keep their numbers."""
        return replace(self, names=(*self.names, *sorted({*names} - {*self.names})))

    def reads(self, other: "TagSet") -> bool:
        """Whether the `other` tags are in this scheme, and spelled in this way."""
        same_outside = other.outside == self.outside or other.outside not in other.names
        return (self.scheme, self.spelling) == (other.scheme, other.spelling) and same_outside

    def numbers(self, names: Iterable[str]) -> np.ndarray:
        """Any name that this set lacks gets the number after the last."""
        number = {name: i for i, name in enumerate(self.names)}
        return np.array([number.get(name, len(self)) for name in names], dtype=np.int32)

    @cached_property
    def _parsed(self) -> list[tuple[str, str | None]]:
        """Each tag's prefix and entity type. The type is None outside an entity."""
        return [self._parse(name) for name in self.names]

    def _parse(self, name: str) -> tuple[str, str | None]:
        if name in (OUTSIDE, self.outside) or not self.has_entities:
            return "", None
        if self.scheme == "bare":
            return "", name
        for spelling in (self.spelling, *SPELLINGS):  # another file may spell them otherwise
            if match := SPELLINGS[spelling].fullmatch(name):
                return match["letter"].upper(), match["type"] or ""
        return "", None if name in OUTSIDE_TAGS else name

    @cached_property
    def types(self) -> list[str]:
        return list(dict.fromkeys(kind for _, kind in self._parsed if kind is not None))

    @cached_property
    def type_of(self) -> np.ndarray:
        """Each tag's type number, or -1 outside an entity."""
        return np.array([-1 if k is None else self.types.index(k) for _, k in self._parsed], "i4")

    def _has_prefix(self, *prefixes: str) -> np.ndarray:
        return np.array([kind is not None and p in prefixes for p, kind in self._parsed])

    @cached_property
    def _same_type(self) -> np.ndarray:
        return (self.type_of[:, None] == self.type_of) & (self.type_of >= 0)

    @cached_property
    def breaks(self) -> np.ndarray:
        """`[a, b]`: tag `b` after tag `a` doesn't continue an entity, as conlleval reads it."""
        return ~self._same_type | self._has_prefix(*CLOSERS)[:, None] | self._has_prefix(*OPENERS)

    def legal(self) -> np.ndarray | None:
        """`[a + 1, b + 1]`: tag `b` may follow tag `a`, with 0 for the sentence's edge.

        None means that anything goes.
        """
        if self.scheme in ("plain", "bare"):
            return None
        only, first, last, middle = PREFIXES[self.scheme]
        touching = self._has_prefix("B") & (self.scheme == "iob1")
        may_open = self._has_prefix(only, first) | (self.type_of < 0)
        may_close = self._has_prefix(only, last) | (self.type_of < 0) | touching
        legal = np.zeros((len(self) + 1, len(self) + 1), dtype=bool)
        legal[0, 1:], legal[1:, 0] = may_open, may_close
        opens_next = may_close[:, None] & (may_open | (touching & self._same_type))
        legal[1:, 1:] = np.where(self.breaks, opens_next, self._has_prefix(middle, last))
        return legal

    def _edges(self, tags: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each token: does a segment start here, and does one end here?"""
        edge = np.zeros(len(tags) + 1, dtype=bool)
        edge[1:-1] = self.breaks[tags[:-1], tags[1:]]
        edge[offsets] = True
        return edge[:-1], edge[1:]

    def spans(self, tags: np.ndarray, offsets: np.ndarray) -> Spans:
        opens, closes = self._edges(tags, offsets)
        inside = self.type_of[tags] >= 0
        starts, ends = np.flatnonzero(opens & inside), np.flatnonzero(closes & inside) + 1
        return Spans(starts, ends, self.type_of[tags[starts]])

    def adopt(self, names: Sequence[str], tags: np.ndarray, offsets: np.ndarray) -> "ConvertedTags":
        """Renumber a file's tags, `names[tags[i]]`, and repair any that break the scheme.

        Entities are read as conlleval reads them, and written again as the scheme demands.
        """
        written = self.extended(names)
        before = written.numbers(names)[tags]
        spellings, choice = written._respell(before, offsets)
        used = np.flatnonzero(np.bincount(choice))
        tagset = self.extended(spellings[i] for i in used)
        numbers = np.zeros(len(spellings), dtype=np.int32)
        numbers[used] = tagset.numbers(spellings[i] for i in used)
        changed = np.array(spellings) != np.repeat(written.names, len(spellings) // len(written))
        return ConvertedTags(tagset, numbers[choice], int(changed[choice].sum()))

    def from_bio(
        self, names: Sequence[str], tags: np.ndarray, offsets: np.ndarray
    ) -> tuple[list[str], np.ndarray]:
        """The same entities in this set's scheme and spelling: new names, and places in them."""
        spellings, choice = TagSet(tuple(names), "bio")._respell(tags, offsets, self)
        used = [spellings[i] for i in np.flatnonzero(np.bincount(choice))]
        new = TagSet(()).extended(used)
        return list(new.names), new.numbers(spellings)[choice]

    def _respell(
        self, tags: np.ndarray, offsets: np.ndarray, like: "TagSet | None" = None
    ) -> tuple[list[str], np.ndarray]:
        """Each tag's spelling in each role it could have, and which one each token needs."""
        if self.scheme in ("plain", "bare"):
            return list(self.names), tags
        like = self if like is None else like
        opens, closes = self._edges(tags, offsets)
        role = np.uint8(2) * ~opens + ~closes  # 0 only, 1 first, 2 last, 3 middle, 4 touching
        if like.scheme == "iob1":
            touches = opens & self._same_type[np.roll(tags, 1), tags]
            touches[offsets[:-1]] = False
            role[touches] = 4
        prefixes = (*PREFIXES[like.scheme], "B")
        spellings = [like.spell(prefix, kind) for _, kind in self._parsed for prefix in prefixes]
        return spellings, tags * len(prefixes) + role

    def spell(self, prefix: str, kind: str | None) -> str:
        if kind is None:
            return self.outside
        if self.scheme == "bare":
            return kind
        letter = prefix.lower() if self.spelling == "b-X" else prefix
        parts = (kind, letter) if self.spelling == "X-B" else (letter, kind)
        return self.separator.join(filter(None, parts))


def detect_scheme(
    names: Sequence[str], tags: np.ndarray, offsets: np.ndarray, scheme: str | None = None
) -> TagSet:
    """Work out the spelling from all the tags of a file, and the scheme unless it is given."""
    counts = Counter(dict(zip(names, np.bincount(tags, minlength=len(names)), strict=True)))
    # Where all tags are numbers, 0 is just the first of them.
    outside = OUTSIDE if all(map(str.isdigit, names)) else max(OUTSIDE_TAGS, key=counts.__getitem__)

    def matches_of(spelling: str) -> list[re.Match[str]]:
        return list(filter(None, map(SPELLINGS[spelling].fullmatch, names)))

    spelling = max(SPELLINGS, key=lambda way: sum(counts[match[0]] for match in matches_of(way)))
    matches = matches_of(spelling)
    typed = [match for match in matches if match["type"]]
    separator = max(typed, key=lambda match: counts[match[0]])["separator"] if typed else "-"
    found = TagSet(tuple(names), scheme or "plain", separator, spelling, outside)
    if scheme is None:
        # B, I or S alone could be parts of speech: trust them only if there is nothing else.
        only_letters = "B" in names and len(matches) == len({*names} - {outside})
        prefixes: Counter[str] = Counter()
        for match in matches if only_letters else typed:
            prefixes[match["letter"].upper()] += counts[match[0]]
        found = replace(found, scheme=_scheme_of(prefixes, counts[outside], counts.total()))
        are_types = all(re.match(r"[^\W\d].", name) for name in {*names} - {*OUTSIDE_TAGS})
        if found.scheme == "bare" and outside != OUTSIDE and not are_types:
            found = replace(found, scheme="plain")  # such as 0, "," and "." for punctuation
        if found.scheme == "bio":  # IOB1 has the same prefixes: take the one broken less often
            rivals = [found, replace(found, scheme="iob1")]
            return min(rivals, key=lambda rival: rival.adopt(names, tags, offsets).repairs)
    if found.scheme in ("plain", "bare"):  # these have no letters, and plain tags no outside
        found = replace(found, spelling="B-X", outside=outside if found.has_entities else OUTSIDE)
    return found


def _scheme_of(prefixes: Counter[str], outside: int, total: int) -> str:
    if 2 * prefixes.total() <= total - outside or not (outside or prefixes["B"] or prefixes["I"]):
        # Some sets of parts of speech have an O, but there it is one tag among many.
        return "bare" if outside >= total / 5 else "plain"
    closing = sum(prefixes[prefix] for prefix in CLOSERS)
    if closing <= prefixes["B"] / 2:  # in a scheme with end tags, each B has its E or L
        return "bio"
    if prefixes["L"] + prefixes["U"] > closing / 2:
        return "bilou"
    if prefixes["M"] > prefixes["I"]:
        return "bmes"
    return "bioes" if prefixes["B"] or prefixes["S"] else "ioe"
