"""Work whose memory lies outside the entries, and the peak that each reaches under `--max-memory`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from checks.setting import cap_memory

from .edges import KIB, MIB, padded
from .stalls import large_expression
from .subject import Subject, require


@dataclass
class Peak:
    name: str
    mebibytes: int
    work: Callable[[Subject, int], float | None]
    """Takes the limit. If it starts other servers, it gives the highest of their peaks in megabytes."""
    durable: bool = False

    @property
    def most_megabytes(self) -> float:
        return (1.25 * self.mebibytes + 32) * MIB / 1e6


def remembered_requests(subject: Subject, _: int) -> None:
    subject.call("WRITE", "main", "job", padded(MIB))
    for n in range(subject.bench.size(600, 3)):
        subject.call("RELEASE", "main", subject.call("CLAIM", "main", "job", "{}", "request_id", n)["claim"])


def expressions(subject: Subject, _: int) -> None:
    subject.pipeline([["WRITE", "main", f"t{n % 50}", {"text": "word"}] for n in range(subject.bench.size(20_000, 50))])
    for n in range(subject.bench.size(200, 2)):
        # A search that is repeated earns a view.
        subject.pipeline([["READ", "main", f"t{n % 50}", large_expression(n, subject.bench.size(20, 2))]] * 3)


def idle_connections(subject: Subject, _: int) -> None:
    subject.call("WRITE", "main", "job", padded(120 * KIB))
    for _ in range(subject.bench.size(2500, 10)):
        require(bool(subject.connect().call("READ", "main", "job", "{}")), "a read found no match")


def make_histories(subject: Subject) -> int:
    """Leaves one entry and 4 MiB of past changes in each of many spaces, and gives how many spaces."""
    spaces = subject.bench.size(100, 2)
    for n in range(spaces):
        subject.pipeline([["WRITE", f"s{n}", "job", padded(256 * KIB), "key", "only"]] * 16)
        subject.call("WRITE", f"s{n}", "job", "{}", "key", "only")
    return spaces


def restart(subject: Subject, _: int) -> float:
    spaces = make_histories(subject)
    before = subject.peak_megabytes()
    subject.server.stop()
    subject.server.start()
    cap_memory(subject.server)
    subject.connection = subject.connect()
    require(all(subject.count("job", space=f"s{n}") == 1 for n in range(spaces)), "an entry was lost")
    return before


def follower(subject: Subject, mebibytes: int) -> float:
    """One node of three is away while the histories are made, and then catches up."""
    with subject.another(("--max-memory", f"{mebibytes}MiB"), clustered=True) as leader:
        late = leader.followers[0]
        late.server.stop()
        make_histories(leader)
        late.server.start()
        cap_memory(late.server)
        leader.until_level()
        return max(member.peak_megabytes() for member in [leader, *leader.followers])


def emptied_spaces(subject: Subject, _: int) -> None:
    for n in range(subject.bench.size(30_000, 20)):
        subject.pipeline([["WRITE", f"s{n}", "job", "{}"], ["TAKE", f"s{n}", "job", "{}"]])
    subject.call("WRITE", "main", "job", "{}")


def queries(subject: Subject, _: int) -> None:
    triples = "".join(f"<urn:s{n}> <urn:p> {n} ." for n in range(subject.bench.size(2000, 3)))
    subject.call("WRITE", "main", "graph", triples, "format", "turtle")
    askers = [subject.connect() for _ in range(4)]
    for asker in askers:
        asker.send("QUERY", "main", "SELECT * { ?a ?p ?b . ?c ?p ?d } ORDER BY ?d")
    for asker in askers:
        # A worker's peak ends with it, so look while they run.
        while not subject.has_answered(asker):
            subject.peak_megabytes()
        with suppress(ConnectionError):
            asker.receive()


PEAKS = [
    Peak("remembered requests", 64, remembered_requests),
    Peak("expressions kept in views", 64, expressions),
    Peak("idle connections", 64, idle_connections),
    Peak("a restart with 100 histories", 96, restart, durable=True),
    Peak("a follower with 100 histories", 96, follower),
    Peak("emptied spaces", 32, emptied_spaces),
    Peak("SPARQL workers", 256, queries),
]
