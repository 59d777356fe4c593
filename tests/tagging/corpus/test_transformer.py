"""A transformer's vectors, against the library's own for one sentence at a time."""

import json
import shutil
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from filelock import FileLock
from helpers import assert_identical, refusal
from hypothesis import example, given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from taggers import TINY, sample
from tiny_transformers import FAMILIES, WINDOW, write_transformer

import padless
from padless.nn.subword_pooling import SubwordPooler
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.pretrained import frozen_cache, subwords
from padless.tagging.pretrained.frozen_cache import FrozenVectorCache
from padless.tagging.pretrained.frozen_uncached import UncachedVectors
from padless.tagging.pretrained.subwords import Subwords, sliding_windows
from padless.tagging.pretrained.transformer import load_transformer

transformers = pytest.importorskip("transformers")
CPU = torch.device("cpu")
TEXT = [sentence.tokens for sentence in sample("val")]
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


@cache
def opened(folder):
    """Ours, and the library's model and tokenizer."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, add_prefix_space=True)
    model = transformers.AutoModel.from_pretrained(folder)
    return load_transformer(str(folder), 2), model, tokenizer


def corpus_of(sentences):
    return Corpus.from_sentences(padless.Sentence(s, ["X"] * len(s)) for s in sentences)


def vectors(transformer, sentences):
    live = UncachedVectors(Subwords(corpus_of(sentences), transformer), transformer.reader(CPU))
    return live(np.arange(len(sentences)))


def reference(model, tokenizer, tokens):
    """Each subword is read in the window whose middle is nearest, with no padding."""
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
def test_values_and_gradients_are_those_of_each_sentence_alone(folder, sentences):
    transformer, model, tokenizer = opened(folder)
    expected = torch.cat([reference(model, tokenizer, tokens) for tokens in sentences])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subwords, "RECTANGLE", 4 * WINDOW)
        windows = Subwords(corpus_of(sentences), transformer).windows(np.arange(len(sentences)))
    reader = transformer.trainable().eval()
    found = reader(windows, len(expected))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(vectors(transformer, sentences), expected, atol=1e-4, rtol=0)

    ours, theirs = dict(reader.model.named_parameters()), dict(model.named_parameters())
    slope = torch.randn(found.shape, generator=torch.Generator().manual_seed(0))
    gradients = torch.autograd.grad(found, [*ours.values()], slope)  # so none is unused
    wanted = torch.autograd.grad(expected, [theirs[name] for name in ours], slope)
    for gradient, other in zip(gradients, wanted, strict=True):
        torch.testing.assert_close(gradient, other, atol=1e-4 * (1 + other.abs().max()), rtol=0)


@given(st.integers(0, 9), st.integers(1, 200), st.integers(1, 30))
def test_each_subword_counts_once_with_context_on_both_sides(start, length, room):
    end, found = start + length, list(sliding_windows(start, start + length, room))
    assert [n for row in found for n in range(row.first, row.last)] == [*range(start, end)]
    for row in found:
        assert row.end - row.start == min(room, length)
        assert row.first == start or row.first - row.start >= room // 4
        assert row.last == end or row.end - row.last >= room // 4


def test_the_window_is_all_that_the_model_has(folder):
    assert opened(folder)[0].window == WINDOW


def test_odd_words_get_vectors_and_marks_stay_text(tiny_bert):
    transformer, _, tokenizer = opened(tiny_bert)
    assert tokenizer.tokenize("\u200b") == []
    assert transformer.pieces(["\u200b", ""]).values.tolist() == [tokenizer.unk_token_id] * 2
    assert tokenizer.sep_token_id not in transformer.pieces(["[SEP]"]).values
    found = vectors(transformer, [["", "\ud800", "\u200b"]])
    assert found.isfinite().all() and found.abs().amax(1).min() > 0


@pytest.mark.parametrize("family", FAMILIES)
def test_the_published_tokenizers(family, real_data, tmp_path):
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(PUBLISHED[family])
    except OSError:
        pytest.skip("huggingface.co can't be reached")
    transformer, model, tokenizer = opened(write_transformer(tmp_path, family, tokenizer))
    sentences = [s.tokens for s in padless.read(real_data / "wnut17/emerging.dev.conll")][:12]
    sentences.append(["Ünï", "東京", "🙂", "\u200b", "n't", "a b"])
    expected = torch.cat([reference(model, tokenizer, tokens) for tokens in sentences])
    torch.testing.assert_close(vectors(transformer, sentences), expected, atol=1e-4, rtol=0)


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """An empty cache, and the tokens of each run of a transformer."""
    monkeypatch.setenv("PADLESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(frozen_cache, "PART", 300)
    counts, call = [], UncachedVectors.__call__
    monkeypatch.setattr(
        UncachedVectors, "__call__", lambda *a: counts.append(len(v := call(*a))) or v
    )
    return counts


def test_a_corpus_is_read_once_and_the_notice_has_its_size(tiny_bert, runs, tmp_path, caplog):
    transformer, corpus, order = opened(tiny_bert)[0], corpus_of(TEXT), np.arange(50)[::-1]
    stored = FrozenVectorCache().vectors("val", corpus, transformer)
    assert sum(runs) == 584 and len(runs) > 2
    assert "584 tokens of val, once. Their vectors take 0.02 MB" in caplog.text
    assert sum(part.nbytes for part in stored.parts) == 584 * 16 * 2
    if (maps := Path("/proc/self/maps")).exists():
        assert str(tmp_path / "cache") in maps.read_text()

    caplog.clear()
    is_odd = np.arange(50) % 2 > 0
    part = FrozenVectorCache().vectors("train", corpus.subset(is_odd), transformer)
    assert_identical(part(np.arange(25)), stored(np.flatnonzero(is_odd)))
    assert sum(runs) == 584 and not caplog.text
    expected = vectors(transformer, TEXT[::-1])
    torch.testing.assert_close(stored(order).float(), expected, atol=2e-3, rtol=0)


def test_only_what_is_missing_damaged_or_another_models_is_read(tiny_bert, runs, tmp_path):
    transformer, corpus = opened(tiny_bert)[0], corpus_of(TEXT)
    expected = FrozenVectorCache().vectors("val", corpus, transformer)(np.arange(50)).clone()
    parts, (gone, damaged, *_) = len(runs), (tmp_path / "cache").glob("*.safetensors")
    gone.unlink()
    damaged.write_bytes(damaged.read_bytes()[:-40] + bytes(40))
    assert_identical(
        FrozenVectorCache().vectors("val", corpus, transformer)(np.arange(50)), expected
    )
    assert len(runs) == parts + 2

    weights = {name: weight * 1.5 for name, weight in transformer.weights.items()}
    for change in ({"weights": weights}, {"layer_groups": 1}, {"window": 12}):
        runs.clear()
        FrozenVectorCache().vectors("val", corpus, replace(transformer, **change))
        assert sum(runs) == 584


def test_a_part_that_another_process_is_on_is_left_until_last(tiny_bert, runs, monkeypatch):
    asked, cached_at, locks = [], frozen_cache.cached_at, []

    def spy(path, build, wait):
        asked.append(path)
        if len(asked) == 1:
            path.parent.mkdir()
            locks.append(FileLock(path.with_suffix(".lock")))
            locks[0].acquire()
        elif wait:
            locks[0].release()
        return cached_at(path, build, wait)

    monkeypatch.setattr(frozen_cache, "cached_at", spy)
    FrozenVectorCache().vectors("val", corpus_of(TEXT), opened(tiny_bert)[0])
    assert asked[-1] == asked[0] and len(asked) == len(runs) + 1 and sum(runs) == 584


def test_a_full_disk_is_found_before_any_work(tiny_bert, runs, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10_000))
    with pytest.raises(padless.PadlessError, match=r"take 0.02 MB.* 0.01 MB free"):
        FrozenVectorCache().vectors("val", corpus_of(TEXT), opened(tiny_bert)[0])
    assert not runs


def test_batches_are_bucketed_by_subwords(tiny_bert, runs, monkeypatch):
    masks, forward = [], SubwordPooler.forward
    transformer = replace(opened(tiny_bert)[0])
    monkeypatch.setattr(subwords, "RECTANGLE", 100)
    monkeypatch.setattr(
        SubwordPooler, "forward", lambda *a: masks.extend(w.mask for w in a[1]) or forward(*a)
    )
    FrozenVectorCache().vectors("val", corpus_of(TEXT), transformer)
    assert sum(mask.sum() for mask in masks) / sum(mask.numel() for mask in masks) > 0.95


def edited(folder, copy, **changes):
    path = shutil.copytree(folder, copy) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return copy


def test_a_folders_own_code_and_kernels_never_run(tiny_bert, tmp_path):
    own = {"auto_map": {"AutoModel": "own.Model", "AutoConfig": "own.Config"}}
    known = edited(tiny_bert, tmp_path / "known", **own, attn_implementation="absent/kernel")
    unknown = edited(tiny_bert, tmp_path / "unknown", **own, model_type="own")
    for each in (known, unknown):
        (each / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    transformer = load_transformer(str(known), 2)
    stored = replace(transformer, config=json.loads((known / "config.json").read_text()))
    for each in (transformer, stored):
        assert_identical(vectors(each, TEXT[:2]), vectors(opened(tiny_bert)[0], TEXT[:2]))
    with pytest.raises(padless.ConfigError, match="built in"):
        load_transformer(str(unknown), None)
    assert not (tmp_path / "ran").exists()


def test_folders_that_would_give_wrong_vectors_are_refused(tiny_bert, tmp_path):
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
        (edited(tiny_bert, tmp_path / "d", is_encoder_decoder=True), "decoder"),
    ]:
        with pytest.raises(padless.ConfigError, match=cause):
            load_transformer(str(each), None)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["transformer.model=EMPTY"], "must be a folder, or a name"),
        (["transformer=bert"], "Did you mean transformer.model=bert?"),
        (["transformer.model=BERT", "transformer.lr=1e-5", "callbacks=swa"], "[0.001,1e-05]"),
        (["transformer.lr=1e-5"], "transformer.lr needs transformer.model"),
        (["transformer.model=BERT", "transformer.lr=0"], "transformer.lr must be"),
        (["transformer.model=BERT", "transformer.layer_groups=4"], "the model's 3 layers"),
        (["model.inputs.transformer_size=8"], "no effect without transformer.model"),
        (["transformer.model=BERT", "model.inputs.column_size=8"], "data.feature_columns"),
    ],
)
def test_refusals(overrides, cause, tiny_bert, tmp_path):
    given = [o.replace("EMPTY", str(tmp_path)).replace("BERT", str(tiny_bert)) for o in overrides]
    assert cause in refusal("train", *TINY, *given, f"hydra.run.dir={tmp_path}/run")


def test_a_device_is_usable_and_used():
    for device, cause in {"gpu0": "gpu0", "cpu": "no effect"}.items():
        with pytest.raises(padless.ConfigError, match=cause):
            padless.TaggingData(sample("val"), transformer_device=device).setup()


def test_without_the_extra(tiny_bert, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    message = refusal("train", *TINY, f"transformer.model={tiny_bert}", f"hydra.run.dir={tmp_path}")
    assert 'pip install ".[transformers]"' in message
