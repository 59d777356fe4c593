"""Classes that a forker might write, some with a bug."""

from fractions import Fraction

import lightning as L
import torch
from torchmetrics import MaxMetric

import padless


class Tempered(padless.Softmax):
    def forward(self, hidden):
        return super().forward(hidden) / 2


class Longest(MaxMetric):
    def update(self, batch):
        super().update(batch.lengths.max())


class TwoRates(padless.TaggingModule):
    def __init__(self, vocabulary, head_rate=0.1, **settings):
        super().__init__(vocabulary, **settings)
        self.save_hyperparameters()

    def configure_optimizers(self):
        *body, head = self.network.children()
        groups = [
            {"params": [weight for part in body for weight in part.parameters()]},
            {"params": head.parameters(), "lr": self.hparams.head_rate},
        ]
        return torch.optim.SGD(groups, self.hparams.lr)


def rising(epoch):
    return epoch + 1


class BuggyHead(padless.Softmax):
    def __init__(self, input_size, num_tags, legal):
        super().__init__(input_size, num_tags)


class BuggyLayer(padless.Softmax):
    def __init__(self, input_size, num_tags, legal):
        super().__init__(-input_size, num_tags, legal)


class BuggyForward(padless.Softmax):
    def forward(self, hidden):
        return super().forward(hidden.T)


class BuggyCallback(L.Callback):
    def __init__(self):
        int("seven")


class BuggyLogging(L.Callback):
    def on_train_start(self, trainer, module):
        module.log("words", "seven")


class BuggyFiles(L.Callback):
    def on_train_start(self, trainer, module):
        raise PermissionError(13, "Permission denied", "notes.txt")


class BuggyOptimizer(torch.optim.SGD):
    def __init__(self, params, **options):
        super().__init__(params, lr=-1)


class BuggyMetric(MaxMetric):
    def __init__(self):
        super().__init__(nan_strategy="shrug")


def buggy_schedule(progress, warmup):
    return {}[progress]


class OwnStepLR(torch.optim.lr_scheduler.StepLR):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, step_size=1, **options)


class OddState(L.Callback):
    def state_dict(self):
        return {"share": Fraction(1, 3)}


class SetRate(L.Callback):
    def on_train_start(self, trainer, module):
        trainer.optimizers[0].param_groups[0]["lr"] = 0.001
