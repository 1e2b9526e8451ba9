"""Connections that idle, wait, read slowly, and vanish at the worst moment. None is ever waited for."""

import asyncio
import json
import socket
import struct
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from harness import Connection

from .run import Run, http_request

TURN = 0.25
STAY = 100
"""Seconds that a member of the crowd stays, once all have come."""

MOST_AT_ONCE = 250
"""Well within the server's backlog, since connecting blocks."""


def patient(n: int) -> bytes:
    """What a member of the crowd sends. Nothing ever matches it."""
    pattern = json.dumps({"seat": n})
    requests = [
        b"",
        Connection.encode("PING"),
        Connection.encode("TAKE", "main", "never", "{}", "wait", "forever"),
        Connection.encode("TAKE", "main", "job", pattern, "wait", "forever"),
        Connection.encode("CLAIM", "main", "job", pattern, "wait", "forever", "request_id", f"~seat{n}.1"),
        Connection.encode("READ", f"empty-{n}", "never", "{}", "wait", "forever"),
        Connection.encode("FOLLOW", "main", "never", pattern, "wait", "forever"),
        Connection.encode("ATOMIC", "main", json.dumps([{"op": "take", "type": f"never.t{n}"}]), "wait", "forever"),
        http_request("POST", "/v1/spaces/main/take", {"type": "never", "pattern": {"seat": n}, "wait": "forever"}),
        http_request("GET", "/v1/spaces/main/events?type=never"),
    ]
    return requests[n % len(requests)]


def halting(n: int) -> bytes:
    """Part of a request."""
    write = ["WRITE", "main", "half", json.dumps({"pad": "x" * 20_000})]
    requests = [
        Connection.encode(*write)[:-100],
        http_request("POST", "/v1/spaces/main/write", {"type": "half", "data": {"pad": "x" * 20_000}})[:-100],
        b"GET /v1/spa",
    ]
    return requests[n % len(requests)]


def abrupt(n: int) -> bytes:
    """Part of a request, or one whose reply will find nobody."""
    requests = [
        *(halting(kind) for kind in range(3)),
        Connection.encode("CLAIM", "main", "job", "{}", "wait", "forever", "lease", "500ms"),
        Connection.encode("BEGIN", "main", "lease", "1s"),
        Connection.encode("QUERY", "graphs", "ASK { ?s <urn:soak:never> ?o }", "wait", "forever"),
    ]
    return requests[n % len(requests)]


def greedy(n: int) -> bytes:
    """Asks for far more than it will read."""
    pages = Connection.encode("LIST", "main", "*", "{}", "limit", 1000) * 200
    return http_request("GET", "/v1/spaces/main/events?after=start") if n % 2 else pages


class Crowd:
    def __init__(self, run: Run, size: int) -> None:
        self.run = run
        self.size = size

    async def work(self) -> None:
        await asyncio.gather(
            self._churn(patient, self.size, TURN, max(1, round(self.size * TURN / STAY))),
            self._churn(abrupt, 12, TURN, 3),
            self._churn(halting, 60, 1, 1),
            self._churn(greedy, 6, 5, 1, sip=4096),
        )

    async def _churn(self, request: Callable[[int], bytes], size: int, period: float, step: int, sip: int = 0) -> None:
        """Keeps `size` connections open. In each period it replaces the oldest `step`, and each reads `sip` bytes."""
        members: deque[socket.socket] = deque()
        opened = 0
        async for _ in self.run.every(period):
            for _ in range(min(max(size - len(members), step), MOST_AT_ONCE)):
                members.append(self._open(request(opened)))
                opened += 1
            while len(members) > size:
                self._vanish(members.popleft())
            for member in members if sip else ():
                with suppress(BlockingIOError):
                    member.recv(sip)
        for member in members:
            self._vanish(member)

    def _open(self, request: bytes) -> socket.socket:
        member = socket.create_connection(("127.0.0.1", self.run.port))
        member.sendall(request)
        member.setblocking(False)
        self.run.tally["connections churned"] += 1
        return member

    def _vanish(self, member: socket.socket) -> None:
        if self.run.chance.random() < 0.5:
            reset_on_close = struct.pack("ii", 1, 0)
            member.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, reset_on_close)
        member.close()

    async def audit(self) -> None:
        """Returns once the server has let go of all that the crowd began."""
        async with self.run.client() as client, asyncio.timeout(60):
            while True:
                stats, half = await client.all([["STATS", "main"], ["COUNT", "main", "half", {}]])
                if not any((stats["waiters"], stats["followers"], stats["transactions"], half["count"])):
                    return
                await asyncio.sleep(0.1)
