"""Python runs this file at startup in the tests' child processes, which have it on PYTHONPATH.

The file hides three packages that a core install lacks. Lightning imports these packages whenever
they are installed, which takes a quarter of a short run. A test that needs one of the packages
passes `env=helpers.ALL_PACKAGES`.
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
sys.modules.update(dict.fromkeys(HIDDEN))  # a None in sys.modules makes the import fail
