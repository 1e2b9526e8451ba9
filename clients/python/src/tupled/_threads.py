"""The runtime behind the blocking API. None of its coroutines ever suspends."""

import socket
import ssl
import threading
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from ._settings import Host

T = TypeVar("T")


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

    async def send(self, data: bytes, timeout: float) -> None:
        rest = memoryview(data)
        self._socket.settimeout(timeout)
        with suppress(ConnectionError, ssl.SSLError):
            while rest:
                rest = rest[self._socket.send(rest[: 1 << 18]) :]

    async def receive(self, timeout: float) -> bytes | None:
        self._socket.settimeout(timeout)
        try:
            data = self._socket.recv(1 << 16)
        except TimeoutError:
            return None
        if not data:
            raise ConnectionResetError("the connection was closed")
        return data

    def is_quiet(self) -> bool:
        try:
            self._socket.settimeout(0)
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
