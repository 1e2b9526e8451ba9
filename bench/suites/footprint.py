"""The bytes that an entry takes in memory, and that a claim takes in the log."""

import uuid
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from harness import Bench, Cells, Connection, Figures, Result, Table, Tupled

from ._entries import fill

OPTIONS = ["priority", "5", "as", '{"app":"thumbnails"}', "ttl", "1d", "key", "job-<n>"]


def run(bench: Bench) -> Iterator[Result]:
    entries = bench.size(1_000_000, 1000)
    goals = {
        f"Resident, for each of {entries:,} plain entries": (partial(resident, bench, entries), 170),
        "The same with a priority, `as`, a `ttl` and a key": (partial(resident, bench, entries, *OPTIONS), 300),
        "In the log, for a claim with a request id": (partial(logged, bench), 200),
    }

    def cells(runs: list[Figures]) -> Cells:
        return [
            [name, figures["bytes"], f"≤ {most}" if figures["bytes"] <= most else f"≤ {most}, **missed**"]
            for (name, (_, most)), figures in zip(goals.items(), runs, strict=True)
        ]

    title = "Bytes, with about 100 bytes of data in each entry and `--history 1MiB`:"
    yield Table(title, ["", "Bytes", "Goal"], [side for side, _ in goals.values()], cells)


def resident(bench: Bench, entries: int, *options: str) -> Figures:
    with Tupled(bench, "--history", "1MiB", durable=False) as server:
        before = server.megabytes()
        fill(bench, server, entries, *options)
        server.expect(entries)
        return {"bytes": (server.megabytes() - before) * 1e6 / entries}


def logged(bench: Bench) -> Figures:
    """Each claim is a commit, with a UUID for its id. All fit in the log's tail, where no page is padded."""
    claims = bench.size(200, 50)
    with Tupled(bench, durable=True) as server, closing(Connection(server.port)) as connection:

        def on_disk() -> int:
            # Room that is set aside for the log holds zeros.
            files = [path for path in (server.folder / "data").rglob("*") if path.is_file()]
            return sum(len(path.read_bytes().rstrip(b"\0")) for path in files)

        fill(bench, server, claims)
        before = on_disk()
        for _ in range(claims):
            connection.call("CLAIM", "main", "job", "{}", "lease", "1h", "request_id", uuid.uuid4())
        server.expect(claims, "job", "state", "claimed")
        return {"bytes": (on_disk() - before) / claims}
