"""What the server takes from the machine, and whether that has stopped growing."""

import os
import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from harness import Figures, Server
from harness.report import table as markdown

from checks.setting import workers

MOST_GROWTH = 1.05
PARTS = 6
DESCRIPTORS = "File descriptors"


def sample(nodes: Sequence[Server]) -> Figures:
    """The gauges of the first, and the sums of its followers'."""
    first, *followers = map(_read, nodes)
    return first | {f"Followers: {gauge}": sum(each[gauge] for each in followers) for gauge in first if followers}


def _read(server: Server) -> Figures:
    return {
        "Resident memory, MB": server.megabytes(),
        # Their sum steps up whenever a busy machine makes the pool start another. The audit bounds how many there are.
        "Largest RDF worker, MB": max(_workers_megabytes(server), default=0),
        "Disk, MB": sum(file.stat().st_blocks for file in (server.folder / "data").iterdir()) * 512 / 1e6,
        DESCRIPTORS: descriptors(server),
    }


def descriptors(server: Server) -> int:
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


def _workers_megabytes(server: Server) -> Iterator[float]:
    for pid in workers(server):
        with suppress(FileNotFoundError, ProcessLookupError):
            yield int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def _means(samples: list[Figures], gauge: str, parts: int) -> list[float]:
    """Folding makes the gauges rise and fall, so single samples say little."""
    bounds = [len(samples) * part // parts for part in range(parts + 1)]
    return [statistics.fmean(each[gauge] for each in samples[bounds[n] : bounds[n + 1]]) for n in range(parts)]


def table(samples: list[Figures], minutes: float) -> str:
    header = ["Mean up to minute", *(f"{minutes * (part + 1) / PARTS:.3g}" for part in range(PARTS)), "Peak"]
    rows: list[list[str | float]] = [
        [gauge, *_means(samples, gauge, PARTS), max(each[gauge] for each in samples)] for gauge in samples[0]
    ]
    return markdown("What the server held", header, rows)


def still_growing(samples: list[Figures]) -> list[str]:
    """The gauges that are higher in the last third of the run than in the middle third."""
    thirds = {gauge: _means(samples, gauge, 3) for gauge in samples[0]}
    return [gauge for gauge, (_, middle, last) in thirds.items() if last > middle * MOST_GROWTH]
