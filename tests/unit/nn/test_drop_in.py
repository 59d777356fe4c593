"""PyTorch's tools work on `Conv1d` and `TransformerEncoder`. `test_rnn.py` has the RNNs' tests."""

import copy
import pickle

import pytest
import torch
from packed_layers import encoder_pair
from rnns import random_packed
from torch import nn
from torch.nn.utils.rnn import PackedSequence

import padless

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.parametrize(
        "make_layer",
        [lambda: padless.nn.Conv1d(4, 4, 3, padding=1), lambda: encoder_pair(4, 2)[0]],
        ids=["conv", "attention"],
    ),
]


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(torch.jit.trace, id="trace"),
        pytest.param(lambda model, x: torch.jit.script(model), id="script"),
        pytest.param(lambda model, x: torch.fx.symbolic_trace(model), id="fx"),
        pytest.param(lambda model, x: torch.export.export(model, (x,)).module(), id="export"),
        pytest.param(lambda model, x: pickle.loads(pickle.dumps(model)), id="pickle"),
    ],
)
def test_a_traced_or_copied_model_works_on_a_new_padded_tensor(make_layer, convert):
    model, (example, inputs) = nn.Sequential(make_layer()), torch.randn(2, 3, 4, 4)
    torch.testing.assert_close(convert(copy.deepcopy(model), example)(inputs), model(inputs))


def test_a_compiled_layer_takes_packed_input_of_any_lengths(make_layer):
    layer = make_layer()
    compiled = torch.compile(layer, backend="eager")
    for lengths in ([3, 1, 2], [4, 4]):
        inputs = random_packed(lengths, 4)
        torch.testing.assert_close(compiled(inputs).data, layer(inputs).data)


@pytest.mark.parametrize("sizes", [[2, 2], [1, 2], [3, 0]])
def test_batch_sizes_that_do_not_fit_the_tokens_are_rejected(make_layer, sizes):
    with pytest.raises(ValueError, match="batch_sizes"):
        make_layer()(PackedSequence(torch.zeros(3, 4), torch.tensor(sizes)))


@pytest.mark.gpu
def test_on_a_gpu_packed_input_gives_the_result_of_the_cpu(make_layer):
    layer, inputs = make_layer(), random_packed([3, 1, 2], 4)
    expected = layer(inputs).data
    outputs = layer.cuda()(inputs.to("cuda")).data
    torch.testing.assert_close(outputs.cpu(), expected, atol=5e-3, rtol=5e-3)  # TF32 rounds more.
