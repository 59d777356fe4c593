"""The disk cache of a frozen transformer's vectors."""

import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from filelock import FileLock
from helpers import assert_identical
from transformer_vectors import TEXT, corpus_of, load_with_reference, word_vectors

import padless
from padless.nn.subword_pooling import SubwordPooler
from padless.tagging.pretrained import frozen_cache, subwords
from padless.tagging.pretrained.frozen_cache import FrozenVectorCache
from padless.tagging.pretrained.frozen_uncached import UncachedVectors


@pytest.fixture
def tokens_per_call(tmp_path, monkeypatch):
    """Start with an empty cache, and record the token count of each call of a transformer."""
    monkeypatch.setenv("PADLESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(frozen_cache, "SUBWORDS_PER_PART", 300)
    counts, call = [], UncachedVectors.__call__

    def counting_call(*arguments):
        vectors = call(*arguments)
        counts.append(len(vectors))
        return vectors

    monkeypatch.setattr(UncachedVectors, "__call__", counting_call)
    return counts


def test_a_corpus_is_embedded_once_and_a_notice_gives_the_cache_size(
    tiny_bert, tokens_per_call, tmp_path, caplog
):
    transformer, corpus, order = (
        load_with_reference(tiny_bert)[0],
        corpus_of(TEXT),
        np.arange(50)[::-1],
    )
    stored = FrozenVectorCache().vectors("val", corpus, transformer)
    assert sum(tokens_per_call) == 584 and len(tokens_per_call) > 2
    assert "584 tokens of val, once. Their vectors take 0.02 MB" in caplog.text
    assert sum(part.nbytes for part in stored.parts) == 584 * 16 * 2
    if (maps := Path("/proc/self/maps")).exists():
        assert str(tmp_path / "cache") in maps.read_text()

    caplog.clear()
    is_odd = np.arange(50) % 2 > 0
    part = FrozenVectorCache().vectors("train", corpus.subset(is_odd), transformer)
    assert_identical(part(np.arange(25)), stored(np.flatnonzero(is_odd)))
    assert sum(tokens_per_call) == 584 and not caplog.text
    expected = word_vectors(transformer, TEXT[::-1])
    torch.testing.assert_close(stored(order).float(), expected, atol=2e-3, rtol=0)


def test_only_missing_or_damaged_parts_are_recomputed_unless_the_model_changes(
    tiny_bert, tokens_per_call, tmp_path
):
    transformer, corpus = load_with_reference(tiny_bert)[0], corpus_of(TEXT)
    expected = FrozenVectorCache().vectors("val", corpus, transformer)(np.arange(50)).clone()
    parts = len(tokens_per_call)
    gone, damaged, *_ = (tmp_path / "cache").glob("*.safetensors")
    gone.unlink()
    damaged.write_bytes(damaged.read_bytes()[:-40] + bytes(40))
    assert_identical(
        FrozenVectorCache().vectors("val", corpus, transformer)(np.arange(50)), expected
    )
    assert len(tokens_per_call) == parts + 2

    weights = {name: weight * 1.5 for name, weight in transformer.weights.items()}
    for change in ({"weights": weights}, {"layer_groups": 1}, {"window": 12}):
        tokens_per_call.clear()
        FrozenVectorCache().vectors("val", corpus, replace(transformer, **change))
        assert sum(tokens_per_call) == 584


def test_a_part_that_another_process_has_locked_is_left_until_last(
    tiny_bert, tokens_per_call, monkeypatch
):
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
    FrozenVectorCache().vectors("val", corpus_of(TEXT), load_with_reference(tiny_bert)[0])
    assert (
        asked[-1] == asked[0]
        and len(asked) == len(tokens_per_call) + 1
        and sum(tokens_per_call) == 584
    )


def test_a_full_disk_is_reported_before_the_transformer_runs(
    tiny_bert, tokens_per_call, monkeypatch
):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10_000))
    with pytest.raises(padless.PadlessError, match=r"take 0.02 MB.* 0.01 MB free"):
        FrozenVectorCache().vectors("val", corpus_of(TEXT), load_with_reference(tiny_bert)[0])
    assert not tokens_per_call


def test_batches_are_bucketed_by_subword_count(tiny_bert, tokens_per_call, monkeypatch):
    masks, forward = [], SubwordPooler.forward
    transformer = replace(load_with_reference(tiny_bert)[0])
    monkeypatch.setattr(subwords, "MAX_BATCH_SUBWORDS", 100)

    def recording_forward(self, windows, *arguments):
        masks.extend(window.mask for window in windows)
        return forward(self, windows, *arguments)

    monkeypatch.setattr(SubwordPooler, "forward", recording_forward)
    FrozenVectorCache().vectors("val", corpus_of(TEXT), transformer)
    assert sum(mask.sum() for mask in masks) / sum(mask.numel() for mask in masks) > 0.95
