"""The batch samplers: coverage, size limits, seeding, padding and balance between ranks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from padless import BucketSampler
from padless.data.sampler import RandomSampler

LENGTHS = np.random.default_rng(0).geometric(0.06, 3000)
SIZES = [{"max_tokens": 400}, {"max_sentences": 32}]


@settings(max_examples=200)
@given(
    st.sampled_from([BucketSampler, RandomSampler]),
    st.lists(st.integers(1, 30), min_size=1, max_size=60).map(np.array),
    st.none() | st.integers(1, 80),
    st.none() | st.integers(1, 9),
    st.integers(1, 4),
)
def test_each_epoch_has_every_sentence_once_in_batches_within_the_limits(
    kind, lengths, tokens, sentences, world
):
    ranks = [kind(lengths, tokens, sentences, 3, rank, world) for rank in range(world)]
    for epoch in range(3):
        ranks[0].set_epoch(epoch)  # the other ranks count the epochs themselves
        tokens_per_step, steps = ranks[0].tokens_per_step(), ranks[0].steps()
        for rank, sampler in enumerate(ranks):
            assert len(sampler) == len(steps)
            assert list(sampler) == [step[rank].tolist() or [lengths.argmin()] for step in steps]
        batches = [batch.tolist() for step in steps for batch in step]
        assert sorted(i for batch in batches for i in batch) == list(range(len(lengths)))
        for batch in filter(None, batches):
            assert len(batch) <= (sentences or len(lengths))
            assert len(batch) == 1 or len(batch) * lengths[batch].max() <= (tokens or np.inf)
        assert all(batches) or max(map(len, batches)) == 1
        assert tokens_per_step == [sum(lengths[b].sum() for b in step) for step in steps]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("kind", [BucketSampler, RandomSampler])
def test_batches_are_determined_by_seed_and_epoch_and_differ_between_them(kind, size):
    def batches(seed, epoch, start=0):
        sampler = kind(LENGTHS, seed=seed, **size)
        sampler.set_epoch(epoch, start)
        return list(sampler)

    assert batches(0, 1) == batches(0, 1)
    assert batches(0, 1, start=5) == batches(0, 1)[5:]
    for other in (batches(0, 2), batches(1, 1)):
        same = set(map(frozenset, other)) & set(map(frozenset, batches(0, 1)))
        assert len(same) < len(other) / 4


@pytest.mark.parametrize("size", SIZES)
def test_bucketed_batches_have_far_less_padding_than_random_batches(size):
    assert BucketSampler(LENGTHS, **size).padding_share() < 0.08
    assert RandomSampler(LENGTHS, **size).padding_share() > 0.5


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("kind", [BucketSampler, RandomSampler])
def test_ranks_get_batches_of_similar_cost(kind, size):
    steps = kind(LENGTHS, world_size=2, **size).steps()
    tokens = np.array([[LENGTHS[batch].sum() for batch in step] for step in steps])
    assert tokens.max(1).sum() < 1.15 * tokens.mean(1).sum()
