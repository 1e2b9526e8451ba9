"""Linked spaces: what a remote take, an idle link, a distant account and a search everywhere each cost."""

import json
import statistics
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any

from harness import Bench, Cells, Connection, Figures, Result, Row, Table, Tupled

from ._entries import WRITE, fill

TAKE = ["TAKE", "main", "job", "{}"]


def run(bench: Bench) -> Iterator[Result]:
    yield remote_take(bench)
    yield idle_links(bench)
    yield transfers(bench)
    yield searches(bench)


def report(server: Tupled, space: str) -> Any:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{server.port}/v1/spaces/{space}/links") as reply:
        return json.load(reply)


def link(server: Tupled, space: str, other: Tupled, other_space: str) -> None:
    url = f"tupled://127.0.0.1:{other.port}/{other_space}"
    server.call("WRITE", space, "sys.link", json.dumps({"url": url}), "key", other_space)


def await_reach(server: Tupled, space: str, others: int) -> None:
    deadline = time.monotonic() + 60
    while sum(known["state"] == "reachable" for known in report(server, space)["spaces"]) < others:
        if time.monotonic() > deadline:
            raise RuntimeError(f"the links did not come up: {report(server, space)}")
        time.sleep(0.02)


def remote_take(bench: Bench) -> Row:
    count = bench.size(3000, 30)

    def takes(remote: bool) -> Figures:
        with Tupled(bench, durable=True) as here, Tupled(bench, durable=True) as there:
            if remote:
                link(here, "main", there, "main")
                await_reach(here, "main", 1)
            fill(bench, there if remote else here, count)
            figures = bench.load(here, count, "repeat", *TAKE, *(["scope", "all"] if remote else []))
            there.expect(0, "job", "state", "ready")
            here.expect(0)
            return {"p50": figures["p50"], "p99": figures["p99"]}

    far, near = partial(takes, True), partial(takes, False)
    return Row("median repeated take over one link, durable", "a local take", far, near, "p50", at_most=8)


def idle_links(bench: Bench) -> Row:
    count = bench.size(1_000_000, 2000)

    def writes(links: int) -> Figures:
        with Tupled(bench, durable=False) as here, Tupled(bench, durable=False) as there:
            for number in range(links):
                link(here, "main", there, f"s{number}")
            await_reach(here, "main", links)
            figures = bench.load(here, count, "repeat", *WRITE, connections=50, pipeline=16)
            here.expect(count)
            return figures

    linked, alone = partial(writes, 4), partial(writes, 0)
    return Row("pipelined writes in memory, with 4 idle links", "with no links", linked, alone, at_least=0.95)


def teller(server: Tupled, pairs: list[tuple[int, int]]) -> None:
    with closing(Connection(server.port)) as connection:
        for pair in pairs:
            txn = ["txn", connection.json("BEGIN", "main")["txn"]]
            for number, change in zip(pair, (-1, 1), strict=True):
                account = connection.json(
                    "TAKE", "main", "account", "{}", "key", number, "scope", "all", "wait", "20s", *txn
                )
                data = json.dumps({"balance": account["data"]["balance"] + change})
                connection.call("WRITE", "main", "account", data, "key", number, *txn)
            connection.call("COMMIT", "main", txn[1])


def transfers(bench: Bench) -> Table:
    each = bench.size(1000, 10)

    def measure(where: str) -> Figures:
        with Tupled(bench, durable=True) as first, Tupled(bench, durable=True) as second:
            banks = [first, second]
            link(first, "main", second, "main")
            await_reach(second, "main", 1)
            own = [[(number, number + 1) for number in range(2 * bank, 4 * each, 4)] for bank in (0, 1)]
            work = [[(0, 1)] * each] * 2 if where == "thrashing" else own
            homes = {number: bank ^ (where == "remote") for bank in (0, 1) for pair in work[bank] for number in pair}
            for bank, server in enumerate(banks):
                keys = [str(number) for number, home in homes.items() if home == bank]
                steps = [{"op": "write", "type": "account", "data": {"balance": 0}, "key": key} for key in keys]
                if steps:
                    server.call("ATOMIC", "main", json.dumps(steps))
            began = time.monotonic()
            with ThreadPoolExecutor() as threads:
                list(threads.map(teller, banks, work))
            seconds = time.monotonic() - began
            counts = [json.loads(bank.call("COUNT", "main", "account", "{}", "state", "ready")) for bank in banks]
            if sum(count["count"] for count in counts) != len(homes):
                raise RuntimeError(f"{counts} accounts are left of {len(homes)}")
            moves = sum(report(bank, "main")["links"][0]["received"]["entries"] for bank in banks)
            return {"rate": 2 * each / seconds, "moves": moves / (2 * each)}

    cases = {
        "local": "Already local",
        "remote": "Both at the other site",
        "thrashing": "The same two, wanted by both sites",
    }

    def cells(runs: list[Figures]) -> Cells:
        return [[title, each["rate"], each["moves"]] for title, each in zip(cases.values(), runs, strict=True)]

    title = "Two durable sites with one teller each, whose transfer is a transaction over two accounts:"
    return Table(
        title, ["Accounts", "Transfers a second", "Moves for each"], [partial(measure, where) for where in cases], cells
    )


def searches(bench: Bench) -> Table:
    repeats = bench.size(100, 5)

    def measure(size: int, hub: bool) -> Figures:
        """Messages and milliseconds for a search that misses, and messages for a repeated take."""
        with Tupled(bench, durable=False) as server, closing(Connection(server.port)) as connection:
            names = [f"s{number}" for number in range(size)]
            for number in range(1, size):
                link(server, names[number], server, names[0 if hub else number - 1])
            await_reach(server, names[-1], size - 1)
            take = ["TAKE", names[-1], "job", "{}", "scope", "all"]

            def sent() -> int:
                time.sleep(0.2)
                return sum(each["sent"]["messages"] for name in names for each in report(server, name)["links"])

            def cost(finds: bool) -> tuple[float, float]:
                before, times = sent(), []
                for _ in range(repeats):
                    began = time.monotonic()
                    if (connection.call(*take) is not None) != finds:
                        raise RuntimeError("a search gave the wrong answer")
                    times.append(time.monotonic() - began)
                return (sent() - before) / repeats, statistics.median(times) * 1000

            everywhere, milliseconds = cost(False)
            for _ in range(repeats + 1):
                connection.call("WRITE", names[0], "job", "{}")
            connection.call(*take)
            return {"everywhere": everywhere, "milliseconds": milliseconds, "repeated": cost(True)[0]}

    sizes = [2, 4] if bench.quick else [2, 4, 8, 16, 32]
    sides = {
        f"{size}, {shape}": partial(measure, size, hub)
        for hub, shape in [(True, "around a hub"), (False, "in a line")]
        for size in sizes
    }
    title = "Searching from one edge of a SuperSpace. A message counts once for each link that it crosses:"
    return Table(
        title,
        [
            "Spaces",
            "Messages to ask everywhere",
            "Its time (ms)",
            "Messages for a repeated take from the hub or far end",
        ],
        list(sides.values()),
        lambda runs: [[name, *figures.values()] for name, figures in zip(sides, runs, strict=True)],
    )
