"""The tagger's LightningDataModule: from files, or sentences in memory, to loaders of batches."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any, Literal

import lightning as L
from torch.utils.data import DataLoader

from padless.data.distributed import distributed_sampler
from padless.data.sampler import (
    SAMPLERS,
    BucketSampler,
    FixedBatches,
    seed_or_global,
)
from padless.errors import ConfigError
from padless.shell.lightning_internals import resume_position
from padless.strategies import STRATEGIES, Pack, Pad, Strategy
from padless.system.validation import choose_option
from padless.tagging.corpus.encoding import EncodedSplit
from padless.tagging.corpus.sources import SplitSources
from padless.tagging.corpus.splits import Split
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.corpus.vocabulary_config import VocabularyConfig
from padless.tagging.formats.files import Paths
from padless.tagging.settings import check_tagger_settings


class TaggingData(L.LightningDataModule):
    """Reads, encodes and batches tagged sentences. Each item of a loader is a `Batch`.

    Args:
        train: A path, a list of paths, or a list of `(tokens, tags)` pairs or of `Sentence`s.
        val: The same. Without it, part of `train` is held out. `False` means no validation.
        test: The same, for `trainer.test` and `trainer.predict`.
        strategy: `"pad"`, `"mask"` or `"pack"`.
        batching: `"bucket"` puts sentences of similar length together, and `"random"` doesn't.
        max_tokens, max_sentences: The limits of one batch on one device.
        num_workers: The number of loader processes.
        seed: Decides the order of the batches. The default is that of `L.seed_everything`.
        val_fraction, split_seed: How much of `train` is held out (0 is none), and which part.
        folds, fold: For cross-validation: part `fold` of `folds` becomes the test split.
        scheme, min_count, spelling_features, gazetteers, vectors, transformer: How the vocabulary
            is built from `train`. They are the config keys of the same names.
        transformer_device: Where a frozen transformer runs.
        vocabulary: One to use instead. Under a Trainer, the module's vocabulary is used.
        grow: Add the new words and tags of `train` to the given vocabulary.
        train_tags, val_tags, test_tags: The file of a split's tags, if its words are in another.
        read_options: Those of `padless.read`, such as `tag_column`.
    """

    padless_task = "tagging_data"  # This makes train.py pass the settings of conf/data/files.yaml.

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
        if isinstance(strategy, str):
            strategy = choose_option("strategy", STRATEGIES, strategy)()
        if isinstance(batching, str):
            batching = choose_option("batching", SAMPLERS, batching)
        self.strategy: Any = strategy
        self.batching: Any = batching
        self.max_tokens, self.max_sentences = max_tokens, max_sentences
        self.num_workers, self.seed = num_workers, seed_or_global(seed)
        self.val_fraction, self.split_seed = val_fraction, split_seed
        self.folds, self.fold = folds, fold
        check_tagger_settings(seed=self.seed, batching=vars(self), data=vars(self))

        self._sources = SplitSources(
            {"train": train, "val": val, "test": test},
            {"train": train_tags, "val": val_tags, "test": test_tags},
            read_options,
            {"val_fraction": val_fraction, "seed": split_seed, "folds": folds, "fold": fold},
            VocabularyConfig(
                scheme, min_count, spelling_features, gazetteers, vectors, transformer
            ),
            vocabulary,
            grow,
            transformer_device,
        )
        self.splits: dict[str, EncodedSplit] = {}  # `setup` adds each encoded split, by its name.
        self._start = (0, 0)  # the epoch and the batch at which training begins

    @property
    def vocabulary(self) -> Vocabulary:
        """The ids of the words, characters, features and tags. It is built on first use."""
        return self._sources.vocabulary

    @property
    def reading(self) -> dict[str, Any]:
        """How the training file is read. A saved model reads other files in the same way."""
        return self._sources.reading()

    def describe(self) -> dict[str, str]:
        """Each split's size and source, for the model card."""
        return self._sources.describe()

    def prepare_data(self) -> None:
        """Parse the files into the cache. Lightning calls this in one process only."""
        self._sources.read_like(self.trainer and self.trainer.lightning_module)
        if not self.splits:
            self._sources.fill_cache()

    def setup(self, stage: str | None = None) -> None:
        """Encode every split. Lightning calls this in each process."""
        if self.trainer is not None:
            self._start = (self.trainer.current_epoch, 0)
            if self._sources.use_vocabulary_of(self.trainer.lightning_module):
                self.splits = {}
        if not self.splits:
            if isinstance(self.strategy, Pad):  # Fail now, and not after the last epoch.
                corpora = self._sources.corpora.values()
                self.strategy.check_fits(max(corpus.lengths.max() for corpus in corpora))
            self.splits = self._sources.encode()

    def train_dataloader(self) -> DataLoader:
        shuffle = not getattr(self.trainer, "overfit_batches", 0)
        options = {"shuffle": shuffle, "start": self._start, "count_tokens": True}
        loader = self._loader("train", self.strategy, self._batches("train"), **options)
        self.vocabulary.refuse_new_tags(self.splits["train"].columns)
        self._train_sampler: Any = loader.sampler
        return loader

    def val_dataloader(self) -> DataLoader | list:
        return self._scoring_loader("val") if "val" in self._sources.corpora else []

    def test_dataloader(self) -> DataLoader:
        return self._scoring_loader("test")

    def predict_dataloader(self) -> DataLoader:
        """The test split in its own order, and packed, as a `Tagger` would take it."""
        in_order = partial(FixedBatches, self._batches("test")().in_order())
        return self._loader("test", Pack(), in_order, shuffle=False)

    def state_dict(self) -> dict[str, Any]:
        """The batches follow from the seed and the epoch, so resuming needs only the position."""
        settings = {name: int(value) for name, value in self._batch_settings().items()}
        start = resume_position(self.trainer) if self.trainer else self._start
        return {"position": start, "batching": settings}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._start, now = state_dict["position"], self._batch_settings()
        then = state_dict.get("batching", now)
        is_mid_epoch = self._start[1] > 0 and self.trainer and self.trainer.state.fn == "fit"
        if is_mid_epoch and then != now:
            raise ConfigError(f"can't resume in mid-epoch with {now}, as it began with {then}")

    def teardown(self, stage: str) -> None:
        self._start = (0, 0)

    @property
    def sampler(self) -> BucketSampler:
        """The batch sampler of the latest training loader."""
        return self._train_sampler.batches

    def _batch_settings(self) -> dict[str, int]:
        settings = {name: getattr(self, name) for name in ("seed", "max_tokens", "max_sentences")}
        return {name: value for name, value in settings.items() if value is not None}

    def _batches(self, split: str) -> Callable[..., BucketSampler]:
        """Return a partial, because a bound method would pickle the Trainer into each worker."""
        if split not in self._sources.corpora:
            raise ConfigError(f"this TaggingData was given no {split} split")
        if not self.splits:
            self.setup()
        lengths = self.splits[split].corpus.lengths
        return partial(self.batching, lengths=lengths, **self._batch_settings())

    def _scoring_loader(self, split: str) -> DataLoader:
        batches: Any = self._batches(split)
        if type(self.strategy) is Pad:
            # Padding changes the predictions, so any number of devices must use the same batches.
            batches = partial(FixedBatches, list(batches()))
        return self._loader(split, self.strategy, batches, shuffle=False)

    def _loader(self, split: str, strategy: Strategy, batches: Any, **options: Any) -> DataLoader:
        trainer = self.trainer
        place = (trainer.global_rank, trainer.world_size) if trainer else None
        return DataLoader(
            self.splits[split].collate(strategy),  # type: ignore[arg-type]
            sampler=distributed_sampler(batches, place, **options),
            batch_size=None,  # The sampler yields a whole batch's sentence ids at a time.
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            pin_memory=bool(trainer and trainer.strategy.root_device.type == "cuda"),
        )
