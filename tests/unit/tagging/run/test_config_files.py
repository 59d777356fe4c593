"""Tests of the YAML files in conf/."""

import pytest
from hydra import compose, initialize_config_dir

from padless.shell.config import CONF
from padless.shell.config.resolve import resolve


@pytest.mark.parametrize(
    "path", sorted(CONF.glob("*/**/*.yaml")), ids=lambda p: str(p.relative_to(CONF))
)
def test_every_config_file_composes_with_the_defaults(path):
    if path.parent.name == "sweep":
        pytest.importorskip("optuna")
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = resolve(compose("train", [f"{path.parent.relative_to(CONF)}={path.stem}"]))
    assert config["model"]["head"]["_target_"].startswith("padless.")
