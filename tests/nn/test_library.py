"""The compiled library: how it is built and found, and what guards its calls."""

import ctypes
import multiprocessing
import shutil

import pytest
import torch
from helpers import ROOT, assert_identical, finish, start
from lstms import everything, packed, twins

from padless.nn.kernels import build, library, lstm_c
from padless.nn.kernels.layout import Layout
from padless.nn.kernels.lstm_autograd import lstm_layer

needs_library = pytest.mark.skipif(not library.instruction_set, reason="the kernels aren't built")
SIZES, ROWS = torch.tensor([2, 1]), torch.arange(3)


@needs_library
@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        (Layout(SIZES, ROWS + 1), "reads a row outside"),
        (Layout(SIZES, ROWS - 1), "reads a row outside"),
        (Layout(SIZES, ROWS, ROWS + 1), "writes a row outside"),
        (Layout(SIZES, ROWS[:2]), "reads must be"),
        (Layout(SIZES, ROWS.int()), "reads must be"),
        (Layout(SIZES.int()), "sizes must be"),
    ],
)
def test_no_bad_index_reaches_c(layout, cause):
    with pytest.raises((ValueError, IndexError), match=cause):
        lstm_layer(lstm_c, layout, torch.zeros(3, 3), twins(3, 4)[0].all_weights)


@needs_library
@pytest.mark.parametrize("name", ["weight_ih_l0", "weight_hh_l0", "bias_ih_l0"])
def test_no_weight_of_a_wrong_shape_reaches_c(name):
    lstm, _ = twins(3, 4)
    setattr(lstm, name, torch.nn.Parameter(getattr(lstm, name)[:8]))
    with pytest.raises((ValueError, RuntimeError), match=r"must be|must match"):
        lstm(packed([2, 1], 3))


@needs_library
@pytest.mark.parametrize(("threads", "shares"), [(1, 1), (2, 1), (4, 2), (64, 8)])
def test_it_takes_pytorchs_number_of_threads(threads, shares, monkeypatch):
    calls, name = [], f"lstm_{library.instruction_set}"
    monkeypatch.setattr(library.functions, name, lambda *given: calls.append(given[2:]))
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    twins(3, 4, bidirectional=True)[0](torch.zeros(2, 32, 3))
    assert calls == [(shares, threads)]


@needs_library
def test_the_recurrence_is_the_same_on_any_number_of_threads(monkeypatch):
    (lstm, _), inputs, results = twins(3, 37, bidirectional=True), packed([5, 1, 2] * 11, 3), []
    for threads in (1, 2, 7):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append(everything(lstm, inputs))
    assert_identical(results[1:], results[:-1])


@needs_library
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(
    not hasattr(ctypes.CDLL(None), "omp_pause_resource_all"),
    reason="with this old OpenMP, PyTorch's own threads hang in a forked child",
)
def test_a_forked_child_runs_it_on_several_threads(set_threads):
    set_threads(2)
    (lstm, _), inputs = twins(3, 9, bidirectional=True), packed([5, 1, 2] * 4, 3)
    expected = everything(lstm, inputs)  # the parent's threads now exist
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_identical(everything(lstm, inputs), expected), daemon=True
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    assert_identical(everything(lstm, inputs), expected)


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_no_compiler_is_told_from_a_mistake_in_the_code(compiler, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(build.NoCompilerError, match=compiler):
        build.build(tmp_path)
    assert not list(tmp_path.iterdir())


@needs_library
def test_a_mistake_in_the_code_shows_the_compilers_words(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "HERE", tmp_path)
    (tmp_path / "lstm.c").write_text("int broken(")
    with pytest.raises(build.BuildError, match=r"lstm\.c:1") as caught:
        build.build(tmp_path)
    assert caught.type is build.BuildError


@pytest.mark.slow
def test_after_an_edit_the_old_library_is_left_alone_and_the_toolkit_needs_no_more(tmp_path):
    package = shutil.copytree(ROOT / "src/padless", tmp_path / "padless")
    with (package / "nn/kernels/lstm.c").open("a") as file:
        file.write("// edited\n")
    program = (
        "import sys; sys.modules.update(lightning=None, hydra=None, omegaconf=None);"
        "import padless, torch; ours = padless.nn.LSTM(3, 4); stock = torch.nn.LSTM(3, 4);"
        "stock.load_state_dict(ours.state_dict());"
        "(batch,) = padless.bucketed_loader([torch.randn(n, 3) for n in (2, 5)], [2, 5]);"
        "print(torch.allclose(ours(batch)[0].data, stock(batch)[0].data, atol=1e-6));"
        "from padless.nn.kernels.dispatch import kernel_name; print(kernel_name())"
    )
    result = finish(start(cwd=tmp_path, program=["-c", program]))
    assert result.code == 0, result.err
    agree, name = result.out.splitlines()
    assert name == "PyTorch kernel, as the compiled one isn't built"
    assert agree == "True"
