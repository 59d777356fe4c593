"""Word vectors from a transformer, against running the Hugging Face model on one sentence."""

import json
import shutil
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import assert_identical
from hypothesis import example, given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from taggers import sample
from tiny_transformers import FAMILIES, WINDOW, write_transformer
from transformer_vectors import TEXT, corpus_of, load_with_reference, transformers, word_vectors

import padless
from padless.tagging.pretrained import frozen_cache, subwords
from padless.tagging.pretrained.subwords import Subwords, sliding_windows
from padless.tagging.pretrained.transformer import load_transformer

WORDS = st.sampled_from(
    ["the", "door", "Maria", ".", "unheard-of", "東京", "a b", "\u200b", "x" * 40]
)
PUBLISHED = {
    "bert": "google-bert/bert-base-cased",
    "roberta": "FacebookAI/roberta-base",
    "xlm-roberta": "FacebookAI/xlm-roberta-base",
}


@pytest.fixture(scope="module", params=FAMILIES)
def folder(request, tmp_path_factory):
    return write_transformer(tmp_path_factory.mktemp(request.param), request.param)


def reference_vectors(model, tokenizer, tokens):
    """Take each subword's vector from the unpadded sliding window whose middle is nearest."""
    encoded = tokenizer(tokens, is_split_into_words=True, add_special_tokens=False)
    words = [[] for _ in tokens]
    for piece, word in zip(encoded.input_ids, encoded.word_ids(), strict=True):
        words[word].append(piece)
    words = [word or [tokenizer.unk_token_id] for word in words]
    ids, room = [piece for word in words for piece in word], WINDOW - 2
    starts = [*range(0, len(ids) - room, room // 2), max(0, len(ids) - room)]

    @cache
    def read(start):
        row = [tokenizer.cls_token_id, *ids[start : start + room], tokenizer.sep_token_id]
        layers = model(torch.tensor([row]), output_hidden_states=True).hidden_states
        first, second, third = (F.layer_norm(layer[0, 1:], [8]) for layer in layers)
        return torch.cat([(first + second) / 2, third], dim=1)

    def vector(at):
        start = min(reversed(starts), key=lambda start: abs(start + room / 2 - at - 0.5))
        return read(start)[at - start]

    each = torch.stack([vector(at) for at in range(len(ids))])
    return torch.stack([part.mean(0) for part in each.split(list(map(len, words)))])


@settings(max_examples=10)
@given(st.lists(st.lists(WORDS, min_size=1, max_size=12), min_size=1, max_size=4))
@example([["\u200b"], *TEXT[:6], ["the"] * 22, ["the"] * 23])
def test_values_and_gradients_match_one_sentence_at_a_time(folder, sentences):
    transformer, model, tokenizer = load_with_reference(folder)
    expected = torch.cat([reference_vectors(model, tokenizer, tokens) for tokens in sentences])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subwords, "MAX_BATCH_SUBWORDS", 4 * WINDOW)
        windows = Subwords(corpus_of(sentences), transformer).windows(np.arange(len(sentences)))
    reader = transformer.trainable().eval()
    found = reader(windows, len(expected))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(word_vectors(transformer, sentences), expected, atol=1e-4, rtol=0)

    weights, reference_weights = (
        dict(reader.model.named_parameters()),
        dict(model.named_parameters()),
    )
    output_gradient = torch.randn(found.shape, generator=torch.Generator().manual_seed(0))
    # autograd.grad raises if a weight is unused.
    gradients = torch.autograd.grad(found, [*weights.values()], output_gradient)
    wanted = torch.autograd.grad(
        expected, [reference_weights[name] for name in weights], output_gradient
    )
    for gradient, other in zip(gradients, wanted, strict=True):
        torch.testing.assert_close(gradient, other, atol=1e-4 * (1 + other.abs().max()), rtol=0)


@given(st.integers(0, 9), st.integers(1, 200), st.integers(1, 30))
def test_sliding_windows_cover_each_subword_once_with_context_on_both_sides(start, length, room):
    end, found = start + length, list(sliding_windows(start, start + length, room))
    assert [n for row in found for n in range(row.keep_start, row.keep_end)] == [*range(start, end)]
    for row in found:
        assert row.end - row.start == min(room, length)
        assert row.keep_start == start or row.keep_start - row.start >= room // 4
        assert row.keep_end == end or row.end - row.keep_end >= room // 4


def test_the_sliding_window_defaults_to_the_maximum_length_of_the_model(folder):
    assert load_with_reference(folder)[0].window == WINDOW


def test_odd_words_get_vectors_and_special_token_names_are_ordinary_text(tiny_bert):
    transformer, _, tokenizer = load_with_reference(tiny_bert)
    assert tokenizer.tokenize("\u200b") == []
    assert (
        transformer.tokenize_words(["\u200b", ""]).values.tolist() == [tokenizer.unk_token_id] * 2
    )
    assert tokenizer.sep_token_id not in transformer.tokenize_words(["[SEP]"]).values
    found = word_vectors(transformer, [["", "\ud800", "\u200b"]])
    assert found.isfinite().all() and found.abs().amax(1).min() > 0


@pytest.mark.parametrize("family", FAMILIES)
def test_published_tokenizers_give_the_reference_vectors(family, real_data, tmp_path):
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(PUBLISHED[family])
    except OSError:
        pytest.skip("huggingface.co can't be reached")
    transformer, model, tokenizer = load_with_reference(
        write_transformer(tmp_path, family, tokenizer)
    )
    sentences = [s.tokens for s in padless.read(real_data / "wnut17/emerging.dev.conll")][:12]
    sentences.append(["Ünï", "東京", "🙂", "\u200b", "n't", "a b"])
    expected = torch.cat([reference_vectors(model, tokenizer, tokens) for tokens in sentences])
    torch.testing.assert_close(word_vectors(transformer, sentences), expected, atol=1e-4, rtol=0)


def copy_with_config(folder, copy, **changes):
    path = shutil.copytree(folder, copy) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return copy


def test_custom_code_and_kernels_in_a_model_folder_never_run(tiny_bert, tmp_path):
    own = {"auto_map": {"AutoModel": "own.Model", "AutoConfig": "own.Config"}}
    known = copy_with_config(
        tiny_bert, tmp_path / "known", **own, attn_implementation="absent/kernel"
    )
    unknown = copy_with_config(tiny_bert, tmp_path / "unknown", **own, model_type="own")
    for each in (known, unknown):
        (each / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    transformer = load_transformer(str(known), 2)
    stored = replace(transformer, config=json.loads((known / "config.json").read_text()))
    for each in (transformer, stored):
        assert_identical(
            word_vectors(each, TEXT[:2]), word_vectors(load_with_reference(tiny_bert)[0], TEXT[:2])
        )
    with pytest.raises(padless.ConfigError, match="built in"):
        load_transformer(str(unknown), None)
    assert not (tmp_path / "ran").exists()


def test_model_folders_that_would_give_wrong_vectors_are_rejected(tiny_bert, tmp_path):
    bare = shutil.copytree(tiny_bert, tmp_path / "a", ignore=shutil.ignore_patterns("tokenizer*"))
    partial = shutil.copytree(tiny_bert, tmp_path / "b") / "model.safetensors"
    weights = {name: w.clone() for name, w in load_file(partial).items() if "layer.1" not in name}
    save_file(weights, partial, {"format": "pt"})
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_bert)
    leaky = write_transformer(tmp_path / "c", "convbert", tokenizer)
    for each, cause in [
        (bare, "no tokenizer"),
        (partial.parent, "its weights lack encoder.layer.1"),
        (leaky, "depend on the batch"),
        (copy_with_config(tiny_bert, tmp_path / "d", is_encoder_decoder=True), "decoder"),
    ]:
        with pytest.raises(padless.ConfigError, match=cause):
            load_transformer(str(each), None)


def test_transformer_device_0_is_the_first_gpu_as_in_pytorch(monkeypatch):
    monkeypatch.setattr(frozen_cache, "check_device_works", lambda *arguments: None)
    fake_torch = SimpleNamespace(device=lambda n: torch.device("cuda:0" if n == 0 else n))
    monkeypatch.setattr(frozen_cache, "torch", fake_torch)
    assert frozen_cache.FrozenVectorCache(0).device == torch.device("cuda:0")


def test_an_invalid_or_unused_transformer_device_is_rejected():
    for device, cause in {"gpu0": "gpu0", "cpu": "no effect"}.items():
        with pytest.raises(padless.ConfigError, match=cause):
            padless.TaggingData(sample("val"), transformer_device=device).setup()
