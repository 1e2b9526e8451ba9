"""Mosquitto as a peer: each build that is installed, with the settings that suit a benchmark."""

import getpass
import os
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import Bench, Server

SETTINGS = """
allow_anonymous true
persistence false
log_type error
sys_interval 0
max_inflight_messages 0
max_queued_messages 100000
"""


@dataclass(frozen=True)
class Setup:
    program: Path
    nodelay: bool
    """Nagle's algorithm saves CPU in some rows and costs time in others."""

    def __str__(self) -> str:
        version = subprocess.run([self.program, "-h"], capture_output=True, text=True).stdout.split()[2]
        return f"Mosquitto {version}" + ", `set_tcp_nodelay`" * self.nodelay


def setups() -> list[Setup]:
    """Of Debian's build, and every other one on PATH."""
    found = (shutil.which("mosquitto", path=folder) for folder in [*os.get_exec_path(), "/usr/sbin"])
    programs = sorted({Path(program).resolve() for program in found if program})
    return [Setup(program, nodelay) for program in programs for nodelay in (False, True)]


class Mosquitto(Server):
    def __init__(self, bench: Bench, setup: Setup) -> None:
        super().__init__(bench)
        own = f"listener {self.port} 127.0.0.1\nuser {getpass.getuser()}\nset_tcp_nodelay {str(setup.nodelay).lower()}"
        (self.folder / "mosquitto.conf").write_text(own + SETTINGS)
        self.command = [str(setup.program), "-c", "mosquitto.conf"]

    def probe(self) -> None:
        socket.create_connection(("127.0.0.1", self.port)).close()
