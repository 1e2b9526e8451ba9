"""The field's own experiments: a room of devices, and a farm of workers. All are durable."""

import json
from collections.abc import Iterator
from functools import partial

from harness import Bench, Cells, Figures, Result, Row, Table, Tupled
from harness.plot import plot

from ._entries import fill

JOB_MILLISECONDS = 20


def run(bench: Bench) -> Iterator[Result]:
    yield devices(bench)
    yield crowd(bench)
    yield speed_up(bench)
    yield flaky(bench)


def devices(bench: Bench) -> Table:
    connected, rate = bench.size(1000, 10), bench.size(10_000, 200)

    def room() -> Figures:
        with Tupled(bench, durable=True) as server:
            figures = bench.load(server, rate * bench.size(3, 1), "devices", str(rate), connections=connected)
            server.expect(0, "event")
            return figures

    def cells(runs: list[Figures]) -> Cells:
        milliseconds = [runs[0][name] / 1000 for name in ("p50", "p99", "p999")]
        return [[connected, runs[0]["rate"], *milliseconds, runs[0]["cpu"], runs[0]["generator"], "p99 ≤ 5"]]

    header = ["Devices", "Events a second", "p50 (ms)", "p99 (ms)", "p99.9 (ms)", "CPU (µs)", "Generator's CPU (µs)"]
    title = "From an event being due, on a writer's 1 ms tick, to its one device having taken it:"
    return Table(title, [*header, "Goal"], [room], cells)


def farm(bench: Bench, workers: int, jobs: int, *flags: str, milliseconds: int = JOB_MILLISECONDS) -> Figures:
    with Tupled(bench, durable=True) as server:
        fill(bench, server, jobs, "max_attempts", "0")
        figures = bench.load(server, jobs, "farm", str(milliseconds), *flags, connections=workers)
        server.expect(0)
        server.expect(jobs, "done")
        return {**figures, "lapsed": json.loads(server.call("STATS", "main"))["events"]["released"]}


def crowd(bench: Bench) -> Row:
    workers, milliseconds = bench.size(1024, 4), 100
    ours = partial(farm, bench, workers, workers * bench.size(30, 2), milliseconds=milliseconds)
    work = f"{workers:,} workers on jobs that sleep for {milliseconds} ms"
    return Row(work, "perfect scaling", ours, lambda: {"rate": workers * 1000 / milliseconds}, at_least=0.8)


def speed_up(bench: Bench) -> Table:
    crews = [1, 4] if bench.quick else [1, 4, 16, 64, 256, 1024]

    def cells(runs: list[Figures]) -> Cells:
        rates, ideal = [figures["rate"] for figures in runs], [workers * 1000 / JOB_MILLISECONDS for workers in crews]
        lines = {"measured": rates, "with no overhead": ideal}
        plot(bench.plots / "workers.svg", "workers", "jobs a second", crews, lines)
        return [[f"{crew:,}", rate, f"{rate / best:.0%}"] for crew, rate, best in zip(crews, rates, ideal, strict=True)]

    title = f"Jobs that sleep for {JOB_MILLISECONDS} ms, each claimed, then acked with a result:"
    sides = [partial(farm, bench, workers, workers * bench.size(40, 2)) for workers in crews]
    return Table(title, ["Workers", "Jobs a second", "Of the ideal"], sides, cells)


def flaky(bench: Bench) -> Table:
    workers, jobs = bench.size(100, 4), bench.size(5000, 40)

    def cells(runs: list[Figures]) -> Cells:
        if not bench.quick and runs[0]["lapsed"] == 0:
            raise RuntimeError("no worker vanished with a job")
        return [[workers, jobs, jobs, runs[0]["lapsed"], runs[0]["seconds"]]]

    title = "Workers that are each down half the time, and vanish holding a job:"
    header = ["Workers", "Jobs", "Results", "Leases that lapsed", "Seconds"]
    return Table(title, header, [partial(farm, bench, workers, jobs, "--flaky")], cells)
