"""Node.js tasks that do nothing, from submit to result. Each side has a durable server, a submitter and a worker."""

import json
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Bench, Figures, Redis, Result, Row, Server, Tupled
from harness.bench import LONGEST_RUN

ROOT = Path(__file__).parents[2]
PROGRAMS, CLIENT = ROOT / "bench/node", ROOT / "clients/typescript"


def run(bench: Bench) -> Iterator[Result]:
    for package in (PROGRAMS, CLIENT):
        if not (package / "node_modules").exists():
            subprocess.run(["npm", "ci", "--silent", "--no-audit", "--no-fund"], cwd=package, check=True)
    subprocess.run(["npm", "run", "--silent", "build"], cwd=CLIENT, check=True)
    # One at a time, each side waits for a sync of the disk for each job.
    for concurrency, full, goal in [(100, 50_000, 2), (10, 20_000, 2), (1, 3000, None)][: bench.size(3, 1)]:
        jobs = bench.size(full, 100)
        ours, theirs = bench.medians(*(partial(side, bench, concurrency, jobs) for side in (on_tupled, on_bullmq)))
        work = f"Node.js tasks from submit to result, {concurrency} at a time"
        yield Row(work, "BullMQ on Redis, `appendfsync always`", ours, theirs, at_least=goal)


def on_tupled(bench: Bench, concurrency: int, jobs: int) -> Figures:
    with Tupled(bench, durable=True) as server:
        figures = measure("tupled", server, concurrency, jobs)
        server.expect(warm_up(jobs) + jobs, "task", "state", "done")
        return figures


def on_bullmq(bench: Bench, concurrency: int, jobs: int) -> Figures:
    with Redis(bench, durable=True) as server:
        figures = measure("bullmq", server, concurrency, jobs)
        server.expect(warm_up(jobs) + jobs, "ZCARD", "bull:task:completed")
        return figures


def warm_up(jobs: int) -> int:
    """Untimed jobs, so that the worker has started and both programs are compiled."""
    return jobs // 10


def measure(side: str, server: Server, concurrency: int, jobs: int) -> Figures:
    def command(program: str, *sizes: int) -> list[str]:
        return ["node", str(PROGRAMS / program), side, *map(str, (server.port, *sizes))]

    with subprocess.Popen(command("worker.js", concurrency)) as worker:
        try:
            output = subprocess.check_output(command("submit.js", warm_up(jobs), jobs), timeout=LONGEST_RUN)
        finally:
            worker.kill()
    figures: Figures = json.loads(output)
    return figures
