"""Converting words to word, feature and character ids for the compiled predictor.

The ids must equal those that `Vocabulary` gives one word at a time. For speed, this file computes
one column (such as every word's two-letter suffix) at a time, with `map` instead of a Python loop.
"""

from collections import defaultdict
from itertools import repeat, zip_longest
from operator import itemgetter

from padless.batch import UNKNOWN
from padless.tagging.corpus.features import PREFIX_SIZES, SUFFIX_SIZES, compose, shape, word_key
from padless.tagging.corpus.gazetteers import gazetteer_key
from padless.tagging.corpus.vocabulary import Vocabulary

NO_FEATURE = -1  # inference.c skips this feature id.
# For each feature type and affix length, a function that slices that affix from a word.
AFFIX_GETTERS = {
    **{("prefix", size): itemgetter(slice(size)) for size in PREFIX_SIZES},
    **{("suffix", size): itemgetter(slice(-size, None)) for size in SUFFIX_SIZES},
}


class WordEncoder:
    """Converts a list of words to the flat list of ids that `inference.Embeddings` takes."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        # Group the feature ids by (type, affix length). Slicing three letters from the word "at"
        # gives "at" again, and looking that up among three-letter affixes avoids counting it twice.
        groups: dict[tuple[str, int], dict[str, int]] = defaultdict(dict)
        for feature_id, name in enumerate(vocabulary.features):
            feature_type, _, text = name.partition(":")
            if feature_type == "gazetteer":
                groups[feature_type, 0][name] = feature_id
            elif feature_type == "shape":
                groups[feature_type, 0][text] = feature_id
            else:
                groups[feature_type, len(text)][text] = feature_id
        self._shape_ids = groups.pop(("shape", 0), {})
        self._gazetteer_ids = groups.pop(("gazetteer", 0), {})
        unsupported = groups.keys() - AFFIX_GETTERS.keys()
        if unsupported:
            raise ValueError(
                f"the vocabulary has custom features, given here as (type, length): {unsupported}"
            )
        self._affix_lookups = [
            (get_affix, groups[group].get)
            for group, get_affix in AFFIX_GETTERS.items()
            if group in groups
        ]

    def __call__(self, words: list[str]) -> tuple[list[int], int]:
        """Return the flat list of ids, and the number of feature columns in it.

        The list has every word's id, then every word's length, then each feature column, and then
        the character ids of all words.
        """
        vocabulary = self._vocabulary
        # `map(table.get, keys, repeat(default))` calls `table.get(key, default)` for each key.
        no_feature, unknown = repeat(NO_FEATURE), repeat(UNKNOWN)
        normalized, keys = [*map(compose, words)], [*map(word_key, words)]
        ids = [*map(vocabulary.number_of_word.get, keys, unknown), *map(len, normalized)]
        if self._shape_ids:
            ids += map(self._shape_ids.get, map(shape, normalized), no_feature)
        for get_affix, get_id in self._affix_lookups:
            ids += map(get_id, map(get_affix, keys), no_feature)
        if self._gazetteer_ids:
            # A word may have several gazetteer features, so these take as many columns as needed.
            names = map(vocabulary.gazetteers.get, map(gazetteer_key, words), repeat(()))
            for column in zip_longest(*names):
                ids += map(self._gazetteer_ids.get, column, no_feature)
        num_features = len(ids) // len(words) - 2  # all columns but the word ids and the lengths
        ids += map(vocabulary.number_of_character.get, "".join(normalized), unknown)
        return ids, num_features
