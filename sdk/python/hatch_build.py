"""Puts the binary that ROLECAST_BIN names into the wheel. Without one, the wheel uses the `rolecast` on PATH."""

import os
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleBinary(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if binary := os.environ.get("ROLECAST_BIN"):
            name = "rolecast.exe" if os.name == "nt" else "rolecast"
            build_data["force_include"][os.path.abspath(binary)] = f"rolecast/bin/{name}"
            build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data["pure_python"] = False
