"""The field's own experiments: a room of devices, and a farm of workers. All are durable."""

import json
from collections.abc import Iterator
from functools import partial

from harness import Bench, Figures, Result, Table, Tupled
from harness.plot import plot

from ._entries import fill

JOB_MILLISECONDS = 20


def run(bench: Bench) -> Iterator[Result]:
    yield devices(bench)
    yield speed_up(bench)
    yield flaky(bench)


def devices(bench: Bench) -> Table:
    connected, rate = bench.size(1000, 10), bench.size(10_000, 200)

    def room() -> Figures:
        with Tupled(bench, durable=True) as server:
            figures = bench.load(server, rate * bench.size(3, 1), "devices", str(rate), connections=connected)
            server.expect(0, "event")
            return figures

    (figures,) = bench.medians(room)
    row: list[str | float] = [connected, figures["rate"], *(figures[name] / 1000 for name in ("p50", "p99", "p999"))]
    header = ["Devices", "Events a second", "p50 (ms)", "p99 (ms)", "p99.9 (ms)"]
    return Table("From an event being due, on a writer's 1 ms tick, to its one device having taken it:", header, [row])


def farm(bench: Bench, workers: int, jobs: int, *flags: str) -> Figures:
    with Tupled(bench, durable=True) as server:
        fill(bench, server, jobs, "max_attempts", "0")
        figures = bench.load(server, jobs, "farm", str(JOB_MILLISECONDS), *flags, connections=workers)
        server.expect(0)
        server.expect(jobs, "done")
        return {**figures, "lapsed": json.loads(server.call("STATS", "main"))["events"]["released"]}


def speed_up(bench: Bench) -> Table:
    crews = [1, 4] if bench.quick else [1, 4, 16, 64, 256, 1024]
    runs = bench.medians(*(partial(farm, bench, workers, workers * bench.size(40, 2)) for workers in crews))
    rates, ideal = [figures["rate"] for figures in runs], [workers * 1000 / JOB_MILLISECONDS for workers in crews]
    plot(bench.plots / "workers.svg", "workers", "jobs a second", crews, {"measured": rates, "with no overhead": ideal})
    rows: list[list[str | float]] = [
        [f"{workers:,}", rate, f"{rate / best:.0%}"] for workers, rate, best in zip(crews, rates, ideal, strict=True)
    ]
    title = f"Jobs that sleep for {JOB_MILLISECONDS} ms, each claimed, then acked with a result:"
    return Table(title, ["Workers", "Jobs a second", "Of the ideal"], rows)


def flaky(bench: Bench) -> Table:
    workers, jobs = bench.size(100, 4), bench.size(5000, 40)
    (figures,) = bench.medians(partial(farm, bench, workers, jobs, "--flaky"))
    if not bench.quick and figures["lapsed"] == 0:
        raise RuntimeError("no worker vanished with a job")
    header = ["Workers", "Jobs", "Results", "Leases that lapsed", "Seconds"]
    row: list[str | float] = [workers, jobs, jobs, figures["lapsed"], figures["seconds"]]
    return Table("Workers that are each down half the time, and vanish holding a job:", header, [row])
