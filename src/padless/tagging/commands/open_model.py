"""Loading the model that a command's `model=` argument names."""

from typing import TYPE_CHECKING

from padless.commands.arguments import Arguments
from padless.system.allocator import import_and_freeze_gc, keep_freed_memory
from padless.system.cores import threads_per_rank
from padless.system.imports import add_user_code_to_path

if TYPE_CHECKING:
    from padless.tagging.tagger import Tagger


def open_tagger(arguments: Arguments) -> "Tagger":
    """Load `model=` onto `device=`, after setting this process's threads and memory allocator."""
    path = arguments.path("model")
    trust_code = arguments.flag("trust_code")
    if trust_code:
        add_user_code_to_path()
    # PyTorch is imported this late so that --help and argument errors appear at once.
    import_and_freeze_gc("torch")
    import torch

    from padless.tagging.tagger import load

    torch.set_num_threads(threads_per_rank())
    keep_freed_memory()
    return load(path, device=arguments.get("device", "cpu"), trust_code=trust_code)
