"""Tensors whose memory doesn't hold their values, in every kernel that passes addresses to C."""

import pytest
import torch
from helpers import ROOT
from rnns import forbid_reference_kernel, rnn_pair

import padless
from padless.nn.kernels.tensor_memory import KernelTensors


def negated_view(tensor):
    """Return a contiguous tensor of the same values, whose memory has the opposite signs."""
    return torch._neg_view(-tensor.detach())


def gradient_penalty(outputs, inputs):
    (gradient,) = torch.autograd.grad(outputs.abs().sum(), inputs, create_graph=True)
    gradient.square().sum().backward()


BACKWARD_PASSES = {
    "zero tensor": lambda outputs, inputs: outputs.sgn().sum().backward(),
    "gradient penalty": gradient_penalty,
    "negated view": lambda outputs, inputs: outputs.backward(negated_view(outputs)),
}


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("name", BACKWARD_PASSES)
@pytest.mark.parametrize("result", range(3), ids=["output", "h_n", "c_n"])
def test_the_lstm_takes_lazy_gradients(name, result):
    def gradients(lstm):
        torch.manual_seed(1)
        inputs = torch.randn(4, 3, 5, requires_grad=True)
        outputs, state = lstm(inputs)
        BACKWARD_PASSES[name]([outputs, *state][result], inputs)
        return [each.grad + torch.zeros(()) for each in (inputs, *lstm.parameters())]

    ours, reference = rnn_pair("LSTM", 5, 7, bidirectional=True)
    with forbid_reference_kernel():
        found = gradients(ours)
    torch.testing.assert_close(found, gradients(reference))


@pytest.mark.usefixtures("kernel")
def test_the_lstm_and_the_char_cnn_take_negated_views_as_weights_and_inputs():
    lstm, cnn = rnn_pair("LSTM", 5, 7)[0], padless.nn.CharCNN(9)
    inputs, state, characters = torch.randn(4, 3, 5), torch.randn(1, 3, 7), torch.tensor([[1, 2]])
    expected = lstm(inputs, (state, state)), cnn(characters, [2])
    for module in lstm, cnn.table, cnn.filters:
        for name, weight in module.named_parameters():
            setattr(module, name, torch.nn.Parameter(negated_view(weight)))
    found = lstm(negated_view(inputs), (negated_view(state),) * 2), cnn(characters, [2])
    torch.testing.assert_close(found, expected)


@pytest.mark.usefixtures("kernel")
def test_select_rows_takes_lazy_indices():
    dense = torch.arange(6).view(3, 2)
    zeros = torch._efficientzerotensor(2, dtype=torch.long)
    for index, rows in (negated_view(torch.tensor([2, 1])), [2, 1]), (zeros, [0, 0]):
        assert padless.select_rows(dense.to_sparse(), index).to_dense().equal(dense[rows])


def test_a_freed_tensor_and_a_subclass_are_rejected():
    class Subclass(torch.Tensor):
        pass

    whole = torch.ones(4)
    freed = whole[2:]
    whole.untyped_storage().resize_(0)  # as FSDP does with weights that aren't in use
    for tensor in freed, torch.ones(2).as_subclass(Subclass):
        with pytest.raises(ValueError, match="weight has no memory"):
            KernelTensors().address("weight", tensor, 2)


def test_no_other_file_of_the_toolkit_takes_a_tensors_address():
    files = (ROOT / "src/padless/nn").rglob("*.py")
    assert [file.name for file in files if "data_ptr" in file.read_text()] == ["tensor_memory.py"]
