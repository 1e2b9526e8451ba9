"""Lets the requests of one event loop that do not wait share a few connections."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from ._connection import Answer, Connection
from ._pool import Pool

_MOST_LINES = 8
_MOST_QUICK = 256
_MOST_SLOW = 8


class _Line:
    """A connection and the requests that are on it."""

    connection: Connection

    def __init__(self, host: int) -> None:
        self.host = host
        self.users = 0
        self.dialled = asyncio.Event()
        self.failure: Exception | None = None
        self.last_answered: asyncio.Event | None = None

    def check(self) -> None:
        if self.failure:
            raise self.failure


class Place:
    """One request's place on a line. Replies come in order, so each reads its own once those ahead have theirs."""

    def __init__(self, line: _Line) -> None:
        self._line = line
        self._ahead: asyncio.Event | None = None
        self.answered = asyncio.Event()

    async def send(self, words: Sequence[bytes], timeout: float) -> None:
        self._ahead, self._line.last_answered = self._line.last_answered, self.answered
        await self._line.connection.send(words, timeout)

    async def answer(self, timeout: float) -> Answer:
        if self._ahead:
            await self._ahead.wait()
        self._line.check()
        return await self._line.connection.answer(timeout)

    def interrupt(self) -> None:
        self._line.failure = ConnectionResetError("the connection was closed")
        self._line.connection.interrupt()


class Lines:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._busy: list[_Line] = []
        self._quick = asyncio.Semaphore(_MOST_QUICK)
        self.slow = asyncio.Semaphore(_MOST_SLOW)
        """Held by a request that can take seconds, and so has a connection to itself."""

    @asynccontextmanager
    async def place(self, host: int) -> AsyncIterator[Place]:
        """A request that leaves unanswered breaks the line, and the others on it are sent again."""
        async with self._quick:
            line = self._least_busy(host)
            line.users += 1
            place = Place(line)
            try:
                if line.users == 1:
                    await self._dial(line)
                await line.dialled.wait()
                line.check()
                yield place
            except BaseException:
                line.failure = line.failure or ConnectionResetError("the connection was closed")
                raise
            finally:
                place.answered.set()
                self._leave(line)

    def _least_busy(self, host: int) -> _Line:
        usable = [line for line in self._busy if line.host == host and not line.failure]
        if len(usable) >= _MOST_LINES:
            return min(usable, key=lambda line: line.users)
        self._busy.append(_Line(host))
        return self._busy[-1]

    async def _dial(self, line: _Line) -> None:
        try:
            line.connection = await self._pool.connection(line.host)
        except Exception as failure:
            line.failure = failure
        finally:
            line.dialled.set()

    def _leave(self, line: _Line) -> None:
        line.users -= 1
        if line.users == 0:
            self._busy.remove(line)
            if hasattr(line, "connection"):
                self._pool.give_back(line.connection, sound=not line.failure)
