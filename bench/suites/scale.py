"""Cost as a space grows: CPU against entries and against waiters, memory, and restart."""

import random
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from harness import Bench, Cells, Connection, Figures, Part, Redis, Result, Row, Table, Tupled, parts
from harness.plot import plot

from ._entries import DATA, NUMBERED, PAIRS, WRITE, XADD, fill, index

RANGE = '{"width":{"$gte":4096}}'
WORKS = ["write", "read by field", "take by field", "take by range"]


def run(bench: Bench) -> Iterator[Result]:
    sizes = [1000, 2000] if bench.quick else [1000, 10_000, 100_000, 1_000_000, 10_000_000]
    sizes = [size for size in sizes if size <= max(bench.most_entries, 10_000)]
    sides = {size: partial(costs_among, bench, size, random.Random(size)) for size in sizes}
    for work in WORKS[2:]:
        for size in sizes[-2:]:
            many, few = Part(sides[size], work), Part(sides[1000], work)
            yield Row(f"{work} among {size:,}", "among 1,000", many, few, "cpu", at_most=3, difference=True)
    yield bystanders(bench)
    yield memory(bench)
    yield restart(bench)

    def cells(costs: list[Figures]) -> Cells:
        lines = {work: [figures[f"{work}: cpu"] for figures in costs] for work in WORKS}
        plot(bench.plots / "entries.svg", "entries in the space", "server CPU for one operation (µs)", sizes, lines)
        return [[f"{size:,}", *(lines[work][place] for work in WORKS)] for place, size in enumerate(sizes)]

    title = "Microseconds of the server's CPU for one operation, in memory:"
    yield Table(title, ["Entries", *WORKS], list(sides.values()), cells)


@contextmanager
def space_of(bench: Bench, size: int) -> Iterator[Tupled]:
    with Tupled(bench, durable=False) as server:
        fill(bench, server, size)
        index(server)
        server.call("TAKE", "main", "job", RANGE)
        yield server


def costs_among(bench: Bench, size: int, shuffler: random.Random) -> Figures:
    """Each round takes 480 entries and writes them back, so the size holds steady."""
    rounds, server = bench.size(30, 1), bench.shared(space_of, size)
    costs = dict.fromkeys(WORKS, 0.0)
    with closing(Connection(server.port)) as connection:

        def spend(operation: str, arguments: list[str]) -> float:
            commands = [Connection.encode(operation, "main", "job", argument) for argument in arguments]
            batches = [b"".join(commands[start : start + 16]) for start in range(0, len(commands), 16)]
            before = server.cpu()
            for batch in batches:
                connection.socket.sendall(batch)
                if not all([connection.receive() for _ in range(16)]):  # noqa: C419 (every reply must be read)
                    raise RuntimeError(f"{operation} found nothing")
            return (server.cpu() - before) * 1e6 / len(commands) / rounds

        for _ in range(rounds):
            costs["read by field"] += spend("READ", [f'{{"n":{n}}}' for n in shuffler.sample(range(size), 480)])
            chosen = shuffler.sample(range(size), 480)
            costs["take by field"] += spend("TAKE", [f'{{"n":{n}}}' for n in chosen])
            costs["write"] += spend("WRITE", [NUMBERED.replace("<n>", str(n)) for n in chosen])
            spend("WRITE", [NUMBERED.replace("<n>", str(-2 - n)).replace("640", "4096") for n in chosen])
            costs["take by range"] += spend("TAKE", [RANGE] * 480)
        server.expect(size)
    return parts(**{work: {"cpu": cost} for work, cost in costs.items()})


def bystanders(bench: Bench) -> Row:
    crowd, count = bench.size(10_000, 20), bench.size(1_000_000, 1000)

    def write_beside(waiters: int) -> Figures:
        with Tupled(bench, durable=False) as server:
            connections = [Connection(server.port) for _ in range(waiters)]
            for n, connection in enumerate(connections):
                connection.send("FOLLOW" if n % 2 else "TAKE", "main", "job", f'{{"owner":"team-{n}"}}', "wait", "10m")
            all_there, deadline = f'"waiters":{waiters // 2},"followers":{waiters // 2},', time.monotonic() + 60
            while all_there not in server.call("STATS", "main") and time.monotonic() < deadline:
                time.sleep(0.05)
            figures = bench.load(server, count, "repeat", *WRITE, connections=50, pipeline=16)
            server.expect(count)
            if all_there not in server.call("STATS", "main"):
                raise RuntimeError(f"not all of the {waiters} were waiting")
            for connection in connections:
                connection.close()
            return figures

    crowded, alone = partial(write_beside, crowd), partial(write_beside, 0)
    return Row(
        f"write, pipelined, with {crowd:,} waiters and followers", "with none", crowded, alone, "cpu", at_most=1.2
    )


def memory(bench: Bench) -> Row:
    entries = bench.size(1_000_000, 1000)

    def ours() -> Figures:
        with Tupled(bench, durable=False) as server:
            fill(bench, server, entries)
            index(server)
            return {"megabytes": server.megabytes()}

    def theirs() -> Figures:
        with Redis(bench, durable=False) as server:
            for words in (["HSET", "job:<n>", "n", "<n>", *PAIRS[2:]], ["ZADD", "by-n", "<n>", "job:<n>"]):
                bench.load(server, entries, "repeat", *words, connections=4, pipeline=200)
            server.expect(entries, "ZCARD", "by-n")
            return {"megabytes": server.megabytes()}

    work = f"resident memory, {entries:,} entries of {len(DATA)} bytes, one index"
    return Row(work, "Redis hashes and a sorted set", ours, theirs, "megabytes", at_most=0.75)


def restart(bench: Bench) -> Row:
    entries = bench.size(1_000_000, 1000)

    def ours() -> Figures:
        with Tupled(bench, durable=True) as server:
            fill(bench, server, entries)
            server.stop()
            seconds = server.start()
            server.expect(entries)
            return {"seconds": seconds}

    def theirs() -> Figures:
        with Redis(bench, durable=True) as server:
            bench.load(server, entries, "repeat", *XADD, connections=4, pipeline=200)
            server.stop()
            seconds = server.start()
            server.expect(entries, "XLEN", "jobs")
            return {"seconds": seconds}

    return Row(
        f"restart after kill -9, {entries:,} entries", "Redis replaying a stream", ours, theirs, "seconds", at_most=1
    )
