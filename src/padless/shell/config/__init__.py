"""From Hydra's overrides to a checked, plain config."""

from padless.system.conf_path import CONF

__all__ = ["CONF"]
