"""From Hydra's overrides to a checked, plain config."""

from padless.system.conf import CONF

__all__ = ["CONF"]
