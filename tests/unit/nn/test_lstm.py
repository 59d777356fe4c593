"""`padless.nn.LSTM` as a drop-in replacement for `nn.LSTM`.

The kernels behind the layer are tested in `kernels/test_lstm_kernels.py`.
"""

import copy
import inspect
import pickle

import pytest
import torch
from helpers import assert_identical
from lstms import assert_matches_reference, lstm_pair, outputs_and_gradients, random_packed
from torch import nn
from torch.autograd.functional import jacobian
from torch.nn.utils import parametrizations, prune
from torch.nn.utils.rnn import PackedSequence
from torch.utils.checkpoint import checkpoint

import padless


def test_signature_repr_and_initial_weights_match_nn_lstm():
    assert inspect.signature(padless.nn.LSTM) == inspect.signature(nn.LSTM)
    made = []
    for kind in (padless.nn.LSTM, nn.LSTM):
        torch.manual_seed(0)
        made.append(kind(3, 4, 2, bidirectional=True))
    assert isinstance(made[0], nn.LSTM) and repr(made[0]) == repr(made[1])
    assert_identical(*(lstm.state_dict() for lstm in made))


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("layout", ["packed", "padded"])
@pytest.mark.parametrize(
    "options", [{"proj_size": 2}, {"dtype": torch.double}, {"dtype": torch.bfloat16}], ids=str
)
def test_projections_and_other_dtypes_give_exactly_the_nn_lstm_result(options, layout):
    inputs = random_packed([3, 1, 2], 3) if layout == "packed" else torch.randn(3, 2, 3)
    assert_identical(*(outputs_and_gradients(lstm, inputs) for lstm in lstm_pair(3, 4, **options)))


def test_autocast_empty_batches_and_other_devices_fall_back_to_nn_lstm():
    both, inputs = lstm_pair(3, 4), random_packed([3, 1, 2], 3)
    with torch.autocast("cpu", torch.bfloat16):
        assert_identical(*(lstm(inputs) for lstm in both))
    assert_identical(*(lstm(torch.zeros(3, 0, 3)) for lstm in both))
    assert both[0].to("meta")(torch.empty(5, 2, 3, device="meta"))[0].shape == (5, 2, 4)


class Model(nn.Module):
    def __init__(self, lstm):
        super().__init__()
        self.lstm = lstm

    def forward(self, inputs):
        return self.lstm(inputs)[0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda model, x: torch.jit.trace(model, x), id="trace"),
        pytest.param(lambda model, x: torch.jit.script(model), id="script"),
        pytest.param(lambda model, x: torch.fx.symbolic_trace(model), id="fx"),
        pytest.param(
            lambda model, x: torch.export.export(model, (x,), strict=False).module(), id="export"
        ),
        pytest.param(lambda model, x: torch.compile(model, backend="aot_eager"), id="compile"),
        pytest.param(lambda model, x: pickle.loads(pickle.dumps(model)), id="pickle"),
        pytest.param(lambda model, x: copy.deepcopy(model), id="deepcopy"),
        pytest.param(lambda model, x: lambda x: checkpoint(model, x), id="checkpoint"),
    ],
)
def test_a_traced_compiled_or_copied_model_works_on_new_input(convert):
    ours, reference = map(Model, lstm_pair(3, 4, bidirectional=True))
    example, inputs = torch.randn(2, 5, 2, 3)
    torch.testing.assert_close(convert(ours, example)(inputs), reference(inputs))


@pytest.mark.filterwarnings("ignore")
def test_scripting_never_drops_the_forward_method_of_a_subclass():
    class Scaled(padless.nn.LSTM):
        def forward(self, inputs):
            return super().forward(5 * inputs)

    model = Model(Scaled(3, 4))
    with pytest.raises(RuntimeError):  # as for a subclass of nn.LSTM
        torch.jit.script(model)
    assert type(model.lstm) is Scaled


@pytest.mark.filterwarnings("ignore")
def test_vectorized_backward_passes_match_nn_lstm():
    def by_vmap(model):
        outputs = model(inputs)
        each = torch.vmap(
            lambda gradient: torch.autograd.grad(outputs, inputs, gradient, retain_graph=True)
        )
        return each(torch.stack([torch.ones_like(outputs), outputs.detach()]))

    inputs, both = torch.randn(3, 2, 3, requires_grad=True), list(map(Model, lstm_pair(3, 4)))
    torch.testing.assert_close(*(jacobian(model, inputs, vectorize=True) for model in both))
    torch.testing.assert_close(*map(by_vmap, both))


def test_torch_func_grad_matches_nn_lstm():
    def gradient(lstm):
        def total(weights):
            return torch.func.functional_call(lstm, weights, (inputs,))[0].sum()

        return torch.func.grad(total)(dict(lstm.named_parameters()))

    inputs = torch.randn(5, 2, 3)
    torch.testing.assert_close(*map(gradient, lstm_pair(3, 4)))


@pytest.mark.parametrize(
    "change",
    [
        lambda lstm: prune.l1_unstructured(lstm, "weight_hh_l0", 0.5),
        lambda lstm: parametrizations.weight_norm(lstm, "weight_hh_l0"),
    ],
    ids=["prune", "weight_norm"],
)
def test_training_with_pruning_or_weight_norm_matches_nn_lstm(change):
    results, inputs = [], random_packed([3, 1, 2], 3)
    for lstm in map(change, lstm_pair(3, 4)):
        optimizer = torch.optim.SGD(lstm.parameters(), 0.5)
        for _ in range(2):
            lstm(inputs)[0].data.sum().backward()
            optimizer.step()
        results.append(lstm(inputs)[0].data)
    torch.testing.assert_close(*results)


def test_gradients_match_with_frozen_weights_and_outputs_changed_in_place():
    results, inputs = [], random_packed([3, 1, 2], 3)
    for lstm in lstm_pair(3, 4, bidirectional=True):
        lstm.weight_ih_l0.requires_grad_(False)
        lstm(inputs)[0].data.relu_().sum().backward()
        nn.utils.clip_grad_norm_(lstm.parameters(), 0.1)  # no two gradients may share memory
        results.append([weight.grad for weight in lstm.parameters()])
    torch.testing.assert_close(*results)


def test_the_default_dtype_does_not_matter():
    ours, reference = lstm_pair(3, 4, bidirectional=True)
    inputs = random_packed([3, 1, 2], 3)
    torch.set_default_dtype(torch.double)
    try:
        assert_matches_reference(ours, reference, inputs)
    finally:
        torch.set_default_dtype(torch.float)


@pytest.mark.parametrize(
    ("inputs", "state"),
    [
        (torch.zeros(5, 2, 9), None),
        (torch.zeros(5), None),
        (torch.zeros(0, 2, 3), None),
        (torch.zeros(5, 2, 3).double(), None),
        (torch.zeros(5, 2, 3), (torch.zeros(1, 3, 4),) * 2),
        (torch.zeros(5, 2, 3), (torch.zeros(1, 4),) * 2),
        (torch.zeros(5, 3), (torch.zeros(1, 1, 4),) * 2),
        (torch.zeros(5, 2, 3), torch.zeros(2, 2, 4)),
        (random_packed([2, 1], 9), None),
    ],
)
def test_bad_input_raises_the_same_error_as_nn_lstm(inputs, state):
    errors = []
    for lstm in lstm_pair(3, 4):
        with pytest.raises((RuntimeError, ValueError, AssertionError)) as caught:
            lstm(inputs, state)
        errors.append(repr(caught.value))
    assert errors[0] == errors[1]


@pytest.mark.parametrize("sizes", [[2, 2], [1, 1], [1, 2], [4, -1], [3, 0], [2**62] * 4 + [3]])
def test_batch_sizes_that_do_not_fit_the_tokens_are_rejected(sizes, kernel):
    with pytest.raises(ValueError, match="batch_sizes"):
        lstm_pair(3, 4)[0](PackedSequence(torch.zeros(3, 3), torch.tensor(sizes)))


@pytest.mark.gpu
def test_on_a_gpu_the_result_is_identical_to_nn_lstm():
    inputs = random_packed([3, 1, 2], 3).to("cuda")
    assert_identical(*(lstm.cuda()(inputs) for lstm in lstm_pair(3, 4, bidirectional=True)))
