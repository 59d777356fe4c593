"""A user's own model on two ranks, under a stock Trainer and then in a plain DDP loop."""

from collections import defaultdict

import lightning as L
import torch

import padless

lengths = [1 + number % 7 for number in range(50)]
dataset = [(torch.randn(length, 3), number) for number, length in enumerate(lengths)]
passes = defaultdict(list)


class Own(L.LightningModule):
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


# All are made before the ranks have met.
own, mixed, plain = (
    Own(),
    *(padless.bucketed_loader(dataset, lengths, max_tokens=20) for _ in range(2)),
)
fixed = padless.bucketed_loader(dataset, lengths, max_tokens=20, shuffle=False)
trainer = L.Trainer(accelerator="cpu", devices=2, max_epochs=2)
trainer.fit(own, mixed)
trainer.test(own, fixed)
trainer.predict(own, fixed)

wrapped, optimizer = torch.nn.parallel.DistributedDataParallel(own), own.configure_optimizers()
for epoch in range(2):
    for batch in plain:
        optimizer.zero_grad()
        wrapped(batch, ("plain", epoch)).backward()
        optimizer.step()
torch.save({"passes": dict(passes), "weights": own.state_dict()}, f"rank-{trainer.global_rank}.pt")
trainer.strategy.barrier()
