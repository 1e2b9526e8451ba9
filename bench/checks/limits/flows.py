"""The limits on records, flows, limits and schedules, and how their costs grow."""

from functools import partial

from .bounds import Bound, require_limit
from .edges import KIB, MIB, Edge, padded, writing
from .growth import Job, served
from .subject import Subject, require

RECORDED = ["record_ttl", "1h"]


def ending(operation: str, option: str, subject: Subject, size: int) -> str:
    subject.call("WRITE", "main", "job", "{}", *RECORDED)
    return subject.refusal(operation, "main", subject.call("CLAIM", "main", "job", "{}")["claim"], option, padded(size))


def write_parts(subject: Subject, count: int) -> list[str]:
    writes = [{"op": "write", "type": "part", "data": {}, "record_ttl": "1h"}]
    batches = (subject.call("ATOMIC", "main", writes * min(5000, count - at)) for at in range(0, count, 5000))
    return [written["id"] for batch in batches for written in batch]


def ack_all(subject: Subject, type_name: str) -> None:
    while claims := subject.call("CLAIM", "main", type_name, "{}", "limit", 1000):
        subject.pipeline(["ACK", "main", job["claim"], "result", 1] for job in claims)


def needs(subject: Subject) -> None:
    parts = write_parts(subject, 250_001)
    subject.call("WRITE", "main", "total", "{}", "needs", parts[1:])
    require_limit(subject.refusal("WRITE", "main", "total", "{}", "needs", parts), "250000")


def configuration(type_name: str, data: dict[str, object], most: int) -> Bound:
    def check(subject: Subject) -> None:
        subject.pipeline(["WRITE", "main", type_name, data, "key", n] for n in range(most))
        require_limit(subject.refusal("WRITE", "main", type_name, data, "key", most), str(most))

    return Bound(f"entries of `{type_name}`", check, quick=False)


def records_in_memory(subject: Subject) -> None:
    """The oldest go, and no write is refused."""
    for _ in range(300):
        subject.pipeline([["WRITE", "main", "job", padded(MIB), *RECORDED], ["TAKE", "main", "job", "{}"]])
    require(subject.call("STATS", "main")["records_shed"] > 0, "no record was shed")


def records(subject: Subject, count: int) -> None:
    parts = write_parts(subject, count)
    ack_all(subject, "part")
    require(all(subject.pipeline(["OUTCOME", "main", part] for part in parts)), "a job had no outcome")
    subject.server.expect(count, "part", "state", "done")


def fan_in(subject: Subject, count: int) -> None:
    subject.call("WRITE", "main", "total", "{}", "needs", write_parts(subject, count))
    ack_all(subject, "part")
    require(len(subject.call("CLAIM", "main", "total", "{}", "wait", "50s")["inputs"]) == count, "an input is missing")


def chain(subject: Subject, count: int) -> None:
    """Its head dies, is retried, and then all of it runs."""
    links: list[dict[str, object]]
    links = [{"op": "write", "type": "job", "data": {}, "name": f"s{n}"} for n in range(count)]
    for n in range(1, count):
        links[n]["needs"] = [{"step": f"s{n - 1}"}]
    head = subject.call("ATOMIC", "main", links)[0]["id"]
    subject.call("FAIL", "main", subject.call("CLAIM", "main", "job", "{}")["claim"], "retry", "false")
    subject.until("all to die", lambda: subject.count("job", "state", "dead") == count)
    subject.call("RETRY", "main", "job", "{}", "id", head)
    for _ in range(count):
        subject.call("ACK", "main", subject.call("CLAIM", "main", "job", "{}", "wait", "50s")["claim"])


def values_under_a_limit(subject: Subject, count: int) -> None:
    subject.call("WRITE", "main", "sys.limit", {"type": "job", "by": "data.n", "running": 1, "fair": True}, "key", "n")
    subject.pipeline(["WRITE", "main", "job", {"n": n // 3}] for n in range(3 * count))
    served(subject, count, "CLAIM", "main", "job", "{}", "lease", "1h")
    require(not any(subject.pipeline([["CLAIM", "main", "job", "{}"]] * count)), "the limit was exceeded")


def schedules(subject: Subject, count: int) -> None:
    schedule = {"every": "1s", "overlap": "skip", "write": [{"type": "tick", "data": {}}]}
    subject.pipeline(["WRITE", "main", "sys.schedule", schedule, "key", n] for n in range(count))
    subject.until("each to tick", lambda: subject.count("tick") == count)


EDGES = [
    Edge("a result's bytes", MIB, 60 * MIB, "LIMIT", "--max-entry", partial(ending, "ACK", "result")),
    Edge("a progress's bytes", MIB, 60 * MIB, "LIMIT", "--max-entry", partial(ending, "RENEW", "progress")),
    Edge("a body's bytes", MIB - len("{}"), 60 * MIB, "LIMIT", "--max-entry", writing(lambda n: ["body", "b" * n])),
    Edge("`meta`", 64 * KIB, 60 * MIB, "LIMIT", "meta", writing(lambda n: ["meta", padded(n)])),
]

BOUNDS = [
    Bound("needs", needs, quick=False),
    configuration("sys.limit", {"type": "job", "running": 1}, 1000),
    configuration("sys.schedule", {"cron": "@yearly", "write": [{"type": "tick", "data": {}}]}, 100_000),
    Bound("records in memory", records_in_memory, ("--max-memory", "128MiB"), quick=False),
]

JOBS = [
    Job("records", 5000, records),
    Job("needs of one job", 5000, fan_in),
    Job("jobs in a chain of needs", 1000, chain),
    Job("values under a fair limit", 1000, values_under_a_limit),
    Job("schedules", 1000, schedules),
]
