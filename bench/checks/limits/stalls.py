"""Costly requests of up to 1 MiB, and the longest that each holds up another caller of the same space."""

import select
import time
from collections.abc import Callable

from .growth import fill, wide
from .subject import Subject, Words, encode, require

MOST_MILLISECONDS = 50

Stall = Callable[[Subject], list[Words]]
"""Prepares the space, and gives the requests to send together."""


def longest_wait(subject: Subject, requests: list[Words]) -> float:
    """The milliseconds of the slowest write that another caller makes before all of `requests` are answered."""
    pending = {connection.socket: connection for connection in (subject.connect() for _ in requests)}
    for socket, words in zip(pending, requests, strict=True):
        request = encode(words)
        require(len(request) <= 1 << 20, f"the request has {len(request):,} bytes")
        socket.sendall(request)
    connections, longest = list(pending.values()), 0.0
    while pending:
        began = time.perf_counter()
        subject.connection.call("WRITE", "main", "bystander", "{}", "key", "only")
        longest = max(longest, time.perf_counter() - began)
        for socket in select.select(list(pending), [], [], 0)[0]:
            del pending[socket]
    for connection in connections:
        connection.receive()
    return longest * 1e3


def miss_across_subtypes(subject: Subject) -> list[Words]:
    subtypes = subject.bench.size(2500, 25)
    subject.pipeline(["WRITE", "main", f"job.t{n % subtypes}", {"n": n}] for n in range(40 * subtypes))
    return [["TAKE", "main", "job", {"n": {"$type": "string"}}]]


def many_misses(subject: Subject) -> list[Words]:
    fill(subject, subject.bench.size(2500, 25), "job.t{}")
    return [["ATOMIC", "main", [{"op": "absent", "type": "job", "pattern": {"n": -1 - n}} for n in range(50)]]]


def large_expression(n: int, repeats: int) -> object:
    """With 20 repeats it compiles to nearly the 1 MiB that is allowed."""
    return {"text": {"$regex": rf"\w{{{repeats}}}-{n}"}}


def large_expressions(subject: Subject) -> list[Words]:
    subject.call("WRITE", "main", "job", {"text": "word " * 200})
    return [["READ", "main", "job", large_expression(n, subject.bench.size(20, 2))] for n in range(4)]


def dropping(subject: Subject) -> list[Words]:
    subject.pipeline(["WRITE", "main", "job", {"n": n}, "key", n] for n in range(subject.bench.size(500_000, 100)))
    return [["DROP", "main"]]


def huge_against_huge(subject: Subject) -> list[Words]:
    subject.call("WRITE", "main", "job", {"items": list(range(subject.bench.size(140_000, 100)))})
    alternatives = [{"items": {"$contains": -1 - n}} for n in range(subject.bench.size(2000, 10))]
    return [["READ", "main", "job", {"$or": alternatives}]]


def wide_patch(subject: Subject) -> list[Words]:
    data = wide(subject.bench.size(80_000, 100))
    return [["UPDATE", "main", subject.call("WRITE", "main", "job", data)["id"], data]]


def many_steps(subject: Subject) -> list[Words]:
    steps = [{"op": "write", "type": "job", "data": {"n": n}} for n in range(subject.bench.size(10_000, 100))]
    return [["ATOMIC", "main", steps]]


def new_limit(subject: Subject) -> list[Words]:
    fill(subject, subject.bench.size(200_000, 100))
    limit = {"type": "job", "by": "data.n", "running": 1, "fair": True}
    return [["WRITE", "main", "sys.limit", limit, "key", "each"], ["CLAIM", "main", "job", "{}"]]


def many_needs(subject: Subject) -> list[Words]:
    parts = range(subject.bench.size(50_000, 100))
    needs = [subject.call("WRITE", "main", "part", "{}", "record_ttl", "1h")["id"] for _ in parts]
    return [["WRITE", "main", "job", "{}", "needs", needs]]


STALLS: dict[str, Stall] = {
    "a miss across 2,500 subtypes": miss_across_subtypes,
    "50 such misses in one `atomic`": many_misses,
    "four reads with large expressions": large_expressions,
    "`drop` of 500,000 entries": dropping,
    "a huge pattern against a huge entry": huge_against_huge,
    "a patch of 80,000 fields": wide_patch,
    "10,000 steps": many_steps,
    "a new limit over 200,000 entries": new_limit,
    "a write with 50,000 needs": many_needs,
}
