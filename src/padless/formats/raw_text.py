"""Raw text to sentences of tokens, split much as English treebanks are, with their offsets.

sentencex finds the sentences, and NLTK's Treebank tokeniser the words.
"""

import re
from collections.abc import Iterable, Iterator

from nltk.tokenize import NLTKWordTokenizer

from padless.errors import PadlessError

Span = tuple[int, int]

LONGEST_PARAGRAPH = 100_000  # characters held at a time
WORDS = NLTKWordTokenizer()

# NLTK's rules date from newswire. These are tokens as they stand, and it never sees them.
AS_THEY_STAND = re.compile(
    r"""(?:https?://|www\.)[^\s<>"]*[^\s<>"'.,;:!?()\[\]]  # a web address
    | (?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+             # an email address
    | (?<!\w)[@\#][^\W\d]\w*                               # a mention or a hashtag
    | (?<!\S)[:;]-?[()DPp](?!\w)                           # an emoticon
    | [!?]{2,} | \*+ | -{2,} | `+ | '{2,} | ["“”…–—，。、！？]
    | (?<=[^\W\d]{3})-(?=\w)                               # well - known, but e-mail and co-op
    """,
    re.VERBOSE,
)


def split_text(lines: Iterable[str]) -> Iterator[tuple[list[str], list[Span]]]:
    """Each sentence's tokens, and their places in the text. `lines` keep their line ends."""
    try:
        import sentencex
    except ImportError as error:
        raise PadlessError(
            "raw text needs sentencex: on macOS, use Python 3.11 or later"
        ) from error
    offset = 0
    for paragraph in _paragraphs(lines):
        flowing = _plain(paragraph)
        found = sentencex.get_sentence_boundaries("en", flowing.encode(errors="replace").decode())
        start = 0
        for end in [*(sentence["end_index"] for sentence in found[:-1]), len(paragraph)]:
            spans = [(start + a, start + b) for a, b in _tokens(flowing[start:end])]
            if spans:
                tokens = [paragraph[a:b] for a, b in spans]
                yield tokens, [(offset + a, offset + b) for a, b in spans]
            start = end
        offset += len(paragraph)


def split_word(word: str) -> list[Span]:
    """The tokens of a word inside a sentence, where a full stop stays with it, as in `St.`."""
    return _tokens(_plain(word) + " x")[:-1]


def _plain(text: str) -> str:
    """With plain spaces and apostrophes, and of the same length."""
    return re.sub(r"\s", " ", text).replace("’", "'").replace("‘", "'")


def _paragraphs(lines: Iterable[str]) -> Iterator[str]:
    """A line that starts in lower case continues the one before, as in wrapped text."""
    paragraph = ""
    for line in lines:
        if not line.lstrip(" \t")[:1].islower() or len(paragraph) > LONGEST_PARAGRAPH:
            yield paragraph
            paragraph = ""
        paragraph += line
    yield paragraph


def _tokens(sentence: str) -> list[Span]:
    standing = [match.span() for match in AS_THEY_STAND.finditer(sentence)]
    rest = AS_THEY_STAND.sub(lambda match: " " * len(match[0]), sentence)
    return sorted([*standing, *WORDS.span_tokenize(rest)])
