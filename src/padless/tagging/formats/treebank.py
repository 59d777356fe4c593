"""The default tokenizer, which splits a sentence much as English treebanks do.

Its tokens are those of NLTK's word tokenizer, which the tests compare it with, except that URLs,
emoji and the like stay whole. Saved models were trained on these tokens, so they must not change.
"""

import re
from collections.abc import Callable
from itertools import chain
from typing import Any

import regex

Tokens = tuple[str, ...]  # Unlike a list, a cached tuple gives the garbage collector no work.

EMOJI = r"\p{Extended_Pictographic}\p{Regional_Indicator}"
CLOSING_CHARACTERS = " ])}>'»"  # these may follow a sentence's final period
# Each cache below holds at most this many texts, of at most this many characters.
MAX_CACHED_TEXTS = 50_000
LONGEST_CACHED_TEXT = 40

# Each match is one token, and is hidden from `SPLITTING_RULES`, which suit newswire text.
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

# The words that are split in two, with a space at that place.
FUSED_WORDS = ("can not", "d 'ye", "gim me", "gon na", "got ta", "lem me", "more 'n")
# In order, each rule puts spaces around the groups of its matches. The order matters, because the
# spaces from one rule end a word for the next ones: `(don't)` has no `n't` to split off until its
# brackets are split off.
SPLITTING_RULES: list[Any] = [
    regex.compile(
        r"""( (?<!\w)'(?=\w)(?!(?i:s|m|d|t|n|ll|re|ve)\b)  # an opening quote, but not the ' in 's
            | (?<!\.)\.(?=[ \])}>'»]*+$)                   # the sentence's final period
            | \.\.+ | [«„;@\#$%&?!\u2012-\u2015]
            )""",
        regex.VERBOSE,
    ),
    # A comma or a colon, but not that in 3,000 or 12:30. One that follows it starts the next token.
    regex.compile(r"([,:])(?!\d)(?P<rest>[,:]?)"),
    re.compile(r"(')(?= )"),  # a closing quote
    re.compile(r"([][(){}<>»])"),
    re.compile(r"('[smdSMD]?)(?!\S)"),
    re.compile(r"(?<!')(n't|'ll|'re|'ve|N'T|'LL|'RE|'VE)(?!\S)"),
    re.compile("|".join(r"\b({})({})\b".format(*word.split()) for word in FUSED_WORDS), re.I),
    re.compile(r"\b(wan)(na)(?!\S)", re.I),
    re.compile(r"(?<!\S)('t)(is)\b", re.I),
    re.compile(r"(?<!\S)('t)(was)\b", re.I),
]
# No rule splits a word of only letters and digits, unless it is one of these.
FUSED_LETTERS = re.compile("cannot|gimme|gonna|gotta|lemme|wanna", re.I)
WORD_AND_PUNCTUATION = re.compile(r'([A-Za-z]{2,})([.,;:!?)"\s]*)')
OTHER_WHITESPACE = re.compile(r"[^\S ]")


def treebank(sentence: str) -> list[str]:
    """Return the tokens of `sentence`. This is `tokenize_uncached`, with a cache of words.

    A word's tokens don't depend on its neighbours, except at the end of the sentence, where a
    period is split off. So the last word is looked up together with whatever follows it.
    """
    words = sentence.split()
    ending_start = len(sentence)
    while words:
        word = words.pop()
        ending_start = sentence.rfind(word, 0, ending_start)
        if not _may_follow_final_period[word]:
            break
    tokens = [*chain.from_iterable(map(_tokens_of_inner_word.__getitem__, words))]
    tokens += _tokens_of_ending[sentence[ending_start:]]
    return tokens


def tokenize_uncached(sentence: str) -> list[str]:
    """Apply the rules to a whole sentence, and return its tokens as they are written there."""
    text = normalize_characters(sentence)
    protected = [match.span() for match in PROTECTED_TOKEN.finditer(text)]
    rest = spaced = _without_protected_tokens(text) if protected else text
    for rule in SPLITTING_RULES:
        spaced = rule.sub(_with_spaces, spaced)
    offsets = sorted(protected + find_offsets(spaced.split(), rest))
    return [sentence[start:end] for start, end in offsets]


def find_offsets(tokens: list[str], text: str, shift: int = 0) -> list[tuple[int, int]]:
    """Return the `(start, end)` of each token in `text`, with `shift` added to both.

    The tokens must be in order, and only whitespace may be between them.
    """
    offsets = []
    end = 0
    for token in tokens:
        start = text.find(token, end)
        end = start + len(token)
        offsets.append((shift + start, shift + end))
    return offsets


def normalize_characters(text: str) -> str:
    """Turn all whitespace into spaces and straighten curly apostrophes. Offsets stay valid."""
    if not text.isprintable():  # The space is the only printable whitespace.
        text = OTHER_WHITESPACE.sub(" ", text)
    return text.replace("’", "'").replace("‘", "'")


def _with_spaces(match: Any) -> str:
    """Return the match with spaces around its groups, but with none after a group named `rest`."""
    spaced = " ".join(["", *filter(None, match.groups())])
    return spaced if match.groupdict().get("rest") else f"{spaced} "


def _without_protected_tokens(text: str) -> str:
    return PROTECTED_TOKEN.sub(lambda match: " " * len(match[0]), text)


def _tokenize_inner_word(word: str) -> Tokens:
    """Tokenize a word that is not its sentence's last, by putting a dummy word after it."""
    if word.isascii() and word.isalnum() and not FUSED_LETTERS.fullmatch(word):
        return (word,)
    tokens = _like_a_similar_word(word, _tokens_of_inner_word)
    return tokens or tuple(tokenize_uncached(f"{word} x")[:-1])


def _tokenize_ending(ending: str) -> Tokens:
    return _like_a_similar_word(ending, _tokens_of_ending) or tuple(tokenize_uncached(ending))


def _like_a_similar_word(text: str, cache: "_Cache") -> Tokens | None:
    """Tokenize a plain word and its punctuation, such as `cat,`, by looking up `xx,` instead."""
    match = WORD_AND_PUNCTUATION.fullmatch(text)
    if not match or match[1] == "xx" or FUSED_LETTERS.fullmatch(match[1]):
        return None
    tokens = cache[f"xx{match[2]}"]
    return match[1] + tokens[0][2:], *tokens[1:]


def _has_only_closing_characters(word: str) -> bool:
    if WORD_AND_PUNCTUATION.fullmatch(word):  # This only saves time.
        return False
    return not _without_protected_tokens(normalize_characters(word)).strip(CLOSING_CHARACTERS)


class _Cache(dict[str, Any]):
    """A bounded cache of a function's results. Looking one up is faster than with `lru_cache`."""

    def __init__(self, function: Callable[[str], Any]) -> None:
        self._function = function

    def __missing__(self, text: str) -> Any:
        result = self._function(text)
        if len(text) <= LONGEST_CACHED_TEXT:
            if len(self) >= MAX_CACHED_TEXTS:
                self.clear()  # Frequent words are back within a few sentences.
            self[text] = result
        return result


_tokens_of_inner_word = _Cache(_tokenize_inner_word)
_tokens_of_ending = _Cache(_tokenize_ending)
_may_follow_final_period = _Cache(_has_only_closing_characters)
