"""Building and loading the compiled library, and using the library in a child process."""

import ctypes
import multiprocessing
import os
import shutil
import subprocess
import sys

import pytest
import torch
from helpers import ROOT, assert_identical, finish, start
from rnns import outputs_and_gradients, random_packed, rnn_pair

from padless.nn.kernels import build, library

needs_library = pytest.mark.skipif(not library.instruction_set, reason="the kernels aren't built")


@pytest.fixture
def set_threads():
    yield torch.set_num_threads
    torch.set_num_threads(1)


@pytest.mark.skipif(not build.library_path().exists(), reason="the kernels aren't built")
def test_a_library_that_is_built_loads():
    """Otherwise, all tests of the C kernels would skip."""
    assert library.instruction_set, library.UNAVAILABLE_REASON


@needs_library
def test_the_library_does_not_require_a_newer_openmp_than_pytorch_2_6_ships():
    assert b"OMP_5." not in build.library_path().read_bytes()


@needs_library
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(
    not hasattr(ctypes.CDLL(None), "omp_pause_resource_all"),
    reason="with this old OpenMP, PyTorch's own threads hang in a forked child",
)
def test_a_forked_child_can_run_the_c_kernel_on_several_threads(set_threads):
    set_threads(2)
    (lstm, _), inputs = rnn_pair("LSTM", 3, 9, bidirectional=True), random_packed([5, 1, 2] * 4, 3)
    expected = outputs_and_gradients(lstm, inputs)  # starts the parent's threads
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_identical(outputs_and_gradients(lstm, inputs), expected), daemon=True
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    assert_identical(outputs_and_gradients(lstm, inputs), expected)


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_a_missing_or_broken_compiler_raises_no_compiler_error(compiler, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(build.NoCompilerError, match=compiler):
        build.build(tmp_path)
    assert not list(tmp_path.iterdir())


@needs_library
def test_a_compile_error_shows_the_compiler_output(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "HERE", tmp_path)
    (tmp_path / "rnn.c").write_text("int broken(")
    with pytest.raises(build.BuildError, match=r"rnn\.c:1") as caught:
        build.build(tmp_path)
    assert caught.type is build.BuildError


@pytest.mark.slow
def test_the_toolkit_ignores_a_stale_library_and_needs_no_lightning_or_hydra(tmp_path):
    package = shutil.copytree(ROOT / "src/padless", tmp_path / "padless")
    with (package / "nn/kernels/rnn.c").open("a") as file:
        file.write("// edited\n")
    program = (
        "import sys; sys.modules.update(lightning=None, hydra=None, omegaconf=None);"
        "import padless, torch; ours = padless.nn.LSTM(3, 4); reference = torch.nn.LSTM(3, 4);"
        "reference.load_state_dict(ours.state_dict());"
        "(batch,) = padless.bucketed_loader([torch.randn(n, 3) for n in (2, 5)], [2, 5]);"
        "print(torch.allclose(ours(batch)[0].data, reference(batch)[0].data, atol=1e-6));"
        "from padless.nn.kernels.dispatch import kernel_name; print(kernel_name())"
    )
    result = finish(start(cwd=tmp_path, program=["-c", program]))
    assert result.code == 0, result.err
    agree, name = result.out.splitlines()
    assert name == "PyTorch kernel, as the compiled one isn't built"
    assert agree == "True"


@pytest.mark.slow
def test_build_if_missing_compiles_again_only_after_the_c_source_changes(tmp_path):
    kernels = shutil.copytree(ROOT / "src/padless/nn/kernels", tmp_path / "kernels")
    (kernels / ".#rnn.c").symlink_to("an editor's lock")
    (kernels / build.library_path().name).touch()

    def run_build(*arguments):
        """Return the exit code, and whether the script tried to compile."""
        command = [sys.executable, kernels / "build.py", *arguments]
        environment = os.environ | {"CC": "false"}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        return result.returncode, "no working C compiler" in result.stderr

    assert [run_build("--if-missing"), run_build()] == [(0, False), (1, True)]
    with (kernels / "simd.h").open("a") as file:
        file.write("// edited\n")
    assert run_build("--if-missing") == (0, True)
