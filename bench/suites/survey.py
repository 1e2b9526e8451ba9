"""The other interfaces and the job layer, on small and large entries in small and large spaces, to show any that is far
from its neighbours. One caller waits for each reply, and the server is in memory."""

import json
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from typing import Any

from harness import Bench, Cells, Connection, Figures, Result, Table, Tupled
from harness.servers import process_cpu

from ._entries import fill
from ._shapes import SHAPES

Call = Callable[..., Any]
"""Given an operation, and its arguments and options by name, it gives the result."""


def run(bench: Bench) -> Iterator[Result]:
    few, many = bench.size(1000, 10), bench.size(1_000_000, 100)
    cases = [(shape, among) for shape in ("100 bytes", "100 KB of records") for among in (few, many)]
    header = ["", *(f"{shape}, among {among:,}" for shape, among in cases)]

    def cells(runs: list[Figures]) -> Cells:
        return [[name, *(figures[name] for figures in runs)] for name in runs[0]]

    for title, measure in [
        ("Microseconds of the server's CPU for one call, with those of `tupled mcp` for MCP:", calls),
        ("Megabytes of output a second, from the command's start to its end:", streams),
    ]:
        yield Table(title, header, [partial(measure, bench, *case) for case in cases], cells)


@contextmanager
def space_of(bench: Bench, among: int) -> Iterator[Tupled]:
    with Tupled(bench, durable=False) as server:
        fill(bench, server, among)
        yield server


def over_resp(connection: Connection, op: str, **given: object) -> Any:
    words = {name: value if isinstance(value, str) else json.dumps(value) for name, value in given.items()}
    first = [words.pop(name) for name in ("type", "data", "pattern", "claim", "id") if name in words]
    return connection.json(op, "main", *first, *(word for pair in words.items() for word in pair))


def over_http(connection: HTTPConnection, op: str, **given: object) -> Any:
    body = json.dumps(given).encode()
    connection.request("POST", f"/v1/spaces/main/{op}", body, {"content-type": "application/json"})
    reply = connection.getresponse()
    if reply.status != 200:
        raise RuntimeError(f"{op} gave {reply.status} {reply.read()!r}")
    return json.load(reply)


@contextmanager
def agent(server: Tupled) -> Iterator[tuple[int, Call]]:
    """The process id of `tupled mcp`, and a way to call its tools."""
    with subprocess.Popen(server.cli("mcp"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(method: str, **params: object) -> Any:
            assert process.stdout
            print(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
                file=process.stdin,
                flush=True,
            )
            reply = json.loads(process.stdout.readline())
            if "error" in reply or reply["result"].get("isError"):
                raise RuntimeError(f"{method} gave {reply}")

        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "bench", "version": "1"})
        print('{"jsonrpc":"2.0","method":"notifications/initialized"}', file=process.stdin)
        yield process.pid, lambda op, **given: ask("tools/call", name=op, arguments=given)


def calls(bench: Bench, shape: str, among: int) -> Figures:
    """The entries are of the crowd's own type, and go first by their priority. The size holds steady."""
    server, data = bench.shared(space_of, among), SHAPES[shape]
    each = range(bench.size(200 if shape == "100 bytes" else 10, 2))
    entry, template = {"type": "job", "data": data, "priority": 1}, {"type": "job", "pattern": {}}
    costs: Figures = {}

    def spend(name: str, replies: Iterable[Any], *helpers: int) -> list[Any]:
        processes = [server.process.pid, *helpers]
        before = sum(map(process_cpu, processes))
        found = list(replies)
        costs[name] = (sum(map(process_cpu, processes)) - before) * 1e6 / len(found)
        return found

    with (
        closing(Connection(server.port)) as resp,
        closing(HTTPConnection("127.0.0.1", server.port)) as http,
        agent(server) as (helper, over_mcp),
    ):
        call: Call = partial(over_resp, resp)
        ways: list[tuple[str, Call, list[int]]]
        ways = [("RESP", call, []), ("HTTP", partial(over_http, http), []), ("MCP", over_mcp, [helper])]
        for name, way, helpers in ways:
            spend(f"{name} `write`", (way("write", **entry) for _ in each), *helpers)
            spend(f"{name} `read`", (way("read", **template) for _ in each), *helpers)
            spend(f"{name} `take`", (way("take", **template) for _ in each), *helpers)

        # A result may have 64 KiB at most.
        job, result = {**entry, "record_ttl": "1m"}, SHAPES["100 bytes"]
        parents = spend("`write` with a record", (call("write", **job) for _ in each))
        spend("`write` with a need", (call("write", **job, needs=[parent["id"]]) for parent in parents))
        held = spend("`claim`", (call("claim", **template) for _ in each))
        spend("`renew` with progress", (call("renew", claim=one["claim"], progress=50) for one in held))
        spend("`ack` that frees a dependant", (call("ack", claim=one["claim"], result=result) for one in held))
        spend("`outcome`", (call("outcome", id=parent["id"]) for parent in parents))
        held = spend("`claim` with an input", (call("claim", **template) for _ in each))
        spend("`fail`", (call("fail", claim=one["claim"], error="no", delay="1h") for one in held))
        spend("`delete`", (call("delete", id=one["id"]) for one in held))
    server.expect(among)
    return costs


def streams(bench: Bench, shape: str, among: int) -> Figures:
    """`export` and `follow` pass on new entries of one type, and `backup` those and the crowd."""
    count = bench.size(20_000 if shape == "100 bytes" else 200, 5)
    server = bench.shared(space_of, among)
    cursor = json.loads(server.call("FOLLOW", "main", "new", "{}"))["cursor"]
    data = json.dumps(SHAPES[shape], separators=(",", ":"))
    bench.load(server, count, "repeat", "WRITE", "main", "new", data, pipeline=20)
    file = server.folder / "output"

    def speed(*words: object) -> float:
        with file.open("w") as output:
            rate = bench.timed(server, 1, *server.cli(*words), stdout=output)[1]["rate"]
        if words[0] != "backup" and (lines := file.read_bytes().count(b"\n")) != count:
            raise RuntimeError(f"{words[0]} gave {lines} lines, not {count}")
        return file.stat().st_size * rate / 1e6

    figures = {
        "`tupled export`": speed("export", "new"),
        "`tupled follow`": speed("follow", "new", "--after", cursor, "--limit", count),
        "`tupled backup`": speed("backup", "-"),
    }
    server.call("PURGE", "main", "new", "{}")
    return figures
