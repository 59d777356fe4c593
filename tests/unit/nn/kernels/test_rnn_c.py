"""The calls into the C kernel of the RNNs: argument checks and thread counts."""

import pytest
import torch
from helpers import assert_identical
from rnns import KINDS, outputs_and_gradients, random_packed, rnn_pair

from padless.nn.kernels import library, rnn_c
from padless.nn.kernels.layout import Layout
from padless.nn.kernels.rnn_autograd import rnn_layer
from padless.nn.kernels.rnn_cells import CELLS

pytestmark = pytest.mark.parametrize("kind", KINDS)
needs_library = pytest.mark.skipif(not library.instruction_set, reason="the kernels aren't built")
SIZES, ROWS = torch.tensor([2, 1]), torch.arange(3)


@needs_library
@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        (Layout(SIZES, ROWS + 1), "reads a row outside"),
        (Layout(SIZES, ROWS - 1), "reads a row outside"),
        (Layout(SIZES, ROWS, ROWS + 1), "writes a row outside"),
        (Layout(SIZES, ROWS[:2]), "input_rows must be"),
        (Layout(SIZES, ROWS.int()), "input_rows must be"),
        (Layout(SIZES.int()), "sizes must be"),
    ],
)
def test_bad_indices_are_rejected_before_the_c_call(kind, layout, cause):
    with pytest.raises((ValueError, IndexError), match=cause):
        rnn_layer(
            rnn_c, CELLS[kind], layout, torch.zeros(3, 3), rnn_pair(kind, 3, 4)[0].all_weights
        )


@needs_library
@pytest.mark.parametrize("name", ["weight_ih_l0", "weight_hh_l0", "bias_ih_l0"])
def test_weights_of_the_wrong_shape_are_rejected_before_the_c_call(kind, name):
    rnn, _ = rnn_pair(kind, 3, 4)
    setattr(rnn, name, torch.nn.Parameter(getattr(rnn, name)[:6]))
    with pytest.raises((ValueError, RuntimeError), match=r"must be|equal size"):
        rnn(random_packed([2, 1], 3))


@needs_library
@pytest.mark.parametrize(("threads", "sentence_groups"), [(1, 1), (2, 1), (4, 2), (64, 8)])
def test_the_c_kernel_uses_as_many_threads_as_pytorch(kind, threads, sentence_groups, monkeypatch):
    calls, name = [], f"rnn_{library.instruction_set}"
    monkeypatch.setattr(library.functions, name, lambda *given: calls.append(given[2:]))
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    rnn_pair(kind, 3, 4, bidirectional=True)[0](torch.zeros(2, 32, 3))
    assert calls == [(sentence_groups, threads)]


@needs_library
def test_results_are_identical_on_any_number_of_threads(kind, monkeypatch):
    (rnn, _), inputs, results = (
        rnn_pair(kind, 3, 37, bidirectional=True),
        random_packed([5, 1, 2] * 11, 3),
        [],
    )
    for threads in (1, 2, 7):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append(outputs_and_gradients(rnn, inputs))
    assert_identical(results[1:], results[:-1])
