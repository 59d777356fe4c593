"""Tests of `TaggingModule` that need no training."""

import inspect

import forks
import pytest
import torch
import torch.nn.functional as F
from helpers import assert_identical, stock_trainer
from omegaconf import OmegaConf
from taggers import sample, sample_data, tiny_module

from padless import ConfigError, TaggingData, TaggingModule
from padless.shell.config import CONF
from padless.strategies import Mask, Pack, Pad
from padless.tagging.corpus.download import SAMPLE

UPOS_AND_NER = ["upos", "ner"]


def test_the_python_defaults_equal_the_yaml_defaults():
    model, whole = (OmegaConf.load(CONF / name) for name in ("model/cnn_lstm.yaml", "train.yaml"))
    groups = OmegaConf.merge(
        *(d for d in [*model.defaults, *whole.defaults] if not isinstance(d, str))
    )
    conf = {
        **OmegaConf.load(CONF / "data/files.yaml"),
        **OmegaConf.load(CONF / "tagger.yaml").vocabulary,
        **model,
        **groups,
    }
    keys = "strategy batching num_workers val_fraction split_seed min_count spelling_features "
    keys += "entity_swaps encoder head dropout miss_cost optimizer scheduler"
    parameters = {
        **inspect.signature(TaggingData).parameters,
        **inspect.signature(TaggingModule).parameters,
    }
    defaults = {key: parameters[key].default for key in keys.split()}
    assert defaults == {key: conf[key] for key in keys.split()}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"head": "hmm"}, "there is no head=hmm. Choose from: crf, softmax."),
        ({"head": lambda **sizes: None}, "from the top level of a file"),
        ({"metrics": {"m": forks.LongestSentence()}}, "functools.partial"),
        ({"encoder": {"depth": 2}}, "model.encoder: .* 'depth'"),
        ({"encoder": {"hidden_size": 0}}, "hidden_size must be greater than 0"),
        ({"dropout": 1.5}, "dropout must be less than 1"),
        ({"lr": "fast"}, "lr must be a valid number"),
        ({"optimizer": {"eps": object()}}, "plain values only"),
    ],
)
def test_an_invalid_module_option_is_rejected(settings, cause):
    with pytest.raises(ConfigError, match=cause):
        tiny_module(sample("val"), **settings)


def test_forward_is_the_head_after_encode_and_loss_is_summed_cross_entropy():
    module = tiny_module(sample("val")).eval()
    batch, network = module.collate(sample("val")), module.network
    assert_identical(network.head(network.encode(batch)), module(batch))
    assert_identical(
        module.loss(batch), F.cross_entropy(module(batch), batch.tags, reduction="sum")
    )


@pytest.mark.parametrize("head", ["softmax", "crf"])
def test_the_loss_and_gradients_of_several_columns_are_the_sums_over_the_columns(head):
    data = sample_data(UPOS_AND_NER)
    joint = tiny_module(data, head=head, miss_cost=2.0).network.eval()
    batch = next(iter(data.train_dataloader()))
    loss, expected = joint.loss(batch), 0
    for number, (name, miss_cost) in enumerate({"upos": 0.0, "ner": 2.0}.items()):
        alone = tiny_module(sample_data(name), head=head, miss_cost=miss_cost).network.eval()
        alone.embedder, alone.encoder = joint.embedder, joint.encoder
        alone.head = joint.head[number]
        single_column_batch = next(iter(sample_data(name).train_dataloader()))
        expected += alone.loss(single_column_batch)
        assert_identical(joint.predict(batch)[:, number], alone.predict(single_column_batch))
    torch.testing.assert_close(loss, expected)
    gradients = torch.autograd.grad(loss, joint.parameters())
    expected_gradients = torch.autograd.grad(expected, joint.parameters())
    torch.testing.assert_close(gradients, expected_gradients)


def test_a_test_file_is_read_with_the_columns_of_the_training_file(tmp_path):
    data = sample_data("upos")
    module, trainer = tiny_module(data), stock_trainer(tmp_path)
    expected = trainer.test(module, data, verbose=False)
    assert trainer.test(module, TaggingData(test=SAMPLE / "test.tsv"), verbose=False) == expected


@pytest.mark.gpu
@pytest.mark.parametrize("strategy", [Pad(), Mask(), Pack()])
def test_the_encoder_outputs_fp32_under_bf16_autocast_on_a_gpu(strategy):
    data = sample_data(strategy=strategy)
    module, batch = tiny_module(data).cuda(), next(iter(data.train_dataloader())).to("cuda")
    with torch.autocast("cuda", torch.bfloat16):
        words = module.network.embedder(batch.words)
        assert module.network.encoder(words, batch.rows, batch.plan).dtype == torch.float32
