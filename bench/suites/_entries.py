"""The benchmarks' entry: five fields in about 100 bytes of JSON."""

import json

from harness import Bench, Tupled

from ._shapes import FIELDS

DATA = json.dumps(FIELDS, separators=(",", ":"))
PAIRS = [str(word) for pair in FIELDS.items() for word in pair]

NUMBERED = DATA.replace("1234567", "<n>")
"""For `tupled-load repeat`, which counts `n` from 0."""

WRITE = ["WRITE", "main", "job", DATA]
XADD = ["XADD", "jobs", "*", *PAIRS]


def fill(bench: Bench, server: Tupled, count: int, *options: str) -> None:
    bench.load(server, count, "repeat", "WRITE", "main", "job", NUMBERED, *options, connections=4, pipeline=200)


def index(server: Tupled) -> None:
    """Searching by a field is what makes its index."""
    server.call("READ", "main", "job", '{"n":-1}')
    if '"method":"index"' not in (plan := server.call("EXPLAIN", "main", "job", '{"n":-1}')):
        raise RuntimeError(f"a search by field made no index: {plan}")


def mode(durable: bool) -> str:
    return "durable" if durable else "in memory"
