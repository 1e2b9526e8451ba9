"""A server under caps on memory and time, and short ways to ask things of it."""

import http.client
import json
import re
import resource
import select
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from harness import Bench, Connection, Tupled

from checks.setting import servers, workers

MOST_SECONDS = 60

Words = Sequence[object]


class Unmet(Exception):
    """The server did not do what is stated."""


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise Unmet(fault)


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def encode(words: Words) -> bytes:
    return Connection.encode(*(compact(word) if isinstance(word, dict | list) else word for word in words))


class Subject:
    def __init__(self, bench: Bench, server: Tupled, sockets: ExitStack) -> None:
        self.bench, self.server, self._sockets = bench, server, sockets
        self.connection = self.connect()
        self.followers: list[Subject] = []
        self._peak = 0.0

    def another(self, flags: Sequence[str] = (), clustered: bool = False) -> AbstractContextManager["Subject"]:
        return subject(self.bench, flags, clustered=clustered)

    def url(self, space: str) -> str:
        return f"tupled://127.0.0.1:{self.server.port}/{space}"

    def run(self, subcommand: str, *words: str, feed: str = "", status: int = 0) -> str:
        """Runs the command line against this server, in its folder."""
        command = [self.server.command[0], subcommand, "--url", self.url("main"), *words]
        done = subprocess.run(
            command, input=feed, text=True, capture_output=True, cwd=self.server.folder, timeout=MOST_SECONDS
        )
        require(done.returncode == status, f"{subcommand} said {done.stderr[-200:]}")
        return done.stdout

    def count(self, type_name: str, *options: str, space: str = "main") -> int:
        return int(self.call("COUNT", space, type_name, "{}", *options)["count"])

    def link(self, space: str, url: str, **settings: object) -> None:
        self.call("WRITE", space, "sys.link", {"url": url, **settings}, "key", "far")

    def link_states(self, space: str) -> list[str]:
        with closing(self._http()) as connection:
            connection.request("GET", f"/v1/spaces/{space}/links")
            return [link["state"] for link in json.load(connection.getresponse())["links"]]

    def cluster(self) -> Any:
        with closing(self._http()) as connection:
            connection.request("GET", "/v1/cluster")
            return json.load(connection.getresponse())

    def until_level(self) -> None:
        self.until("each node to catch up", lambda: [node.get("lag") for node in self.cluster()["nodes"]] == [0, 0, 0])

    @staticmethod
    def has_answered(connection: Connection) -> bool:
        return bool(select.select([connection.socket], [], [], 0.01)[0])

    def _http(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=MOST_SECONDS)

    def connect(self) -> Connection:
        connection = self._sockets.enter_context(closing(Connection(self.server.port)))
        connection.socket.settimeout(MOST_SECONDS)
        return connection

    def call(self, *words: object) -> Any:
        return json.loads(self.pipeline([words])[0] or "null")

    def pipeline(self, commands: Iterable[Words]) -> list[str | None]:
        replies: list[str | None] = []
        commands = iter(commands)
        while batch := list(islice(commands, 200)):
            self.connection.socket.sendall(b"".join(map(encode, batch)))
            replies += [self.connection.receive() for _ in batch]
        return replies

    def leave_waiting(self, *words: object) -> Connection:
        connection = self.connect()
        connection.socket.sendall(encode([*words, "wait", "forever"]))
        return connection

    def until(self, what: str, holds: Callable[[], bool]) -> None:
        deadline = time.monotonic() + MOST_SECONDS
        while not holds():
            require(time.monotonic() < deadline, f"gave up waiting for {what}")
            time.sleep(0.05)

    def until_waiters(self, count: int) -> None:
        self.until(f"{count} waiters", lambda: self.call("STATS", "main")["waiters"] == count)

    def refusal(self, *words: object) -> str:
        """The error that a command gets on a connection of its own, or "" if it is served."""
        connection = self.connect()
        # A request that is far too large is refused before it has all been sent.
        with suppress(BrokenPipeError, ConnectionResetError):
            connection.socket.sendall(encode(words))
        try:
            connection.receive()
        except ConnectionError as error:
            return str(error)
        return ""

    def http_refusal(self, path: str, body: str, media_type: str = "application/json") -> str:
        """As `refusal` gives it. One with no body is named by its status."""
        with closing(self._http()) as connection:
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request("POST", f"/v1/spaces/main/{path}", body.encode(), {"Content-Type": media_type})
            response = connection.getresponse()
            text = response.read()
        if response.status < 400:
            return ""
        return "{code} {message}".format(**json.loads(text)["error"]) if text else str(response.status)

    def seconds(self) -> float:
        """Of CPU, with the RDF workers that are still running."""
        return self._total(lambda pid: time.clock_gettime((~pid << 3) | 2))

    def peak_megabytes(self) -> float:
        """The most that any look has seen, since the peak of an RDF worker ends with it."""
        self._peak = max(self._peak, self._total(_peak_megabytes))
        return self._peak

    def _total(self, measure: Callable[[int], float]) -> float:
        total = measure(self.server.process.pid)
        for pid in workers(self.server):
            with suppress(OSError):
                total += measure(pid)
        return total


def _peak_megabytes(pid: int) -> float:
    """A process that has ended has none."""
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(peak[1]) * 1024 / 1e6 if peak else 0


@contextmanager
def subject(
    bench: Bench, flags: Sequence[str] = (), durable: bool = False, clustered: bool = False
) -> Iterator[Subject]:
    """A server that passes either cap is ended by the system, and the check then fails for want of a reply."""
    with servers(bench, flags, durable, clustered) as nodes, ExitStack() as sockets:
        for node in nodes:
            resource.prlimit(node.process.pid, resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
        first, *first.followers = (Subject(bench, node, sockets) for node in nodes)
        yield first
        require(all(node.process.poll() is None for node in nodes), "the server has stopped")
