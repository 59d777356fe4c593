"""The short path against the network itself, and when it steps aside."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from taggers import assert_alike, sample
from torch.nn.modules.module import register_module_forward_hook
from torch.nn.utils import prune

import padless
from padless.model.embedder import Embedder
from padless.model.encoder import BiGRU, BiLSTM
from padless.model.heads import CRF, Softmax
from padless.model.network import Network
from padless.nn.crf import Posterior
from padless.nn.kernels import inference, library
from padless.tagging.corpus import features
from padless.tagging.corpus import vocabulary as vocabularies
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.corpus.vocabulary import Vocabulary
from padless.tagging.formats import Sentence
from padless.tagging.pretrained.vectors import WordVectors
from padless.tagging.saved.folder import ModelSpec
from padless.tagging.serving import select_predictor
from padless.tagging.serving import word_cache as caching
from padless.tagging.serving.compiled_predictor import CompiledPredictor
from padless.tagging.serving.torch_predictor import TorchPredictor

pytestmark = pytest.mark.skipif(not library.instruction_set, reason="the kernels aren't built")
TEXT = [sentence.tokens for sentence in sample("test")]
WORDS = st.sampled_from([word for tokens in TEXT for word in tokens]) | st.text(max_size=9)


@cache
def vocabulary_of(kind):
    sentences = sample(column="upos" if kind == "plain" else "ner")[:80]
    if kind == "bare":
        sentences = [Sentence(s.tokens, [tag.split("-")[-1] for tag in s.tags]) for s in sentences]
    lists = [f"gazetteer:{name}:whole" for name in "abc"]
    listed = {word.lower(): lists[n % 3 :] for n, word in enumerate(TEXT[0] + TEXT[1])}
    vocabulary = Vocabulary().grown(Corpus.from_sentences(sentences), gazetteers=listed)
    table = torch.randn(20, 5, generator=torch.Generator().manual_seed(0))
    return replace(vocabulary, vectors=[WordVectors(table, list(vocabulary.words)[:20])])


def tagger_of(kind="plain", head=Softmax, encoder=BiLSTM, hidden=5, layers=1, **sizes):
    vocabulary = vocabulary_of(kind)
    torch.manual_seed(0)
    small = {"word_size": 4, "char_size": 3, "char_filters": 4, "feature_size": 4}
    embedder = Embedder(**vocabulary.input_sizes, **small | {"pretrained_size": 3} | sizes)
    legal = vocabulary.tags.legal()
    legal = None if legal is None else torch.from_numpy(legal)
    head = head(2 * hidden, len(vocabulary.tags), legal)
    for weight in head.parameters():
        torch.nn.init.normal_(weight)
    network = Network(embedder, encoder(embedder.output_size, hidden, layers), head, 0.5)
    return padless.Tagger(ModelSpec({}, vocabulary, {}), network)


def general_twin(tagger):
    twin = padless.Tagger(tagger.blueprint, tagger.network)
    twin._choice.path = TorchPredictor(tagger.network, tagger.blueprint.vocabulary)
    return twin


def is_short(tagger):
    return "on the short path" in repr(tagger)


@pytest.mark.parametrize("instruction_set", library.INSTRUCTION_SETS)
@settings(max_examples=25)
@given(
    st.fixed_dictionaries(
        {
            "kind": st.sampled_from(["plain", "bio", "bare"]),
            "head": st.sampled_from([Softmax, CRF]),
            "hidden": st.sampled_from([1, 5, 16, 37]),
            "layers": st.integers(1, 2),
            "word_size": st.sampled_from([0, 7]),
            "char_filters": st.sampled_from([0, 3, 16, 21]),
            "char_width": st.integers(1, 4),
            "feature_size": st.sampled_from([0, 19]),
            "pretrained_size": st.sampled_from([0, 6]),
        }
    ).filter(lambda s: s["word_size"] + s["char_filters"] + s["feature_size"]),
    st.lists(st.lists(WORDS, max_size=9), max_size=6),
    st.sampled_from([0, 60]),
)
def test_it_gives_the_networks_tags_and_scores(instruction_set, model, sentences, more):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(library, "instruction_set", instruction_set)
        patch.setattr(
            select_predictor, "_agree", lambda *_: True
        )  # or a fault would only change the path
        tagger, sentences = tagger_of(**model), sentences + TEXT[:more]
        assert is_short(tagger)
        assert_alike(tagger.tag(sentences), general_twin(tagger).tag(sentences))


@pytest.mark.parametrize("fixture", ["pos_run", "ner_run"])
def test_a_trained_model_takes_it_and_makes_no_batch(fixture, request, monkeypatch):
    tagger = padless.load(request.getfixturevalue(fixture))
    expected = general_twin(tagger).tag(TEXT)
    monkeypatch.delattr(TorchPredictor, "batches")
    assert len(tagger._choice.path.cache) == 0
    assert_alike(tagger.tag(TEXT), expected)


@pytest.mark.parametrize("instruction_set", library.INSTRUCTION_SETS)
@pytest.mark.parametrize("threads", [1, 2, 7])
def test_every_bit_is_the_same_in_any_company_and_threads(threads, instruction_set, monkeypatch):
    monkeypatch.setattr(library, "instruction_set", instruction_set)
    sizes = {"hidden": 69, "layers": 2}  # a lone row reads groups of panels, and some are left over
    alone = [tagger_of("bio", CRF, **sizes).tag([t])[0] for t in TEXT[:3]]
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    tagger = tagger_of("bio", CRF, **sizes)
    assert is_short(tagger)
    in_one_batch = tagger.tag(TEXT * 2)
    monkeypatch.setattr(CompiledPredictor, "batch_tokens", 300)
    assert tagger.tag(TEXT * 2) == in_one_batch and in_one_batch[:3] == alone


@pytest.mark.parametrize("instruction_set", library.INSTRUCTION_SETS)
def test_tiny_and_saturated_gates(instruction_set, monkeypatch):
    """Every mix of these values in the four gates, for three steps."""
    monkeypatch.setattr(library, "instruction_set", instruction_set)
    sizes = torch.tensor([1e-6, 0.5, 9, 11, 60, 90, 1e30])
    gates = torch.cartesian_prod(*[torch.cat([sizes, -sizes])] * 4)
    lstm = torch.nn.LSTM(4, 1, bidirectional=True, batch_first=True).requires_grad_(False)
    for name, weight in lstm.named_parameters():
        weight.copy_(torch.eye(4) if name.startswith("weight_ih") else 0)
    layer, steps = inference.BiLSTM(lstm), np.arange(3 * len(gates) + 1)
    found = layer.recur(layer.project(gates.numpy(), 1), steps[:-1] // 3, steps[::3].copy(), 1)
    expected, _ = lstm.double()(gates.double().unsqueeze(1).expand(-1, 3, -1))
    np.testing.assert_allclose(found, expected.flatten(0, 1), rtol=2e-6, atol=1e-29)


def test_scores_too_far_apart_for_c_are_still_exact(monkeypatch):
    tagger, calls = tagger_of("bio"), []
    with torch.no_grad():
        tagger.network.head.linear.bias[0] = -1000
    exact = CompiledPredictor._in_logarithms
    monkeypatch.setattr(
        CompiledPredictor, "_in_logarithms", lambda *a: calls.append(1) or exact(*a)
    )
    assert_alike(tagger.tag(TEXT), general_twin(tagger).tag(TEXT))
    assert calls


def test_a_word_is_projected_once_across_calls(monkeypatch):
    tagger, projected, project = tagger_of(), [], CompiledPredictor._project
    monkeypatch.setattr(
        CompiledPredictor,
        "_project",
        lambda self, *a, **k: projected.append(a[0]) or project(self, *a, **k),
    )
    tagger.tag([["a", "b", "a"]])
    tagger.tag([["b", "a"]])
    tagger.tag([["c", "a"]])
    assert projected == [["a", "b"], ["c"]]


@pytest.mark.parametrize("length", [1, 500])
def test_the_cache_stays_within_its_bounds(length, monkeypatch):
    roomy = tagger_of()
    monkeypatch.setattr(caching, "MOST_WORDS", 40)
    tagger = tagger_of()
    for number, count in enumerate([3, 30, 30, 100, 5, *[1] * 50]):  # 100 fit no table of 40
        sentences = [["the", *(f"{number}.{n}".ljust(length, "x") for n in range(count))]]
        assert tagger.tag(sentences) == roomy.tag(sentences)
        page = tagger._choice.path.cache._page
        assert page.table.shape[1] == 40
        assert sum(map(len, page.row_of)) <= 40 * caching.CHARACTERS


def test_a_very_long_word_leaves_no_shape_behind():
    tagger = tagger_of()
    features._shorten_runs.cache_clear()
    tagger.tag([["a1" * 500, "b2"]])
    assert features._shorten_runs.cache_info().currsize == 1


def test_threads_share_a_tagger_while_its_cache_is_replaced(monkeypatch):
    expected = tagger_of("bio").tag(TEXT * 10)
    monkeypatch.setattr(caching, "MOST_WORDS", 50)
    tagger = tagger_of("bio")
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda tokens: tagger.tag([tokens])[0], TEXT * 10)) == expected


def test_a_copy_leaves_the_cache_behind():
    tagger = tagger_of()
    expected = tagger.tag([*TEXT, ["private-word"]])
    assert b"private-word" not in pickle.dumps(tagger)
    for twin in (pickle.loads(pickle.dumps(tagger)), copy.deepcopy(tagger), copy.copy(tagger)):
        assert twin.tag(TEXT) == expected[:-1] and is_short(twin)
        assert twin._choice is not tagger._choice


class Doubled(BiLSTM):
    def forward(self, *arguments):
        return 2 * super().forward(*arguments)


def test_other_parts_and_no_compiler_take_the_general_path(monkeypatch):
    assert is_short(tagger_of())
    assert not is_short(tagger_of(encoder=BiGRU)) and not is_short(tagger_of(encoder=Doubled))
    expected = tagger_of("bio").tag(TEXT)
    monkeypatch.setattr(library, "instruction_set", None)
    tagger = tagger_of("bio")
    assert not is_short(tagger)
    assert_alike(tagger.tag(TEXT), expected)


@pytest.mark.parametrize(
    ("kind", "method", "edit"),
    [
        (Embedder, "forward", torch.tanh),
        (padless.nn.CharCNN, "forward", torch.relu),
        (BiLSTM, "forward", torch.relu),
        (Softmax, "forward", lambda scores: scores / 2),
        (Softmax, "decode", torch.zeros_like),
    ],
)
def test_a_fork_that_edits_a_built_in_class_gets_its_own_answers(kind, method, edit, monkeypatch):
    before, original = tagger_of().tag(TEXT), getattr(kind, method)
    monkeypatch.setattr(kind, method, lambda *arguments: edit(original(*arguments)))
    tagger = tagger_of()
    assert before != tagger.tag(TEXT) == general_twin(tagger).tag(TEXT)


def fused_step(network):
    for weight in network.parameters():
        weight.grad = torch.ones_like(weight)
    torch.optim.Adam(network.parameters(), 0.1, fused=True).step()


@pytest.mark.parametrize(
    "change",
    [
        lambda n: n.load_state_dict({key: 2 * w for key, w in n.state_dict().items()}),
        lambda n: n.half().float(),
        lambda n: setattr(n.head, "decode", lambda scores, _: scores.argmin(1)),
        fused_step,
        lambda n: n.encoder.layers[0].weight_hh_l0.detach().neg_(),
        lambda n: setattr(n.head, "linear", torch.nn.Linear(10, n.head.linear.out_features).eval()),
        lambda n: prune.l1_unstructured(n.head.linear, "weight", 0.5),
        lambda n: n.encoder.register_forward_hook(lambda _, __, hidden: -hidden),
    ],
)
def test_a_network_that_changes_after_loading_is_followed(change):
    tagger = tagger_of()
    before = tagger.tag(TEXT)
    change(tagger.network)
    assert tagger.tag(TEXT) != before
    assert_alike(tagger.tag(TEXT), general_twin(tagger).tag(TEXT))


def test_a_forks_own_feature_counts_however_rare_it_is(monkeypatch):
    tagger, spelled = tagger_of(), vocabularies.spelling_features
    monkeypatch.setattr(vocabularies, "spelling_features", lambda w: [*spelled(w), f"is:{w}"])
    names = [*tagger.blueprint.vocabulary.features[:-1], "is:rare"]
    vocabulary = replace(tagger.blueprint.vocabulary, features=names)
    forked = padless.Tagger(ModelSpec({}, vocabulary, {}), tagger.network)
    assert forked.tag([["rare"]]) == general_twin(forked).tag([["rare"]]) != tagger.tag([["rare"]])


def test_an_edit_that_shows_only_on_sure_tokens_is_found(monkeypatch):
    def decode(self, scores, packing):
        return scores.argmax(1) * (scores.softmax(1).amax(1) < 0.99)

    monkeypatch.setattr(Softmax, "decode", decode)
    assert not is_short(tagger_of())


def test_an_edit_to_the_probabilities_alone_is_found_and_a_fork_has_a_switch(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(select_predictor, "SHORT_PATH", False)
        assert "general path, as SHORT_PATH is off" in repr(tagger_of("bio"))
    monkeypatch.setattr(Posterior, "span_probabilities", lambda _, starts, *__: starts * 0.0)
    assert "gave other answers" in repr(tagger_of("bio"))


def test_the_short_path_returns_when_a_hook_or_training_ends():
    tagger = tagger_of()
    for register in (tagger.network.register_forward_hook, register_module_forward_hook):
        with register(lambda *_: None):
            assert not is_short(tagger)
        assert is_short(tagger)
    tagger.network.train()
    assert not is_short(tagger)
    tagger.network.eval()
    assert is_short(tagger)


def test_sending_the_weights_to_another_process_leaves_no_address_dangling():
    tagger = tagger_of(word_size=300)
    path, weights = tagger._choice.path, list(tagger.network.parameters())
    theirs = {weight.data_ptr() for weight in weights}
    expected = tagger_of(word_size=300).tag(TEXT)
    tagger.network.share_memory()  # as multiprocessing does; it frees the old memory
    assert not theirs & {table.data_ptr() for table in path._embed._alive}
    assert tagger.tag(TEXT) == expected


def test_it_may_be_loaded_in_inference_mode(pos_run):
    with torch.inference_mode():
        tagger = padless.load(pos_run)
    assert is_short(tagger) and tagger.tag(TEXT) == padless.load(pos_run).tag(TEXT)
