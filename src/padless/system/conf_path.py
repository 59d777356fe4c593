"""The path of conf/, the folder of Hydra's YAML config files."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]

# An installed wheel has conf/ inside the package. A git clone has conf/ at the repository's root.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
