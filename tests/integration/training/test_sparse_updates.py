"""Tests of lazy Adam and of sparse embedding gradients, under a Trainer."""

import lightning as L
import pytest
import torch
from helpers import assert_identical, stock_trainer
from lightning.pytorch.callbacks import ModelPruning
from taggers import sample_data, tiny_module, train
from torch import nn
from torch.nn.utils import parametrizations, prune

import padless
from padless.nn import kernel_name


def gradient_reading_callback(hook):
    """Return a callback that reads the gradients in this hook, which fails if they are sparse."""

    def read_gradients(self, trainer, module, *_):
        return [weight.grad.std() for weight in module.parameters() if weight.grad is not None]

    # A fork may define its callback inside the package, so the module's name mustn't matter.
    read_gradients.__module__ = "padless.training.callbacks.mine"
    return type("ReadGradients", (L.Callback,), {hook: read_gradients})()


class WatchWordEmbedding(L.Callback):
    """Records whether the word embedding's gradient was sparse, and whether unused rows changed."""

    takes_sparse_gradients = True

    def on_train_batch_start(self, trainer, module, batch, index):
        self.before = module.network.embedder.words.weight.detach().clone()

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        table = module.network.embedder.words
        changed = (table.weight != self.before).any(1).nonzero().flatten().tolist()
        self.unused_rows_changed = bool(set(changed) - {0, *batch.words.ids.tolist()})
        self.was_sparse = table.weight.is_leaf and table.weight.grad.is_sparse


def fit(folder, *callbacks, change=None, checkpoint=None, steps=4, trainer=None, **settings):
    """Train for a few steps. Return the module and its `WatchWordEmbedding` callback.

    `change` edits the network before training, and `trainer` holds more options for the Trainer.
    """
    data, watcher = sample_data(seed=0), WatchWordEmbedding()
    module = tiny_module(data, scheduler="constant", **settings)
    if change:
        change(module.network)
    options = {
        "max_steps": steps,
        "max_epochs": 2,
        "gradient_clip_val": 0.1,
        "limit_val_batches": 0,
    }
    trainer = stock_trainer(folder, callbacks=[watcher, *callbacks], **options | (trainer or {}))
    trainer.fit(module, data, ckpt_path=checkpoint)
    return module, watcher


@pytest.mark.parametrize(
    ("settings", "is_lazy"),
    [
        ({}, True),
        ({"optimizer": "adam", "lazy_adam": True}, True),
        ({"lazy_adam": False}, False),
        ({"optimizer": "sgd"}, False),
    ],
)
def test_only_the_batchs_embedding_rows_change_under_lazy_adam(settings, is_lazy, tmp_path):
    module, watcher = fit(tmp_path, **settings)
    assert (module.is_lazy, watcher.unused_rows_changed) == (is_lazy, not is_lazy)
    # After the fit the embedding is dense again, so that any training loop can use the module.
    assert not module.network.embedder.words.sparse


@pytest.mark.parametrize(
    ("lazy_adam", "hook"),
    [
        (False, "on_after_backward"),
        (True, "on_before_optimizer_step"),
        (True, "on_before_zero_grad"),
        (True, "on_train_batch_end"),
        (True, "on_train_epoch_end"),
    ],
)
def test_a_callback_that_reads_gradients_gets_dense_ones_and_the_same_weights(
    lazy_adam, hook, tmp_path
):
    alone, unwatched = fit(tmp_path / "a", lazy_adam=lazy_adam)
    beside, watched = fit(tmp_path / "b", gradient_reading_callback(hook), lazy_adam=lazy_adam)
    assert (unwatched.was_sparse, watched.was_sparse) == (lazy_adam, False)
    torch.testing.assert_close(alone.state_dict(), beside.state_dict())


def test_a_replaced_embedding_gets_dense_updates(tmp_path):
    def replace(network):
        network.embedder.words = nn.Embedding(*network.embedder.words.weight.shape)

    module, watcher = fit(tmp_path, change=replace)
    assert module.is_lazy and watcher.unused_rows_changed and not watcher.was_sparse


def freeze_a_row(network):
    network.embedder.words.weight.register_hook(lambda grad: grad.index_fill(0, torch.tensor(1), 0))


def tie_weights(network):
    network.head.also = network.embedder.words.weight


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "case",
    [
        {"change": lambda network: prune.l1_unstructured(network.embedder.words, "weight", 0.2)},
        {"change": lambda network: parametrizations.weight_norm(network.embedder.words)},
        {"change": lambda network: network.head.register_forward_hook(lambda *_: None)},
        {"change": freeze_a_row},
        {"change": tie_weights},
        {"trainer": {"precision": "bf16-true", "accumulate_grad_batches": 2}},
    ],
    ids=["pruned", "weight_norm", "module hook", "tensor hook", "tied", "bf16-true"],
)
def test_pruning_hooks_tied_weights_and_bf16_accumulation_get_dense_gradients(case, tmp_path):
    _, watcher = fit(tmp_path, steps=2, **case)
    assert not watcher.was_sparse


@pytest.mark.filterwarnings("ignore")
def test_lightnings_model_pruning_callback_prunes_the_word_embedding(tmp_path):
    pruning = ModelPruning("l1_unstructured", amount=0.2, use_lottery_ticket_hypothesis=False)
    module, _ = fit(tmp_path, pruning, trainer={"limit_train_batches": 2, "max_epochs": 2})
    assert (module.network.embedder.words.weight == 0).float().mean() > 0.2


def test_a_failed_fit_switches_sparse_gradients_off_again(tmp_path):
    data = sample_data()
    module = tiny_module(data)
    module.network.head.loss = lambda *_: 1 / 0
    with pytest.raises(ZeroDivisionError):
        stock_trainer(tmp_path).fit(module, data)
    assert module.sparse_tables and not any(table.sparse for table in module.sparse_tables)


def test_lazy_adam_is_rejected_with_sgd(tmp_path):
    with pytest.raises(padless.ConfigError, match="lazy_adam=true needs Adam or AdamW, not SGD"):
        fit(tmp_path, optimizer="sgd", lazy_adam=True)


def test_lazy_adam_is_rejected_if_a_subclass_builds_its_own_optimizer(tmp_path):
    class WithOwnOptimizer(padless.TaggingModule):
        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    data = sample_data()
    with pytest.raises(padless.ConfigError, match="configure_optimizers"):
        stock_trainer(tmp_path).fit(WithOwnOptimizer.for_data(data, lazy_adam=True), data)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("first", "then", "is_lazy"),
    [("auto", "auto", True), (False, "auto", False), (False, True, True), (True, False, False)],
)
def test_a_checkpoint_resumes_with_lazy_adam_switched_on_or_off(first, then, is_lazy, tmp_path):
    path = tmp_path / "saved.ckpt"
    earlier, _ = fit(tmp_path, lazy_adam=first)
    earlier.trainer.save_checkpoint(path)
    module, watcher = fit(tmp_path, checkpoint=path, steps=6, lazy_adam=then)
    assert (module.is_lazy, watcher.unused_rows_changed) == (is_lazy, not is_lazy)
    steps = [state["step"] for state in module.trainer.optimizers[0].state.values()]
    assert_identical(steps, [torch.tensor(6.0)] * len(list(module.parameters())))


@pytest.mark.parametrize(
    ("overrides", "strategy", "optimizer"),
    [
        ([], f"pack, {kernel_name()}", "lazy AdamW"),
        (
            ["strategy.kernel=torch", "lazy_adam=false"],
            "pack, reference kernel (built into PyTorch)",
            "AdamW",
        ),
        (
            ["model/encoder=gru", "optimizer=sgd"],
            f"pack, {kernel_name()}",
            "SGD",
        ),
        (["model/encoder=attention"], f"pack, {kernel_name()}", "lazy AdamW"),
        (["model/encoder=cnn"], "pack, convolutions as matrix products", "lazy AdamW"),
    ],
)
def test_the_run_summary_names_the_kernel_and_the_optimizer(
    overrides, strategy, optimizer, tmp_path
):
    lines = train(tmp_path, "trainer.max_steps=1", *overrides).out.splitlines()
    rows = [line.split(None, 1) for line in lines]
    assert ["strategy", strategy] in rows and ["optimizer", optimizer] in rows


@pytest.mark.gpu
@pytest.mark.parametrize("lazy_adam", ["auto", True])
def test_lazy_adam_is_used_on_a_gpu_only_if_requested(lazy_adam, tmp_path):
    _, watcher = fit(tmp_path, trainer={"accelerator": "cuda"}, lazy_adam=lazy_adam)
    assert watcher.unused_rows_changed == (lazy_adam == "auto")
