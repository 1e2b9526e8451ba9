"""Limits on one request. Each is tried at the limit, one past it, and far past it."""

from collections.abc import Callable
from dataclasses import dataclass

from .subject import Subject, Words, require

KIB, MIB = 1 << 10, 1 << 20


@dataclass
class Edge:
    name: str
    limit: int
    far: int
    code: str
    naming: str
    """What the refusal must mention."""
    attempt: Callable[[Subject, int], str]
    slack: int = 0
    """How far the limit may seem to be off, where `attempt` cannot aim exactly."""

    def __call__(self, subject: Subject) -> None:
        refusal = self.attempt(subject, self.limit - self.slack)
        require(not refusal, f"{self.limit - self.slack:,} got {refusal:.200}")
        just_over = self.limit + 1 + self.slack
        for size in [just_over] if subject.bench.quick else [just_over, self.far]:
            refusal = self.attempt(subject, size)
            is_clear = refusal.startswith(self.code) and self.naming in refusal and len(refusal) < 500
            require(is_clear, f"{size:,} got {refusal[:200] or 'served'}")


def sending(words: Callable[[int], Words]) -> Callable[[Subject, int], str]:
    return lambda subject, size: subject.refusal(*words(size))


def writing(options: Callable[[int], Words]) -> Callable[[Subject, int], str]:
    return sending(lambda size: ["WRITE", "main", "job", "{}", *options(size)])


def reading(pattern: Callable[[int], object]) -> Callable[[Subject, int], str]:
    return sending(lambda size: ["READ", "main", "job", pattern(size)])


def padded(size: int, before: str = '{"a":"', after: str = '"}', fill: str = "x") -> str:
    return before + fill * (size - len(before) - len(after)) + after


def nested(depth: int) -> str:
    return "[" * depth + "]" * depth


def swelling_update(subject: Subject, size: int) -> str:
    entry = subject.call("WRITE", "main", "job", padded(MIB // 2))
    return subject.refusal("UPDATE", "main", entry["id"], padded(size - MIB // 2 + 1, '{"b":"'))


def chain_of_rules(subject: Subject, depth: int) -> str:
    rules = [{"type": f"t{n}", "write": [{"type": f"t{n + 1}", "data": {}}]} for n in range(depth)]
    subject.pipeline(["WRITE", "main", "sys.rule", rule, "key", rule["type"]] for rule in rules)
    return subject.refusal("WRITE", "main", "t0", "{}")


def groups(subject: Subject, count: int) -> str:
    subject.pipeline(["WRITE", "main", f"t{count}", {"n": n}] for n in range(count))
    return subject.refusal("COUNT", "main", f"t{count}", "{}", "by", "data.n")


def swelling_graph(subject: Subject, size: int) -> str:
    """A prefix makes each triple a thousand bytes as N-Triples."""
    prefix = padded(1000 - len("<urn:s> <urn:p> <000000> .\n"), "urn:", "")
    objects = ",".join(f":{n:06}" for n in range(size // 1000))
    turtle = f"PREFIX : <{prefix}> <urn:s> <urn:p> {objects} ."
    return subject.refusal("WRITE", "main", "graph", turtle, "format", "turtle")


def graphs_in_an_update(subject: Subject, count: int) -> str:
    graphs = " ".join(f"GRAPH <urn:g{count}:{n}> {{ <urn:s> <urn:p> 1 }}" for n in range(count))
    return subject.http_refusal("sparql", f"INSERT DATA {{ {graphs} }}", "application/sparql-update")


def nested_query(subject: Subject, depth: int) -> str:
    return subject.refusal("QUERY", "main", f"ASK {{ FILTER {'(' * depth}true{')' * depth} }}")


def link_sharing(subject: Subject, count: int) -> str:
    link = {"url": subject.url("far"), "share": [f"t{n}" for n in range(count)]}
    return subject.refusal("WRITE", "main", "sys.link", link, "key", "far")


def edges() -> list[Edge]:
    huge, far = 60 * MIB, 256 * MIB
    entry = sending(lambda n: ["WRITE", "main", "job", padded(n)])
    request = sending(lambda n: ["WRITE", "main", "job", padded(n, "{", "}", " ")])
    deep = sending(lambda n: ["WRITE", "main", "job", nested(n)])
    steps = sending(lambda n: ["ATOMIC", "main", [{"op": "write", "type": "job", "data": {}}] * n])
    limit = sending(lambda n: ["TAKE", "main", "job", "{}", "limit", n])
    where = sending(lambda n: ["READ", "main", "job", "{}", "where", padded(n, "{ ?s ?p ?o", "}", " ")])
    exponent = sending(lambda n: ["WRITE", "main", "job", f"[1e{'9' * n}]"])
    types = sending(lambda n: ["READ", "main", ",".join(f"t{i}" for i in range(n)), "{}"])
    reader = sending(lambda n: ["READ", "main", "job", "{}", "reader", "r" * n])
    expressions = reading(lambda n: {"$or": [{"$regex": f"a{i}"} for i in range(n)]})
    expression = reading(lambda n: {"$regex": f"(a{{1000}}){{{n}}}"})
    contained = reading(lambda n: {"$contains": {"$or": list(range(n - 1))}})

    def body(subject: Subject, size: int) -> str:
        return subject.http_refusal("write", padded(size, '{"type":"job","data":{}', "}", " "))

    def head(subject: Subject, size: int) -> str:
        return subject.http_refusal("stats", "", padded(size, "text/", ""))

    return [
        Edge("an entry's bytes", MIB, huge, "LIMIT", "--max-entry", entry),
        Edge("an entry's bytes after an update", MIB, 3 * MIB // 2 - 1, "LIMIT", "--max-entry", swelling_update),
        Edge("a RESP request's bytes", 64 * MIB, far, "LIMIT", "--max-request", request, slack=100),
        Edge("an HTTP body's bytes", 64 * MIB, far, "LIMIT", "--max-request", body),
        Edge("an HTTP head's bytes", 128 * KIB, 4 * MIB, "431", "", head, slack=64 * KIB),
        Edge("nesting in data", 64, 10_000_000, "LIMIT", "--max-nesting", deep),
        Edge("nesting in a pattern", 64, 30_000, "LIMIT", "--max-nesting", reading(nested)),
        Edge("a pattern's bytes", 64 * KIB, huge, "LIMIT", "--max-pattern", reading(padded)),
        Edge("steps", 10_000, 1_000_000, "LIMIT", "--max-batch", steps),
        Edge("`limit`", 10_000, 2**63, "LIMIT", "--max-batch", limit),
        Edge("groups in a count", 10_000, 50_000, "LIMIT", "--max-batch", groups),
        Edge("a space's name", 64, huge, "INVALID", "64", sending(lambda n: ["STATS", "s" * n])),
        Edge("a type's name", 255, huge, "INVALID", "255", sending(lambda n: ["WRITE", "main", "t" * n, "{}"])),
        Edge("a key", 1024, huge, "INVALID", "1024", writing(lambda n: ["key", "k" * n])),
        Edge("a lane's name", 1024, huge, "INVALID", "1024", writing(lambda n: ["lane", "l" * n])),
        Edge("a reader's name", 1024, huge, "INVALID", "1024", reader),
        Edge("an identity", 4096, huge, "INVALID", "4096", writing(lambda n: ["as", padded(n, '{"app":"')])),
        Edge("a request id", 256, huge, "INVALID", "256", writing(lambda n: ["request_id", "r" * n])),
        Edge("an exponent's digits", 9, 1_000_000, "INVALID", "9 digits", exponent),
        Edge("types in a template", 256, 1_000_000, "LIMIT", "256", types),
        Edge("uses of `$regex`", 16, 3000, "LIMIT", "16", expressions),
        Edge("a compiled `$regex`, in thousands of states", 30, 1_000_000, "INVALID", "size", expression, slack=20),
        Edge("tests inside `$contains`", 64, 10_000, "LIMIT", "64", contained),
        Edge("a chain of rules", 8, 1000, "INVALID", "8 deep", chain_of_rules),
        Edge("a `where`'s bytes", 64 * KIB, huge, "LIMIT", "--max-pattern", where),
        Edge("a graph's bytes", 64 * MIB, 900 * MIB, "LIMIT", "--max-request", swelling_graph, slack=1000),
        Edge("graphs in an update", 10_000, 100_000, "LIMIT", "--max-batch", graphs_in_an_update),
        Edge("nesting in a query", 500_000, 10_000_000, "LIMIT", "deep", nested_query, slack=499_900),
        Edge("types that a link shares", 256, 100_000, "INVALID", "256", link_sharing),
    ]
