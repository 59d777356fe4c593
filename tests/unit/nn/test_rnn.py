"""`padless.nn.LSTM` and `GRU` as drop-in replacements for PyTorch's.

The kernels behind the layer are tested in `kernels/test_rnn_kernels.py`.
"""

import copy
import inspect
import pickle

import pytest
import torch
from helpers import assert_identical
from rnns import (
    KINDS,
    assert_matches_reference,
    outputs_and_gradients,
    random_packed,
    rnn_pair,
)
from torch import nn
from torch.autograd.functional import jacobian
from torch.nn.utils import parametrizations, prune
from torch.nn.utils.rnn import PackedSequence
from torch.utils.checkpoint import checkpoint

import padless

pytestmark = pytest.mark.parametrize("kind", KINDS)


def test_signature_repr_and_initial_weights_match_pytorch(kind):
    ours, reference = getattr(padless.nn, kind), getattr(nn, kind)
    assert inspect.signature(ours) == inspect.signature(reference)
    made = []
    for layer_type in (ours, reference):
        torch.manual_seed(0)
        made.append(layer_type(3, 4, 2, bidirectional=True))
    assert isinstance(made[0], reference) and repr(made[0]) == repr(made[1])
    assert_identical(*(rnn.state_dict() for rnn in made))


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("layout", ["packed", "padded"])
@pytest.mark.parametrize(
    "options", [{"proj_size": 2}, {"dtype": torch.double}, {"dtype": torch.bfloat16}], ids=str
)
def test_projections_and_other_dtypes_give_exactly_the_pytorch_result(kind, options, layout):
    if "proj_size" in options and kind == "GRU":
        with pytest.raises(ValueError, match="only supported for LSTM"):
            padless.nn.GRU(3, 4, **options)
        return
    inputs = random_packed([3, 1, 2], 3) if layout == "packed" else torch.randn(3, 2, 3)
    assert_identical(
        *(outputs_and_gradients(rnn, inputs) for rnn in rnn_pair(kind, 3, 4, **options))
    )


def test_autocast_empty_batches_and_other_devices_fall_back_to_pytorch(kind):
    both, inputs = rnn_pair(kind, 3, 4), random_packed([3, 1, 2], 3)
    with torch.autocast("cpu", torch.bfloat16):
        assert_identical(*(rnn(inputs) for rnn in both))
    assert_identical(*(rnn(torch.zeros(3, 0, 3)) for rnn in both))
    assert both[0].to("meta")(torch.empty(5, 2, 3, device="meta"))[0].shape == (5, 2, 4)


class Model(nn.Module):
    def __init__(self, rnn):
        super().__init__()
        self.rnn = rnn

    def forward(self, inputs):
        return self.rnn(inputs)[0]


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
def test_a_traced_compiled_or_copied_model_works_on_new_input(kind, convert):
    ours, reference = map(Model, rnn_pair(kind, 3, 4, bidirectional=True))
    example, inputs = torch.randn(2, 5, 2, 3)
    torch.testing.assert_close(convert(ours, example)(inputs), reference(inputs))


@pytest.mark.filterwarnings("ignore")
def test_scripting_never_drops_the_forward_method_of_a_subclass(kind):
    class Scaled(getattr(padless.nn, kind)):
        def forward(self, inputs):
            return super().forward(5 * inputs)

    model = Model(Scaled(3, 4))
    with pytest.raises(RuntimeError):  # as for a subclass of PyTorch's layer
        torch.jit.script(model)
    assert type(model.rnn) is Scaled


@pytest.mark.filterwarnings("ignore")
def test_vectorized_backward_passes_match_pytorch(kind):
    def by_vmap(model):
        outputs = model(inputs)
        each = torch.vmap(
            lambda gradient: torch.autograd.grad(outputs, inputs, gradient, retain_graph=True)
        )
        return each(torch.stack([torch.ones_like(outputs), outputs.detach()]))

    inputs, both = torch.randn(3, 2, 3, requires_grad=True), list(map(Model, rnn_pair(kind, 3, 4)))
    torch.testing.assert_close(*(jacobian(model, inputs, vectorize=True) for model in both))
    torch.testing.assert_close(*map(by_vmap, both))


def test_torch_func_grad_matches_pytorch(kind):
    def gradient(rnn):
        def total(weights):
            return torch.func.functional_call(rnn, weights, (inputs,))[0].sum()

        return torch.func.grad(total)(dict(rnn.named_parameters()))

    inputs = torch.randn(5, 2, 3)
    torch.testing.assert_close(*map(gradient, rnn_pair(kind, 3, 4)))


@pytest.mark.parametrize(
    "change",
    [
        lambda rnn: prune.l1_unstructured(rnn, "weight_hh_l0", 0.5),
        lambda rnn: parametrizations.weight_norm(rnn, "weight_hh_l0"),
    ],
    ids=["prune", "weight_norm"],
)
def test_training_with_pruning_or_weight_norm_matches_pytorch(kind, change):
    results, inputs = [], random_packed([3, 1, 2], 3)
    for rnn in map(change, rnn_pair(kind, 3, 4)):
        optimizer = torch.optim.SGD(rnn.parameters(), 0.5)
        for _ in range(2):
            rnn(inputs)[0].data.sum().backward()
            optimizer.step()
        results.append(rnn(inputs)[0].data)
    torch.testing.assert_close(*results)


def test_gradients_match_with_frozen_weights_and_outputs_changed_in_place(kind):
    results, inputs = [], random_packed([3, 1, 2], 3)
    for rnn in rnn_pair(kind, 3, 4, bidirectional=True):
        rnn.weight_ih_l0.requires_grad_(False)
        rnn(inputs)[0].data.relu_().sum().backward()
        nn.utils.clip_grad_norm_(rnn.parameters(), 0.1)  # no two gradients may share memory
        results.append([weight.grad for weight in rnn.parameters()])
    torch.testing.assert_close(*results)


def test_the_default_dtype_does_not_matter(kind):
    ours, reference = rnn_pair(kind, 3, 4, bidirectional=True)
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
def test_bad_input_raises_the_same_error_as_pytorch(kind, inputs, state):
    if kind == "GRU" and state is not None:  # Swap the forms: now a tuple is the wrong one.
        state = state[0] if isinstance(state, tuple) else (state, state)
    errors = []
    for rnn in rnn_pair(kind, 3, 4):
        with pytest.raises((RuntimeError, ValueError, AssertionError, AttributeError)) as caught:
            rnn(inputs, state)
        errors.append(repr(caught.value))
    assert errors[0] == errors[1]


@pytest.mark.parametrize("sizes", [[2, 2], [1, 1], [1, 2], [4, -1], [3, 0], [2**62] * 4 + [3]])
def test_batch_sizes_that_do_not_fit_the_tokens_are_rejected(kind, sizes, kernel):
    with pytest.raises(ValueError, match="batch_sizes"):
        rnn_pair(kind, 3, 4)[0](PackedSequence(torch.zeros(3, 3), torch.tensor(sizes)))


@pytest.mark.gpu
def test_on_a_gpu_the_result_is_identical_to_pytorch(kind):
    inputs = random_packed([3, 1, 2], 3).to("cuda")
    assert_identical(*(rnn.cuda()(inputs) for rnn in rnn_pair(kind, 3, 4, bidirectional=True)))


def test_a_pickled_layer_names_its_class_by_the_released_path(kind):
    assert f"padless.nn.{kind.lower()}".encode() in pickle.dumps(rnn_pair(kind, 3, 4)[0])
