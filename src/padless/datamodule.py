"""The tagger's LightningDataModule: it turns files or in-memory sentences into DataLoaders."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any, Literal

import lightning as L
from torch.utils.data import DataLoader

from padless.data.distributed import ReadAheadLoader, distributed_sampler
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
from padless.tagging.corpus.split_sources import Split
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.corpus.vocabulary_config import VocabularyConfig
from padless.tagging.formats.files import Paths
from padless.tagging.settings import check_tagger_settings


class TaggingData(L.LightningDataModule):
    """The LightningDataModule that reads, encodes and batches tagged sentences.

    Its loaders yield `Batch` objects, and also work without a Trainer.

    Args:
        train: The training split: a path, a pandas DataFrame, a Hugging Face Dataset, or a list of
            paths, of `(tokens, tags)` pairs, of `Sentence`s or of dicts.
        val: The validation split, in the same forms. By default, part of `train` is held out.
            `False` turns validation off.
        test: The split for `trainer.test` and `trainer.predict`, in the same forms.
        strategy: How the RNN handles different lengths: `"pad"`, `"mask"` or `"pack"`.
        batching: `"bucket"` batches sentences of similar length, and `"random"` mixes all lengths.
        max_tokens: The limit on a batch's padded size (sentences x longest sentence), per device.
            If neither limit is given, this one is chosen from the size of the split.
        max_sentences: The limit on the number of sentences in a batch, per device.
        num_workers: The number of DataLoader worker processes.
        seed: The seed for shuffling. The default is the seed of `L.seed_everything`, or else 0.
        val_fraction: The fraction of `train` to hold out if `val` is not given. 0 holds out none.
        split_seed: The seed that chooses the held-out sentences, the folds and the entity swaps.
        folds: For cross-validation, the number of parts to cut `train` into.
        fold: For cross-validation, the part that becomes the test split, counted from 0.
        entity_swaps: How many copies to add of each training sentence that has entities. In a
            copy, other entities of the same types from `train` take their places.
        scheme: The tagging scheme, or a list with one for each tag column. By default it is
            detected from the tags.
        min_count: A word gets its own embedding if it occurs at least this often in `train`.
        spelling_features: Whether to use each word's prefixes, suffixes and shape as features.
        gazetteers: Files with one name per line. Being listed in one becomes a word feature.
        vectors: Frozen pretrained word vectors: a dict with `file` or `model`, and optionally
            `max_words`, as in conf/tagger.yaml.
        transformer: A Hugging Face encoder whose outputs become extra inputs: its name or folder,
            or a dict with `model`, `lr` and `layer_groups`. It is frozen unless it has an `lr`.
        transformer_device: The device on which a frozen transformer runs.
        vocabulary: An existing vocabulary to use, instead of building one from `train`. Under a
            Trainer, the module's vocabulary is used.
        grow: Whether to add the new words and tags of `train` to the given `vocabulary`.
        train_tags: The file with the training tags, if `train` has only the words.
        val_tags: The file with the validation tags, if `val` has only the words.
        test_tags: The file with the test tags, if `test` has only the words.
        **read_options: Options of `padless.read`, such as `tag_column` and `ignore_tag`.

    Example:
        >>> import padless
        >>> pairs = [(["fish", "swim"], ["N", "V"]), (["cats", "eat", "fish"], ["N", "V", "N"])]
        >>> data = padless.TaggingData(pairs, val=False, max_sentences=2)
        >>> for batch in data.train_dataloader():
        ...     print(batch.sentences(), batch.tags.shape)
        [['fish', 'swim'], ['cats', 'eat', 'fish']] torch.Size([5])
        >>> data.describe()
        {'train': '2 sentences, 5 tokens, from memory'}
    """

    # This tells train.py to pass the config keys of conf/data/files.yaml to this class.
    padless_task = "tagging_data"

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
        entity_swaps: int = 0,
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
        self.max_tokens = max_tokens
        self.max_sentences = max_sentences
        self.num_workers = num_workers
        self.seed = seed_or_global(seed)
        self.val_fraction = val_fraction
        self.split_seed = split_seed
        self.folds = folds
        self.fold = fold
        self.entity_swaps = entity_swaps
        # Validate the attributes above. An error names the config key, such as `data.folds`.
        check_tagger_settings(seed=self.seed, batching=vars(self), data=vars(self))

        # `SplitSources` reads the splits and builds the vocabulary, each on first use.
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
            entity_swaps,
        )
        self.splits: dict[str, EncodedSplit] = {}  # `setup` adds "train", "val" and "test".
        self._start = (0, 0)  # The (epoch, batch) at which training starts or resumes.

    @property
    def vocabulary(self) -> Vocabulary:
        """The vocabulary of words, characters, features and tags. It is built on first use."""
        return self._sources.vocabulary

    @property
    def reading(self) -> dict[str, Any]:
        """The options that the training file is read with. A saved model reuses them."""
        return self._sources.reading()

    def describe(self) -> dict[str, str]:
        """Describe the data for the model card.

        Returns:
            For each split, a line of text with its size and its file names.
        """
        return self._sources.describe()

    def prepare_data(self) -> None:
        """Parse the files into the on-disk cache. Lightning calls this in one process only."""
        module = self.trainer.lightning_module if self.trainer else None
        self._sources.use_read_options_of(
            module
        )  # Reuse the options of the module's training file.
        if not self.splits:
            self._sources.fill_cache()

    def setup(self, stage: str | None = None) -> None:
        """Encode the words and tags of every split as ids. Lightning calls this in each process."""
        if self.trainer is not None:
            self._start = (self.trainer.current_epoch, 0)
            if self._sources.use_vocabulary_of(self.trainer.lightning_module):
                self.splits = {}  # The module has a different vocabulary, so encode again.
        if not self.splits:
            self.splits = self._sources.encode()
        if isinstance(self.strategy, Pad):
            # Check every split now, so that a long test sentence can't fail after training.
            longest = max(split.corpus.lengths.max() for split in self.splits.values())
            self.strategy.check_fits(longest)

    def train_dataloader(self) -> DataLoader:
        """Return the training loader, which reshuffles in every epoch."""
        shuffle = not getattr(self.trainer, "overfit_batches", 0)
        options = {"shuffle": shuffle, "start": self._start, "count_tokens": True}
        loader = self._loader("train", self.strategy, self._sampler_factory("train"), **options)
        self.vocabulary.refuse_new_tags(self.splits["train"].columns)
        self._train_sampler: Any = loader.sampler
        return loader

    def val_dataloader(self) -> DataLoader | list:
        """Return the validation loader, or an empty list, which makes Lightning skip validation."""
        return self._evaluation_loader("val") if "val" in self._sources.corpora else []

    def test_dataloader(self) -> DataLoader:
        """Return the test loader."""
        return self._evaluation_loader("test")

    def predict_dataloader(self) -> DataLoader:
        """Return a loader of the test split in its original order. Like a `Tagger`, it packs."""
        make_sampler = self._sampler_factory("test")
        batches = make_sampler().in_order()
        return self._loader("test", Pack(), partial(FixedBatches, batches), shuffle=False)

    def state_dict(self) -> dict[str, Any]:
        """Return the (epoch, batch) to resume at, and the batching settings, for a checkpoint.

        The seed and the epoch determine the batches, so there is no random state to save.
        """
        settings = {name: int(value) for name, value in self._batch_settings().items()}
        start = resume_position(self.trainer) if self.trainer else self._start
        return {"position": start, "batching": settings}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the position. Raise if resuming in mid-epoch with other batching settings."""
        self._start = state_dict["position"]
        current = self._batch_settings()
        saved = state_dict.get("batching", current)
        is_mid_epoch = self._start[1] > 0 and self.trainer and self.trainer.state.fn == "fit"
        if is_mid_epoch and saved != current:
            raise ConfigError(
                f"can't resume in mid-epoch with {current}, as the epoch began with {saved}. "
                "Use the original settings, or a checkpoint from the end of an epoch."
            )

    def teardown(self, stage: str) -> None:
        """Forget the resume position, so that it doesn't apply to a later fit."""
        self._start = (0, 0)

    @property
    def sampler(self) -> BucketSampler:
        """The batch sampler of the latest training loader."""
        return self._train_sampler.batches

    def _batch_settings(self) -> dict[str, int]:
        """Return the batch sampler's arguments, without the limits that are not set."""
        settings = {name: getattr(self, name) for name in ("seed", "max_tokens", "max_sentences")}
        return {name: value for name, value in settings.items() if value is not None}

    def _sampler_factory(self, split: str) -> Callable[..., BucketSampler]:
        """Return a function that makes the split's batch sampler for a `rank` and a `world_size`.

        The function is a partial, because a bound method would pickle the Trainer into each worker.
        """
        if split not in self._sources.corpora:
            raise ConfigError(f"this TaggingData was given no {split} split. Pass one as {split}=")
        if not self.splits:
            self.setup()
        lengths = self.splits[split].corpus.lengths
        return partial(self.batching, lengths=lengths, **self._batch_settings())

    def _evaluation_loader(self, split: str) -> DataLoader:
        """Return a loader that yields the same batches in every epoch."""
        make_sampler: Any = self._sampler_factory(split)
        if type(self.strategy) is Pad:
            # With plain padding, a sentence's prediction depends on its batch. Fix the batches
            # here, so that the scores don't depend on the number of devices.
            make_sampler = partial(FixedBatches, list(make_sampler()))
        return self._loader(split, self.strategy, make_sampler, shuffle=False)

    def _loader(
        self, split: str, strategy: Strategy, make_sampler: Any, **sampler_options: Any
    ) -> DataLoader:
        """Return a DataLoader that yields this rank's share of the split's batches."""
        trainer = self.trainer
        rank_and_size = (trainer.global_rank, trainer.world_size) if trainer else None
        return ReadAheadLoader(
            # This dataset is indexed by a list of sentence ids, and returns a whole `Batch`.
            self.splits[split].collate(strategy),  # type: ignore[arg-type]
            sampler=distributed_sampler(make_sampler, rank_and_size, **sampler_options),
            batch_size=None,  # The sampler yields a whole batch's sentence ids at a time.
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            pin_memory=bool(trainer and trainer.strategy.root_device.type == "cuda"),
        )
