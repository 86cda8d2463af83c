"""Hatch's hook that puts the quantizer's compiled kernel in the wheel, or in the checkout if it is editable.

The wheel still installs anywhere: without a build that fits the machine, the quantizer uses numpy.
"""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUILDER = "quantize_image/tryout_quantizer/kernels/build.py"


class KernelHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        builder = runpy.run_path(str(Path(self.root, BUILDER)))
        library = builder["library_path"]()
        if library.exists() or builder["build"]():
            build_data["artifacts"].append(library.name)  # although git ignores it
