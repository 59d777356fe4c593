"""New words' numbers, as `Vocabulary` gives them word by word, but a column at a time.

Each column is one `map` over all the words, which runs no Python for each of them.
"""

from collections import defaultdict
from itertools import repeat, zip_longest
from operator import itemgetter

from padless.batch import UNKNOWN
from padless.tagging.corpus.features import PREFIX_SIZES, SUFFIX_SIZES, compose, shape, word_key
from padless.tagging.corpus.gazetteers import gazetteer_key
from padless.tagging.corpus.vocabulary import Vocabulary

NONE = -1
AFFIXES = {
    **{("prefix", size): itemgetter(slice(size)) for size in PREFIX_SIZES},
    **{("suffix", size): itemgetter(slice(-size, None)) for size in SUFFIX_SIZES},
}


class WordEncoder:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        # By size too, so that a short word, which is all of its longer affixes, counts once.
        kinds: dict[tuple[str, int], dict[str, int]] = defaultdict(dict)
        for number, name in enumerate(vocabulary.features):
            kind, _, text = name.partition(":")
            if kind == "gazetteer":
                kinds[kind, 0][name] = number
            else:
                kinds[kind, 0 if kind == "shape" else len(text)][text] = number
        self._shapes, self._listed = kinds.pop(("shape", 0), {}), kinds.pop(("gazetteer", 0), {})
        if others := kinds.keys() - AFFIXES.keys():
            raise ValueError(f"it has other features: {others}")
        self._affixes = [(cut, kinds[kind].get) for kind, cut in AFFIXES.items() if kind in kinds]

    def __call__(self, words: list[str]) -> tuple[list[int], int]:
        """The columns end to end, as inference.c takes them, and how many of them are features."""
        vocabulary, none, unknown = self._vocabulary, repeat(NONE), repeat(UNKNOWN)
        composed, keys = [*map(compose, words)], [*map(word_key, words)]
        numbers = [*map(vocabulary.number_of_word.get, keys, unknown), *map(len, composed)]
        if self._shapes:
            numbers += map(self._shapes.get, map(shape, composed), none)
        for cut, number in self._affixes:
            numbers += map(number, map(cut, keys), none)
        if self._listed:
            names = map(vocabulary.gazetteers.get, map(gazetteer_key, words), repeat(()))
            for column in zip_longest(*names):
                numbers += map(self._listed.get, column, none)
        features = len(numbers) // len(words) - 2
        numbers += map(vocabulary.number_of_character.get, "".join(composed), unknown)
        return numbers, features
