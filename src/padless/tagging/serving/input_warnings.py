"""Warnings for input that is unlike the training data, such as untokenized Chinese."""

from collections.abc import Iterator
from reprlib import repr as short_repr

from padless.system.notices import log
from padless.tagging.corpus.column_matching import warn_of_new_values
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.features import word_key
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats import Sentence
from padless.tagging.formats.tagged import Tagged

# The checks look only at the start of the input, so they cost almost nothing.
SAMPLE_TOKENS = 2000
SAMPLE_SENTENCES = 200


def with_token_warning(sentences: Iterator[Tagged], vocabulary: Vocabulary) -> Iterator[Tagged]:
    """Yield `sentences` unchanged, and call `warn_about_unusual_tokens` on the first of them."""
    opening = []
    num_tokens = 0
    for sentence in sentences:
        opening.append(sentence)
        num_tokens += len(sentence.tokens)
        yield sentence
        if num_tokens >= SAMPLE_TOKENS:
            break
    warn_about_unusual_tokens(opening, vocabulary)
    yield from sentences


def warn_about_unusual_tokens(sentences: list[Tagged], vocabulary: Vocabulary) -> None:
    """Warn if unusual tokens make up most of the text at the start of `sentences`."""
    sample: list[str] = []
    for sentence in sentences:
        sample += sentence.tokens[:SAMPLE_TOKENS]
        if len(sample) >= SAMPLE_TOKENS:
            break
    unusual = [token for token in sample if _is_unusual(token, vocabulary)]
    fraction = len("".join(unusual)) / max(len("".join(sample)), 1)  # of the characters
    if fraction > 0.5:
        log.warning(
            "%.0f%% of the text is in tokens unlike any that the model was trained on, such as %s. "
            "Is the text in another language, or does it need a different tokenizer= option?",
            100 * fraction,
            short_repr(max(unusual, key=len)),
        )


def warn_about_input(name: str, opening: list[Tagged], vocabulary: Vocabulary) -> None:
    """Warn if the `opening` sentences of the input `name` have unusual tokens or feature values.

    If most values in a feature column are new to the model, the wrong column was usually read.
    """
    warn_about_unusual_tokens(opening, vocabulary)
    if opening and vocabulary.feature_columns:
        sample = [Sentence(s.tokens, columns=s.features) for s in opening[:SAMPLE_SENTENCES]]
        warn_of_new_values(name, Corpus.from_sentences(sample), vocabulary)


def _is_unusual(token: str, vocabulary: Vocabulary) -> bool:
    """Return True for an unknown word that is far too long, or has no known character."""
    # Skip numbers, punctuation, URLs and email addresses, which can be long in any language.
    if not token[:1].isalpha() or "/" in token or "@" in token:
        return False
    is_foreign = vocabulary.number_of_character.keys().isdisjoint(token)
    is_long = len(token) > 2 * vocabulary.usual_length
    return (is_foreign or is_long) and word_key(token) not in vocabulary.words
