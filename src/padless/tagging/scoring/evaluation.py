"""`padless.evaluate`, and `Evaluation`, which scores any system's tags against the gold tags."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike, fspath
from typing import Any

import numpy as np

from padless.errors import ConfigError, DataError
from padless.system.notices import log
from padless.tagging.corpus.column_matching import match_model_columns, warn_of_new_values
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.data_warnings import are_numbers
from padless.tagging.corpus.parallel import read_all
from padless.tagging.corpus.schemes import TagSet
from padless.tagging.corpus.split_sources import Split, refuse_unused_options, split_source
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats import ReadOptions, Sentence
from padless.tagging.formats.files import (
    Paths,
    count_notices,
    describe_paths,
    log_notices,
    refuse_unused_splitting_options,
)
from padless.tagging.formats.guess.saved_options import open_sources
from padless.tagging.formats.tagged import Tagged
from padless.tagging.scoring.alignment import refuse_unnamed_numbers
from padless.tagging.scoring.counts import GOLD_ROW, count_entities, scores_from_counts
from padless.tagging.scoring.mistakes import MISTAKE_KINDS, Mention, Mistake, find_mistakes
from padless.tagging.special_ids import UNKNOWN
from padless.tagging.tagger import Tagger, load


def evaluate(
    tagger: Tagger | str | PathLike,
    sentences: Split,
    *,
    tags_file: Paths | None = None,
    **read_options: Any,
) -> dict[str, Any]:
    """Score a tagger, or a saved model, on sentences with gold tags.

    Text that is annotated with character spans is tagged as raw text, and a predicted entity is
    correct if it has the type and the characters of a gold entity.

    Args:
        tagger: A `Tagger`, or the path or URL of a saved model.
        sentences: A path, a list of paths, or a list of `(tokens, tags)` pairs or of `Sentence`s.
        tags_file: The file or files of the gold tags, if they are apart from the words.
        **read_options: Options of `padless.read`, such as `tag_column`. By default, a file is
            read in the same way as the model's training file was.

    Returns:
        The dict that the command `padless evaluate` writes as JSON. It always has `sentences`,
        `tokens`, `accuracy`, `per_tag`, `unseen_tokens`, `unseen_accuracy` and `confusions`.
        If the tags mark entities, it also has `precision`, `recall`, `f1`, `per_type` and
        `mistakes`. For a model with several tag columns, `columns` has such a dict for each
        column that the sentences have, and the top level repeats the first of them.

    Raises:
        ConfigError: An argument is invalid, or an option doesn't apply to this input.
        DataError: The sentences can't be read, lack a column that the model needs, or have
            numbers as tags where the model has names (give `tag_names`), or the reverse.
        ModelError: The saved model can't be opened.

    Example:
        >>> import padless
        >>> sentences = [(["Ada", "sings"], ["B-PER", "O"])]
        >>> module = padless.TaggingModule.for_data(sentences)  # untrained
        >>> tagger = padless.Tagger(module.blueprint, module.network)
        >>> scores = padless.evaluate(tagger, sentences)
        >>> scores["tokens"], scores["per_type"]["PER"]["support"]
        (2, 1)
        >>> 0 <= scores["f1"] <= 1
        True
    """
    if not isinstance(tagger, Tagger | str | PathLike):
        raise ConfigError("expected a Tagger, such as run.tagger, or the path of a saved model")
    tagger = tagger if isinstance(tagger, Tagger) else load(fspath(tagger))

    saved_options = tagger.blueprint.reading | tagger.blueprint.splitting
    options = ReadOptions.from_dict({"tag_names": saved_options.get("tag_names"), **read_options})
    in_memory_options = _with_default_tag_column(options, saved_options)
    files_or_corpus = split_source("sentences", sentences, in_memory_options, tags_file)
    refuse_unused_options([files_or_corpus], read_options)
    if isinstance(files_or_corpus, Corpus):
        name = "sentences"
        corpus = files_or_corpus
    else:
        sources = open_sources(files_or_corpus, read_options, saved_options)
        name = describe_paths([file.path for file in files_or_corpus])
        corpus = read_all(sources)
        options = sources[0].options
        log_notices(count_notices(sources))
    refuse_unused_splitting_options(read_options, corpus.has_spans)

    vocabulary = tagger.blueprint.vocabulary
    corpus = match_model_columns(name, corpus.retokenized(), vocabulary, options)
    warn_of_new_values(name, corpus, vocabulary)
    missing = [column for column in vocabulary.columns if column not in corpus.columns]
    if missing and not read_options.get("tag_column"):
        log.warning("%s: no column is named %s, so that isn't scored", name, " or ".join(missing))
    # Warn about gold tags that break the scheme, or that the model doesn't have.
    for column, (gold, tagset) in _gold_columns(corpus, vocabulary).items():
        column_name = f"{name}, {column}" if column else name
        _check_numbers(column_name, gold.tag_names, tagset.names)
        converted = tagset.adopt(gold.tag_names, gold.tags, gold.offsets)
        converted.report(column_name, tagset)
    return scores_of(Evaluation.of_predictions(corpus, tagger.stream(corpus), vocabulary))


def _check_numbers(name: str, gold_tags: Sequence[str], model_tags: Sequence[str]) -> None:
    """Raise `DataError` if the gold tags are numbers and the model's are names, or the reverse."""
    refuse_unnamed_numbers(name, gold_tags, model_tags)
    if not are_numbers(model_tags):
        return
    if are_numbers(gold_tags):
        log.warning("%s: the tags are numbers. To score entities, train with data.tag_names", name)
    elif set(gold_tags).isdisjoint(model_tags):
        cause = (
            f"the tags are names such as {gold_tags[0]!r}, but the model's are numbers. Score it "
            "on numbers, without tag_names, or train it with data.tag_names=[O,B-PER,...]"
        )
        raise DataError(name, None, cause)


def _with_default_tag_column(options: ReadOptions, saved_options: Mapping[str, Any]) -> ReadOptions:
    """Default `tag_column` to the model's first tag column, for sentences in memory.

    A `Sentence` that has a column of that name is then scored on it, and not on its `tags`.
    """
    model_columns = ReadOptions(tag_column=saved_options.get("tag_column")).tag_columns
    if options.tag_column or not model_columns:
        return options
    return replace(options, tag_column=model_columns[0])


def scores_of(columns: Mapping[str, "Evaluation"]) -> dict[str, Any]:
    """Return the first tag column's scores and, if the columns have names, all under `columns`."""
    by_column = {name: evaluation.scores() for name, evaluation in columns.items()}
    scores = dict(next(iter(by_column.values())))
    if "" not in by_column:
        scores["columns"] = by_column
    return scores


def _gold_columns(corpus: Corpus, vocabulary: Vocabulary) -> dict[str, tuple[Corpus, TagSet]]:
    """Return the gold tags and the model's tag set, for each model column that the corpus has.

    If the model has a single tag column, its key is the empty string.
    """
    if not vocabulary.columns:
        return {"": (corpus.tagged_like(vocabulary.tags), vocabulary.tags)}
    return {
        name: (corpus.tagged_by(name).tagged_like(tagset), tagset)
        for name, tagset in vocabulary.columns.items()
        if name in corpus.columns
    }


@dataclass
class Evaluation:
    """The gold and the predicted tags of one tag column, and the scores computed from them.

    Tags are compared as they are written. Those that break the tag scheme aren't repaired.
    """

    corpus: Corpus  # the gold sentences
    tagset: TagSet  # has every gold tag and every predicted tag
    gold: np.ndarray  # [tokens]: tag ids
    predicted: np.ndarray  # [tokens]: tag ids
    confidence: np.ndarray | None = None  # [tokens]: the probability of each predicted tag
    unseen: np.ndarray | None = None  # [tokens]: True if the word isn't in the model's vocabulary

    @classmethod
    def of_output(cls, gold: Corpus, predicted: Corpus, tagset: TagSet) -> "Evaluation":
        """Compare two corpora that have the same tokens. `tagset` gives the tag scheme."""
        # A misaligned entity is in no token's tag, but its type needs an id to be counted.
        misaligned_tags = [tagset.spell("B", entity.type) for entity in gold.misaligned]
        for names in (gold.tag_names, predicted.tag_names, misaligned_tags):
            tagset = tagset.extended(names)
        gold_ids = tagset.numbers(gold.tag_names)[gold.tags]
        predicted_ids = tagset.numbers(predicted.tag_names)[predicted.tags]
        return cls(gold, tagset, gold_ids, predicted_ids)

    @classmethod
    def of_predictions(
        cls, corpus: Corpus, predictions: Iterable[Tagged], vocabulary: Vocabulary
    ) -> dict[str, "Evaluation"]:
        """Compare a model's predictions with the corpus. Return an evaluation per tag column."""
        gold_columns = _gold_columns(corpus, vocabulary)
        confidence = {name: array("d") for name in gold_columns}

        def to_sentence(tagged: Tagged) -> Sentence:
            """Convert one prediction, and append its probabilities to `confidence`."""
            columns = tagged.columns or {"": tagged}
            for name in gold_columns:
                confidence[name].extend(columns[name].scores)
            tags = {name: columns[name].tags for name in gold_columns}
            return Sentence(tagged.tokens, columns=tags)

        predicted = Corpus.from_sentences(map(to_sentence, predictions))
        unseen = (vocabulary.word_numbers(corpus.words) == UNKNOWN)[corpus.tokens]
        evaluations = {}
        for name, (gold, tagset) in gold_columns.items():
            evaluation = cls.of_output(gold, predicted.tagged_by(name), tagset)
            evaluation.confidence = np.asarray(confidence[name])
            evaluation.unseen = unseen
            evaluations[name] = evaluation
        return evaluations

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each tag id."""
        return self.tagset.names

    @property
    def right(self) -> np.ndarray:
        """`[tokens]`: True where the predicted tag is the gold tag."""
        return self.gold == self.predicted

    def _scores_from_counts(self) -> dict[str, Any]:
        """Count the correct, predicted and gold tags and entities, and return their scores."""
        confusion = self.confusion
        tags = np.stack([confusion.diagonal(), confusion.sum(0), confusion.sum(1)])
        entities = count_entities(self.tagset, self.predicted, self.gold, self.corpus.offsets)
        for entity in self.corpus.misaligned:  # These are gold entities that no tags can mark.
            entities[GOLD_ROW, self.tagset.types.index(entity.type)] += 1
        return scores_from_counts(self.tagset, tags, entities)

    @cached_property
    def confusion(self) -> np.ndarray:
        """The confusion matrix, `[gold tag, predicted tag]`."""
        num_tags = len(self.names)
        pair_ids = self.gold.astype(np.int64) * num_tags + self.predicted
        return np.bincount(pair_ids, minlength=num_tags * num_tags).reshape(num_tags, num_tags)

    @cached_property
    def mistakes(self) -> list[Mistake]:
        """Each place where the predicted entities differ from the gold ones, in corpus order."""

        def mentions(tags: np.ndarray) -> list[Mention]:
            starts, ends, type_ids = self.tagset.spans(tags, self.corpus.offsets)
            spans = zip(starts.tolist(), ends.tolist(), type_ids.tolist(), strict=True)
            types = self.tagset.types
            return [Mention(start, end, types[type_id]) for start, end, type_id in spans]

        gold = mentions(self.gold) + [Mention(*entity) for entity in self.corpus.misaligned]
        return list(find_mistakes(gold, mentions(self.predicted)))

    def scores(self) -> dict[str, Any]:
        """Return all the scores of this column, as `evaluate` describes them."""
        scores: dict[str, Any] = {"sentences": len(self.corpus), "tokens": len(self.corpus.tokens)}
        scores |= self._scores_from_counts()
        if self.tagset.has_entities:
            kinds = [mistake.kind for mistake in self.mistakes]
            scores["mistakes"] = {kind: kinds.count(kind) for kind in MISTAKE_KINDS}
        if self.unseen is not None:
            is_correct = self.right[self.unseen]
            scores["unseen_tokens"] = len(is_correct)
            scores["unseen_accuracy"] = float(is_correct.mean()) if len(is_correct) else None
        scores["confusions"] = self.confusions()
        return scores

    def confusions(self, limit: int = 10) -> list[dict[str, Any]]:
        """Return the most frequent pairs of a gold tag and a wrongly predicted tag."""
        error_counts = (self.confusion - np.diag(self.confusion.diagonal())).flatten()
        pair_ids = np.argsort(-error_counts, kind="stable")[:limit].tolist()
        num_tags = len(self.names)
        return [
            {
                "gold": self.names[i // num_tags],
                "predicted": self.names[i % num_tags],
                "count": int(error_counts[i]),
            }
            for i in pair_ids
            if error_counts[i]
        ]
