"""`pool` and `positions`, against the same operation on one sequence at a time."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from packed_layers import assert_same_values_and_gradients
from rnns import random_packed
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

import padless

some_lengths = st.lists(st.integers(1, 6), min_size=1, max_size=6)
REFERENCES = {
    "mean": lambda sequence: sequence.mean(0),
    "max": lambda sequence: sequence.amax(0),
    "sum": lambda sequence: sequence.sum(0),
    "last": lambda sequence: sequence[-1],
}


@pytest.mark.parametrize("mode", REFERENCES)
@given(some_lengths, st.sampled_from([(), (3,), (2, 3)]), st.booleans())
def test_pool_matches_each_sequence_in_values_and_gradients(mode, lengths, shape, is_sorted):
    torch.manual_seed(0)
    lengths = sorted(lengths, reverse=True) if is_sorted else lengths
    # Rounding makes ties for the maximum, also at zero.
    sequences = [torch.randn(length, *shape).round().requires_grad_() for length in lengths]
    pooled = padless.nn.pool(pack_sequence(sequences, enforce_sorted=is_sorted), mode)
    expected = torch.stack([REFERENCES[mode](sequence) for sequence in sequences])
    assert_same_values_and_gradients(pooled, expected, sequences)


def test_the_last_outputs_are_in_the_order_of_h_n():
    outputs, h_n = padless.nn.GRU(2, 3)(random_packed([2, 4, 1, 4], 2))
    assert padless.nn.pool(outputs, "last").equal(h_n[0])


@pytest.mark.parametrize(
    ("values", "mode", "expected"),
    [
        (torch.ones(1000, dtype=torch.bfloat16), "mean", torch.tensor(1, dtype=torch.bfloat16)),
        (torch.full([3], 200, dtype=torch.uint8), "sum", torch.tensor(600)),
        (torch.tensor([-3, -2]), "max", torch.tensor(-2)),
        (torch.tensor([1, 2]), "mean", torch.tensor(1.5)),
    ],
)
def test_narrow_and_integer_dtypes_lose_nothing(values, mode, expected):
    torch.testing.assert_close(padless.nn.pool(pack_sequence([values]), mode)[0], expected)


@given(some_lengths)
def test_positions_count_from_zero_in_each_sequence(lengths):
    found = unpack_sequence(padless.nn.positions(random_packed(lengths, 2)))
    assert [each.tolist() for each in found] == [list(range(length)) for length in lengths]


def test_an_unknown_mode_or_a_plain_tensor_is_refused():
    with pytest.raises(ValueError, match="mean, max, sum, last, not 'first'"):
        padless.nn.pool(random_packed([2], 2), "first")
    with pytest.raises(TypeError, match="takes a PackedSequence, not a Tensor"):
        padless.nn.positions(torch.ones(2, 2))
