"""Predicted tags beside gold ones, for a model or for any other system's output."""

from array import array
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from padless.batch import UNKNOWN
from padless.errors import ConfigError
from padless.system.notices import log
from padless.tagging.corpus.column_matching import match_model_columns
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.parallel import read_all
from padless.tagging.corpus.schemes import TagSet
from padless.tagging.corpus.splits import Split, refuse_unused_options, split_source
from padless.tagging.corpus.token_inputs import warn_of_new_values
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats import ReadOptions, Sentence
from padless.tagging.formats.files import (
    Paths,
    count_notices,
    log_notices,
    name_of,
    refuse_unused_splitting_options,
)
from padless.tagging.formats.guess.saved_options import open_sources
from padless.tagging.formats.tagged import Tagged
from padless.tagging.scoring.metrics import TagScores
from padless.tagging.scoring.mistakes import KINDS, Mention, Mistake, find_mistakes
from padless.tagging.tagger import Tagger, load


def evaluate(
    tagger: Tagger | str | PathLike,
    sentences: Split,
    *,
    tags_file: Paths | None = None,
    **read_options: Any,
) -> dict[str, Any]:
    """Score a tagger, or a saved model, on gold sentences. It returns what the command writes.

    `sentences` is a path, a list of paths, or a list of `(tokens, tags)` pairs or `Sentence`s.
    A file is read as the model's training file was, unless `read_options` say otherwise.
    Text with spans is tagged as raw text, and an entity is right if its characters are.
    For a model with several tag columns, `columns` has the scores of each that the sentences have.
    """
    if not isinstance(tagger, Tagger | str | PathLike):
        raise ConfigError("expected a Tagger, such as run.tagger, or the path of a saved model")
    tagger = tagger if isinstance(tagger, Tagger) else load(Path(tagger))
    reading = tagger.blueprint.reading | tagger.blueprint.splitting
    options = ReadOptions.named({"tag_names": reading.get("tag_names"), **read_options})
    origin = split_source("sentences", sentences, _for_memory(options, reading), tags_file)
    refuse_unused_options([origin], read_options)
    if isinstance(origin, Corpus):
        name, corpus = "sentences", origin
    else:
        sources = open_sources(origin, read_options, reading)
        name, corpus = name_of([file.path for file in origin]), read_all(sources)
        options = sources[0].options
        log_notices(count_notices(sources))
    refuse_unused_splitting_options(read_options, corpus.has_spans)
    vocabulary = tagger.blueprint.vocabulary
    corpus = match_model_columns(name, corpus.without_help(), vocabulary, options)
    warn_of_new_values(name, corpus, vocabulary)
    lacking = [column for column in vocabulary.columns if column not in corpus.columns]
    if lacking and not read_options.get("tag_column"):
        log.warning("%s: no column is named %s, so that isn't scored", name, " or ".join(lacking))
    for column, (gold, known) in _gold(corpus, vocabulary).items():
        adopted = known.adopt(gold.tag_names, gold.tags, gold.offsets)
        adopted.report(f"{name}, {column}" if column else name, known)
    return scores_of(Evaluation.of_answers(corpus, tagger.stream(corpus), vocabulary))


def _for_memory(options: ReadOptions, reading: Mapping[str, Any]) -> ReadOptions:
    """If sentences have the column that the model learnt first, that one is their tags."""
    own = ReadOptions(tag_column=reading.get("tag_column")).tag_columns
    return options if options.tag_column or not own else replace(options, tag_column=own[0])


def scores_of(columns: Mapping[str, "Evaluation"]) -> dict[str, Any]:
    """The first column's and, if they have names, each one's under `columns`."""
    each = {name: evaluation.scores() for name, evaluation in columns.items()}
    return next(iter(each.values())) | ({} if "" in each else {"columns": each})


def _gold(corpus: Corpus, vocabulary: Vocabulary) -> dict[str, tuple[Corpus, TagSet]]:
    """Each of the model's tag columns that the corpus has. A lone one has no name."""
    if not vocabulary.columns:
        return {"": (corpus.tagged_like(vocabulary.tags), vocabulary.tags)}
    return {
        name: (corpus.tagged_by(name).tagged_like(tags), tags)
        for name, tags in vocabulary.columns.items()
        if name in corpus.columns
    }


@dataclass
class Evaluation:
    """Tags count as they are written, even where they break their scheme."""

    corpus: Corpus
    tagset: TagSet  # has every tag of both sides
    gold: np.ndarray  # [tokens]
    predicted: np.ndarray  # [tokens]
    confidence: np.ndarray | None = None  # [tokens]: the probability of each predicted tag
    unseen: np.ndarray | None = None  # [tokens]: whether the model has no vector for the word

    @classmethod
    def of_output(cls, corpus: Corpus, output: Corpus, known: TagSet) -> "Evaluation":
        lost = (known.spell("B", entity.type) for entity in corpus.lost)  # for their types
        tagset = known.extended(corpus.tag_names).extended(output.tag_names).extended(lost)
        return cls(corpus, tagset, *(tagset.numbers(c.tag_names)[c.tags] for c in (corpus, output)))

    @classmethod
    def of_answers(
        cls, corpus: Corpus, answers: Iterable[Tagged], vocabulary: Vocabulary
    ) -> dict[str, "Evaluation"]:
        """A model's, by tag column."""
        gold = _gold(corpus, vocabulary)
        confidence = {name: array("d") for name in gold}

        def remember(tagged: Tagged) -> Sentence:
            columns = tagged.columns or {"": tagged}
            for name in gold:
                confidence[name].extend(columns[name].scores)
            return Sentence(tagged.tokens, columns={name: columns[name].tags for name in gold})

        output, results = Corpus.from_sentences(map(remember, answers)), {}
        unseen = (vocabulary.word_numbers(corpus.words) == UNKNOWN)[corpus.tokens]
        for name, (wanted, known) in gold.items():
            result = results[name] = cls.of_output(wanted, output.tagged_by(name), known)
            result.confidence, result.unseen = np.asarray(confidence[name]), unseen
        return results

    @property
    def names(self) -> tuple[str, ...]:
        return self.tagset.names

    @property
    def right(self) -> np.ndarray:
        return self.gold == self.predicted

    @cached_property
    def metric(self) -> TagScores:
        metric = TagScores(self.tagset)
        arrays = self.predicted, self.gold, self.corpus.lengths
        predicted, gold, lengths = (torch.from_numpy(values).long() for values in arrays)
        metric.update(predicted, gold, lengths)
        for entity in self.corpus.lost:
            metric.entities[2, self.tagset.types.index(entity.type)] += 1
        return metric

    @cached_property
    def confusion(self) -> np.ndarray:
        """`[gold tag, predicted tag]`: how often each pair occurs."""
        size = len(self.names)
        pairs = self.gold.astype(np.int64) * size + self.predicted
        return np.bincount(pairs, minlength=size * size).reshape(size, size)

    @cached_property
    def mistakes(self) -> list[Mistake]:
        def mentions(tags: np.ndarray) -> list[Mention]:
            spans = zip(
                *map(np.ndarray.tolist, self.tagset.spans(tags, self.corpus.offsets)), strict=True
            )
            return [Mention(start, end, self.tagset.types[kind]) for start, end, kind in spans]

        lost = [Mention(*entity) for entity in self.corpus.lost]
        return list(find_mistakes(mentions(self.gold) + lost, mentions(self.predicted)))

    def scores(self) -> dict[str, Any]:
        scores: dict[str, Any] = {"sentences": len(self.corpus), "tokens": len(self.corpus.tokens)}
        scores |= self.metric.compute()
        if self.tagset.has_entities:
            kinds = [mistake.kind for mistake in self.mistakes]
            scores["mistakes"] = {kind: kinds.count(kind) for kind in KINDS}
        unseen: dict[str, Any] = {}
        if self.unseen is not None:
            unseen["unseen_tokens"] = int(self.unseen.sum())
            unseen["unseen_accuracy"] = (
                float(self.right[self.unseen].mean()) if self.unseen.any() else None
            )
        return scores | unseen | {"confusions": self.confusions()}

    def confusions(self, most: int = 10) -> list[dict[str, Any]]:
        """The commonest pairs of a gold tag and a wrong one."""
        wrong = torch.tensor(self.confusion).fill_diagonal_(0).flatten()
        pairs = wrong.argsort(descending=True, stable=True)[:most].tolist()
        size = len(self.names)
        return [
            {
                "gold": self.names[i // size],
                "predicted": self.names[i % size],
                "count": int(wrong[i]),
            }
            for i in pairs
            if wrong[i]
        ]
