"""What a client's calls share: connections and request slots.

There are no locks, so there is none for a fork or a Ctrl-C to leave held. Each shared step is one atomic list or set
operation.
"""

import os
import secrets
import weakref
from contextlib import suppress

from ._connection import Connection
from ._runtime import Runtime
from ._settings import Settings
from .errors import TupledError

_MOST_IDLE = 64
_DIAL_TIMEOUT = 5.0


class Slot:
    """Names one request at a time. A higher number lets the server forget the lower ones."""

    def __init__(self) -> None:
        self._name = secrets.token_urlsafe(12)
        self._number = 0

    def next_id(self) -> str:
        self._number += 1
        return f"~{self._name}.{self._number}"


class Pool:
    def __init__(self, settings: Settings, runtime: Runtime) -> None:
        self._settings = settings
        self._runtime = runtime
        self.preferred = 0
        """The host that requests go to, by its place in the URL."""
        self._open: set[Connection] = set()
        self._idle: list[Connection] = []
        self._slots: list[Slot] = []
        self._keeps_idle = True
        _pools.add(self)
        weakref.finalize(self, _close_all, self._idle)

    def pass_over(self, host: int) -> None:
        """Turns to the next host, unless another call already has."""
        if self.preferred == host:
            self.preferred = (host + 1) % len(self._settings.hosts)

    async def connection(self, host: int) -> Connection:
        with suppress(IndexError):
            while True:
                idle = self._idle.pop()
                # Sending to a server that has gone would put a request in doubt for no reason.
                if idle.host == host and idle.wire.is_quiet():
                    return idle
                self._discard(idle)
        return await self._dial(host)

    def give_back(self, connection: Connection, *, sound: bool) -> None:
        if sound and connection.owed == 0 and self._keeps_idle and len(self._idle) < _MOST_IDLE:
            self._idle.append(connection)
        else:
            self._discard(connection)

    def slot(self) -> Slot:
        try:
            return self._slots.pop()
        except IndexError:
            return Slot()

    def free(self, slot: Slot) -> None:
        # Not a call, after which Ctrl-C could land: once another thread has the slot, it is too late to cancel.
        self._slots += (slot,)

    def close(self) -> None:
        self._keeps_idle = False
        _close_all(self._idle)

    async def _dial(self, host: int) -> Connection:
        settings = self._settings
        timeout = min(_DIAL_TIMEOUT, max(settings.timeout, 1))
        connection = Connection(await self._runtime.dial(settings.hosts[host], settings.tls, timeout), host)
        self._open.add(connection)
        try:
            greeting = [b"AUTH", settings.token.encode(errors="replace")] if settings.token else [b"PING"]
            await connection.send(greeting, timeout)
            if isinstance(answer := await connection.answer(timeout), TupledError):
                raise answer
        except BaseException:
            self._discard(connection)
            raise
        return connection

    def _discard(self, connection: Connection) -> None:
        self._open.discard(connection)
        connection.wire.close()

    def _start_afresh(self) -> None:
        """A child that shared its parent's sockets or slots would get its parent's replies."""
        for connection in self._open:
            connection.wire.disown()
        self._open.clear()
        self._idle.clear()
        self._slots.clear()


def _close_all(connections: list[Connection]) -> None:
    with suppress(IndexError):
        while True:
            connections.pop().wire.close()


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


def _after_fork() -> None:
    for pool in _pools:
        pool._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
