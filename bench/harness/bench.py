"""One benchmark session: its sizes, its load generators, and taking turns."""

import csv
import json
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .servers import Server

Figures = dict[str, float]
"""By name: `rate` a second; `p50`, `p99` and `cpu` for each operation, in microseconds; and any of a suite's own."""

LONGEST_RUN = 600


@dataclass
class Bench:
    programs: Path
    scratch: Path
    plots: Path
    runs: int
    quick: bool
    most_entries: int = 10_000_000

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def medians(self, *sides: Callable[[], Figures], close: bool = False) -> list[Figures]:
        """Runs the sides in turn, so that a slow spell of the machine falls on all of them, and forwards and backwards
        by turns, so that none always inherits another's memory. A `close` contest gets three times the runs."""
        rounds = []
        for number in range(self.runs * (3 if close and not self.quick else 1)):
            way = -1 if number % 2 else 1
            rounds.append([side() for side in sides[::way]][::way])
        return [
            {name: statistics.median(figures[side][name] for figures in rounds) for name in rounds[0][side]}
            for side in range(len(sides))
        ]

    def load(self, server: "Server", count: int, *work: str, connections: int = 1, pipeline: int = 1) -> Figures:
        """Runs `tupled-load`, which fails on any error or nil reply."""
        sizes = [f"--port={server.port}", f"--count={count}", f"--connections={connections}", f"--pipeline={pipeline}"]
        output, cpu = _run(server, [str(self.programs / "tupled-load"), *sizes, *work])
        figures: Figures = json.loads(output)
        return {**figures, "cpu": cpu * 1e6 / count}

    def redis_benchmark(self, server: "Server", count: int, *words: str) -> Figures:
        """50 connections with 16 commands in flight on each. It counts a nil as a success, so check the effects."""
        output, cpu = _run(
            server,
            ["redis-benchmark", "-p", str(server.port), "-c", "50", "-P", "16", "-n", str(count), "--csv", *words],
        )
        # The first column repeats the command without escaping it, so count from the right.
        rate, _, _, p50, _, p99, _ = next(csv.reader([",".join(output.strip().split(",")[-7:])]))
        return {"rate": float(rate), "p50": float(p50) * 1e3, "p99": float(p99) * 1e3, "cpu": cpu * 1e6 / count}


def _run(server: "Server", command: list[str]) -> tuple[str, float]:
    """A command's output, and the seconds of CPU that the server used meanwhile."""
    before = server.cpu()
    done = subprocess.run(command, capture_output=True, text=True, timeout=LONGEST_RUN)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} failed: {done.stderr}")
    return done.stdout, server.cpu() - before
