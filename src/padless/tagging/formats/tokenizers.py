"""Tokenizers for raw text. Each takes a sentence and returns its tokens' character offsets."""

import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from reprlib import repr as brief
from typing import Any

import regex

from padless.errors import ConfigError
from padless.tagging.formats.options import CUSTOM_TOKENIZER

CharSpan = tuple[int, int]  # (start, end) character offsets, as in `text[start:end]`
Tokenizer = str | Callable[[str], Iterable[Any]]  # a name, or a function that returns tokens

NOT_SPACE = re.compile(r"\S+")
LETTER = re.compile(r"[^\W\d_]")
# NLTK's rules depend on which letters a word has only if the word matches this pattern.
CONTRACTION = re.compile(r"'|cannot|gimme|gonna|gotta|lemme|wanna", re.I)
CLOSING_CHARACTERS = " ])}>'»"  # these may follow a sentence's final period
EMOJI = r"\p{Extended_Pictographic}\p{Regional_Indicator}"
# NLTK's result for a longer piece of text isn't cached, so that the cache stays small in bytes.
LONGEST_CACHED_SHAPE = 40  # characters
# spaCy's tokenizer remembers every word, so it is replaced after reading this many characters.
SPACY_RELOAD_CHARACTERS = 10_000_000

# Each match is one token, and is hidden from NLTK, whose rules were written for newswire text.
PROTECTED_TOKEN = regex.compile(
    rf"""(?:https?://|www\.)[^\s<>"“”„«»‹›…–—\u3000-\u303f\uff00-\uff65{EMOJI}]+
      (?<!['.,;:!?()\[\]])                                 # a web address
    | (?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+             # an email address
    | \p{{Regional_Indicator}}{{2}}(?=\p{{Regional_Indicator}})  # a flag; \X would rescan the run
    | (?=[{EMOJI}]|[0-9\#*]\ufe0f?\u20e3)\X                # an emoji, with all its parts
    | (?<!\w)[@\#][^\W\d]\w*                               # a mention or a hashtag
    | (?<!\S)[:;]-?[()DPp](?!\w)                           # an emoticon
    | \.(?=["'”“»«](?!\w))(?<=(?<![.\w])\w{{2,}}\.)        # the . in "Stop." but not in "U.S."
    | [!?]{{2,}} | \*+ | -{{2,}} | `+ | '{{2,}}
    | ["“”‚‹›…–—¿¡，。、！？：；（）「」『』《》【】]
    | (?<=[^\W\d]{{3}})-(?=\w)                             # the - in well-known, but not in e-mail
    """,
    regex.VERBOSE,
)


def resolve_tokenizer(tokenizer: Tokenizer) -> Callable[[str], list[CharSpan]]:
    """Turn the `tokenizer` option into a function from a sentence to its tokens' offsets."""
    if callable(tokenizer):
        return partial(_offsets_from_function, tokenizer)
    if tokenizer == CUSTOM_TOKENIZER:
        raise ConfigError(
            "this model's training text was split by a function, which can't be saved with a "
            "model. Pass that function as tokenizer= in Python, or name another tokenizer, such as "
            "tokenizer=treebank"
        )
    if tokenizer.startswith("spacy:"):
        return partial(_offsets_from_function, _spacy_tokenizer(tokenizer.removeprefix("spacy:")))
    return {"treebank": treebank, "whitespace": whitespace, "characters": characters}[tokenizer]


def treebank(sentence: str) -> list[CharSpan]:
    """Tokenize much as English treebanks do: NLTK's rules, plus rules for URLs, emoji and so on.

    NLTK is slow, so plain words bypass it, and its results for the other words are cached.
    """
    sentence = normalize_characters(sentence)
    offsets = [match.span() for match in PROTECTED_TOKEN.finditer(sentence)]
    rest = PROTECTED_TOKEN.sub(lambda match: " " * len(match[0]), sentence) if offsets else sentence
    # NLTK splits off a period only at the end of its input. So the last word is passed together
    # with any closing brackets or quotes, and every other word with a dummy word "x" after it.
    last_word_start = rest.rfind(" ", 0, len(rest.rstrip(CLOSING_CHARACTERS))) + 1
    for word in NOT_SPACE.finditer(rest, 0, last_word_start):
        if word[0].isalnum() and not CONTRACTION.search(word[0]):
            offsets.append(word.span())
        else:
            offsets += _nltk_offsets(f"{word[0]} x", word.start())[:-1]
    return sorted(offsets + _nltk_offsets(rest[last_word_start:], last_word_start))


def _nltk_offsets(text: str, shift: int) -> list[CharSpan]:
    """Return the offsets of NLTK's tokens in `text`, with `shift` added."""
    # Replacing the letters lets words of one shape, like "dog," and "cat,", share a cache entry.
    shape = text if CONTRACTION.search(text) else LETTER.sub("a", text)
    is_short = len(shape) <= LONGEST_CACHED_SHAPE
    run_nltk = _cached_nltk_offsets if is_short else _cached_nltk_offsets.__wrapped__
    return [(shift + start, shift + end) for start, end in run_nltk(f" {shape}")]


@lru_cache(maxsize=1 << 13)
def _cached_nltk_offsets(text: str) -> list[CharSpan]:
    """Run NLTK on `text`, which starts with an added space that the offsets don't count."""
    from nltk.tokenize import NLTKWordTokenizer  # slow to import

    return [(start - 1, end - 1) for start, end in NLTKWordTokenizer().span_tokenize(text)]


def whitespace(sentence: str) -> list[CharSpan]:
    """Tokenize at whitespace only."""
    return [match.span() for match in NOT_SPACE.finditer(sentence)]


def characters(sentence: str) -> list[CharSpan]:
    """Make each character a token, except whitespace."""
    return [match.span() for match in re.finditer(r"\S", sentence)]


def normalize_characters(text: str) -> str:
    """Turn all whitespace into spaces and straighten curly apostrophes. Offsets stay valid."""
    return re.sub(r"\s", " ", text).replace("’", "'").replace("‘", "'")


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


def _offsets_from_function(
    tokenize: Callable[[str], Iterable[Any]], sentence: str
) -> list[CharSpan]:
    """Call a function that returns tokens, and find each token's offsets in `sentence`."""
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
    return complete_token_offsets(sentence, offsets)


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
