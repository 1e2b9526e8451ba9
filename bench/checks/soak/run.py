"""What the soak's actors share: the server's port, the pace, and the tally."""

import asyncio
import json
import random
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from harness import Connection

LONGEST_REPLY = 60

BALLAST = "x" * 5000
"""Fills a quiet space's history early in the run, so that its filling is not taken for a leak."""


class Refused(Exception):
    @property
    def code(self) -> str:
        return str(self).split()[0]


def check(holds: bool, fault: str) -> None:
    if not holds:
        raise RuntimeError(fault)


def http_request(method: str, path: str, body: object = None) -> bytes:
    """HTTP/1.0, whose replies have no chunks to decode."""
    text = "" if body is None else json.dumps(body)
    return f"{method} {path} HTTP/1.0\r\nHost: 127.0.0.1\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()


@dataclass
class Client:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    tally: Counter[str]

    async def pipeline(self, commands: Sequence[Sequence[object]]) -> list[Any]:
        """Each reply as JSON, None or a `Refused`. Dictionaries and lists are sent as JSON."""
        for words in commands:
            spelled = (json.dumps(word) if isinstance(word, dict | list) else word for word in words)
            self.writer.write(Connection.encode(*spelled))
        self.tally["RESP requests"] += len(commands)
        async with asyncio.timeout(LONGEST_REPLY):
            return [await self._reply() for _ in commands]

    async def all(self, commands: Sequence[Sequence[object]]) -> list[Any]:
        replies = await self.pipeline(commands)
        for reply in replies:
            if isinstance(reply, Refused):
                raise reply
        return replies

    async def call(self, *words: object) -> Any:
        return (await self.all([words]))[0]

    async def _reply(self) -> Any:
        line = await self.reader.readuntil(b"\r\n")
        if line.startswith(b"-"):
            return Refused(line[1:-2].decode())
        return None if line == b"$-1\r\n" else json.loads(await self.reader.readexactly(int(line[1:]) + 2))


@dataclass
class Run:
    port: int
    seconds: float
    tally: Counter[str] = field(default_factory=Counter)
    chance: random.Random = field(default_factory=lambda: random.Random(1))
    began: float = field(default_factory=time.monotonic)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.began

    @property
    def is_over(self) -> bool:
        return self.elapsed >= self.seconds

    async def every(self, period: float) -> AsyncIterator[int]:
        """Counts from 0 until the run is over. A late turn is not made up for, so the load never bunches."""
        turn = 0
        while turn == 0 or not self.is_over:
            due = min(self.elapsed + period, self.seconds)
            yield turn
            turn += 1
            await asyncio.sleep(due - self.elapsed)

    @asynccontextmanager
    async def client(self) -> AsyncIterator[Client]:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        try:
            yield Client(reader, writer, self.tally)
        finally:
            writer.close()

    async def http(self, method: str, path: str, body: object = None, status: int = 200) -> bytes:
        async with self.client() as client, asyncio.timeout(LONGEST_REPLY):
            client.writer.write(http_request(method, path, body))
            head, _, reply = (await client.reader.read()).partition(b"\r\n\r\n")
        check(head.split()[1:2] == [b"%d" % status], f"{method} {path} gave {head[:40]!r} {reply[:200]!r}")
        self.tally["HTTP requests"] += 1
        return reply
