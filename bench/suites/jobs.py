"""What limits and flows cost the server, beside the same work without them."""

import json
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from harness import Bench, Connection, Figures, Part, Result, Row, Tupled, parts

from ._entries import NUMBERED, fill, index
from ._shapes import FIELDS

PIPELINE, ROUND, STEPS = 16, 480, 1000
HELD_BACK_FOR_EACH_VALUE = 10

Step = dict[str, object]
Shape = Callable[[Connection, int], None]


def run(bench: Bench) -> Iterator[Result]:
    values = bench.size(100_000, ROUND)
    entries = values * HELD_BACK_FOR_EACH_VALUE
    limited, plain = partial(claims_under_a_limit, bench, values), partial(claims, bench, entries)
    work, beside = f"under a limit by field, {values:,} values, {entries:,} held back", f"by field among {entries:,}"
    yield Row(f"claim {work}", beside, Part(limited, "claim"), Part(plain, "claim"), "cpu", at_most=1.5)
    yield Row(f"write, claim and ack {work}", beside, Part(limited, "cycle"), Part(plain, "cycle"), "cpu")

    jobs = bench.size(100_000, 200)
    # A chain can only be run one job at a time, so the independent jobs beside it are too.
    for batch, shapes in [(100, {"wide": wide, "fan-in": fan_in}), (1, {"deep": deep})]:
        apart = partial(flow, bench, independent, jobs, batch)
        for name, shape in shapes.items():
            work = f"a {name} flow of {jobs:,} jobs, claimed {batch} at a time"
            yield Row(
                work, "independent jobs with records", partial(flow, bench, shape, jobs, batch), apart, "cpu", at_most=2
            )


def pipelined(connection: Connection, commands: Sequence[Sequence[object]], depth: int = PIPELINE) -> list[Any]:
    replies = []
    for start in range(0, len(commands), depth):
        batch = commands[start : start + depth]
        connection.socket.sendall(b"".join(Connection.encode(*words) for words in batch))
        replies += [connection.receive() for _ in batch]
    if not all(replies):
        raise RuntimeError(f"{commands[0][0]} found nothing")
    return [json.loads(reply) for reply in replies]


def cycles(bench: Bench, server: Tupled, held: list[Any], pattern: Callable[[int], str]) -> Figures:
    """Each round acks some of the `held`, writes them again and claims as many, so the sizes hold steady."""
    rounds, shuffler = bench.size(60, 1), random.Random(0)
    claiming, began = 0.0, server.cpu()
    with closing(Connection(server.port)) as connection:
        for _ in range(rounds):
            places = shuffler.sample(range(len(held)), ROUND)
            numbers = [held[place]["data"]["n"] for place in places]
            pipelined(connection, [["ACK", "main", held[place]["claim"]] for place in places])
            pipelined(connection, [["WRITE", "main", "job", NUMBERED.replace("<n>", str(n))] for n in numbers])
            before = server.cpu()
            claimed = pipelined(connection, [["CLAIM", "main", "job", pattern(n), "lease", "1h"] for n in numbers])
            claiming += server.cpu() - before
            if sorted(entry["data"]["n"] for entry in claimed) != sorted(numbers):
                raise RuntimeError("a claim got an entry that was not free")
            for place, entry in zip(places, claimed, strict=True):
                held[place] = entry
    each = 1e6 / rounds / ROUND
    return parts(claim={"cpu": claiming * each}, cycle={"cpu": (server.cpu() - began) * each})


def claims_under_a_limit(bench: Bench, values: int) -> Figures:
    with Tupled(bench, durable=False) as server:
        server.call("WRITE", "main", "sys.limit", '{"type":"job","by":"data.n","running":1}', "key", "each")
        for _ in range(HELD_BACK_FOR_EACH_VALUE + 1):
            fill(bench, server, values)
        with closing(Connection(server.port)) as connection:
            held = pipelined(connection, [["CLAIM", "main", "job", "{}", "lease", "1h"]] * values, 200)
            # As an index is built on the other side: a search that finds nothing files every entry once.
            if connection.call("CLAIM", "main", "job", "{}"):
                raise RuntimeError("a claim got an entry that was held back")
        figures = cycles(bench, server, held, lambda _: "{}")
        held_back = json.loads(server.call("STATS", "main"))["held_back"]
        if (len(held), held_back) != (values, values * HELD_BACK_FOR_EACH_VALUE):
            raise RuntimeError(f"{len(held)} were running and {held_back} held back")
        return figures


def claims(bench: Bench, entries: int) -> Figures:
    with Tupled(bench, durable=False) as server, closing(Connection(server.port)) as connection:
        fill(bench, server, entries)
        index(server)
        chosen = random.Random(0).sample(range(entries), entries // HELD_BACK_FOR_EACH_VALUE)
        held = pipelined(connection, [["CLAIM", "main", "job", f'{{"n":{n}}}', "lease", "1h"] for n in chosen], 200)
        figures = cycles(bench, server, held, lambda n: f'{{"n":{n}}}')
        server.expect(entries)
        return figures


def write(connection: Connection, options: Sequence[Step]) -> list[str]:
    """One job for each of `options`, and their ids."""
    steps = [{"op": "write", "type": "job", "data": FIELDS, "record_ttl": "1h", **each} for each in options]
    batches = (json.dumps(steps[start : start + STEPS]) for start in range(0, len(steps), STEPS))
    return [written["id"] for batch in batches for written in connection.json("ATOMIC", "main", batch)]


def independent(connection: Connection, jobs: int) -> None:
    write(connection, [{}] * jobs)


def wide(connection: Connection, jobs: int) -> None:
    write(connection, [{"needs": write(connection, [{}])}] * (jobs - 1))


def fan_in(connection: Connection, jobs: int) -> None:
    write(connection, [{"needs": write(connection, [{}] * (jobs - 1))}])


def deep(connection: Connection, jobs: int) -> None:
    last: list[str] = []
    for start in range(0, jobs, STEPS):
        first: Step = {"name": "0", "needs": last} if last else {"name": "0"}
        rest: list[Step] = [{"name": str(n), "needs": [{"step": str(n - 1)}]} for n in range(1, STEPS)]
        last = write(connection, [first, *rest][: jobs - start])[-1:]


def flow(bench: Bench, shape: Shape, jobs: int, batch: int) -> Figures:
    """From the first write to the last ack."""
    claim = ["CLAIM", "main", "job", "{}", "limit", batch, "wait", "1m"]
    with Tupled(bench, durable=False) as server, closing(Connection(server.port)) as connection:
        before = server.cpu()
        shape(connection, jobs)
        acks: list[Sequence[object]] = []
        left = jobs
        while left:
            claimed = pipelined(connection, [*acks, claim], batch + 1)[-1]
            acks = [["ACK", "main", entry["claim"], "result", "1"] for entry in claimed]
            left -= len(claimed)
        pipelined(connection, acks, batch)
        cpu = server.cpu() - before
        server.expect(jobs, "job", "state", "done")
        return {"cpu": cpu * 1e6 / jobs}
