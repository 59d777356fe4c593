"""Python runs this first in the processes that tests start with this folder on their path.

It hides three packages that a core install lacks. Lightning imports them whenever they are there,
which takes a quarter of a short run. A test that needs them passes `env=helpers.ALL_PACKAGES`.
"""

import os
import sys
from importlib.metadata import Distribution, PackageNotFoundError

HIDDEN = () if "ALL_PACKAGES" in os.environ else ("scipy", "matplotlib", "transformers")
installed = Distribution.from_name


def from_name(name):
    if name in HIDDEN:
        raise PackageNotFoundError(name)
    return installed(name)


Distribution.from_name = staticmethod(from_name)
sys.modules.update(dict.fromkeys(HIDDEN))  # importing a None fails
