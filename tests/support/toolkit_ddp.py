"""A script that uses `bucketed_loader` on two ranks, with Lightning, plain DDP and accelerate.

Each rank saves the batches that it saw, and its final weights, to rank-N.pt.
"""

from collections import defaultdict

import lightning as L
import torch
from accelerate import Accelerator

import padless

lengths = [1 + number % 7 for number in range(50)]
dataset = [(torch.randn(length, 3), number) for number, length in enumerate(lengths)]
passes = defaultdict(list)


class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.lstm = padless.nn.LSTM(3, 4)

    def forward(self, batch, name):
        passes[name].append(batch[1].tolist())
        return self.lstm(batch[0])[1][0].sum()

    def training_step(self, batch):
        return self(batch, ("fit", self.current_epoch))

    def test_step(self, batch):
        self(batch, "test")

    def predict_step(self, batch):
        self(batch, "predict")

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


# The loaders are created before the process group exists, so they must look up their rank later.
model = Model()
fit_loader = padless.bucketed_loader(dataset, lengths, max_tokens=20)
ddp_loader = padless.bucketed_loader(dataset, lengths, max_tokens=20)
unshuffled = padless.bucketed_loader(dataset, lengths, max_tokens=20, shuffle=False)
trainer = L.Trainer(accelerator="cpu", devices=2, max_epochs=2)
trainer.fit(model, fit_loader)
trainer.test(model, unshuffled)
trainer.predict(model, unshuffled)

wrapped = torch.nn.parallel.DistributedDataParallel(model)
optimizer = model.configure_optimizers()
for epoch in range(2):
    for batch in ddp_loader:
        optimizer.zero_grad()
        wrapped(batch, ("plain", epoch)).backward()
        optimizer.step()

accelerator = Accelerator(cpu=True)
assert accelerator.num_processes == 2
prepared = accelerator.prepare(padless.bucketed_loader(dataset, lengths, max_tokens=20))
for epoch in range(2):
    for batch in prepared:
        model(batch, ("accelerate", epoch))

results = {"passes": dict(passes), "weights": model.state_dict()}
torch.save(results, f"rank-{trainer.global_rank}.pt")
trainer.strategy.barrier()
