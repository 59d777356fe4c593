"""Which of a model's columns is which of a corpus's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from padless.data.corpus import Column, Corpus
from padless.data.schemes import TagSet
from padless.data.vocabulary import Vocabulary
from padless.errors import ConfigError, DataError
from padless.formats import ReadOptions

Places = list[int | None]  # for each of a corpus's columns: where it is among the model's


def as_model_reads(
    name: str, corpus: Corpus, vocabulary: Vocabulary, options: ReadOptions
) -> Corpus:
    """With the model's names for its columns, and none that the model has no use for."""
    columns = _tag_columns(name, corpus, vocabulary, options)
    there = {column.casefold(): values for column, values in corpus.columns.items()}
    for given, own in feature_names(vocabulary, options).items():
        if given.casefold() not in there:
            cause = f"the model needs the column {given} as an input, and these sentences lack it"
            raise DataError(name, None, cause)
        columns[own] = there[given.casefold()]
    if not (columns or corpus.columns):
        return corpus
    order = [*vocabulary.columns, *vocabulary.feature_columns]
    return replace(corpus, columns={own: columns[own] for own in order if own in columns})


def feature_names(vocabulary: Vocabulary, options: ReadOptions) -> dict[str, str]:
    """The model's name for each feature column that is read."""
    known = list(vocabulary.feature_columns)
    given = options.feature_names or known
    if len(given) != len(known):
        reads = f"the feature columns {', '.join(known)}" if known else "no feature columns"
        raise ConfigError(f"feature_columns is [{','.join(given)}], but the model reads {reads}")
    places = _rest_in_order(_by_name(known, given))
    return {name: known[place] for name, place in zip(given, places, strict=True)}


def tags_read(corpus: Corpus, options: ReadOptions) -> dict[str, Column]:
    """The tag columns that the options name, or else the only one."""
    named = {name: corpus.columns[name] for name in options.column_names if name in corpus.columns}
    return named or {str(options.tag_column or ""): corpus.first_column}


def heads_for(vocabulary: Vocabulary, columns: Mapping[str, Column]) -> Places:
    """Each column's head is the one of its name, or else the one that knows most of its tags."""
    if len(columns) == 1 and not vocabulary.columns:
        return [0]
    places, tagsets = _by_name(list(vocabulary.columns), list(columns)), vocabulary.tagsets
    pairs = [
        (np.mean(tags.numbers(column.names)[column.values] < len(tags)), number, place)
        for number, column in enumerate(columns.values())
        for place, tags in enumerate(tagsets)
    ]
    for share, number, place in sorted(pairs, key=lambda pair: -pair[0]):
        if share > 0.5 and places[number] is None and place not in places:
            places[number] = place
    return places


def with_tag_columns(vocabulary: Vocabulary, columns: Mapping[str, Column]) -> Vocabulary:
    """Ready to grow into these columns. One that has no head yet starts empty."""
    places = heads_for(vocabulary, columns)
    tagsets = [TagSet(()) if place is None else vocabulary.tagsets[place] for place in places]
    named = dict(zip(columns, tagsets, strict=True)) if len(columns) > 1 else {}
    return replace(vocabulary, tags=tagsets[0], columns=named)


def _tag_columns(
    name: str, corpus: Corpus, vocabulary: Vocabulary, options: ReadOptions
) -> dict[str, Column]:
    known, read = list(vocabulary.columns), tags_read(corpus, options)
    if len(read) > len(vocabulary.tagsets):
        has = ", ".join(known) or "one tag column"
        raise ConfigError(f"tag_column is [{','.join(read)}], but the model has {has}")
    if not known:
        return {}
    if not options.tag_column:  # sentences in memory have names of their own
        folded = [own.casefold() for own in known]
        read = {n: c for n, c in corpus.columns.items() if n.casefold() in folded} or read
    is_whole = len(read) == len(known)
    places = _rest_in_order(_by_name(known, [*read])) if is_whole else heads_for(vocabulary, read)
    columns = {}
    for (given, column), place in zip(read.items(), places, strict=True):
        if place is None:
            whose = f"those of {given}" if given else "its tags"
            raise DataError(name, None, f"the model tags {', '.join(known)}, and {whose} fit none")
        columns[known[place]] = column
    return columns


def _by_name(known: Sequence[str], given: Sequence[str]) -> Places:
    """Numbers shift from file to file, so they count as names only if all of them are known."""
    folded, wanted = ([name.casefold() for name in names] for names in (known, given))
    all_known = {*wanted} <= {*folded}
    return [
        folded.index(name) if name in folded and (all_known or not _is_number(name)) else None
        for name in wanted
    ]


def _rest_in_order(places: Places) -> list[int]:
    left = (place for place in range(len(places)) if place not in places)
    return [next(left) if place is None else place for place in places]


def _is_number(name: str) -> bool:
    return name.lstrip("-").isdigit()
