"""Turning Hydra's overrides into a validated config of plain dicts."""

from padless.system.conf_path import CONF

__all__ = ["CONF"]
