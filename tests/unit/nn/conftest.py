"""Fixtures for the tests of the layers and their kernels."""

import pytest
import torch

from padless.nn.kernels import dispatch, library


@pytest.fixture(scope="module", params=[*library.INSTRUCTION_SETS, None], ids=str)
def kernel(request):
    """The C kernel for each instruction set of this CPU, then None for the PyTorch kernel."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(library, "instruction_set", request.param)
        # Never fall back to the reference kernel, which a test would then compare with itself.
        patch.setattr(dispatch, "MIN_FUSED_STEPS", torch.inf)
        yield request.param


@pytest.fixture
def set_threads():
    yield torch.set_num_threads
    torch.set_num_threads(1)
