"""Puts the binary that ROLECAST_BIN names into the wheel. Without one, the wheel uses the `rolecast` on PATH."""

import os
import platform
import sys
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def binary_platform() -> str:
    if sys.platform != "darwin":
        return sysconfig.get_platform()
    # Python itself may be built for both processors, which the binary is not.
    return f"macosx-{os.environ.get('MACOSX_DEPLOYMENT_TARGET', '11.0')}-{platform.machine()}"


class BundleBinary(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for name in "LICENSE-APACHE", "LICENSE-MIT":
            build_data["extra_metadata"][os.path.join(self.root, "..", "..", name)] = name
        if binary := os.environ.get("ROLECAST_BIN"):
            name = "rolecast.exe" if os.name == "nt" else "rolecast"
            build_data["force_include"][os.path.abspath(binary)] = f"rolecast/bin/{name}"
            build_data["tag"] = "py3-none-" + binary_platform().replace("-", "_").replace(".", "_")
            build_data["pure_python"] = False
