"""A throwaway server, for tests and demonstrations."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from importlib import metadata
from pathlib import Path
from typing import Self

from .errors import TryAgain

__all__ = ["Server"]

_PATIENCE = 60.0


def _bundled_program() -> str | None:
    """A virtual environment's programs are not on the PATH unless it has been activated."""
    for package in metadata.distributions(name="tupled"):
        for file in package.files or []:
            if file.name == "tupled":
                return str(file.locate())
    return None


class Server:
    """Runs `tupled serve` on a free loopback port, until `close` or the end of a `with` block.

    The program is the one that TUPLED_BIN names, or else the one that came with this package, or else `tupled` on the
    PATH. `arguments` are added to its command line. It keeps its entries in memory, or with `durable` in a temporary
    folder, where they outlive a `restart`.
    """

    def __init__(self, *arguments: str, durable: bool = False) -> None:
        program = shutil.which(os.environ.get("TUPLED_BIN") or _bundled_program() or "tupled")
        if program is None:
            raise FileNotFoundError("the tupled program was not found; put it on the PATH, or set TUPLED_BIN to it")
        self._folder = tempfile.TemporaryDirectory(prefix="tupled-")
        self._log = Path(self._folder.name, "log")
        storage = ["--data", str(Path(self._folder.name, "data"))] if durable else ["--memory"]
        self._command = [program, "serve", *storage, *arguments]
        self._process: subprocess.Popen[bytes] | None = None
        self.host = "127.0.0.1"
        self.port = 0
        self.url = ""
        """Names no space, so it means `main`."""
        try:
            self.start()
        except BaseException:
            self.close()
            raise

    def start(self) -> None:
        """Starts it after a `stop`, on the same port."""
        # A real server's settings, such as its folder or its cluster, must not reach this one.
        env = {name: value for name, value in os.environ.items() if name == "TUPLED_CA" or name[:7] != "TUPLED_"}
        with self._log.open("wb") as log:
            command = [*self._command, "--listen", f"{self.host}:{self.port}"]
            self._process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        deadline = time.monotonic() + _PATIENCE
        while not (found := re.search(r"(tupleds?://127\.0\.0\.1:([0-9]+))[^0-9]", self._output())):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise TryAgain(f"the server did not start: {self._output().strip()}")
            time.sleep(0.01)
        self.url, self.port = found[1], int(found[2])

    def stop(self) -> None:
        """Kills it with no warning, as a crash would."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        """Stops it and removes its data."""
        self.stop()
        self._folder.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _output(self) -> str:
        return self._log.read_text(errors="replace")
