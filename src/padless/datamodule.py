"""The DataModule: from files, or from sentences in memory, to loaders of batches."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import pairwise
from os import PathLike
from typing import Any, Literal

import lightning as L
from torch.utils.data import DataLoader

from padless.data.loader import (
    Batches,
    FixedShare,
    Place,
    Share,
    TrainingBatches,
    TrainingShare,
    UnmixedShare,
    fixed_place,
    place_in_group,
    seed_or_global,
)
from padless.data.sampler import SAMPLERS, BucketSampler, cut
from padless.errors import ConfigError
from padless.shell import internals
from padless.strategies import STRATEGIES, Pack, Pad, Strategy
from padless.system.notices import log
from padless.system.settings import check, check_settings
from padless.tagging.corpus.checks import warn_about
from padless.tagging.corpus.columns import as_model_reads
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.encoding import Encoded, encode
from padless.tagging.corpus.folds import check_fold, cross_validation, hold_out
from padless.tagging.corpus.origins import Origins
from padless.tagging.corpus.recipe import Recipe
from padless.tagging.corpus.splits import SPLITS, Split
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats.files import Paths
from padless.tagging.pretrained.context import Store
from padless.training.losses import refuse_new_tags


class TaggingData(L.LightningDataModule):
    """Reads, numbers and batches tagged sentences. Each item of a loader is a `Batch`.

    A split is a path, a list of paths, or a list of `(tokens, tags)` pairs or of `Sentence`s.
    Without `val`, part of `train` is held out; `val=False` does without validation. The other
    arguments are the config keys of the same names, and `read_options` are those of `read`.

    The vocabulary is made from `train`, unless one is given or the Trainer's module has one.
    With `grow`, the given vocabulary gains what is new in `train`.
    """

    sampler: BucketSampler  # of the latest training loader
    worker_init_fn: Callable[[int], None] | None = None

    def __init__(
        self,
        train: Split | None = None,
        val: Split | Literal[False] | None = None,
        test: Split | None = None,
        *,
        strategy: str | Strategy = "pack",
        batching: str | Callable[..., BucketSampler] = "bucket",
        max_tokens: int | None = None,
        max_sentences: int | None = None,
        num_workers: int = 0,
        seed: int | None = None,
        val_fraction: float = 0.1,
        split_seed: int = 0,
        folds: int | None = None,
        fold: int | None = None,
        scheme: str | Sequence[str | None] | None = None,
        min_count: int = 1,
        spelling_features: bool = True,
        gazetteers: Any = (),
        vectors: Mapping[str, Any] | None = None,
        transformer: str | PathLike | Mapping[str, Any] | None = None,
        transformer_device: str | None = None,
        vocabulary: Vocabulary | None = None,
        grow: bool = False,
        train_tags: Paths | None = None,
        val_tags: Paths | None = None,
        test_tags: Paths | None = None,
        **read_options: Any,
    ) -> None:
        super().__init__()
        self.strategy = (
            _named("strategy", STRATEGIES, strategy)() if isinstance(strategy, str) else strategy
        )
        self.batching = (
            _named("batching", SAMPLERS, batching) if isinstance(batching, str) else batching
        )
        self.max_tokens, self.max_sentences = max_tokens, max_sentences
        self.num_workers, self.val_fraction, self.split_seed = num_workers, val_fraction, split_seed
        self.seed, self.folds, self.fold = seed_or_global(seed), folds, fold
        check_settings({"seed": self.seed, "batching": self._sizes(), "data": vars(self)})
        check_fold(folds, fold, has_test=test is not None)
        if folds and train is None:
            raise ConfigError("folds are cut from the train split, and there is none")

        words = scheme, min_count, spelling_features, gazetteers
        self._recipe = Recipe(*words, vectors or {}, transformer)
        self._vocabulary, self._grow, self._store = vocabulary, grow, Store(transformer_device)
        if vocabulary is not None and (vectors or (not grow and self._recipe != Recipe())):
            raise ConfigError("a given vocabulary is made already, so it takes no settings")

        if "batch_size" in read_options:
            raise ConfigError("there is no batch_size: give max_sentences, or better max_tokens")
        if vocabulary is not None:
            read_options = _columns_of(vocabulary, grow) | read_options
        given = {"train": train, "val": None if val is False else val, "test": test}
        tags = {"train": train_tags, "val": val_tags, "test": test_tags}
        self._origins = Origins(given, tags, read_options)
        self._holds_out = val is None and train is not None
        self._start = (0, 0)  # the epoch and the batch at which training begins
        self.splits: dict[str, Encoded] = {}

    def prepare_data(self) -> None:
        """Read the files into the cache, so that the other ranks only have to open it."""
        self._read_as_module()
        if not self.splits:
            self._origins.fill_cache()

    def setup(self, stage: str | None = None) -> None:
        """Number the words and tags of every split."""
        if self.trainer is not None:
            self._start = (self.trainer.current_epoch, 0)
            self._read_as_module()
            self._follow(getattr(self.trainer.lightning_module, "vocabulary", None))
        if not self.splits:
            if isinstance(self.strategy, Pad):  # now, not after the last epoch
                self.strategy.check_fits(max(c.lengths.max() for c in self._corpora.values()))
            vocabulary, corpora = self.vocabulary, self._corpora.items()
            self._store.refuse_if_idle(vocabulary.transformer)
            named = {n: as_model_reads(n, c, vocabulary, self._origins.options) for n, c in corpora}
            self.splits = encode(named, vocabulary, self._store)

    def train_dataloader(self) -> DataLoader:
        split = self._split("train")
        collate = split.collate(self.strategy)
        refuse_new_tags(collate([]), self.vocabulary)
        batches = TrainingBatches(collate, self._sampler_maker(split.corpus), self._place())
        self.sampler = batches.sampler
        overfits = getattr(self.trainer, "overfit_batches", 0)
        return self._loader((UnmixedShare if overfits else TrainingShare)(batches, self._start))

    def val_dataloader(self) -> DataLoader | list:
        return self._scoring_loader("val") if "val" in self._corpora else []

    def test_dataloader(self) -> DataLoader:
        return self._scoring_loader("test")

    def predict_dataloader(self) -> DataLoader:
        """The test split in its own order, and packed, as a `Tagger` would take it."""
        split = self._split("test")
        limits = self._sampler_maker(split.corpus)()
        bounds = cut(split.corpus.lengths, limits.max_tokens, limits.max_sentences)
        in_order = [range(start, end) for start, end in pairwise(bounds)]
        return self._loader(FixedShare(Batches(split.collate(Pack()), in_order, self._place())))

    def state_dict(self) -> dict[str, Any]:
        """Batches follow from the seed and the epoch, so the position is all that there is."""
        position = internals.position(self.trainer) if self.trainer else self._start
        return {"position": position, "batching": self._batching_settings()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._start, now = state_dict["position"], self._batching_settings()
        in_mid_epoch = self._start[1] and self.trainer and self.trainer.state.fn == "fit"
        if in_mid_epoch and (then := state_dict.get("batching", now)) != now:
            raise ConfigError(f"can't resume in mid-epoch with {now}, as it began with {then}")

    def teardown(self, stage: str) -> None:
        self._start = (0, 0)

    @property
    def vocabulary(self) -> Vocabulary:
        if self._vocabulary is None and "train" not in self._origins:
            raise ConfigError("with no train split, give vocabulary=module.vocabulary")
        if self._grow or self._vocabulary is None:
            train, options, start = self._corpora["train"], self._origins.options, self._vocabulary
            self._vocabulary = self._recipe.vocabulary(train, options, self._store, start)
            self._grow = False
        return self._vocabulary

    @property
    def reading(self) -> dict[str, Any]:
        """How the training file is read. A model remembers that, to read others alike."""
        return self._origins.reading(next(iter(self._corpora.values())))

    def describe(self) -> dict[str, str]:
        """For a model's card: where each split is from, and its size."""
        described = {name: self._origins.describe(name, c) for name, c in self._corpora.items()}
        if self.folds:
            described["test"] += f", as fold {self.fold} of {self.folds}"
        return described

    @cached_property
    def _corpora(self) -> dict[str, Corpus]:
        corpora = self._origins.read()
        fraction, seed = self.val_fraction if self._holds_out else None, self.split_seed
        if self.folds is not None and self.fold is not None:
            corpora |= cross_validation(corpora["train"], self.folds, self.fold, fraction, seed)
        elif fraction is not None:
            corpora |= hold_out(corpora["train"], fraction, seed)
        corpora = {name: corpora[name] for name in SPLITS if name in corpora}
        corpora = {name: c if name == "train" else c.without_help() for name, c in corpora.items()}
        warn_about(corpora)
        return corpora

    def _read_as_module(self) -> None:
        """Files that are yet to be read are read and split as the module's training file was."""
        module: Any = self.trainer.lightning_module if self.trainer else None
        reading = getattr(module, "hparams", {}).get("reading")
        if reading and "_corpora" not in vars(self):
            self._origins.follow(reading | module.blueprint.splitting)

    def _follow(self, vocabulary: Any) -> None:
        """A module understands its own numbers only, whatever data it meets."""
        if not isinstance(vocabulary, Vocabulary):
            return
        if self._vocabulary is None or self._vocabulary.fingerprint != vocabulary.fingerprint:
            if self._recipe != Recipe():
                log.warning("the module's own vocabulary is used, whatever the data's settings")
            self.splits = {}
        self._vocabulary, self._grow = vocabulary, False

    def _split(self, name: str) -> Encoded:
        if name not in self._corpora:
            raise ConfigError(f"this TaggingData was given no {name} split")
        if not self.splits:
            self.setup()
        return self.splits[name]

    def _sizes(self) -> dict[str, int]:
        sizes = {"max_tokens": self.max_tokens, "max_sentences": self.max_sentences}
        return {name: size for name, size in sizes.items() if size is not None}

    def _batching_settings(self) -> dict[str, int]:
        return {name: int(value) for name, value in {"seed": self.seed, **self._sizes()}.items()}

    def _sampler_maker(self, corpus: Corpus) -> Callable[..., BucketSampler]:
        """No method of ours, or a spawned loader worker would be sent the whole Trainer."""
        return partial(self.batching, lengths=corpus.lengths, seed=self.seed, **self._sizes())

    def _place(self) -> Place:
        if self.trainer is None:
            return place_in_group
        return partial(fixed_place, self.trainer.global_rank, self.trainer.world_size)

    def _scoring_loader(self, name: str) -> DataLoader:
        split = self._split(name)
        batches = list(self._sampler_maker(split.corpus)())
        return self._loader(
            FixedShare(Batches(split.collate(self.strategy), batches, self._place()))
        )

    def _loader(self, share: Share) -> DataLoader:
        return DataLoader(
            share.dataset,
            sampler=share,
            batch_size=None,  # the dataset's items are batches already
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            worker_init_fn=self.worker_init_fn,
            pin_memory=bool(self.trainer and self.trainer.strategy.root_device.type == "cuda"),
        )


def _columns_of(vocabulary: Vocabulary, grow: bool) -> dict[str, Any]:
    """The options that read what a model needs. One that grows may get other tag columns."""
    tags = [] if grow else list(vocabulary.columns)
    columns = {"tag_column": tags, "feature_columns": list(vocabulary.feature_columns)}
    return {option: names for option, names in columns.items() if names}


def _named(key: str, kinds: Mapping[str, Any], name: str) -> Any:
    check(key, name, Literal[tuple(kinds)])
    return kinds[name]
