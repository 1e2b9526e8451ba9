"""Puts the server into the wheel when scripts/package asks. Any other build gives the client alone."""

import os
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ServerHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if program := os.environ.get("TUPLED_WHEEL_PROGRAM"):
            build_data["shared_scripts"][program] = "tupled"
            build_data["tag"] = f"py3-none-{os.environ['TUPLED_WHEEL_PLATFORM']}"
            build_data["pure_python"] = False
