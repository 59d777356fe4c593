"""Classes that someone who forks the repo might write. Each `Buggy` one raises an error."""

import sys
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import lightning as L
import torch
from torchmetrics import MaxMetric

import padless


class HalvedLogits(padless.Softmax):
    """A head that divides the logits by two."""

    def forward(self, hidden):
        return super().forward(hidden) / 2


class LongestSentence(MaxMetric):
    """A metric that takes the whole batch, and gives the length of the longest sentence."""

    def update(self, batch):
        super().update(batch.lengths.max())


class TwoLearningRates(padless.TaggingModule):
    """A module with its own optimizer, and a hyperparameter for the head's learning rate."""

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


def epoch_plus_one(epoch):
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
    """A scheduler that hides its signature behind `*arguments` and `**options`."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, step_size=1, **options)


class UnsafeState(L.Callback):
    """A callback whose state `torch.load(weights_only=True)` rejects."""

    def state_dict(self):
        return {"share": Fraction(1, 3)}


class SetLearningRate(L.Callback):
    """A callback that overwrites the learning rate when training starts."""

    def on_train_start(self, trainer, module):
        trainer.optimizers[0].param_groups[0]["lr"] = 0.001


class ConstantLoss(padless.TaggingModule):
    """A module whose `training_step` always returns `value`."""

    def __init__(self, vocabulary, value=2.5, **settings):
        super().__init__(vocabulary, **settings)
        self.value = value

    def training_step(self, batch, batch_idx):
        return 0 * self(batch).sum() + self.value


class LogsOwnLoss(padless.TaggingModule):
    """A module whose `training_step` logs `train/loss` itself."""

    def training_step(self, batch, batch_idx):
        self.log("train/loss", 9.0)
        return super().training_step(batch, batch_idx)


class WeightPenaltyMixin:
    """A `training_step` with an L2 penalty. Its `sync_dist=True` waits for all ranks."""

    def training_step(self, batch, batch_idx):
        loss = self.loss(batch) + sum(weight.square().sum() for weight in self.parameters())
        self.log("train/tokens", float(batch.num_tokens), sync_dist=True, batch_size=1)
        return loss * self.loss_weight(batch, batch_idx)


class WithWeightPenalty(WeightPenaltyMixin, padless.TaggingModule):
    """A module that inherits its `training_step` from a mixin."""


class NegatedLogits(padless.TaggingModule):
    """A module whose `forward` differs from that of its network."""

    def forward(self, batch):
        return -super().forward(batch)


class Widened(padless.TaggingModule):
    """A module that adds a layer to the network, which a saved model couldn't rebuild."""

    def __init__(self, vocabulary, **settings):
        super().__init__(vocabulary, **settings)
        self.network.more = torch.nn.Linear(1, 1)


class FeedForward(torch.nn.Module):
    """An encoder whose arguments include a list of sizes and a nested module."""

    def __init__(self, input_size, hidden_size, activation, num_layers, dropout):
        super().__init__()
        self.output_size, self.layers = hidden_size[-1], torch.nn.Sequential()
        for sizes in pairwise([input_size, *hidden_size]):
            self.layers.extend([torch.nn.Linear(*sizes), activation])

    def forward(self, words, rows, plan):
        return self.layers(words)[rows]


class HeadWithTagNames(padless.Softmax):
    """A head that asks for the optional `tag_names` argument."""

    def __init__(self, input_size, num_tags, legal, tag_names):
        super().__init__(input_size, num_tags, legal)
        self.tag_names = tag_names


class WordLookup(L.LightningModule):
    """A plain LightningModule that looks up each word's logits in an embedding table."""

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


class RecordCalledFiles(L.Callback):
    """Records the source file of every function that is called in training steps 3 to 9."""

    takes_sparse_gradients = True

    def on_train_batch_start(self, trainer, module, batch, index):
        if index == 2:
            RecordCalledFiles.seen = set()
            sys.setprofile(
                lambda frame, *_: RecordCalledFiles.seen.add(Path(frame.f_code.co_filename))
            )
        elif index == 9:
            sys.setprofile(None)
