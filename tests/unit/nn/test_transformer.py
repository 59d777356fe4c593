"""`padless.nn.TransformerEncoder` against PyTorch's. `kernels/` tests the attention by itself."""

import pytest
import torch
import torch.nn.functional as F
from helpers import assert_identical
from hypothesis import given
from hypothesis import strategies as st
from packed_layers import assert_matches_one_at_a_time, encoder_pair
from rnns import random_packed
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_calls import RecordTorchCalls

from padless.nn.kernels import library


@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=6),
    st.sampled_from([(4, 1), (6, 2), (12, 3)]),
    st.fixed_dictionaries(
        {
            "num_layers": st.integers(1, 2),
            "activation": st.sampled_from(["gelu", F.silu, nn.PReLU()]),
        }
        | dict.fromkeys(["norm_first", "batch_first", "bias", "final_norm"], st.booleans())
    ),
    st.booleans(),
)
def test_each_sequence_gets_its_own_outputs_and_gradients(kernel, lengths, sizes, options, causal):
    encoder, _ = encoder_pair(*sizes, **options)
    assert_matches_one_at_a_time(encoder, lengths, sizes[0], is_causal=causal)


def test_linear_layers_and_norms_see_each_real_token_once():
    encoder, _ = encoder_pair(4, 2, final_norm=True)
    with RecordTorchCalls() as calls:
        encoder(random_packed([5, 1, 2], 4))
    rows = [
        len(arguments[0]) for name in ("linear", "layer_norm") for arguments, _ in calls.to(name)
    ]
    assert rows == [8] * (8 + 5)


def test_a_padded_tensor_gives_exactly_the_result_of_pytorch():
    inputs, is_padding = torch.randn(2, 3, 4), torch.tensor([[0, 0, 1], [0, 0, 0]]).bool()
    both = encoder_pair(4, 2)
    assert_identical(*(encoder(inputs, src_key_padding_mask=is_padding) for encoder in both))
    assert repr(both[0]) == repr(both[1])


def test_float64_matches_pytorch():
    assert_matches_one_at_a_time(encoder_pair(4, 2)[0].double(), [2, 5, 2], 4)


def test_autocast_stays_close_to_fp32():
    encoder, inputs = encoder_pair(8, 2)[0], random_packed([2, 5, 2], 8)
    with torch.autocast("cpu", torch.bfloat16), RecordTorchCalls() as calls:
        outputs = encoder(inputs).data
    assert bool(calls.to("scaled_dot_product_attention")) == (not library.instruction_set)
    outputs.sum().backward()
    torch.testing.assert_close(outputs.float(), encoder(inputs).data, atol=0.1, rtol=0)


class Doubled(nn.TransformerEncoderLayer):
    def _sa_block(self, *arguments, **options):
        return 2 * super()._sa_block(*arguments, **options)


def use_subclass(encoder):
    encoder.layers[1] = Doubled(4, 2, 6, dropout=0.0, batch_first=True)


def add_hook(encoder):
    encoder.layers[0].self_attn.register_forward_hook(lambda _, inputs, out: (-out[0], out[1]))


def replace_forward(encoder):
    forward = encoder.layers[0].forward
    encoder.layers[0].forward = lambda *arguments, **options: -forward(*arguments, **options)


def use_extra_keys(encoder):
    encoder.layers[0].self_attn = nn.MultiheadAttention(4, 2, add_bias_kv=True, batch_first=True)


@pytest.mark.parametrize("change", [use_subclass, add_hook, replace_forward, use_extra_keys])
@pytest.mark.parametrize("is_causal", [False, True])
def test_a_changed_layer_runs_its_own_code(change, is_causal):
    encoder, _ = encoder_pair(4, 2)
    change(encoder)
    assert_matches_one_at_a_time(encoder, [2, 5, 2], 4, is_causal=is_causal)


@pytest.mark.parametrize("part", ["dropout", "dropout1", "dropout2", "self_attn"])
def test_each_dropout_is_seeded_and_acts_only_in_training(kernel, part):
    encoder, inputs = encoder_pair(4, 2, num_layers=1)[0], random_packed([5, 9], 4)
    without_dropout = encoder(inputs).data
    setattr(getattr(encoder.layers[0], part), "dropout" if part == "self_attn" else "p", 0.5)
    results = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        results.append(encoder(inputs).data)
    assert results[0].equal(results[1]) and not results[0].allclose(results[2])
    assert encoder.eval()(inputs).data.equal(without_dropout)


def test_masks_are_refused_unless_they_come_with_is_causal():
    encoder, inputs = encoder_pair(4, 2)[0], random_packed([2, 3], 4)
    mask = nn.Transformer.generate_square_subsequent_mask(3)
    assert_identical(encoder(inputs, mask, is_causal=True), encoder(inputs, is_causal=True))
    with pytest.raises(ValueError, match="pass is_causal=True"):
        encoder(inputs, mask)
    with pytest.raises(ValueError, match="any other mask"):
        encoder(inputs, ~torch.eye(3).bool(), is_causal=True)
    with pytest.raises(ValueError, match="leave out src_key_padding_mask"):
        encoder(inputs, src_key_padding_mask=mask[:2])


def test_second_order_gradients_need_the_math_backend_as_in_pytorch():
    def penalty_gradient(run):
        (gradient,) = torch.autograd.grad(run().square().sum(), tokens, create_graph=True)
        return torch.autograd.grad(gradient.square().sum(), tokens)

    encoder, tokens = encoder_pair(4, 2, norm_first=True)[0], torch.randn(3, 4, requires_grad=True)
    packed = nn.utils.rnn.pack_sequence([tokens.detach()])._replace(data=tokens)
    with sdpa_kernel(SDPBackend.MATH):
        results = map(penalty_gradient, [lambda: encoder(packed).data, lambda: encoder(tokens)])
        torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    with pytest.raises(RuntimeError, match="MATH" if library.instruction_set else "derivative"):
        penalty_gradient(lambda: encoder(packed).data)
