"""Classes that a forker might write, some with a bug."""

import sys
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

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


class FixedStep(padless.TaggingModule):
    def __init__(self, vocabulary, value=2.5, **settings):
        super().__init__(vocabulary, **settings)
        self.value = value

    def training_step(self, batch, batch_idx):
        return 0 * self(batch).sum() + self.value


class LoggingStep(padless.TaggingModule):
    def training_step(self, batch, batch_idx):
        self.log("train/loss", 9.0)
        return super().training_step(batch, batch_idx)


class Penalty:
    def training_step(self, batch, batch_idx):
        loss = self.loss(batch) + sum(weight.square().sum() for weight in self.parameters())
        self.log("train/tokens", float(batch.num_tokens), sync_dist=True, batch_size=1)
        return loss * self.loss_weight(batch, batch_idx)


class Penalised(Penalty, padless.TaggingModule):
    """Its step is a mixin's, and waits for all ranks."""


class Negated(padless.TaggingModule):
    def forward(self, batch):
        return -super().forward(batch)


class Widened(padless.TaggingModule):
    def __init__(self, vocabulary, **settings):
        super().__init__(vocabulary, **settings)
        self.network.more = torch.nn.Linear(1, 1)


class Stack(torch.nn.Module):
    def __init__(self, input_size, hidden_size, activation, num_layers, dropout):
        super().__init__()
        self.output_size, self.layers = hidden_size[-1], torch.nn.Sequential()
        for sizes in pairwise([input_size, *hidden_size]):
            self.layers.extend([torch.nn.Linear(*sizes), activation])

    def forward(self, words, rows, plan):
        return self.layers(words)[rows]


class Named(padless.Softmax):
    def __init__(self, input_size, num_tags, legal, tag_names):
        super().__init__(input_size, num_tags, legal)
        self.tag_names = tag_names


class Counter(L.LightningModule):
    """No tagger of ours: a table of each word's logits."""

    def __init__(self, words, tags):
        super().__init__()
        self.table = torch.nn.Embedding(words, tags)

    @classmethod
    def for_data(cls, data):
        return cls(data.vocabulary.input_sizes["num_words"], len(data.vocabulary.tags))

    def forward(self, batch):
        logits = self.table(batch.words.ids[batch.rows])
        return torch.nn.functional.dropout(logits, 0.1, self.training)

    def training_step(self, batch, batch_idx):
        return torch.nn.functional.cross_entropy(self(batch), batch.tags)

    def validation_step(self, batch, batch_idx):
        right = self(batch).argmax(1) == batch.tags
        self.log("val/score", right.float().mean(), batch_size=batch.num_tokens)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.5)


class Files(L.Callback):
    """Notes the file of each function that is called in steps 3 to 9."""

    takes_sparse_gradients = True

    def on_train_batch_start(self, trainer, module, batch, index):
        if index == 2:
            Files.seen = set()
            sys.setprofile(lambda frame, *_: Files.seen.add(Path(frame.f_code.co_filename)))
        elif index == 9:
            sys.setprofile(None)
