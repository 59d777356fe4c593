"""A check that a device can compute, since PyTorch also lists GPUs that its build can't use."""

import torch

from padless.errors import ConfigError


def check_device_works(device: torch.device | str, setting: str, cpu_setting: str) -> None:
    """Raise a ConfigError if a tiny computation fails on `device`.

    Both strings are for the message: `setting` names what chose the device ("device=cuda"), and
    `cpu_setting` is how the user can choose the CPU instead ("device=cpu").
    """
    try:
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        first_line = str(error).strip().splitlines()[0]
        cause = first_line.partition(". ")[0].rstrip(".")[:200]  # its first sentence
        advice = f"Set {cpu_setting}"
        if str(device).startswith("cuda") and "out of memory" not in cause:
            cuda = torch.version.cuda
            support = f"was built for CUDA {cuda}" if cuda else "was built without CUDA"
            advice = (
                f"This PyTorch {support}. Install a build that matches the GPU and its driver (see "
                f"pytorch.org/get-started), update the driver, or set {cpu_setting}"
            )
        raise ConfigError(f"{setting} can't be used: {cause}. {advice}.") from error
