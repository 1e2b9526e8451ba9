"""Node.js tasks that do nothing, from submit to result. Each side has a durable server, a submitter and a worker."""

import json
import subprocess
from collections.abc import Iterator
from functools import partial

from harness import Bench, Figures, Redis, Result, Row, Server, Tupled
from harness.servers import family_cpu

from ._programs import node


def run(bench: Bench) -> Iterator[Result]:
    # One at a time, each side waits for a sync of the disk for each job.
    for concurrency, full, goal in [(100, 50_000, 2), (10, 20_000, 2), (1, 3000, None)][: bench.size(3, 1)]:
        jobs = bench.size(full, 100)
        ours, theirs = (partial(side, bench, concurrency, jobs) for side in (on_tupled, on_bullmq))
        work = f"Node.js tasks from submit to result, {concurrency} at a time"
        yield Row(work, "BullMQ on Redis, `appendfsync always`", ours, theirs, at_least=goal)


def on_tupled(bench: Bench, concurrency: int, jobs: int) -> Figures:
    with Tupled(bench, durable=True) as server:
        figures = measure(bench, "tupled", server, concurrency, jobs)
        server.expect(warm_up(jobs) + jobs, "task", "state", "done")
        return figures


def on_bullmq(bench: Bench, concurrency: int, jobs: int) -> Figures:
    with Redis(bench, durable=True) as server:
        figures = measure(bench, "bullmq", server, concurrency, jobs)
        server.expect(warm_up(jobs) + jobs, "ZCARD", "bull:task:completed")
        return figures


def warm_up(jobs: int) -> int:
    """Untimed jobs, so that the worker has started and both programs are compiled."""
    return jobs // 10


def measure(bench: Bench, side: str, server: Server, concurrency: int, jobs: int) -> Figures:
    with subprocess.Popen(node("worker.js", side, server.port, concurrency)) as worker:
        try:
            submit = node("submit.js", side, server.port, warm_up(jobs), jobs)
            output, used = bench.timed(server, warm_up(jobs) + jobs, *submit)
            client = used["client"] + family_cpu(worker.pid) * 1e6 / (warm_up(jobs) + jobs)
        finally:
            worker.kill()
    return {**json.loads(output), "cpu": used["cpu"], "client": client}
