"""The build hook that compiles the C kernels during `pip install` and wheel builds."""

import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

KERNELS = "padless/nn/kernels"


class CompileKernels(BuildHookInterface):
    """Compiles the kernels into a shared library. If that fails, the build goes on without it."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Compile into the source tree for an editable install, and otherwise into the wheel."""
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
            # The C code includes no Python or PyTorch headers, so the wheel's tag needs to name
            # only the platform. Skip the manylinux and musllinux tags, which promise portability.
            platform = next(tag for tag in platform_tags() if not tag.startswith(("many", "musl")))
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        """Delete the temporary build folder."""
        self.scratch.cleanup()
