"""Splitting raw text into sentences (with the sentencex package) and tokens, with their offsets."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

from padless.errors import PadlessError
from padless.tagging.formats.guess.line_wrapping import paragraphs
from padless.tagging.formats.options import SPLITTING_OPTIONS
from padless.tagging.formats.tokenizers import CharSpan, Tokenizer, resolve_tokenizer
from padless.tagging.formats.treebank import find_offsets, normalize_characters

# Matches a quote or a bracket, but not an apostrophe inside a word.
QUOTES_AND_BRACKETS = re.compile(r"""["“”„«»()\[\]'](?<!\w'(?=\w))""")
# Matches a period, any closing quotes or brackets (group 1) and spaces. Group 2 looks ahead to
# the first letter of the next word.
PERIOD_BEFORE_WORD = re.compile(r"""\.(["'”“»«)\]]*) +(?=["'“„«»(\[]*([^\W\d]))""")

# sentencex takes quadratic time: for each opening quote, it may search all the rest of its input
# for the closing one. So it gets a window of at most this many characters, and this many quotes.
WINDOW_CHARACTERS = 50_000
WINDOW_QUOTES = 1_000
QUOTE = re.compile(r"""["`“”„‚‛‟«»‹›「」『』《》〈〉]|(?<!\w)'|'(?!\w)""")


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
        paragraph_start = 0
        for paragraph in paragraphs(lines, self.line_breaks):
            yield from self.split_paragraph(paragraph, paragraph_start)
            paragraph_start += len(paragraph)

    def split_paragraph(
        self, paragraph: str, paragraph_start: int
    ) -> Iterator[tuple[list[str], list[CharSpan]]]:
        """Do `split` for one of the text's `paragraphs`, which is at offset `paragraph_start`."""
        tokenize = resolve_tokenizer(self.tokenizer)
        for start, end in self._sentence_spans(paragraph):
            sentence = paragraph[start:end]
            if tokens := tokenize(sentence):
                yield tokens, find_offsets(tokens, sentence, paragraph_start + start)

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
        language = re.split("[-_]", self.language)[0].lower()
        ends: list[int] = []
        start = 0
        while True:
            window = _window_at(text, start)
            sentences = get_sentence_boundaries(language, window)
            found = [start + sentence["end_index"] for sentence in sentences[:-1]]
            if start + len(window) == len(text):
                return ends + found
            # Whether a sentence ends depends on what follows, such as a closing quote. So the last
            # quarter of the window is only context, and is split as part of the next window.
            limit = start + len(window) * 3 // 4
            found = [end for end in found if start < end <= limit]
            ends += found
            start = found[-1] if found else limit


def _window_at(text: str, start: int) -> str:
    """Return as much of `text[start:]` as one call to sentencex may take."""
    end = start + WINDOW_CHARACTERS
    if len(text) - start > WINDOW_QUOTES:  # A shorter text can't have too many quotes.
        excess_quote = next(islice(QUOTE.finditer(text, start, end), WINDOW_QUOTES, None), None)
        if excess_quote:
            end = excess_quote.start()
    return text[start:end]
