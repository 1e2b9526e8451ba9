"""How long one caller waits: beside Redis, and while the server is busy with a long job."""

import json
import re
import select
import signal
import time
import urllib.request
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial

from harness import Bench, Connection, Figures, Part, Redis, Result, Row, Tupled, parts

from ._entries import WRITE, XADD, fill, index, mode


def run(bench: Bench) -> Iterator[Result]:
    for durable in (False, True):
        yield from alone(bench, durable)
    entries = bench.size(1_000_000, 2000)
    for work, measure in [("an index builds", indexing), ("a checkpoint runs", folding), ("they expire", expiring)]:
        side = partial(measure, bench, entries)
        title = f"p99 of a durable write among {entries:,} while {work}"
        yield Row(title, "when quiet", Part(side, "busy"), Part(side, "quiet"), "p99", at_most=3)


def alone(bench: Bench, durable: bool) -> Iterator[Row]:
    count = bench.size(5000 if durable else 20_000, 50)

    def ours(*work: str) -> Figures:
        with Tupled(bench, durable=durable) as server:
            return bench.load(server, count, *work)

    def theirs(*work: str) -> Figures:
        with Redis(bench, durable=durable) as server:
            return bench.load(server, count, *work)

    write = partial(ours, "repeat", *WRITE), partial(theirs, "repeat", *XADD)
    yield Row(f"median write, one connection, {mode(durable)}", "Redis XADD", *write, "p50", at_most=1.1)
    wake = partial(ours, "wake", "tupled"), partial(theirs, "wake", "redis")
    yield Row(f"median waking of a take, {mode(durable)}", "Redis BLPOP", *wake, "p50", at_most=1.1)


def writes_until(side: str, server: Tupled, is_over: Callable[[], bool]) -> Figures:
    """Small writes to the same space, one after another."""
    connection, command = Connection(server.port), Connection.encode("WRITE", "main", "small", "{}")
    latencies: list[float] = []
    while not latencies or not is_over():
        for _ in range(100):
            began = time.perf_counter()
            connection.socket.sendall(command)
            connection.receive()
            latencies.append(time.perf_counter() - began)
    connection.close()
    latencies.sort()
    # One stall is one sample, however long, so the percentile alone would hide it.
    return parts(**{side: {"p99": latencies[len(latencies) * 99 // 100] * 1e6, "longest": latencies[-1] * 1e6}})


def quiet(bench: Bench, server: Tupled) -> Figures:
    """Once the checkpoint has caught up."""
    writes_until("quiet", server, folds_ended(bench, server))
    end = time.monotonic() + bench.size(1, 0)
    return writes_until("quiet", server, lambda: time.monotonic() > end)


def metric(server: Tupled, name: str) -> int:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{server.port}/metrics") as page:
        return int(re.findall(rf"^tupled_journal_{name}\S* (\d+)", page.read().decode(), re.MULTILINE)[0])


def folds_ended(bench: Bench, server: Tupled) -> Callable[[], bool]:
    pause, last_count, last_change = bench.size(300, 0) / 1000, -1, 0.0

    def check() -> bool:
        nonlocal last_count, last_change
        count = metric(server, "folds")
        if count != last_count:
            last_count, last_change = count, time.monotonic()
        return time.monotonic() - last_change > pause

    return check


def indexing(bench: Bench, entries: int) -> Figures:
    with Tupled(bench, durable=True) as server:
        fill(bench, server, entries)
        before, searcher = quiet(bench, server), Connection(server.port)
        searcher.send("READ", "main", "job", '{"n":-1}')
        busy = writes_until("busy", server, lambda: bool(select.select([searcher.socket], [], [], 0)[0]))
        if searcher.receive() is not None:
            raise RuntimeError("the search should have found nothing")
        index(server)
        return before | busy


def folding(bench: Bench, entries: int) -> Figures:
    """A long history keeps everything in the log, and a restart with a short one then folds it all."""
    with Tupled(bench, "--history", "1GiB", durable=True) as server:
        fill(bench, server, entries)
        server.stop(signal.SIGTERM)
        server.command[-1] = "1MiB"
        server.start()
        logged, deadline = metric(server, "log_bytes"), time.monotonic() + 120
        if not bench.quick and logged < 50 * entries:
            raise RuntimeError("the log was folded before the writes began")

        def is_folded() -> bool:
            if time.monotonic() > deadline:
                raise RuntimeError("the log was never folded")
            return bench.quick or metric(server, "log_bytes") < logged / 10

        return writes_until("busy", server, is_folded) | quiet(bench, server)


def expiring(bench: Bench, entries: int) -> Figures:
    with Tupled(bench, durable=True) as server:
        due = time.time() + bench.size(12, 1)
        stamp = datetime.fromtimestamp(due, UTC).isoformat()
        fill(bench, server, entries, "imported", f'{{"expires_at":"{stamp}"}}')
        before = quiet(bench, server)

        def are_gone() -> bool:
            return all(listed["type"] != "job" for listed in json.loads(server.call("STATS", "main"))["types"])

        if not bench.quick and (time.time() > due or are_gone()):
            raise RuntimeError("the entries began to expire before the server was quiet")
        time.sleep(max(0, due - time.time()))
        busy = writes_until("busy", server, are_gone)
        server.expect(0)
        return before | busy
