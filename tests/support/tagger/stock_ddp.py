"""A user's script that trains on two ranks with an ordinary Lightning Trainer.

Its argument is the source of the batches: `datamodule`, `loaders` or `collate`. Each rank saves
its batches, first gradients, test scores and tagged sentences to ./rank-RANK.pt.
"""

import sys

import lightning as L
import torch
from spies import Trace
from taggers import sample, sample_data, tiny_module
from torch.utils.data import DataLoader


class FirstGradients(Trace):
    """Also records the gradients of the first optimizer step."""

    def on_before_optimizer_step(self, trainer, module, optimizer):
        if trainer.global_step == 0:
            self.gradients = [weight.grad.clone() for weight in module.parameters()]


data, spy = sample_data(batching="random", max_sentences=45), FirstGradients()
module = tiny_module(data, lr=0.0, dropout=0.0, embedder={"word_dropout": 0.0})
sources = {
    "datamodule": [data],
    "loaders": [data.train_dataloader(), data.val_dataloader()],
    "collate": [DataLoader(sample(), 45, shuffle=True, collate_fn=module.collate)],
}
trainer = L.Trainer(accelerator="cpu", devices=2, max_epochs=2, callbacks=[spy])
trainer.fit(module, *sources[sys.argv[1]])
seen = {
    "batches": spy.batches,
    "gradients": spy.gradients,
    "test": trainer.test(module, data)[0],
    "tagged": [
        prediction.tokens for batch in trainer.predict(module, data) for prediction in batch
    ],
}
torch.save(seen, f"rank-{trainer.global_rank}.pt")
trainer.strategy.barrier()
