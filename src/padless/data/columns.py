"""Which of a model's columns is which of a corpus's: the one of the same name, or else in order."""

from collections.abc import Sequence
from dataclasses import replace

from padless.data.corpus import Corpus
from padless.data.schemes import TagSet
from padless.data.vocabulary import Vocabulary
from padless.errors import ConfigError, DataError
from padless.formats import ReadOptions


def places_in(known: Sequence[str], given: Sequence[str]) -> list[int | None]:
    """Where each of the `given` columns stands among the `known` ones."""
    folded = [name.casefold() for name in known]
    places = [folded.index(n.casefold()) if n.casefold() in folded else None for n in given]
    if places.count(None) < len(given):
        return places
    if len(given) == len(known):
        return list(range(len(given)))
    return [0, *places[1:]] if 1 in (len(given), len(known)) and known and given else places


def with_tag_columns(
    vocabulary: Vocabulary, names: Sequence[str], places: Sequence[int | None]
) -> Vocabulary:
    """Ready to grow into these columns. One with no place among the old ones starts empty."""
    tagsets = [TagSet(()) if place is None else vocabulary.tagsets[place] for place in places]
    columns = dict(zip(names, tagsets, strict=True)) if len(names) > 1 else {}
    return replace(vocabulary, tags=tagsets[0], columns=columns)


def feature_names(vocabulary: Vocabulary, options: ReadOptions) -> dict[str, str]:
    """The model's name for each feature column that is read."""
    known = list(vocabulary.feature_columns)
    given = options.feature_names or known
    places = places_in(known, given)
    if len(given) != len(known) or sum(place is None for place in places) > 1:
        reads = f"the feature columns {', '.join(known)}" if known else "no feature columns"
        raise ConfigError(f"feature_columns is [{','.join(given)}], but the model reads {reads}")
    return _paired(given, known, places)


def tag_names(vocabulary: Vocabulary, options: ReadOptions) -> dict[str, str]:
    """The model's name for each tag column that is read, if the model has several."""
    known, given = list(vocabulary.columns), [*map(str, options.tag_columns)]
    if given[1:] and not known:
        raise ConfigError(f"tag_column is [{','.join(given)}], but the model has one tag column")
    places = places_in(known, given) if known else []
    if None in places and (len(given) != len(known) or places.count(None) > 1):
        raise ConfigError(
            f"tag_column is [{','.join(given)}], but the model has {', '.join(known)}"
        )
    return _paired(given, known, places) if known else {}


def _paired(given: list[str], known: list[str], places: list[int | None]) -> dict[str, str]:
    """One name may differ, since then it can only be the column that is left."""
    left = (place for place in range(len(known)) if place not in places)
    return {n: known[next(left) if p is None else p] for n, p in zip(given, places, strict=True)}


def as_model_reads(
    name: str, corpus: Corpus, vocabulary: Vocabulary, options: ReadOptions
) -> Corpus:
    """With the model's names for its columns, and none that the model has no use for."""
    tags, features = tag_names(vocabulary, options), feature_names(vocabulary, options)
    if not (vocabulary.columns or features):
        return replace(corpus, columns={}) if corpus.columns else corpus
    if lacking := [column for column in features if column not in corpus.columns]:
        cause = f"the model needs the column {lacking[0]} as an input, and these sentences lack it"
        raise DataError(name, None, cause)
    found = {own: corpus.columns[given] for given, own in features.items()}
    if vocabulary.columns:
        if not tags:  # as for sentences in memory, which have their own names
            found |= {n: corpus.columns[n] for n in vocabulary.columns if n in corpus.columns}
        found |= {tags[given]: corpus.columns[given] for given in tags if given in corpus.columns}
        found.setdefault(next(iter(tags.values() or vocabulary.columns)), corpus.first_column)
    order = [*vocabulary.columns, *vocabulary.feature_columns]
    return replace(corpus, columns={own: found[own] for own in order if own in found})
