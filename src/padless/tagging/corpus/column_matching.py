"""Which of a model's columns is which of a corpus's."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from padless.errors import ConfigError, DataError
from padless.tagging.corpus.corpus import Column, Corpus
from padless.tagging.corpus.schemes import TagSet
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats import ReadOptions
from padless.tagging.formats.column_names import Places, match_by_name, match_columns


def match_model_columns(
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
    return {
        name: known[place] for name, place in zip(given, match_columns(known, given), strict=True)
    }


def selected_tag_columns(corpus: Corpus, options: ReadOptions) -> dict[str, Column]:
    """The tag columns that the options name, or else the only one."""
    named = {name: corpus.columns[name] for name in options.column_names if name in corpus.columns}
    return named or {str(options.tag_column or ""): corpus.first_column}


def match_heads(vocabulary: Vocabulary, columns: Mapping[str, Column]) -> Places:
    """Each column's head is the one of its name, or else the one that knows most of its tags."""
    if len(columns) == 1 and not vocabulary.columns:
        return [0]
    known = list(vocabulary.columns) or [""]
    places = match_by_name(known, list(columns))
    pairs = [
        (name == known[place], share, number, place)  # if several fit, the same number wins
        for number, (name, column) in enumerate(columns.items())
        for place, tags in enumerate(vocabulary.tagsets)
        if (share := _share_known(column, tags)) > 0.5
    ]
    for *_, number, place in sorted(pairs, key=lambda pair: pair[:2], reverse=True):
        if places[number] is None and place not in places:
            places[number] = place
    return places


def _share_known(column: Column, tags: TagSet) -> float:
    """Of its tokens. Any two columns of entities have O in common, so that doesn't count."""
    telling = [not (tags.has_entities and name == tags.outside) for name in column.names]
    counts = np.bincount(column.values, minlength=len(column.names)) * telling
    is_known = tags.numbers(column.names) < len(tags)
    return counts[is_known].sum() / counts.sum() if counts.any() else 1.0


def with_tag_columns(vocabulary: Vocabulary, columns: Mapping[str, Column]) -> Vocabulary:
    """Ready to grow into these columns. One that has no head yet starts empty."""
    places = match_heads(vocabulary, columns)
    tagsets = [TagSet(()) if place is None else vocabulary.tagsets[place] for place in places]
    named = dict(zip(columns, tagsets, strict=True)) if len(columns) > 1 else {}
    return replace(vocabulary, tags=tagsets[0], columns=named)


def with_feature_columns(vocabulary: Vocabulary, options: ReadOptions) -> Vocabulary:
    """Ready to grow into these columns, and under their names."""
    given, known = options.feature_names, vocabulary.feature_columns
    if not vocabulary.has_token_inputs:
        return replace(vocabulary, feature_columns={name: [] for name in given})
    if len(given) > len(known):
        raise ConfigError(
            "data.feature_columns can't grow in a model that has some, or has a transformer"
        )
    now = {own: name for name, own in feature_names(vocabulary, options).items()}
    return replace(vocabulary, feature_columns={now[own]: known[own] for own in known})


def _tag_columns(
    name: str, corpus: Corpus, vocabulary: Vocabulary, options: ReadOptions
) -> dict[str, Column]:
    known, read = list(vocabulary.columns), selected_tag_columns(corpus, options)
    if len(read) > len(vocabulary.tagsets):
        has = ", ".join(known) or "one tag column"
        raise ConfigError(f"tag_column is [{','.join(read)}], but the model has {has}")
    if not known:
        return {}
    if not options.tag_column:  # sentences in memory have names of their own
        there = {column.casefold(): values for column, values in corpus.columns.items()}
        if named := {own: there[own.casefold()] for own in known if own.casefold() in there}:
            return named
    places = (
        match_columns(known, [*read]) if len(read) == len(known) else match_heads(vocabulary, read)
    )
    columns = {}
    for (given, column), place in zip(read.items(), places, strict=True):
        if place is None:
            whose = f"those of {given}" if given else "its tags"
            raise DataError(name, None, f"the model tags {', '.join(known)}, and {whose} fit none")
        columns[known[place]] = column
    return columns
