import pytest
import torch

from padless.nn.kernels import dispatch, library


@pytest.fixture(scope="module", params=[*library.INSTRUCTION_SETS, None], ids=str)
def kernel(request):
    """Each instruction set that this CPU can run, and then the kernel in PyTorch."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(library, "instruction_set", request.param)
        patch.setattr(dispatch, "FUSED_STEPS", torch.inf)  # or stock would meet itself
        yield request.param


@pytest.fixture
def set_threads():
    yield torch.set_num_threads
    torch.set_num_threads(1)
