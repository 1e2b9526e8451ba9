"""Lets the requests of one event loop that do not wait share a connection, and its system calls."""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from ._connection import Answer, Connection
from ._pool import Pool
from ._request import REPLY_TIMEOUT

_MOST_QUICK = 256
_MOST_SLOW = 8


class _Line:
    """A connection, from its first request until its last has left. One task reads for them all."""

    def __init__(self, pool: Pool, host: int) -> None:
        self.users = 0
        self.is_open = True
        """To further requests."""
        self.dialled = asyncio.Event()
        self.failure: BaseException | None = None
        self._pool = pool
        self._connection: Connection | None = None
        self._unsent: list[Sequence[bytes]] = []
        self._due: deque[asyncio.Future[Answer]] = deque()
        self._has_due = asyncio.Event()
        self._carrier = asyncio.create_task(self._carry(host), name="tupled")
        # A task that is cancelled before it starts runs none of its own code.
        self._carrier.add_done_callback(self._end)

    async def send(self, words: Sequence[bytes], answer: asyncio.Future[Answer]) -> None:
        """The first request of a turn of the loop sends the others of that turn too, even if it is cancelled."""
        if self.failure:
            raise self.failure
        self._unsent.append(words)
        self._due.append(answer)
        if len(self._unsent) > 1:
            return
        self._has_due.set()
        try:
            await asyncio.sleep(0)
        finally:
            commands, self._unsent = self._unsent, []
            if self._connection:
                await self._connection.send_all(commands, REPLY_TIMEOUT)

    def leave(self) -> None:
        self.users -= 1
        if self.users == 0:
            self.is_open = False
            self._carrier.cancel()
            self._give_back()

    async def _carry(self, host: int) -> None:
        connection = self._connection = await self._pool.connection(host)
        self.dialled.set()
        while await self._has_due.wait():
            while self._due:
                answer = await connection.answer(REPLY_TIMEOUT)
                if not (due := self._due.popleft()).done():
                    due.set_result(answer)
            self._has_due.clear()

    def _end(self, carrier: asyncio.Task[None]) -> None:
        fault = None if carrier.cancelled() else carrier.exception()
        self.is_open, self.failure = False, fault or ConnectionResetError("the connection was closed")
        self._give_back()
        self.dialled.set()
        for due in self._due:
            if not due.done():
                due.set_exception(self.failure)

    def _give_back(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            self._pool.give_back(connection, sound=not self.failure)


class Place:
    """One request's place on a line, for the length of an `async with`."""

    _line: _Line

    def __init__(self, lines: "Lines", host: int) -> None:
        self._lines = lines
        self._host = host
        self._answer: asyncio.Future[Answer] = lines.loop.create_future()

    async def __aenter__(self) -> Self:
        await self._lines.quick.acquire()
        line = self._line = self._lines.join(self._host)
        try:
            await line.dialled.wait()
            if line.failure:
                raise line.failure
        except BaseException:
            self._leave()
            raise
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        # The line may be stuck, and the `cancel` that follows must not queue behind it.
        if kind:
            self._line.is_open = False
            self._answer.cancel()
        self._leave()

    async def send(self, words: Sequence[bytes], timeout: float) -> None:
        await self._line.send(words, self._answer)

    async def answer(self, timeout: float) -> Answer:
        return await self._answer

    def interrupt(self) -> None:
        # The loop may be another thread's, or closed.
        with suppress(RuntimeError):
            self._lines.loop.call_soon_threadsafe(self._break)

    def _break(self) -> None:
        if not self._answer.done():
            self._answer.set_exception(ConnectionResetError("the connection was closed"))

    def _leave(self) -> None:
        self._line.leave()
        self._lines.quick.release()


class Lines:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.loop = asyncio.get_running_loop()
        self.callers = 0
        """How many quick requests are under way."""
        self._newest: dict[int, _Line] = {}
        self.quick = asyncio.Semaphore(_MOST_QUICK)
        self.slow = asyncio.Semaphore(_MOST_SLOW)
        """Held by a request that can take seconds, and so has a connection to itself."""

    def join(self, host: int) -> _Line:
        line = self._newest.get(host)
        if line is None or not line.is_open:
            line = self._newest[host] = _Line(self._pool, host)
        line.users += 1
        return line
