"""A regression task in the style of lightning-hydra-template. It imports nothing from padless."""

import random

import lightning as L
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset
from torchmetrics import MeanMetric, MinMetric


class Noisy(Dataset):
    """A dataset that draws from the random generators of PyTorch, Python and NumPy."""

    def __init__(self, size, noise):
        self.inputs = torch.randn(size, 4, generator=torch.Generator().manual_seed(size))
        self.noise = noise

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, index):
        jitter = torch.randn(4) + random.random() - np.random.rand()
        return self.inputs[index] + self.noise * jitter, self.inputs[index].sum(0, keepdim=True)


class Stream(IterableDataset):
    def __init__(self, dataset):
        self.dataset = dataset

    def __iter__(self):
        return (self.dataset[index] for index in torch.randperm(len(self.dataset)))


class Data(L.LightningDataModule):
    def __init__(self, data_dir, sizes, batch_size=8, num_workers=0, stream=False, train=None):
        super().__init__()
        self.save_hyperparameters(logger=False)

    def loader(self, dataset, **options):
        workers = self.hparams.num_workers
        return DataLoader(dataset, self.hparams.batch_size, num_workers=workers, **options)

    def train_dataloader(self):
        dataset = Noisy(self.hparams.sizes.train, 0.1)
        if self.hparams.stream:
            return self.loader(Stream(dataset))
        return self.loader(dataset, shuffle=True)

    def val_dataloader(self):
        return self.loader(Noisy(self.hparams.sizes.val, 0))

    def test_dataloader(self):
        return self.loader(Noisy(self.hparams.sizes.val, 0))


class Net(nn.Sequential):
    def __init__(self, width):
        layers = nn.Linear(4, width), nn.BatchNorm1d(width), nn.Dropout(0.1), nn.Linear(width, 1)
        super().__init__(*layers)
        self.register_buffer("mask", torch.tensor([0, -torch.inf]))


class Module(L.LightningModule):
    def __init__(self, net, optimizer, scheduler, compile):
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.net, self.val_loss, self.best = net, MeanMetric(), MinMetric()

    def model_step(self, batch):
        return nn.functional.mse_loss(self.net(batch[0]), batch[1])

    def training_step(self, batch, batch_idx):
        loss = self.model_step(batch)
        self.log("train/loss", loss, on_step=False, on_epoch=True, sync_dist=True)
        return loss

    def validation_step(self, batch, batch_idx):
        self.val_loss(self.model_step(batch))
        self.log("val/loss", self.val_loss)

    def on_validation_epoch_end(self):
        self.log("val/gain", -self.val_loss.compute(), sync_dist=True)

    def test_step(self, batch, batch_idx):
        self.log("test/loss", self.model_step(batch), sync_dist=True)

    def configure_optimizers(self):
        optimizer = self.hparams.optimizer(params=self.trainer.model.parameters())
        scheduler = {
            "scheduler": self.hparams.scheduler(optimizer=optimizer),
            "monitor": "val/loss",
        }
        return {"optimizer": optimizer, "lr_scheduler": scheduler}


class Worsening(Module):
    """A module whose loss is lowest in the second epoch, and gets worse afterwards."""

    def on_train_epoch_start(self):
        if self.current_epoch >= 2:
            self.net[-1].bias.data += 5


class Minimal(L.LightningModule):
    """A module that logs nothing, and has no validation step and no test step."""

    def __init__(self, lr=0.1):
        super().__init__()
        self.linear, self.lr = nn.Linear(4, 1), lr

    def training_step(self, batch, batch_idx):
        return {"loss": nn.functional.mse_loss(self.linear(batch[0]), batch[1])}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), np.float64(self.lr))


class Sized(Minimal):
    @classmethod
    def for_data(cls, data, **settings):
        module = cls(**settings)
        module.register_buffer("size", torch.tensor(data.hparams.sizes.train))
        return module


class Unusual(Minimal):
    def __init__(self):
        super().__init__()
        self.linear, self.phase = nn.LazyLinear(1), nn.Parameter(torch.ones(1, dtype=torch.cfloat))

    def on_save_checkpoint(self, checkpoint):
        checkpoint["own"] = [np.float64(0.5), self.trainer.datamodule.hparams.sizes]


class Buggy(Minimal):
    def __init__(self):
        super().__init__(1 / 0)


class OnlyTraining(Data):
    val_dataloader = L.LightningDataModule.val_dataloader
    test_dataloader = L.LightningDataModule.test_dataloader


class SaveBuffers(L.Callback):
    def on_validation_end(self, trainer, module):
        torch.save(module.net[1].running_mean, f"mean-{trainer.global_rank}.pt")
