"""Compiles the C kernels when the package is installed, or built into a wheel."""

import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

KERNELS = "padless/nn/kernels"


class CompileKernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        script = runpy.run_path(f"{self.root}/src/{KERNELS}/build.py")
        self.scratch = tempfile.TemporaryDirectory()
        is_editable = version == "editable"
        try:
            library = script["build"](script["HERE"] if is_editable else Path(self.scratch.name))
        except script["BuildError"] as error:
            self.app.display_warning(f"padless will use its slower PyTorch kernel: {error}")
            return
        if not is_editable:
            build_data["force_include"][str(library)] = f"{KERNELS}/{library.name}"
            # It includes no headers of Python or PyTorch, so only the platform matters.
            platform = next(tag for tag in platform_tags() if not tag.startswith(("many", "musl")))
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
