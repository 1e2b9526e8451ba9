"""Jobs of a usual size and of ten times that. Each takes a fresh server and its size."""

from collections.abc import Callable
from dataclasses import dataclass

from .edges import padded
from .subject import Subject, compact, require


@dataclass
class Job:
    name: str
    usual: int
    work: Callable[[Subject, int], None]
    durable: bool = False
    flags: tuple[str, ...] = ()
    clustered: bool = False


def served(subject: Subject, count: int, *words: object) -> None:
    require(all(subject.pipeline([words] * count)), f"{words[0]} found no match")


def fill(subject: Subject, count: int, type_name: str = "job") -> None:
    """`{}` in the name stands for each entry's number."""
    subject.pipeline(["WRITE", "main", type_name.format(n), {"n": n}] for n in range(count))


def wide(fields: int) -> str:
    return compact({f"f{n}": 1 for n in range(fields)})


def entry_bytes(subject: Subject, size: int) -> None:
    for _ in range(100):
        subject.pipeline([["WRITE", "main", "job", padded(size)], ["TAKE", "main", "job", {"a": {"$prefix": "x"}}]])


def fields_in_data(subject: Subject, fields: int) -> None:
    entry = subject.call("WRITE", "main", "job", wide(fields))
    served(subject, 10, "UPDATE", "main", entry["id"], wide(fields))
    served(subject, 10, "READ", "main", "job", {f"f{fields - 1}": 1})


def fields_in_a_pattern(subject: Subject, fields: int) -> None:
    subject.call("WRITE", "main", "job", wide(fields))
    served(subject, 20, "READ", "main", "job", wide(fields))


def fields_explained(subject: Subject, fields: int) -> None:
    subject.call("WRITE", "main", "job", wide(fields - 1))
    served(subject, 20, "EXPLAIN", "main", "job", wide(fields))


def alternatives(subject: Subject, count: int) -> None:
    fill(subject, 500)
    subject.call("COUNT", "main", "job", {"$or": [{"n": -n} for n in range(count)]})


def listed_values(subject: Subject, count: int) -> None:
    fill(subject, count)
    for operator in ("$in", "$nin"):
        served(subject, 20, "COUNT", "main", "job", {"n": {operator: list(range(count))}})


def taking_listed_values(subject: Subject, count: int) -> None:
    fill(subject, 2 * count)
    served(subject, 10, "TAKE", "main", "job", {"n": {"$in": list(range(count, 2 * count))}}, "limit", count // 10)


def subsets(subject: Subject, count: int) -> None:
    subject.call("WRITE", "main", "job", {"needs": list(range(count))})
    served(subject, 50, "READ", "main", "job", {"needs": {"$subset": list(range(count))}})


def steps(subject: Subject, count: int) -> None:
    writes = [{"op": "write", "type": "job", "data": {"n": n}} for n in range(count)]
    takes = [{"op": "take", "type": "job", "pattern": {"n": n}} for n in reversed(range(count))]
    for _ in range(5):
        served(subject, 1, "ATOMIC", "main", writes)
        served(subject, 1, "ATOMIC", "main", takes)


def limits(subject: Subject, count: int) -> None:
    fill(subject, 4 * count)
    for order in ("oldest", "newest", "random", "-data.n"):
        served(subject, 1, "CLAIM", "main", "job", "{}", "limit", count, "order", order)


def types_apart(subject: Subject, count: int) -> None:
    fill(subject, count, "t{}")
    require(all(subject.pipeline(["TAKE", "main", f"t{n}", "{}"] for n in range(count))), "a take found no match")


def subtypes_in_a_batch(subject: Subject, count: int) -> None:
    fill(subject, count, "job.t{}")
    served(subject, 5, "READ", "main", "job", "{}", "limit", count)


def subtypes_surveyed(subject: Subject, count: int) -> None:
    fill(subject, count, "job.t{}")
    served(subject, 5, "COUNT", "main", "job", {"n": {"$gte": 0}})


def subtypes_one_by_one(subject: Subject, count: int) -> None:
    fill(subject, count, "job.t{}")
    served(subject, count, "TAKE", "main", "job", "{}")


def types_beside_a_reader(subject: Subject, count: int) -> None:
    fill(subject, count, "t{}")
    fill(subject, count)
    served(subject, count, "READ", "main", "job", "{}", "reader", "archive")


def spaces(subject: Subject, count: int) -> None:
    subject.pipeline(["WRITE", f"s{n}", "job", "{}", "ttl", "1h"] for n in range(count))
    served(subject, 5, "SPACES")
    subject.pipeline(["DROP", f"s{n}"] for n in range(count))


def lanes(subject: Subject, count: int) -> None:
    subject.pipeline(["WRITE", "main", "job", "{}", "lane", n // 3] for n in range(3 * count))
    served(subject, count, "CLAIM", "main", "job", "{}")


def one_lane(subject: Subject, count: int) -> None:
    subject.pipeline([["WRITE", "main", "job", "{}", "lane", "only"]] * count)
    served(subject, count, "TAKE", "main", "job", "{}")


def waiters(pattern: Callable[[int], object]) -> Callable[[Subject, int], None]:
    def work(subject: Subject, count: int) -> None:
        crowd = [subject.leave_waiting("TAKE", "main", "job", pattern(n)) for n in range(count)]
        subject.until_waiters(count)
        fill(subject, count)
        require(all(waiter.receive() for waiter in crowd), "a waiter got no match")

    return work


def rules(subject: Subject, count: int) -> None:
    for_each = ({"type": "job", "pattern": {"n": n}, "write": [{"type": "echo", "data": "$"}]} for n in range(count))
    subject.pipeline(["WRITE", "main", "sys.rule", rule, "key", n] for n, rule in enumerate(for_each))
    fill(subject, count)
    subject.server.expect(count, "echo")


def readers(subject: Subject, count: int) -> None:
    fill(subject, 5)
    reads = (["READ", "main", "job", "{}", "reader", n % count] for n in range(5 * count))
    require(all(subject.pipeline(reads)), "a reader got no match")


def open_transactions(subject: Subject, count: int) -> None:
    fill(subject, count)
    tokens = [subject.call("BEGIN", "main", "lease", "1h")["txn"] for _ in range(count)]
    subject.pipeline(["TAKE", "main", "job", "{}", "txn", txn] for txn in tokens)
    subject.pipeline(["COMMIT", "main", txn] for txn in tokens)
    subject.server.expect(0)


def writing_transaction(subject: Subject, count: int) -> None:
    txn = subject.call("BEGIN", "main", "lease", "1h")["txn"]
    subject.pipeline([*[["WRITE", "main", "job", "{}", "txn", txn]] * count, ["COMMIT", "main", txn]])
    subject.server.expect(count)


def long_transaction(mode: str) -> Callable[[Subject, int], None]:
    def work(subject: Subject, count: int) -> None:
        fill(subject, count)
        txn = subject.call("BEGIN", "main", "lease", "1h", "mode", mode)["txn"]
        pair = [["TAKE", "main", "job", "{}", "txn", txn], ["WRITE", "main", "done", "{}", "txn", txn]]
        subject.pipeline([*pair * count, ["COMMIT", "main", txn]])
        subject.server.expect(count, "done")

    return work


def imports(subject: Subject, count: int) -> None:
    lines = "".join(f'{{"n":{n}}}\n' for n in range(count))
    subject.run("import", "-", "--type", "job", "--key-field", "n", feed=lines)
    subject.server.expect(count)


def paging(subject: Subject, count: int) -> None:
    fill(subject, count)
    for words in [("list", "job"), ("follow", "job", "--after", "start", "--limit", str(count))]:
        require(subject.run(*words).count("\n") == count, f"{words[0]} left some out")
    require(subject.call("PURGE", "main", "job", "{}") == {"count": count}, "purge left some out")


def taking_by_value(subject: Subject, count: int) -> None:
    fill(subject, count)
    takes = (["TAKE", "main", "job", {"n": n}, "request_id", n] for n in reversed(range(count)))
    require(all(subject.pipeline(takes)), "a take found no match")


def expiry(subject: Subject, count: int) -> None:
    subject.pipeline([["WRITE", "main", "job", "{}", "delay", "100ms", "ttl", "200ms"]] * count)
    subject.until("all to expire", lambda: subject.call("STATS", "main")["entries"] == 0)


def backups(subject: Subject, count: int) -> None:
    fill(subject, count)
    subject.run("backup", "backup")


def forwarding(subject: Subject, count: int) -> None:
    fill(subject, count)
    subject.link("main", subject.url("far"), forward=[{"type": "job"}], mirror={"into": "copy", "type": "job"})
    subject.until("all to come back in the mirror", lambda: subject.count("job", space="copy") == count)


def linked_spaces(subject: Subject, count: int) -> None:
    for n in range(count):
        subject.call("WRITE", f"s{n}", "job", "{}")
        subject.link(f"s{n}", subject.url("main"))
    subject.until("all to be reached", lambda: subject.count("job", "scope", "all", space="s0") == count)


def graphs(subject: Subject, count: int) -> None:
    subject.pipeline(["WRITE", "main", "graph", f"<urn:s> <urn:p> {n} .", "format", "turtle"] for n in range(count))
    takes = (["TAKE", "main", "graph", "{}", "where", f"{{ ?s ?p {n} }}"] for n in reversed(range(count)))
    require(all(subject.pipeline(takes)), "a take found no match")


def jobs() -> list[Job]:
    return [
        Job("bytes in an entry", 100_000, entry_bytes),
        Job("fields in data and a patch", 8000, fields_in_data),
        Job("fields in a pattern and its match", 600, fields_in_a_pattern),
        Job("fields in a pattern that is explained", 600, fields_explained),
        Job("alternatives in `$or`", 500, alternatives),
        Job("values in `$in`, counted", 1000, listed_values),
        Job("values in `$in`, taken", 1000, taking_listed_values),
        Job("values in `$subset`", 1000, subsets),
        Job("steps", 1000, steps),
        Job("entries in a `limit`", 1000, limits),
        Job("types, each taken by name", 5000, types_apart),
        Job("subtypes, read in one batch", 1000, subtypes_in_a_batch),
        Job("subtypes, counted by pattern", 1000, subtypes_surveyed),
        Job("subtypes, taken one by one", 1000, subtypes_one_by_one),
        Job("types beside a reader", 1000, types_beside_a_reader),
        Job("spaces", 2000, spaces),
        Job("lanes", 2000, lanes),
        Job("entries in one lane", 5000, one_lane),
        Job("waiters for one template", 1000, waiters(lambda _: {})),
        Job("waiters for a value each", 1000, waiters(lambda n: {"n": n})),
        Job("waiters for a range each", 500, waiters(lambda n: {"n": {"$gte": n, "$lt": n + 1}})),
        Job("rules", 1000, rules),
        Job("readers", 1000, readers),
        Job("open transactions", 2000, open_transactions),
        Job("plain writes in a transaction", 1000, writing_transaction),
        Job("steps in a locking transaction", 500, long_transaction("locking")),
        Job("steps in an optimistic transaction", 500, long_transaction("optimistic")),
        Job("lines imported", 20_000, imports),
        Job("entries listed, followed and purged", 20_000, paging),
        Job("entries taken by value, with request ids", 20_000, taking_by_value),
        Job("entries that expire", 20_000, expiry),
        Job("entries backed up, on disk", 20_000, backups, durable=True),
        Job("entries forwarded and mirrored", 10_000, forwarding),
        Job("linked spaces", 20, linked_spaces),
        Job("graphs taken by `where`", 500, graphs),
    ]
