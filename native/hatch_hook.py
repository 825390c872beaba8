"""Builds the kernels when the package is built. Without them it is still a working package."""

import runpy
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        script = runpy.run_path(str(Path(self.root, "native", "build.py")))
        self._output = TemporaryDirectory()
        if version == "editable":
            errors = script["build"](script["IN_PLACE"])
        else:
            errors = script["build"](Path(self._output.name))
            build_data["force_include"][self._output.name] = "sonorant/lib"
        for name, error in errors.items():
            if error:
                self.app.display_warning(f"The {name} kernels are left out: {error.summary}")
        if not all(errors.values()):
            # The libraries link neither Python nor torch, so one wheel serves every version.
            platform = sysconfig.get_platform().replace("-", "_")
            if sys.platform == "darwin":  # Python may name a minor version, which no tag has.
                platform = "macosx_14_0_arm64"
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._output.cleanup()
