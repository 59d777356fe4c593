"""Splitting raw text into sentences (with the sentencex package) and tokens, with their offsets."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from padless.errors import PadlessError
from padless.tagging.formats.guess.line_wrapping import paragraphs
from padless.tagging.formats.options import SPLITTING_OPTIONS
from padless.tagging.formats.tokenizers import (
    CharSpan,
    Tokenizer,
    normalize_characters,
    resolve_tokenizer,
)

QUOTES_AND_BRACKETS = re.compile(r"""["“”„«»()\[\]]|(?<!\w)'|'(?!\w)""")
# Matches a period, any closing quotes or brackets (group 1) and spaces. Group 2 looks ahead to
# the first letter of the next word.
PERIOD_BEFORE_WORD = re.compile(r"""\.(["'”“»«)\]]*) +(?=["'“„«»(\[]*([^\W\d]))""")


@dataclass(frozen=True)
class TextSplitter:
    """Splits raw text into tokenized sentences. Its fields are options of `padless.read`."""

    language: str = "en"
    tokenizer: Tokenizer = "treebank"
    line_breaks: str = "auto"

    @classmethod
    def of(cls, *settings: Mapping[str, Any]) -> "TextSplitter":
        """Build a splitter from mappings of options. A later value wins, unless it is None."""
        merged = {}
        for options in settings:
            for name in SPLITTING_OPTIONS:
                if options.get(name) is not None:
                    merged[name] = options[name]
        return cls(**merged)

    def split(self, lines: Iterable[str]) -> Iterator[tuple[list[str], list[CharSpan]]]:
        """Yield each sentence's tokens and their offsets in the whole text.

        The `lines` must include their line endings, which the offsets count.
        """
        tokenize = resolve_tokenizer(self.tokenizer)
        paragraph_start = 0
        for paragraph in paragraphs(lines, self.line_breaks):
            for start, end in self._sentence_spans(paragraph):
                sentence = paragraph[start:end]
                if offsets := tokenize(sentence):
                    shift = paragraph_start + start
                    tokens = [sentence[a:b] for a, b in offsets]
                    yield tokens, [(shift + a, shift + b) for a, b in offsets]
            paragraph_start += len(paragraph)

    def _sentence_spans(self, paragraph: str) -> Iterator[CharSpan]:
        """Return the (start, end) offsets of the sentences in `paragraph`."""
        # Encoding replaces each lone surrogate, which sentencex can't take, with one `?`.
        text = normalize_characters(paragraph).encode(errors="replace").decode()
        ends = self._sentence_ends(text)
        # sentencex never splits inside quotes or brackets, so run it again with those blanked out.
        blanked = QUOTES_AND_BRACKETS.sub(" ", text)
        if blanked != text:
            for start, end in pairwise([0, *self._sentence_ends(blanked)]):
                last_character = start + len(blanked[start:end].rstrip()) - 1
                period = PERIOD_BEFORE_WORD.match(text, last_character)
                # After a closing quote, a lowercase word continues the sentence: "Stop." she said.
                if period and not (period[1] and period[2].islower()):
                    ends.append(period.end())
        return pairwise([0, *sorted(ends), len(text)])

    def _sentence_ends(self, text: str) -> list[int]:
        """Return the end offset of each sentence that sentencex finds, except the last one."""
        try:
            from sentencex import get_sentence_boundaries
        except ImportError as error:
            raise PadlessError(
                "raw text needs sentencex to split it into sentences, but that package can't be "
                "imported. Run `pip install sentencex`; on macOS it needs Python 3.11 or later"
            ) from error
        sentences = get_sentence_boundaries(re.split("[-_]", self.language)[0].lower(), text)
        return [sentence["end_index"] for sentence in sentences[:-1]]
