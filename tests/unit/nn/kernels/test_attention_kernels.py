"""Each way of computing self-attention, against the formula on one sequence at a time.

`.ci/check-kernels` also runs these tests under sanitizers.
"""

import pytest
import torch
from helpers import assert_identical
from hypothesis import given
from hypothesis import strategies as st
from packed_layers import assert_same_values_and_gradients

from padless.nn.kernels import attention as c_kernel
from padless.nn.self_attention import attend_on_rectangle, self_attention

some_lengths = st.lists(
    st.integers(1, 9) | st.sampled_from([16, 32, 33, 70]), min_size=1, max_size=5
)
head_sizes = st.integers(1, 9) | st.sampled_from([16, 17, 32, 40])


def by_formula(qkv, lengths, is_causal, dropout_mask=None):
    """`dropout_mask` is `[tokens, heads, longest]`: each probability's factor."""
    outputs = []
    for rows in torch.arange(len(qkv)).split(lengths):
        queries, keys, values = qkv[rows].double().permute(1, 2, 0, 3)
        scores = queries @ keys.mT / qkv.shape[3] ** 0.5
        if is_causal:
            scores = scores.masked_fill(torch.ones_like(scores).triu(1).bool(), -torch.inf)
        probabilities = scores.softmax(2)
        if dropout_mask is not None:
            probabilities = probabilities * dropout_mask[rows, :, : len(rows)].transpose(0, 1)
        outputs.append((probabilities @ values).transpose(0, 1).flatten(1))
    return torch.cat(outputs).float()


def random_qkv(lengths, heads, head_size):
    torch.manual_seed(0)
    return torch.randn(sum(lengths), 3, heads, head_size, requires_grad=True)


@given(some_lengths, st.integers(1, 3), head_sizes, st.booleans(), st.sampled_from([1, 3]))
def test_values_and_gradients_match_the_formula(kernel, lengths, heads, size, is_causal, scale):
    qkv = random_qkv(lengths, heads, size)
    rows = torch.randperm(len(qkv))
    outputs = self_attention(qkv * scale, torch.tensor(lengths), 0.0, is_causal, rows)
    assert ("AttentionFunction" in outputs.grad_fn.name()) == bool(kernel)
    expected = by_formula(qkv[rows] * scale, lengths, is_causal)
    assert_same_values_and_gradients(outputs[rows], expected, [qkv])


@given(some_lengths, st.booleans())
def test_the_masked_rectangle_of_a_gpu_matches_the_formula(lengths, is_causal):
    qkv = random_qkv(lengths, 2, 3)
    outputs = attend_on_rectangle(qkv, torch.tensor(lengths), 0.0, is_causal)
    assert_same_values_and_gradients(outputs, by_formula(qkv, lengths, is_causal), [qkv])


def dropout_mask(lengths, heads, rate, seed):
    """Read the mask off the outputs, with equal probabilities and one-hot values."""
    qkv = torch.zeros(sum(lengths), 3, heads, max(lengths))
    qkv[:, 2] = torch.cat([torch.eye(length, max(lengths)) for length in lengths]).unsqueeze(1)
    torch.manual_seed(seed)
    outputs = self_attention(qkv, torch.tensor(lengths), rate, False).unflatten(1, (heads, -1))
    return (outputs > 0) / (1 - rate)


@pytest.mark.parametrize("is_causal", [False, True])
def test_dropout_uses_one_mask_in_both_passes(kernel, is_causal):
    lengths = [3, 37, 1, 9]
    qkv, mask = random_qkv(lengths, 2, 5), dropout_mask(lengths, 2, 0.25, seed=1)
    torch.manual_seed(1)
    outputs = self_attention(qkv, torch.tensor(lengths), 0.25, is_causal)
    assert_same_values_and_gradients(outputs, by_formula(qkv, lengths, is_causal, mask), [qkv])


def test_dropout_drops_its_share_independently(kernel):
    is_dropped, with_other_seed = (dropout_mask([64] * 4, 4, 0.25, seed) == 0 for seed in (1, 2))
    assert is_dropped.float().mean() == pytest.approx(0.25, abs=0.01)
    # Compare with the next query, head and key, and with the next sequence.
    neighbours = [*(is_dropped.roll(1, dim) for dim in range(3)), is_dropped.roll(64, 0)]
    for other in [with_other_seed, *neighbours]:
        assert (is_dropped & other).float().mean() == pytest.approx(0.25**2, abs=0.005)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_nan_stays_within_its_sequence_and_head(kernel, value):
    qkv, lengths = random_qkv([3, 4, 2], 2, 5).detach(), torch.tensor([3, 4, 2])
    qkv[4, 1:, 0] = value
    is_finite = self_attention(qkv, lengths, 0.0, False).isfinite()
    assert not is_finite[3:7, :5].any() and (~is_finite).sum() == 4 * 5


def test_huge_scores_do_not_overflow(kernel):
    qkv = random_qkv([9, 20], 2, 4) * 1e4
    outputs = self_attention(qkv, torch.tensor([9, 20]), 0.0, False)
    torch.testing.assert_close(outputs, by_formula(qkv, [9, 20], False))


def test_results_are_identical_on_any_number_of_threads(kernel, set_threads):
    if not kernel:
        pytest.skip("PyTorch's attention makes no such promise")
    lengths, results = torch.tensor([5, 1, 0, 40, 2]), []
    for threads in (1, 2, 3, 16):
        set_threads(threads)
        qkv = random_qkv(lengths.tolist(), 2, 6)
        outputs = self_attention(qkv, lengths, 0.1, False)
        results.append([outputs, *torch.autograd.grad(outputs.square().sum(), qkv)])
    assert_identical(results[1:], results[:-1])


@pytest.mark.parametrize("lengths", [[2, 2], [5, -2], [2**62] * 4 + [3]])
def test_lengths_that_do_not_fit_the_tokens_are_rejected_before_the_c_call(lengths):
    with pytest.raises(ValueError, match="don't add up to the 3 tokens"):
        c_kernel.attend(torch.zeros(3, 3, 1, 2), torch.tensor(lengths), None, 0.0, False)


@pytest.mark.parametrize("rows", [[0, 1, 3], [-1, 0, 1]])
def test_rows_outside_the_tokens_are_rejected_before_the_c_call(rows):
    with pytest.raises(IndexError, match="0 to 2"):
        c_kernel.attend(torch.zeros(3, 3, 1, 2), torch.tensor([3]), torch.tensor(rows), 0.0, False)
