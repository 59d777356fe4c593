"""Checks that every encoder and head must pass. Each YAML file in conf/model/*/ is tested."""

import pytest
import torch
from omegaconf import OmegaConf
from taggers import collate_for, sample

from padless.shell.config import CONF
from padless.strategies import Mask, Pack
from padless.tagging.saved.folder import ModelSpec
from padless.tagging.saved.load import load_model
from padless.tagging.saved.save import save_model

PARTS = sorted(CONF.glob("model/*/*.yaml"))


@pytest.fixture(params=PARTS, ids=lambda path: f"{path.parent.name}={path.stem}")
def spec(request):
    config = OmegaConf.to_container(OmegaConf.load(CONF / "model/cnn_lstm.yaml"))
    for path in (CONF / "model/encoder/lstm.yaml", CONF / "model/head/softmax.yaml", request.param):
        config[path.parent.name] = OmegaConf.to_container(OmegaConf.load(path))
    torch.manual_seed(0)
    return ModelSpec(config, collate_for(sample("val", "ner"), Pack())[1], {})


def batch_of(indices, strategy=None):
    return collate_for(sample("val", "ner"), strategy or Pack())[0](indices)


@pytest.mark.parametrize("strategy", [Mask(), Pack(), Pack("torch")])
def test_the_logits_and_loss_of_a_sentence_do_not_depend_on_its_batch(spec, strategy):
    network, together = spec.build(trust_code=True).eval(), batch_of(range(6), strategy)
    alone = [batch_of([number]) for number in range(6)]
    expected = torch.cat([network(batch) for batch in alone])
    torch.testing.assert_close(network(together), expected, atol=1e-4, rtol=1e-4)
    losses = sum(network.loss(batch) for batch in alone)  # so the loss is a sum, not a mean
    torch.testing.assert_close(network.loss(together), losses, atol=1e-3, rtol=1e-4)


def test_every_weight_gets_a_gradient_as_ddp_needs(spec):
    network = spec.build(trust_code=True)
    network.loss(batch_of(range(6))).backward()
    assert [name for name, weight in network.named_parameters() if weight.grad is None] == []


def test_the_network_can_overfit_one_batch(spec):
    network, batch = spec.build(trust_code=True).eval(), batch_of(range(4))
    optimizer = torch.optim.Adam(network.parameters(), 0.003)  # the default learning rate
    for _ in range(100):
        if network.predict(batch).equal(batch.tags):
            break
        optimizer.zero_grad()
        network.loss(batch).backward()
        optimizer.step()
    assert batch.tags.any() and network.predict(batch).equal(batch.tags)


def test_decoded_tags_follow_the_tagging_scheme_for_any_logits(spec):
    network, batch = spec.build(trust_code=True).eval(), batch_of(range(50))
    tagset = spec.vocabulary.tags
    tags = network.head.decode(1e4 * torch.randn(batch.num_tokens, len(tagset)), batch.plan.packing)
    offsets = torch.nn.functional.pad(batch.lengths.cumsum(0), (1, 0)).numpy()
    assert tagset.adopt(tagset.names, tags.numpy(), offsets).repairs == 0


def test_logits_are_the_same_after_saving_and_loading(spec, tmp_path):
    network, batch = spec.build(trust_code=True).eval(), batch_of(range(6))
    save_model(tmp_path, spec, network.state_dict())
    assert load_model(tmp_path, trust_code=True)[1](batch).equal(network(batch))
