"""Limits that no one request reaches, and those that cut a reply short without refusing it."""

import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass

from .edges import MIB, padded
from .subject import Subject, require


@dataclass
class Bound:
    name: str
    check: Callable[[Subject], None]
    flags: tuple[str, ...] = ()
    durable: bool = False
    clustered: bool = False
    quick: bool = True
    """Whether a debug build gets through it in a moment."""


def require_limit(refusal: str, naming: str) -> None:
    require(refusal.startswith("LIMIT") and naming in refusal, f"it gave {refusal[:200] or 'no refusal'}")


def failure_message(subject: Subject) -> None:
    for size in (16 << 10, 60 * MIB):
        entry = subject.call("WRITE", "main", "job", "{}")
        claim = subject.call("CLAIM", "main", "job", "{}")["claim"]
        subject.call("FAIL", "main", claim, "error", "e" * size, "retry", "false")
        kept = len(subject.call("SHOW", "main", entry["id"])["error"])
        require(kept == 16 << 10, f"{kept} of {size} bytes were kept")


def open_transactions(subject: Subject) -> None:
    subject.pipeline([["BEGIN", "main", "lease", "1h"]] * 100_000)
    require_limit(subject.refusal("BEGIN", "main"), "100000")


def transaction_size(subject: Subject) -> None:
    write = ["WRITE", "main", "job", padded(MIB), "txn", subject.call("BEGIN", "main", "lease", "1h")["txn"]]
    subject.pipeline([write] * 60)
    require_limit([subject.refusal(*write) for _ in range(10)][-1], "--max-request")


def rows_in_reports(subject: Subject) -> None:
    subject.pipeline(["WRITE", "main", f"t{n}", "{}"] for n in range(3000))
    for _ in range(3000):
        subject.leave_waiting("TAKE", "main", "never", "{}")
    subject.until_waiters(3000)
    rows = len(subject.call("WAITERS", "main")["waiters"]), len(subject.call("STATS", "main")["types"])
    require(rows == (1000, 1000), f"there were {rows} rows")


def page_size(subject: Subject) -> None:
    subject.pipeline([["WRITE", "main", "job", padded(MIB)]] * 50)
    # A follower's page may also end early, with its slice of work.
    for operation, options, least in [("LIST", (), 15), ("FOLLOW", ("after", "start"), 1), ("TAKE", (), 15)]:
        size = len(subject.pipeline([[operation, "main", "job", "{}", "limit", 10_000, *options]])[0] or "")
        require(least * MIB < size < 18 * MIB, f"{operation} gave {size} bytes")


def connections(subject: Subject) -> None:
    subject.until("the first connection to be counted out", lambda: "connected_clients:1\r" in info(subject))
    for _ in range(499):
        subject.connect().call("PING")
    require_limit(subject.refusal("PING"), "--max-connections")
    for _ in range(2500):
        subject.connect()
    subject.call("STATS", "main")


def info(subject: Subject) -> str:
    return str(subject.connection.call("INFO"))


def memory(subject: Subject) -> None:
    write = ["WRITE", "main", "job", padded(MIB)]
    subject.pipeline([write] * 150)
    require_limit([subject.refusal(*write) for _ in range(100)][-1], "--max-memory")
    subject.call("PURGE", "main", "job", "{}")
    subject.until("writes to resume", lambda: not subject.refusal(*write))


def disk(subject: Subject) -> None:
    subject.until("a refusal", lambda: bool(subject.refusal("WRITE", "main", "job", "{}")))
    require_limit(subject.refusal("WRITE", "main", "job", "{}"), "--min-free-disk")
    subject.call("TAKE", "main", "job", "{}")


def history(subject: Subject) -> None:
    follow = ["FOLLOW", "main", "never", "{}", "after", subject.call("FOLLOW", "main", "never", "{}")["cursor"]]
    write = ["WRITE", "main", "job", padded(MIB)]
    subject.pipeline([write] * 63)
    subject.call(*follow)
    subject.pipeline([write] * 2)
    require(subject.refusal(*follow).startswith("TOOOLD"), "a cursor outlived the history")


def slow_request(subject: Subject) -> None:
    connection = subject.connect()
    connection.socket.sendall(b"*2\r\n$4\r\nECHO\r\n")
    require_limit(connection.socket.recv(1000).decode()[1:], "--request-timeout")


def entries_in_a_space(subject: Subject) -> None:
    subject.call("WRITE", "main", "sys.space", {"max_entries": 100}, "key", "settings")
    subject.pipeline([["WRITE", "main", "job", "{}"]] * 100)
    for count in (1, 10_000):
        steps = [{"op": "write", "type": "job", "data": {}}] * count
        require_limit(subject.refusal("ATOMIC", "main", steps), "max_entries")


def commands_output(subject: Subject) -> None:
    """White space after JSON is dropped, so the result itself stays within `--max-entry`."""
    script = "import json, sys; sys.stdout.write('1'.ljust(json.load(sys.stdin)['size']))"
    subject.pipeline(["WRITE", "main", "job", {"size": size}] for size in (8 * MIB, 8 * MIB + 1, 256 * MIB))
    subject.run("work", "job", "--result", "done", "--until-empty", "--", sys.executable, "-c", script, status=3)
    subject.server.expect(1, "done")
    errors = [entry["error"] for entry in subject.call("LIST", "main", "job", "{}")["entries"]]
    require(len(errors) == 2 and all("8 MiB" in error for error in errors), f"the jobs failed with {errors}")


def entries_on_their_way(subject: Subject) -> None:
    with subject.another() as far:
        subject.link("main", far.url("main"), forward=[{"type": "job"}])
        subject.until("the link", lambda: subject.link_states("main") == ["up"])
        far.server.process.send_signal(signal.SIGSTOP)
        subject.pipeline([["ATOMIC", "main", [{"op": "write", "type": "job", "data": {}}] * 10_000]] * 10)
        subject.until("the link to go down", lambda: subject.link_states("main") != ["up"])
        moving = subject.count("job", "state", "moving")
        require(0 < moving <= 20_000, f"{moving} entries were on their way")
        far.server.process.send_signal(signal.SIGCONT)
        subject.until("the entries to leave", lambda: subject.count("job") == 0)
        far.server.expect(100_000)


def join(subject: Subject, query: str) -> str:
    objects = ",".join(map(str, range(1000)))
    subject.call("WRITE", "main", "graph", f"<urn:s> <urn:p> {objects} .", "format", "turtle")
    refusal = subject.refusal("QUERY", "main", query.replace("JOIN", "{ ?s ?p ?a, ?b, ?c, ?d }"))
    require(subject.call("QUERY", "main", "ASK { ?s ?p 7 }")["boolean"], "the next query went wrong")
    return refusal


def query_time(subject: Subject) -> None:
    require_limit(join(subject, "SELECT (COUNT(*) AS ?n) JOIN"), "--query-timeout")


def query_memory(subject: Subject) -> None:
    require_limit(join(subject, "SELECT * JOIN ORDER BY ?d"), "--query-memory")


def query_result(subject: Subject) -> None:
    require_limit(join(subject, "SELECT * JOIN"), "--max-request")


def bounds() -> list[Bound]:
    return [
        Bound("a failure's `error`", failure_message, quick=False),
        Bound("open transactions", open_transactions, quick=False),
        Bound("a transaction's bytes", transaction_size, quick=False),
        Bound("rows in `waiters` and `stats`", rows_in_reports, quick=False),
        Bound("one page", page_size, quick=False),
        Bound("connections", connections, ("--max-connections", "500"), quick=False),
        Bound("memory", memory, ("--max-memory", "256MiB"), quick=False),
        Bound("free disk", disk, ("--min-free-disk", "100000TiB"), durable=True),
        Bound("history", history, quick=False),
        Bound("`max_entries`", entries_in_a_space),
        Bound("the output of `work`'s command", commands_output, quick=False),
        Bound("entries on their way over a link", entries_on_their_way, quick=False),
        Bound("a request's time", slow_request, ("--request-timeout", "500ms")),
        Bound("a query's time", query_time, ("--query-timeout", "1s"), quick=False),
        Bound("a query's memory", query_memory, ("--query-memory", "128MiB"), quick=False),
        Bound("a query's result", query_result, quick=False),
    ]
