"""Each library and the command line, beside what its user would otherwise call. All are in memory."""

import json
import sys
from collections.abc import Iterator
from functools import partial

from harness import Bench, Connection, Figures, Redis, Result, Row, Tupled
from harness.estimate import medians

from ._entries import DATA, NUMBERED, PAIRS, XADD, fill
from ._programs import PYTHON_ENV, node
from ._shapes import SHAPES

AT_ONCE = 2


def run(bench: Bench) -> Iterator[Result]:
    def sides(language: str, callers: int, count: int, shape: str, peer: str = "redis") -> list[partial[Figures]]:
        return [partial(pairs, bench, language, side, callers, count, shape) for side in ("tupled", peer)]

    for shape, count in zip(SHAPES, (4000, 500, 150), strict=True):
        ours, theirs = sides("python", 1, count, shape)
        yield Row(f"Python, write then take, {shape}", "redis-py RPUSH and LPOP, with `json`", ours, theirs, at_least=1)
    ours, theirs = sides("python", 50, 5000, "100 bytes")
    yield Row("Python asyncio, write then take, 50 tasks", "redis.asyncio", ours, theirs, at_least=1.5)
    ours, theirs = sides("node", 50, 80_000, "100 bytes")
    work = "TypeScript, write then take, 50 callers"
    yield Row(work, "ioredis", ours, theirs, at_least=1)
    yield Row(
        work, "ioredis with `enableAutoPipelining`", ours, sides("node", 50, 80_000, "100 bytes", "pipelining")[1]
    )
    ours, theirs = sides("node", 1, 200, "100 KB of records")
    yield Row("TypeScript, write then take, 100 KB of records", "ioredis", ours, theirs)
    yield importing(bench)
    yield working(bench)
    yield one_write(bench)


def pairs(bench: Bench, language: str, side: str, callers: int, full: int, shape: str) -> Figures:
    count = bench.size(full, callers)
    warm_up = max(count // 4, callers)
    with (Tupled if side == "tupled" else Redis)(bench, durable=False) as server:
        sizes = [side, server.port, callers, warm_up, count]
        data = server.folder / "data.json"
        data.write_text(json.dumps(SHAPES[shape]))
        command = (
            node("calls.js", *sizes) if language == "node" else [sys.executable, "-m", "suites._calls", *sizes, shape]
        )
        with data.open() as given:
            output, used = bench.timed(server, warm_up + count, *command, env=PYTHON_ENV, stdin=given)
        if isinstance(server, Tupled):
            server.expect(0)
        else:
            server.expect(0, "LLEN", "jobs")
        return {**json.loads(output), "cpu": used["cpu"]}


def importing(bench: Bench) -> Row:
    """Redis is given commands that are ready to send, and tupled a file that it must first check."""
    lines = bench.size(100_000, 100)

    def ours() -> Figures:
        with Tupled(bench, durable=False) as server:
            file = server.folder / "jobs.jsonl"
            file.write_text("".join(NUMBERED.replace("<n>", f"{n}") + "\n" for n in range(lines)))
            _, figures = bench.timed(server, lines, *server.cli("import", file, "--type", "job"))
            server.expect(lines)
            return figures

    def theirs() -> Figures:
        with Redis(bench, durable=False) as server:
            file = server.folder / "jobs.resp"
            file.write_bytes(b"".join(Connection.encode(*XADD[:3], "n", n, *PAIRS[2:]) for n in range(lines)))
            with file.open() as commands:
                _, figures = bench.timed(server, lines, "redis-cli", "-p", server.port, "--pipe", stdin=commands)
            server.expect(lines, "XLEN", "jobs")
            return figures

    return Row(f"`tupled import`, {lines:,} lines", "`redis-cli --pipe` with XADD", ours, theirs, at_least=1)


def working(bench: Bench) -> Row:
    jobs = bench.size(1500, 10)

    def ours() -> Figures:
        with Tupled(bench, durable=False) as server:
            fill(bench, server, jobs)
            command = server.cli("work", "job", "--concurrency", AT_ONCE, "--until-empty")
            _, figures = bench.timed(server, jobs, *command, "--", "/bin/true")
            server.expect(0)
            return figures

    def theirs() -> Figures:
        file = bench.folder() / "jobs"
        file.write_text("job\n" * jobs)
        return bench.timed(None, jobs, "xargs", "-a", file, "-n", 1, "-P", AT_ONCE, "/bin/true")[1]

    return Row(f"`tupled work -- /bin/true`, {AT_ONCE} at a time", "`xargs -P`", ours, theirs, at_least=0.9)


def one_write(bench: Bench) -> Row:
    count = bench.size(100, 2)

    def ours() -> Figures:
        with Tupled(bench, durable=False) as server:
            runs = [bench.timed(server, 1, *server.cli("write", "job", DATA))[1] for _ in range(count)]
            server.expect(count)
            return medians(runs)

    def theirs() -> Figures:
        with Redis(bench, durable=False) as server:
            runs = [bench.timed(server, 1, "redis-cli", "-p", server.port, *XADD)[1] for _ in range(count)]
            server.expect(count, "XLEN", "jobs")
            return medians(runs)

    return Row("one write from the command line", "redis-cli XADD", ours, theirs, at_least=1)
