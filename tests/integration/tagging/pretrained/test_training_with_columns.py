"""Tests of training with a transformer (frozen or fine-tuned), two tag columns and a feature."""

import json
import pickle
import shutil

import pytest
import torch
from helpers import (
    ALL_PACKAGES,
    IN_THE_CLONE,
    checkpoint,
    finish,
    metrics,
    refusal,
    run,
    start,
    stock_trainer,
)
from lightning.pytorch.callbacks import ModelCheckpoint
from spies import DISTURB, RECORD_RANK
from taggers import TINY, assert_alike, assert_same_run, best_weights, tiny_module, train
from three_columns import COLUMNS, read_val, three_column_data, write_three_columns
from tiny_transformers import write_transformer
from torch.utils.data import DataLoader

import padless
from padless.tagging.pretrained.frozen_uncached import UncachedVectors
from padless.tagging.saved.folder import FINE_TUNED_PREFIX

FROZEN_AND_FINE_TUNED = pytest.mark.parametrize("lr", [None, 0.001], ids=["frozen", "fine-tuned"])


@pytest.fixture
def settings(tiny_bert, tmp_path):
    """Overrides for a tiny run with a transformer. The first four choose the data and the tags."""
    return [
        *write_three_columns(tmp_path),
        "data.tag_column=[upos,ner]",
        "data.feature_columns=[odd]",
        f"transformer.model={tiny_bert}",
        "model.inputs.transformer_size=6",
        "batching.max_sentences=15",
    ]


def transformer_lr(lr):
    """Return the override for the transformer's learning rate. None keeps it frozen."""
    return f"transformer.lr={lr or 'null'}"


@FROZEN_AND_FINE_TUNED
def test_the_saved_model_works_without_the_original_transformer_or_the_cache(
    lr, settings, tiny_bert, tmp_path, monkeypatch
):
    source = shutil.copytree(tiny_bert, tmp_path / "source")
    train(
        tmp_path / "run",
        *settings,
        f"transformer.model={source}",
        transformer_lr(lr),
        "optimizer.lr=0.05",
    )
    shutil.rmtree(source)
    monkeypatch.setenv("PADLESS_CACHE", str(tmp_path / "empty"))
    model = (tmp_path / "run/model").rename(tmp_path / "model")
    assert {path.suffix for path in model.iterdir()} == {".json", ".safetensors", ".md"}
    assert (model / "transformer.safetensors").exists() == (lr is None)
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in model.iterdir())
    described = json.loads((model / "model.json").read_text())
    assert (described["format"], described["transformer"]) == (2, "source")

    tagger, sentences = padless.load(model), read_val(tmp_path)
    tagged = tagger.tag(sentences)
    assert_alike([tagger.tag([sentence])[0] for sentence in sentences], tagged)
    assert padless.load(tmp_path / "run/checkpoints/last.ckpt").tag(sentences) == tagged
    assert pickle.loads(pickle.dumps(tagger)).tag(sentences) == tagged
    scores = padless.evaluate(tagger, tmp_path / "val.tsv")
    assert scores["accuracy"] == metrics(tmp_path / "run")["val/accuracy"] > 0.2
    page = (tmp_path / "run/report.html").read_text()
    assert f"right on {scores['unseen_accuracy']:.1%} of the tokens" in page
    assert f"vocabulary ({scores['unseen_tokens']} in all)" in page

    (model / "transformer.json").write_text("{}")
    assert "transformer.json is damaged" in refusal("predict", f"model={model}")


def test_a_second_run_reads_cached_vectors_and_never_runs_the_transformer(
    settings, tmp_path, monkeypatch
):
    monkeypatch.setenv("PADLESS_CACHE", str(tmp_path / "cache"))
    assert train(tmp_path / "first", *settings).err.count("Their vectors take") == 2
    monkeypatch.delattr(UncachedVectors, "__call__")
    assert "vectors take" not in train(tmp_path / "second", *settings).err
    assert_same_run(tmp_path / "second", tmp_path / "first")
    train(tmp_path / "fold", *settings, "data.tag_column=ner", "data.folds=2", "data.fold=1")
    assert (tmp_path / "fold/report.html").exists()


def test_the_transformer_is_fine_tuned_at_its_own_learning_rate(settings, tiny_bert, tmp_path):
    one_step = "scheduler=constant", "trainer.max_steps=1", "optimizer.weight_decay=0"
    settings.append("trainer.precision=64-true")
    train(tmp_path / "still", *settings, *one_step, "optimizer.lr=0", transformer_lr(1e-30))
    train(tmp_path / "moved", *settings, *one_step, "optimizer.lr=0.01", transformer_lr(0.0001))
    before, after = (best_weights(tmp_path / name) for name in ("still", "moved"))
    steps = {name: float((after[name] - before[name]).abs().max()) for name in before}
    # Adam's first step changes each weight by about the learning rate.
    assert max(steps[name] for name in steps if FINE_TUNED_PREFIX in name) == pytest.approx(
        0.0001, rel=0.01
    )
    assert steps["inputs.projection.weight"] == pytest.approx(0.01, rel=0.01)
    twice = transformer_lr(0.1), "optimizer.groups.inputs.transformer.lr=0.2"
    assert "by transformer.lr" in refusal("train", *settings, *twice, f"hydra.run.dir={tmp_path}/x")


@FROZEN_AND_FINE_TUNED
def test_a_transformer_run_resumes_exactly_even_before_a_model_is_saved(
    lr, settings, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    settings += [transformer_lr(lr), DISTURB, "trainer.max_epochs=2", "checkpoint_minutes=0"]
    train("unbroken", *settings)
    monkeypatch.setenv("DISTURB", "3:raise:")
    with pytest.raises(ZeroDivisionError):
        train("run", *settings)
    assert checkpoint("run")["padless"]["position"] == (0, 2)
    monkeypatch.delenv("DISTURB")
    assert "can't resume with transformer.lr" in refusal("train", "resume=run", transformer_lr(0.5))
    assert run("train", "resume=run").code == 0
    assert_same_run("run", "unbroken")


@FROZEN_AND_FINE_TUNED
@pytest.mark.slow
def test_two_ranks_get_the_gradient_of_both_their_batches(lr, settings, tmp_path):
    no_updates = [
        "optimizer.lr=0",
        "model.dropout=0",
        "model.embedder.word_dropout=0",
        # With this rate the transformer gets gradients, but its weights don't change.
        transformer_lr(1e-30 if lr else None),
        "model.inputs.transformer_dropout=0",
        "batching.max_sentences=1",
        "trainer.max_steps=2",
    ]
    # Longformer's weights for global attention get no gradient, which DDP must not wait for.
    source = write_transformer(tmp_path / "still", "longformer", dropout=0.0, attention_window=4)
    no_updates.append(f"transformer.model={source}")
    env = {**ALL_PACKAGES, "PADLESS_CACHE": str(tmp_path / "cache")}
    arguments = *TINY, *settings, *no_updates, RECORD_RANK, "trainer.devices=2", "hydra.run.dir=run"
    result = finish(start(*arguments, "data.num_workers=1", cwd=tmp_path, env=env))
    assert result.code == 0, result.err

    module = padless.TaggingModule.load_from_checkpoint(tmp_path / "run/checkpoints/last.ckpt")
    sentences = list(padless.read(tmp_path / "train.tsv", **COLUMNS))
    ranks = [torch.load(tmp_path / f"seen-{rank}.pt") for rank in (0, 1)]
    batch = module.collate([sentences[n] for rank in ranks for n in rank["steps"][1][1]])
    (module.network.eval().loss(batch) / batch.num_tokens).backward()
    expected = {
        name: torch.zeros_like(weight) if "_global." in name else weight.grad
        for name, weight in module.network.named_parameters()
    }
    for rank in ranks:
        torch.testing.assert_close(rank["gradients"][1], expected, atol=1e-3, rtol=1e-3)
    scores = padless.evaluate(tmp_path / "run", tmp_path / "val.tsv")["columns"]["ner"]
    assert scores["accuracy"] == metrics(tmp_path / "run")["val/ner/accuracy"]


def test_init_from_can_add_unfreeze_and_freeze_a_transformer(settings, tiny_bert, tmp_path):
    files, columns = settings[:3], settings[3]

    def train_from(old, new, *overrides):
        """Train run `new` starting from run `old`, and return its predictions on the val file."""
        no_updates = f"init_from={tmp_path / old}", "optimizer.lr=0"
        train(tmp_path / new, *files, columns, *no_updates, *overrides)
        return padless.load(tmp_path / new).tag(read_val(tmp_path))

    train(tmp_path / "plain", *files, columns)
    assert_alike(
        train_from("plain", "added", *settings),
        padless.load(tmp_path / "plain").tag(read_val(tmp_path)),
    )
    fine_tuned = train_from("added", "tuned", transformer_lr(0.05), "optimizer.lr=0.05")
    assert_alike(train_from("tuned", "frozen", f"transformer.model={tiny_bert}"), fine_tuned)
    first, last = (
        padless.load(tmp_path / n).blueprint.vocabulary.transformer for n in ("added", "frozen")
    )
    assert "fine-tuned earlier" in (tmp_path / "frozen/model/README.md").read_text()
    assert last.is_frozen and last.fingerprint != first.fingerprint

    command = (
        "train",
        *files,
        columns,
        f"init_from={tmp_path}/frozen",
        f"hydra.run.dir={tmp_path}/x",
    )
    assert "it was tiny bert" in refusal(*command, f"transformer.model={tmp_path}")
    assert "it was 3" in refusal(*command, "transformer.layer_groups=1")
    assert "doesn't fit" in refusal(*command, "model.inputs.transformer_size=7")


@FROZEN_AND_FINE_TUNED
def test_a_transformer_model_trains_and_reloads_under_an_ordinary_trainer(lr, tiny_bert, tmp_path):
    data = three_column_data(tmp_path, transformer={"model": tiny_bert, "lr": lr}, max_sentences=20)
    module, best = tiny_module(data), ModelCheckpoint(tmp_path, monitor="val/ner/loss")
    trainer = stock_trainer(tmp_path, callbacks=[best], precision="bf16-mixed" if lr else 32)
    trainer.fit(module, data)

    trainer, sentences = stock_trainer(tmp_path), read_val(tmp_path)
    module = padless.TaggingModule.load_from_checkpoint(best.best_model_path)
    module.save(tmp_path / "model")
    expected = padless.load(tmp_path / "model").tag(sentences)
    loader = DataLoader(sentences, batch_size=7, collate_fn=module.collate)
    assert_alike([t for batch in trainer.predict(module, loader) for t in batch], expected)
    (found,) = trainer.test(module, padless.TaggingData(test=tmp_path / "val.tsv"), verbose=False)
    scores = padless.evaluate(tmp_path / "model", sentences)["columns"]
    assert found["test/ner/accuracy"] == pytest.approx(scores["ner"]["accuracy"])
    alone = padless.TaggingData(test=tmp_path / "val.tsv", vocabulary=module.vocabulary)
    logits = module(next(iter(alone.test_dataloader())))
    assert logits.shape[1] == sum(map(len, module.vocabulary.tagsets))
    stock_trainer(tmp_path, max_epochs=2, callbacks=[best]).fit(
        module, data, ckpt_path=best.best_model_path
    )


@pytest.mark.gpu
@pytest.mark.slow
@FROZEN_AND_FINE_TUNED
def test_a_transformer_model_predicts_alike_on_the_gpu_and_the_cpu(lr, settings, tmp_path):
    train(tmp_path / "run", *settings, transformer_lr(lr), "trainer.accelerator=gpu")
    cpu, gpu = (
        padless.load(tmp_path / "run", device=d).tag(read_val(tmp_path)) for d in ("cpu", "cuda")
    )
    for one, other in zip(cpu, gpu, strict=True):
        assert one.scores == pytest.approx(other.scores, abs=1e-2)


@pytest.mark.slow
def test_a_run_without_a_transformer_imports_no_hugging_face_package(tiny_bert, tmp_path):
    program = f"""
import sys
from padless.cli import main
assert main({["train", *TINY, "trainer.max_steps=1", "hydra.run.dir=run"]}) == 0
assert not {{"transformers", "tokenizers", "huggingface_hub"}} & sys.modules.keys()
from transformers import BertModel
assert BertModel is not object
"""
    result = finish(start(cwd=tmp_path, program=["-c", program], env=ALL_PACKAGES | IN_THE_CLONE))
    assert result.code == 0, result.err
    assert json.loads((tmp_path / "run/model/model.json").read_text())["format"] == 1
    assert type(padless.load(tmp_path / "run").network).__name__ == "Network"
