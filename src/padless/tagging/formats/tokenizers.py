"""Tokenizers for raw text. Each takes a sentence, and returns all its text as tokens."""

import re
from collections.abc import Callable, Iterable
from functools import cache, partial
from reprlib import repr as brief
from typing import Any

from padless.errors import ConfigError
from padless.tagging.formats.options import CUSTOM_TOKENIZER
from padless.tagging.formats.treebank import treebank

CharSpan = tuple[int, int]  # (start, end) character offsets, as in `text[start:end]`
Tokenizer = str | Callable[[str], Iterable[Any]]  # a name, or a function that returns tokens

NOT_SPACE = re.compile(r"\S+")
# spaCy's tokenizer remembers every word, so it is replaced after reading this many characters.
SPACY_RELOAD_CHARACTERS = 10_000_000


def resolve_tokenizer(tokenizer: Tokenizer) -> Callable[[str], list[str]]:
    """Turn the `tokenizer` option into a function from a sentence to its tokens."""
    if callable(tokenizer):
        return partial(_tokens_from_function, tokenizer)
    if tokenizer == CUSTOM_TOKENIZER:
        raise ConfigError(
            "this model's training text was split by a function, which can't be saved with a "
            "model. Pass that function as tokenizer= in Python, or name another tokenizer, such as "
            "tokenizer=treebank"
        )
    if tokenizer.startswith("spacy:"):
        return partial(_tokens_from_function, _spacy_tokenizer(tokenizer.removeprefix("spacy:")))
    return {"treebank": treebank, "whitespace": whitespace, "characters": characters}[tokenizer]


def whitespace(sentence: str) -> list[str]:
    """Tokenize at whitespace only."""
    return sentence.split()


def characters(sentence: str) -> list[str]:
    """Make each character a token, except whitespace."""
    return list("".join(sentence.split()))


def trimmed(text: str, start: int, end: int) -> CharSpan:
    """Return the span without whitespace at its edges. A span of only whitespace becomes empty."""
    part = text[start:end]
    start += len(part) - len(part.lstrip())
    return start, start + len(part.strip())


def complete_token_offsets(text: str, offsets: Iterable[CharSpan]) -> list[CharSpan]:
    """Make another tool's token offsets cover all of `text` except its whitespace.

    Whitespace tokens are dropped, and any words between the tokens become tokens too.
    """
    completed = []
    previous_end = 0
    for start, end in [*offsets, (len(text), len(text))]:
        completed += [match.span() for match in NOT_SPACE.finditer(text, previous_end, start)]
        completed.append(trimmed(text, start, end))
        previous_end = end
    return [(start, end) for start, end in completed if start < end]


def _tokens_from_function(tokenize: Callable[[str], Iterable[Any]], sentence: str) -> list[str]:
    """Call a function that returns tokens, check them, and add any text that it left out."""
    offsets = []
    end = 0
    for token in map(str, tokenize(sentence)):
        start = sentence.find(token, end)
        if start < 0:
            raise ConfigError(
                f"the tokenizer returned {brief(token)}, which doesn't follow the previous token "
                f"in {brief(sentence)}. It must return pieces of the text, unchanged and in order"
            )
        end = start + len(token)
        offsets.append((start, end))
    return [sentence[start:end] for start, end in complete_token_offsets(sentence, offsets)]


class _SpacyTokenizer:
    """spaCy's tokenizer, replaced now and then because it keeps every word that it has seen."""

    def __init__(self, language: str) -> None:
        self._language = language
        self._tokenize = _load_spacy_tokenizer(language)
        self._characters_seen = 0

    def __call__(self, sentence: str) -> Iterable[Any]:
        if self._characters_seen > SPACY_RELOAD_CHARACTERS:
            self._characters_seen = 0
            self._tokenize = _load_spacy_tokenizer(self._language)
        self._characters_seen += len(sentence)
        return self._tokenize(sentence)


_spacy_tokenizer = cache(_SpacyTokenizer)  # one for each language


def _load_spacy_tokenizer(language: str) -> Callable[[str], Iterable[Any]]:
    spacy = import_spacy(f"tokenizer=spacy:{language}")
    try:
        return spacy.blank(language).tokenizer
    except ImportError as error:  # spaCy lacks the language, or the language needs another package
        raise ConfigError(f"tokenizer=spacy:{language}: {' '.join(str(error).split())}") from None


def import_spacy(purpose: str) -> Any:
    """Return the optional `spacy` module, or raise an error that says `purpose` needs it."""
    try:
        import spacy
    except ImportError:
        raise ConfigError(f'{purpose} needs spaCy: pip install ".[spacy]"') from None
    return spacy
