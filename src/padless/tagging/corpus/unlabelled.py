"""Tokens that have no gold tag: marking those that `ignore_tag` names, and leaving them out."""

import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np

from padless.errors import ConfigError, DataError
from padless.system.notices import log
from padless.tagging.corpus.corpus import Column, Corpus
from padless.tagging.corpus.scheme_detection import detect_scheme
from padless.tagging.corpus.schemes import UNLABELLED, Spans, TagSet
from padless.tagging.formats import ReadOptions
from padless.tagging.formats.guess.heuristics import USUAL_IGNORE_TAGS
from padless.tagging.special_ids import IGNORED

COMMON_SHARE = 0.02  # A tag such as `_` gets a hint if at least this share of the tokens has it.


def mark_unlabelled(
    name: str | None, corpus: Corpus, options: ReadOptions, model_columns: Collection[str] = ()
) -> Corpus:
    """Return the corpus with `UNLABELLED` in place of `ignore_tag`, in every tag column.

    The tag columns are those that `options` or `model_columns` name. With the `name` of a split or
    a file, raise `DataError` if a column is left with no label.
    """
    if options.ignore_tag is None:
        return corpus
    ignored = _ignored_tags(corpus, options.ignore_tag)
    columns = {}
    tag_columns = _tag_columns(corpus, [*options.column_names, *model_columns])
    for column_name, column in tag_columns.items():
        renamed = [UNLABELLED if tag in ignored else tag for tag in column.names]
        names = list(dict.fromkeys(renamed))
        if name and names == [UNLABELLED]:
            where = f" in {column_name}" if column_name else ""
            cause = f"every token{where} has the ignore_tag {options.ignore_tag!r}"
            raise DataError(name, None, f"{cause}, so there is nothing to learn or to score")
        new_indices = np.array([names.index(tag) for tag in renamed], np.int32)
        columns[column_name] = Column(names, new_indices[column.values])
    tag_names, tags = columns.pop("")
    return replace(
        corpus,
        tag_names=tag_names,
        tags=tags,
        columns=corpus.columns | columns,
        misaligned=[span for span in corpus.misaligned if span.type != options.ignore_tag],
    )


def _ignored_tags(corpus: Corpus, ignore_tag: str) -> list[str]:
    """Return the tags that mark unlabelled tokens. In text with spans, a span's label does."""
    return [f"B-{ignore_tag}", f"I-{ignore_tag}"] if corpus.has_spans else [ignore_tag]


def _tag_columns(corpus: Corpus, names: Collection[str]) -> dict[str, Column]:
    """Return the columns that have one of `names`, and the first tag column under the name ""."""
    folded = [name.casefold() for name in names]
    named = {name: column for name, column in corpus.columns.items() if name.casefold() in folded}
    return named | {"": corpus.first_column}


def refuse_conversion(corpus: Corpus, requested: TagSet) -> None:
    """Raise if partly labelled tags are written in another scheme than the `requested` one.

    Converting them needs each entity's edges, which are unknown beside an unlabelled token.
    """
    tags = corpus.tag_names, corpus.tags, corpus.offsets
    own = detect_scheme(*tags)
    if own.legal() is not None and requested.adopt(*tags).repairs > own.adopt(*tags).repairs:
        raise ConfigError(
            f"data.scheme is {requested.scheme}, but the tags are in {own.scheme}, and partly "
            "labelled tags can't be converted. Leave out data.scheme"
        )


def warn_if_ignore_tag_is_unused(corpora: Iterable[Corpus], options: ReadOptions) -> None:
    """Warn if `ignore_tag` is set, but no token has it. It may be misspelled."""
    ignore_tag = options.ignore_tag
    if ignore_tag is not None and not any(_share(c, ignore_tag, options) for c in corpora):
        log.warning("no token has the ignore_tag %r, so none is left out", ignore_tag)


def hint_at_ignore_tag(name: str, corpus: Corpus, options: ReadOptions) -> None:
    """Warn if a tag that usually marks unlabelled tokens is common, and isn't the `ignore_tag`."""
    # In CoNLL-U, `_` is a real tag: in FEATS, it means that the word has no features.
    ordinary = [options.ignore_tag, "_" if corpus.input_format == "conllu" else None]
    for tag in USUAL_IGNORE_TAGS:
        if tag not in ordinary and (share := _share(corpus, tag, options)) >= COMMON_SHARE:
            message = (
                "%s: %.0f%% of the tokens have the tag %r, which counts like any other tag. If it "
                "marks unlabelled tokens, set %s, or in training %s"
            )
            settings = [shlex.quote(f"{key}={tag}") for key in ("ignore_tag", "data.ignore_tag")]
            log.warning(message, name, 100 * share, tag, *settings)


def _share(corpus: Corpus, marker: str, options: ReadOptions) -> float:
    """Return the share of the tokens that have `marker`, in the tag column with the most."""
    tags = _ignored_tags(corpus, marker)
    shares = [0.0]
    for names, values in _tag_columns(corpus, options.column_names).values():
        if indices := [names.index(tag) for tag in tags if tag in names]:
            shares.append(float(np.isin(values, indices).mean()))
    return max(shares)


def warn_if_only_entities_are_labelled(train: Corpus, tagsets: Mapping[str, TagSet]) -> None:
    """Warn if the labelled tokens of a partly labelled column are all entities, and none is O."""
    for name, tagset in tagsets.items():
        tags = train.columns[name].names if name else train.tag_names
        if tagset.has_entities and UNLABELLED in tags and tagset.outside not in tags:
            log.warning(
                "no training token%s is labelled %s, so the model will find entities everywhere, "
                "and scores on such data won't show it. Label some tokens as outside any entity",
                f" of {name}" if name else "",
                tagset.outside,
            )


def labelled_spans(
    tagset: TagSet, tags: np.ndarray, gold: np.ndarray, offsets: np.ndarray
) -> Spans:
    """Find the entities in `tags`, as if the tokens that are unlabelled in `gold` weren't there.

    `tags` and `gold` are `[tokens]` tag ids. The entities' starts and ends count all tokens.
    """
    positions = np.flatnonzero(gold != IGNORED)
    starts, ends, types = tagset.spans(tags[positions], positions.searchsorted(offsets))
    return Spans(positions[starts], positions[ends - 1] + 1, types)
