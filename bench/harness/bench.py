"""One benchmark session: its sizes, the programs in play, and its load generators."""

import csv
import json
import re
import resource
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from .servers import Server

Figures = dict[str, float]
"""By name: `rate` a second; `p50` and `p99` in microseconds; microseconds of CPU for each operation, as `cpu` for the
server, `generator` for a load generator and `client` for a client that is itself on trial; and any of a suite's own."""

LONGEST_RUN = 120

Kept = TypeVar("Kept")


@dataclass(frozen=True)
class Lineup:
    """The program that is run as tupled, and the command that is run as Redis."""

    tupled: Path
    redis: tuple[str, ...] = ("redis-server",)


@cache
def version(command: tuple[str, ...]) -> str:
    """Such as `Valkey 9.1.0 --io-threads 2`."""
    said = subprocess.check_output([command[0], "--version"], text=True)
    return " ".join([said.split()[0], re.findall(r"\d+\.\d+\.\d+", said)[0], *command[1:]])


@dataclass
class Bench:
    programs: Path
    scratch: Path
    plots: Path
    quick: bool
    most_entries: int = 10_000_000

    def __post_init__(self) -> None:
        self.lineup = Lineup(self.programs / "tupled")
        self.started_redis = False
        self.seconds_shared = 0.0
        self._shared: dict[object, Any] = {}
        self._exits = ExitStack()

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def shared(self, set_up: Callable[..., AbstractContextManager[Kept]], *arguments: object) -> Kept:
        """Enters `set_up(bench, *arguments)` at a side's first run, and keeps it until the last round is over."""
        key = (set_up, arguments, self.lineup)
        if key not in self._shared:
            began = time.monotonic() - self.seconds_shared
            self._shared[key] = self._exits.enter_context(set_up(self, *arguments))
            self.seconds_shared = time.monotonic() - began
        kept: Kept = self._shared[key]
        return kept

    @contextmanager
    def sharing(self) -> Iterator[None]:
        with self._exits:
            self._exits.callback(self._shared.clear)
            yield

    def timed(self, server: "Server | None", count: int, *command: object, **options: Any) -> tuple[str, Figures]:
        """The output of a command that does `count` operations, and its `rate`, `cpu` and `client` from end to end."""
        words, options = [str(word) for word in command], {"stdout": subprocess.PIPE, **options}
        clocks = {"client": _children_cpu, **({"cpu": server.cpu} if server else {})}
        before, began = {name: clock() for name, clock in clocks.items()}, time.perf_counter()
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, **options) as process:
            # A time-out on `communicate` would poll for the exit, which is too coarse for a command of a millisecond.
            watchdog = threading.Timer(LONGEST_RUN, process.kill)
            watchdog.start()
            try:
                output, errors = process.communicate()
            finally:
                seconds = time.perf_counter() - began
                watchdog.cancel()
        if process.returncode != 0:
            raise RuntimeError(f"{' '.join(words)} ended with {process.returncode} after {seconds:.0f} s: {errors}")
        used = {name: (clock() - before[name]) * 1e6 / count for name, clock in clocks.items()}
        return output, {"rate": count / seconds, **used}

    def generate(self, server: "Server", count: int, *command: object) -> tuple[str, Figures]:
        """As `timed`, for a load generator."""
        output, figures = self.timed(server, count, *command)
        return output, {"cpu": figures["cpu"], "generator": figures["client"]}

    def load(self, server: "Server", count: int, *work: str, connections: int = 1, pipeline: int = 1) -> Figures:
        """Runs `tupled-load`, which fails on any error or nil reply."""
        sizes = [f"--port={server.port}", f"--count={count}", f"--connections={connections}", f"--pipeline={pipeline}"]
        output, used = self.generate(server, count, self.programs / "tupled-load", *sizes, *work)
        return {**json.loads(output), **used}

    def redis_benchmark(self, server: "Server", count: int, *words: str) -> Figures:
        """50 connections with 16 commands in flight on each. It counts a nil as a success, so check the effects."""
        options = ["-p", server.port, "-c", 50, "-P", 16, "-n", count, "--csv"]
        output, used = self.generate(server, count, "redis-benchmark", *options, *words)
        # The first column repeats the command without escaping it, so count from the right.
        rate, _, _, p50, _, p99, _ = next(csv.reader([",".join(output.strip().split(",")[-7:])]))
        return {"rate": float(rate), "p50": float(p50) * 1e3, "p99": float(p99) * 1e3, **used}


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
