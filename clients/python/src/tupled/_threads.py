"""The runtime behind the blocking API. None of its coroutines ever suspends."""

import select
import socket
import ssl
import threading
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from ._settings import Host

T = TypeVar("T")

_PIECE = 1 << 18
"""Each has the whole time-out, which TLS would otherwise apply to all of a large request."""
_MOST_RECEIVED = 120 << 10
"""A larger buffer would be mapped afresh by the allocator for each reply."""


def finish(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine of this runtime to its end."""
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a coroutine suspended on the thread runtime")


class SocketWire:
    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        # Windows has none, and eventlet removes it.
        self._news = select.poll() if hasattr(select, "poll") else None
        if self._news:
            self._news.register(connected, select.POLLIN)

    async def send(self, data: bytes, timeout: float) -> None:
        self._set_timeout(timeout)
        try:
            sent = self._socket.send(data[:_PIECE])
            while sent < len(data):
                sent += self._socket.send(memoryview(data)[sent : sent + _PIECE])
        except (ConnectionError, ssl.SSLError):
            pass

    async def receive(self, timeout: float) -> bytes | None:
        self._set_timeout(timeout)
        try:
            data = self._socket.recv(_MOST_RECEIVED)
        except TimeoutError:
            return None
        if not data:
            raise ConnectionResetError("the connection was closed")
        return data

    def is_quiet(self) -> bool:
        if self._news and not self._news.poll(0):
            return True
        # With TLS, what has come may be no data.
        try:
            self._set_timeout(0)
            self._socket.recv(1)
        except OSError as fault:
            return isinstance(fault, BlockingIOError | ssl.SSLWantReadError)
        return False

    def interrupt(self) -> None:
        # A TLS socket's own `shutdown` drops state that the receiving thread is using.
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.close()

    disown = close

    def _set_timeout(self, timeout: float) -> None:
        # Setting it is a system call.
        if self._socket.gettimeout() != timeout:
            self._socket.settimeout(timeout)


class ThreadSignal:
    def __init__(self) -> None:
        self._event = threading.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, timeout: float) -> bool:
        return self._event.wait(min(timeout, threading.TIMEOUT_MAX))


class Threads:
    async def dial(self, host: Host, tls: ssl.SSLContext | None, timeout: float) -> SocketWire:
        connected = socket.create_connection(host, timeout)
        try:
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return SocketWire(tls.wrap_socket(connected, server_hostname=host.name) if tls else connected)
        except BaseException:
            connected.close()
            raise

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def signal(self) -> ThreadSignal:
        return ThreadSignal()

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        threading.Thread(target=finish, args=(work,), name="tupled", daemon=True).start()

    def loop(self) -> None:
        return None
