"""When a `Tagger` uses the compiled predictor, and when it falls back to PyTorch."""

import pytest
import torch
from taggers import assert_alike
from torch.nn.modules.module import register_module_forward_hook
from torch.nn.utils import prune
from untrained_taggers import TEXT, is_compiled, make_tagger, with_torch_predictor

import padless
from padless.model.embedder import Embedder
from padless.model.encoder import BiGRU, BiLSTM
from padless.model.heads import Softmax
from padless.nn.crf import Posterior
from padless.nn.kernels import library
from padless.tagging.serving import select_predictor

pytestmark = pytest.mark.skipif(not library.instruction_set, reason="the kernels aren't built")


class Doubled(BiLSTM):
    def forward(self, *arguments):
        return 2 * super().forward(*arguments)


def test_other_encoders_and_a_missing_library_use_the_torch_predictor(monkeypatch):
    assert is_compiled(make_tagger())
    assert not is_compiled(make_tagger(encoder=BiGRU)) and not is_compiled(
        make_tagger(encoder=Doubled)
    )
    expected = make_tagger("bio").tag(TEXT)
    monkeypatch.setattr(library, "instruction_set", None)
    tagger = make_tagger("bio")
    assert not is_compiled(tagger)
    assert_alike(tagger.tag(TEXT), expected)


@pytest.mark.parametrize(
    ("kind", "method", "edit"),
    [
        (Embedder, "forward", torch.tanh),
        (padless.nn.CharCNN, "forward", torch.relu),
        (BiLSTM, "forward", torch.relu),
        (Softmax, "forward", lambda logits: logits / 2),
        (Softmax, "decode", torch.zeros_like),
    ],
)
def test_an_edit_to_a_built_in_class_shows_in_the_predictions(kind, method, edit, monkeypatch):
    before, original = make_tagger().tag(TEXT), getattr(kind, method)
    monkeypatch.setattr(kind, method, lambda *arguments: edit(original(*arguments)))
    tagger = make_tagger()
    assert before != tagger.tag(TEXT) == with_torch_predictor(tagger).tag(TEXT)


def fused_step(network):
    for weight in network.parameters():
        weight.grad = torch.ones_like(weight)
    torch.optim.Adam(network.parameters(), 0.1, fused=True).step()


@pytest.mark.parametrize(
    "change",
    [
        lambda n: n.load_state_dict({key: 2 * w for key, w in n.state_dict().items()}),
        lambda n: n.half().float(),
        lambda n: setattr(n.head, "decode", lambda logits, _: logits.argmin(1)),
        fused_step,
        lambda n: n.encoder.layers[0].weight_hh_l0.detach().neg_(),
        lambda n: setattr(n.head, "linear", torch.nn.Linear(10, n.head.linear.out_features).eval()),
        lambda n: prune.l1_unstructured(n.head.linear, "weight", 0.5),
        lambda n: n.encoder.register_forward_hook(lambda _, __, hidden: -hidden),
    ],
)
def test_a_change_to_the_network_after_loading_shows_in_the_predictions(change):
    tagger = make_tagger()
    before = tagger.tag(TEXT)
    change(tagger.network)
    assert tagger.tag(TEXT) != before
    assert_alike(tagger.tag(TEXT), with_torch_predictor(tagger).tag(TEXT))


def test_an_edit_that_affects_only_confident_tokens_is_detected(monkeypatch):
    def decode(self, logits, packing):
        return logits.argmax(1) * (logits.softmax(1).amax(1) < 0.99)

    monkeypatch.setattr(Softmax, "decode", decode)
    assert not is_compiled(make_tagger())


def test_the_off_switch_or_an_edit_to_entity_probabilities_selects_the_torch_predictor(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(select_predictor, "USE_COMPILED_PREDICTOR", False)
        assert "PyTorch predictor, as USE_COMPILED_PREDICTOR is off" in repr(make_tagger("bio"))
    monkeypatch.setattr(Posterior, "span_probabilities", lambda _, starts, *__: starts * 0.0)
    assert "gave different predictions" in repr(make_tagger("bio"))


def test_the_compiled_predictor_is_off_only_during_a_hook_or_training_mode():
    tagger = make_tagger()
    for register in (tagger.network.register_forward_hook, register_module_forward_hook):
        with register(lambda *_: None):
            assert not is_compiled(tagger)
        assert is_compiled(tagger)
    tagger.network.train()
    assert not is_compiled(tagger)
    tagger.network.eval()
    assert is_compiled(tagger)
