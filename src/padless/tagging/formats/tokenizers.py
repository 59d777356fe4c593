"""The ways to split a sentence into tokens. Each gives the tokens' places in it."""

import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from reprlib import repr as brief
from typing import Any

import regex

from padless.errors import ConfigError
from padless.tagging.formats.options import CUSTOM

Place = tuple[int, int]  # the characters start:end
Tokenizer = str | Callable[[str], Iterable[Any]]

NOT_SPACE = re.compile(r"\S+")
LETTER = re.compile(r"[^\W\d_]")
SPELLED = re.compile(r"'|cannot|gimme|gonna|gotta|lemme|wanna", re.I)  # only here do letters matter
CLOSING = " ])}>'»"
EMOJI = r"\p{Extended_Pictographic}\p{Regional_Indicator}"

# NLTK's rules date from newswire. These are tokens as they stand, and it never sees them.
AS_THEY_STAND = regex.compile(
    rf"""(?:https?://|www\.)[^\s<>"“”„«»‹›…–—\u3000-\u303f\uff00-\uff65{EMOJI}]+
      (?<!['.,;:!?()\[\]])                                 # a web address
    | (?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+             # an email address
    | (?=[{EMOJI}]|[0-9\#*]\ufe0f?\u20e3)\X                # an emoji, with all its parts
    | (?<!\w)[@\#][^\W\d]\w*                               # a mention or a hashtag
    | (?<!\S)[:;]-?[()DPp](?!\w)                           # an emoticon
    | \.(?=["'”“»«](?!\w))(?<=(?<![.\w])\w{{2,}}\.)        # "Stop." she said, but not "U.S."
    | [!?]{{2,}} | \*+ | -{{2,}} | `+ | '{{2,}}
    | ["“”‚‹›…–—¿¡，。、！？：；（）「」『』《》【】]
    | (?<=[^\W\d]{{3}})-(?=\w)                             # well - known, but e-mail and co-op
    """,
    regex.VERBOSE,
)


def resolve_tokenizer(tokenizer: Tokenizer) -> Callable[[str], list[Place]]:
    if callable(tokenizer):
        return partial(_by_function, tokenizer)
    if tokenizer == CUSTOM:
        raise ConfigError(
            "this model's training text was split by a function, which a model can't hold. "
            "Pass it as tokenizer= in Python, or name another, such as tokenizer=treebank"
        )
    if tokenizer.startswith("spacy:"):
        return partial(_by_function, _spacy_tokenizer(tokenizer.removeprefix("spacy:")))
    return {"treebank": treebank, "whitespace": whitespace, "characters": characters}[tokenizer]


def treebank(sentence: str) -> list[Place]:
    """Much as English treebanks are split. NLTK is slow, so it sees each shape of word once."""
    sentence = normalize_characters(sentence)
    places = [match.span() for match in AS_THEY_STAND.finditer(sentence)]
    rest = AS_THEY_STAND.sub(lambda match: " " * len(match[0]), sentence) if places else sentence
    # Only at the end is a full stop a token, so the last word goes with the marks after it.
    last = rest.rfind(" ", 0, len(rest.rstrip(CLOSING))) + 1
    for word in NOT_SPACE.finditer(rest, 0, last):
        if word[0].isalnum() and not SPELLED.search(word[0]):
            places.append(word.span())
        else:
            places += _by_nltk(f"{word[0]} x", word.start())[:-1]
    return sorted(places + _by_nltk(rest[last:], last))


def _by_nltk(text: str, at: int) -> list[Place]:
    shape = text if SPELLED.search(text) else LETTER.sub("a", text)
    return [(at + start, at + end) for start, end in _places_in(f" {shape}")]


@lru_cache(maxsize=1 << 14)
def _places_in(spaced: str) -> list[Place]:
    from nltk.tokenize import NLTKWordTokenizer  # slow to import

    return [(start - 1, end - 1) for start, end in NLTKWordTokenizer().span_tokenize(spaced)]


def whitespace(sentence: str) -> list[Place]:
    return [match.span() for match in NOT_SPACE.finditer(sentence)]


def characters(sentence: str) -> list[Place]:
    return [match.span() for match in re.finditer(r"\S", sentence)]


def normalize_characters(text: str) -> str:
    """With plain spaces and apostrophes, and of the same length."""
    return re.sub(r"\s", " ", text).replace("’", "'").replace("‘", "'")


def trimmed(text: str, start: int, end: int) -> Place:
    """Without the spaces at its edges. If there is nothing else, it is empty."""
    part = text[start:end]
    start += len(part) - len(part.lstrip())
    return start, start + len(part.strip())


def complete_token_offsets(text: str, places: Iterable[Place]) -> list[Place]:
    """Someone else's tokens, without those that are spaces, and with what they left out."""
    found, at = [], 0
    for start, end in [*places, (len(text), len(text))]:
        found += [match.span() for match in NOT_SPACE.finditer(text, at, start)]
        found.append(trimmed(text, start, end))
        at = end
    return [(start, end) for start, end in found if start < end]


def _by_function(split: Callable[[str], Iterable[Any]], sentence: str) -> list[Place]:
    places, end = [], 0
    for token in map(str, split(sentence)):
        if (start := sentence.find(token, end)) < 0:
            cause = f"tokenizer gave {brief(token)}, which doesn't follow in {brief(sentence)}"
            raise ConfigError(f"{cause}. It must return pieces of the text, unchanged and in order")
        places.append((start, end := start + len(token)))
    return complete_token_offsets(sentence, places)


@cache
def _spacy_tokenizer(language: str) -> Callable[[str], Iterable[Any]]:
    spacy = import_spacy(f"tokenizer=spacy:{language}")
    try:
        return spacy.blank(language).tokenizer
    except ImportError as error:  # no such language, or it needs another package
        raise ConfigError(f"tokenizer=spacy:{language}: {' '.join(str(error).split())}") from None


def import_spacy(purpose: str) -> Any:
    try:
        import spacy
    except ImportError:
        raise ConfigError(f'{purpose} needs spaCy: pip install ".[spacy]"') from None
    return spacy
