"""Warnings for input that is unlike any in training, as unsplit Chinese or a wrong column is."""

from collections.abc import Iterator
from itertools import chain, islice
from reprlib import repr as brief
from typing import TypeVar

from padless.system.notices import log
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.features import word_key
from padless.tagging.corpus.token_inputs import warn_of_new_values
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats import Sentence
from padless.tagging.formats.tagged import Tagged

SAMPLE = 2000  # tokens

T = TypeVar("T", Sentence, Tagged)


def warn_about_unusual_tokens(sentences: Iterator[T], vocabulary: Vocabulary) -> Iterator[T]:
    """The `sentences` as they are. Only the first are looked at, so this costs next to nothing."""
    sample: list[str] = []
    for sentence in sentences:
        sample += sentence.tokens[:SAMPLE]
        yield sentence
        if len(sample) >= SAMPLE:
            break
    unlike = [token for token in sample if _is_unlike(token, vocabulary)]
    if (share := len("".join(unlike)) / max(len("".join(sample)), 1)) > 0.5:
        log.warning(
            "%.0f%% of the text is in tokens unlike any that the model was trained on, such as %s. "
            "Is it in another language, or does it need another tokenizer=?",
            100 * share,
            brief(max(unlike, key=len)),
        )
    yield from sentences


def warn_about_unseen_features(
    name: str, sentences: Iterator[Tagged], vocabulary: Vocabulary
) -> Iterator[Tagged]:
    first = list(islice(sentences, SAMPLE // 10))
    if sample := [Sentence(s.tokens, columns=s.features) for s in first]:
        warn_of_new_values(name, Corpus.from_sentences(sample), vocabulary)
    yield from chain(first, sentences)


def _is_unlike(token: str, vocabulary: Vocabulary) -> bool:
    """A word in another script, or one far too long. An address is long in any language."""
    if not token[:1].isalpha() or "/" in token or "@" in token:
        return False
    is_foreign = vocabulary.number_of_character.keys().isdisjoint(token)
    is_long = len(token) > 2 * vocabulary.usual_length
    return (is_foreign or is_long) and word_key(token) not in vocabulary.words
