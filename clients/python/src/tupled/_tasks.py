"""The runtime behind the asyncio API."""

import asyncio
import ssl
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from ._settings import Host


class TaskSignal(asyncio.Event):
    async def wait(self, timeout: float | None = None) -> bool:  # type: ignore[override]
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await super().wait()
        return self.is_set()


class TransportWire(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._received: list[bytes] = []
        self._closed = False
        self._news: asyncio.Future[None] | None = None
        """Wakes the one caller of `receive`."""

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._received.append(data)
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed = True
        self._wake()

    async def send(self, data: bytes, timeout: float) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    async def receive(self, timeout: float) -> bytes | None:
        while not self._received:
            if self._closed:
                raise ConnectionResetError("the connection was closed")
            unsent = self._transport.get_write_buffer_size()
            self._news = self._loop.create_future()
            timer = self._loop.call_later(timeout, self._wake)
            try:
                await self._news
            finally:
                timer.cancel()
            if not self._received and not self._closed and self._transport.get_write_buffer_size() == unsent:
                return None
        data = b"".join(self._received)
        self._received.clear()
        return data

    def _wake(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)

    def is_quiet(self) -> bool:
        return self._loop is asyncio.get_running_loop() and not self._received and not self._transport.is_closing()

    def close(self) -> None:
        # The loop that made the wire may be another thread's, or closed.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._transport.abort)

    interrupt = close

    def disown(self) -> None:
        """Closing would take the socket out of a selector that the parent shares."""


class Tasks:
    def __init__(self) -> None:
        # The event loop keeps only weak references to its tasks.
        self._running: set[asyncio.Task[None]] = set()

    async def dial(self, host: Host, tls: ssl.SSLContext | None, timeout: float) -> TransportWire:
        async with asyncio.timeout(timeout):
            _, wire = await asyncio.get_running_loop().create_connection(TransportWire, host.name, host.port, ssl=tls)
        return wire

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def signal(self) -> TaskSignal:
        return TaskSignal()

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work, name="tupled")
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    def loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()
