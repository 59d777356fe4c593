"""Raw text to sentences of tokens, with their places in it. sentencex finds the sentences."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from padless.errors import PadlessError
from padless.tagging.formats.guess.line_wrapping import paragraphs
from padless.tagging.formats.options import SPLITTING
from padless.tagging.formats.tokenizers import (
    Place,
    Tokenizer,
    normalize_characters,
    resolve_tokenizer,
)

ENCLOSING = re.compile(r"""["“”„«»()\[\]]|(?<!\w)'|'(?!\w)""")
FULL_STOP = re.compile(r"""\.(["'”“»«)\]]*) +(?=["'“„«»(\[]*([^\W\d]))""")  # to the next word


@dataclass(frozen=True)
class TextSplitter:
    """Its fields are the options of the same names."""

    language: str = "en"
    tokenizer: Tokenizer = "treebank"
    line_breaks: str = "auto"

    @classmethod
    def of(cls, *settings: Mapping[str, Any]) -> "TextSplitter":
        """A later one of the `settings` wins, except where it has None."""
        return cls(**{k: s[k] for s in settings for k in SPLITTING if s.get(k) is not None})

    def split(self, lines: Iterable[str]) -> Iterator[tuple[list[str], list[Place]]]:
        """Each sentence's tokens, and their places in the text. `lines` keep their line ends."""
        offset, tokenize = 0, resolve_tokenizer(self.tokenizer)
        for paragraph in paragraphs(lines, self.line_breaks):
            for start, end in self._sentences(paragraph):
                sentence = paragraph[start:end]
                if places := tokenize(sentence):
                    at = offset + start
                    yield [sentence[a:b] for a, b in places], [(at + a, at + b) for a, b in places]
            offset += len(paragraph)

    def _sentences(self, paragraph: str) -> Iterator[Place]:
        text = normalize_characters(paragraph).encode(errors="replace").decode()
        ends = self._ends(text)
        # sentencex leaves whatever is quoted or in brackets whole, so it gets a look without those.
        if (bare := ENCLOSING.sub(" ", text)) != text:
            stops = (len(bare[a:b].rstrip()) + a - 1 for a, b in pairwise([0, *self._ends(bare)]))
            found = filter(None, (FULL_STOP.match(text, at) for at in stops))
            ends += [stop.end() for stop in found if not (stop[1] and stop[2].islower())]
        return pairwise([0, *sorted(ends), len(text)])

    def _ends(self, text: str) -> list[int]:
        try:
            from sentencex import get_sentence_boundaries
        except ImportError as error:
            cause = "raw text needs sentencex: on macOS, use Python 3.11 or later"
            raise PadlessError(cause) from error
        found = get_sentence_boundaries(re.split("[-_]", self.language)[0].lower(), text)
        return [sentence["end_index"] for sentence in found[:-1]]
