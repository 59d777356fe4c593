"""`padless.nn.Conv1d` against PyTorch's convolution on one sequence at a time."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from packed_layers import assert_matches_one_at_a_time
from rnns import random_packed
from torch import nn
from torch.nn.utils import parametrizations, prune

import padless

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")
small = st.integers(1, 3)


@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=6),
    st.tuples(small, small, small),
    st.integers(1, 6),
    st.integers(1, 4),
    st.booleans(),
)
def test_each_sequence_gets_its_own_outputs_and_gradients(lengths, sizes, width, dilation, bias):
    torch.manual_seed(0)
    groups, inputs, outputs = sizes
    conv = padless.nn.Conv1d(
        groups * inputs, groups * outputs, width, 1, "same", dilation, groups, bias
    )
    assert_matches_one_at_a_time(conv, lengths, conv.in_channels)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 5, "padding": 4, "dilation": 2},
        {"kernel_size": 1},
        {"kernel_size": 1, "padding": "valid"},
        {"kernel_size": 3, "padding": 1, "dtype": torch.double},
        *(
            {"kernel_size": 4, "padding": "same", "padding_mode": mode}
            for mode in ("reflect", "replicate", "circular")
        ),
    ],
    ids=str,
)
def test_any_settings_that_keep_the_lengths_work(options):
    assert_matches_one_at_a_time(padless.nn.Conv1d(2, 3, **options), [3, 7, 3, 4], 2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kernel_size": 3}, "padding=0"),
        ({"kernel_size": 3, "padding": "valid"}, "padding='valid'"),
        ({"kernel_size": 3, "padding": 2}, "padding=2"),
        ({"kernel_size": 3, "padding": 1, "dilation": 2}, "padding=1"),
        ({"kernel_size": 2, "padding": 1}, "padding=1"),
        ({"kernel_size": 3, "padding": 1, "stride": 2}, "stride=2"),
    ],
)
def test_settings_that_change_the_lengths_are_refused_only_on_packed_input(options, cause):
    conv, reference = padless.nn.Conv1d(2, 3, **options), nn.Conv1d(2, 3, **options)
    with pytest.raises(ValueError, match=cause):
        conv(random_packed([5, 6], 2))
    reference.load_state_dict(conv.state_dict())
    inputs = torch.randn(4, 2, 6)
    assert conv(inputs).equal(reference(inputs))


def test_the_wrong_number_of_channels_is_refused():
    with pytest.raises(ValueError, match=r"must be \[tokens, 2\].* not \[3, 4\]"):
        padless.nn.Conv1d(2, 3, 1)(random_packed([1, 2], 4))


@pytest.mark.parametrize(
    "change",
    [parametrizations.weight_norm, lambda conv: prune.l1_unstructured(conv, "weight", 0.5)],
)
def test_weight_norm_and_pruning_take_effect(change):
    assert_matches_one_at_a_time(change(padless.nn.Conv1d(2, 3, 3, padding=1)), [3, 1, 4], 2)


def test_a_subclass_that_changes_the_convolution_takes_effect():
    class Standardized(padless.nn.Conv1d):
        def _conv_forward(self, inputs, weight, bias):
            return super()._conv_forward(inputs, weight / weight.std(), bias)

    assert_matches_one_at_a_time(Standardized(2, 3, 3, padding=1), [3, 1, 4], 2)


def test_nan_reaches_only_the_windows_that_hold_it():
    sequences = [torch.ones(4, 1), torch.ones(4, 1)]
    sequences[0][3] = torch.nan
    packed = padless.nn.Conv1d(1, 1, 3, padding=1)(nn.utils.rnn.pack_sequence(sequences))
    is_nan = torch.cat(nn.utils.rnn.unpack_sequence(packed)).isnan()
    assert is_nan.flatten().tolist() == [False, False, True, True] + [False] * 4


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_autocast_gives_bf16_close_to_fp32(groups):
    conv, inputs = padless.nn.Conv1d(4, 4, 3, padding=1, groups=groups), random_packed([2, 5], 4)
    with torch.autocast("cpu", torch.bfloat16):
        outputs = conv(inputs).data
    assert outputs.dtype == torch.bfloat16
    torch.testing.assert_close(outputs.float(), conv(inputs).data, atol=0.05, rtol=0)
