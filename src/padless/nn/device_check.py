"""Whether a device really computes. PyTorch also counts GPUs that its build can't use."""

import torch

from padless.errors import ConfigError


def check_device_works(device: torch.device | str, setting: str, on_cpu: str) -> None:
    """`setting` chose the device, and `on_cpu` would choose the CPU."""
    try:
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).strip().splitlines()[0].partition(". ")[0].rstrip(".")[:200]
        ways_out = f"Set {on_cpu}"
        if str(device).startswith("cuda") and "out of memory" not in cause:
            built = f"is for CUDA {torch.version.cuda}" if torch.version.cuda else "has no CUDA"
            ways_out = (
                f"This PyTorch {built}. Install a build that suits the card and its driver (see "
                f"pytorch.org/get-started), update the driver, or set {on_cpu}"
            )
        raise ConfigError(f"{setting} can't be used: {cause}. {ways_out}.") from error
