"""The loaders. Each rank works out its own share, so Lightning's distributed sampler is off."""

import signal
from collections.abc import Callable, Iterable

import lightning as L
from torch.utils.data import DataLoader

from padless.data.collate import Collate
from padless.data.encoding import Encoded
from padless.data.sampler import BucketSampler
from padless.strategies import Pad, Strategy


class TaggingData(L.LightningDataModule):
    trainer: L.Trainer
    sampler: BucketSampler  # of the training split

    def __init__(
        self,
        splits: dict[str, Encoded],
        strategy: Strategy,
        make_sampler: Callable[..., BucketSampler],
        num_workers: int = 0,
        position: tuple[int, int] = (0, 0),
    ) -> None:
        """`position` is the epoch and the batch at which training starts."""
        super().__init__()
        self.splits, self.strategy, self.make_sampler = splits, strategy, make_sampler
        self.num_workers, self.position = num_workers, position
        if isinstance(strategy, Pad):  # now, not after the last epoch
            strategy.check_fits(max(split.corpus.lengths.max() for split in splits.values()))

    def train_dataloader(self) -> DataLoader:
        self.sampler = self.make_sampler(
            lengths=self.splits["train"].corpus.lengths,
            rank=self.trainer.global_rank,
            world_size=self.trainer.world_size,
        )
        self.sampler.set_epoch(*self.position)  # workers start fetching before any hook runs
        return self._loader("train", self.sampler)

    def start_epoch(self, epoch: int) -> None:
        """Lightning never tells a batch sampler the epoch, so the module calls this."""
        first_epoch, first_batch = self.position
        self.sampler.set_epoch(epoch, first_batch if epoch == first_epoch else 0)

    def val_dataloader(self) -> DataLoader:
        return self._loader("val", self._dealt_out("val"))

    def test_dataloader(self) -> DataLoader:
        return self._loader("test", self._dealt_out("test"))

    def _dealt_out(self, split: str) -> list[list[int]]:
        """One device's batches, dealt to the ranks: even pad then scores alike on any number."""
        batches = list(self.make_sampler(lengths=self.splits[split].corpus.lengths))
        rank, ranks = self.trainer.global_rank, self.trainer.world_size
        batches += [[]] * (-len(batches) % ranks)  # a rank with fewer batches could hang the rest
        return batches[rank::ranks]

    def _loader(self, split: str, batches: Iterable[list[int]]) -> DataLoader:
        encoded = self.splits[split]
        return DataLoader(
            range(len(encoded.corpus)),  # type: ignore[arg-type]
            batch_sampler=batches,
            collate_fn=Collate(encoded.corpus, encoded.lexicon, self.strategy, encoded.tags),
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            worker_init_fn=_ignore_signals,
            pin_memory=self.trainer.strategy.root_device.type == "cuda",
        )


def _ignore_signals(worker: int) -> None:
    """Ctrl-C reaches workers too, but the trainer needs them until it has saved."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
