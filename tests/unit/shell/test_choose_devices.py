"""Tests of `shell/devices.py`, which decides what devices a `trainer` config asks for."""

import pytest

from padless import ConfigError
from padless.shell import devices


@pytest.mark.parametrize(
    ("cuda", "mps", "accelerator", "wanted", "expected"),
    [
        (0, 0, "auto", 2, ("cpu", 2)),
        (2, 0, "auto", 2, ("cuda", 2)),
        (4, 0, "auto", "auto", ("cuda", 4)),
        (4, 0, "gpu", [1, 3], ("cuda", [1, 3])),
        (0, 1, "auto", 1, ("cpu", 1)),
        (0, 1, "mps", 1, ("mps", 1)),
        (0, 1, "gpu", 1, ("mps", 1)),
        (0, 1, "auto", 2, ("cpu", 2)),
        (1, 0, "auto", 2, None),
        (2, 0, "gpu", [2], None),
        (0, 0, "mps", 1, None),
    ],
)
def test_the_trainer_config_and_the_available_gpus_decide_the_devices(
    cuda, mps, accelerator, wanted, expected, monkeypatch
):
    monkeypatch.setattr(devices, "_gpus", lambda: {"cuda": cuda, "mps": mps})
    config = {"accelerator": accelerator, "devices": wanted, "num_nodes": 1}
    if expected is None:
        with pytest.raises(ConfigError, match="asks for more"):
            devices.choose_devices(config)
    else:
        assert devices.choose_devices(config) == devices.Devices(*expected)
