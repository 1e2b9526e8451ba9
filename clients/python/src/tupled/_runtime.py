"""What the client needs from threads or from asyncio.

All of the client's logic is written once, as coroutines over this interface. The asyncio runtime suspends them. The
thread runtime blocks instead, so a coroutine on it runs to its end in one step, with no event loop.
"""

import asyncio
import ssl
from collections.abc import Coroutine
from typing import Any, Protocol

from ._settings import Host


class Wire(Protocol):
    """A stream of bytes to a server."""

    async def send(self, data: bytes, timeout: float) -> None:
        """A broken wire is left for `receive` to report, since the server may have said why it hung up."""

    async def receive(self, timeout: float) -> bytes | None:
        """Gives None if nothing came in time, and raises OSError if the wire has closed."""

    def is_quiet(self) -> bool:
        """Whether it is still open, with nothing to read."""

    def interrupt(self) -> None:
        """Makes another caller's `receive` fail."""

    def close(self) -> None: ...

    def disown(self) -> None:
        """Lets go of it in a forked child, without disturbing the parent."""


class Signal(Protocol):
    def set(self) -> None: ...

    async def wait(self, timeout: float) -> bool:
        """Whether it was set in time."""


class Runtime(Protocol):
    async def dial(self, host: Host, tls: ssl.SSLContext | None, timeout: float) -> Wire: ...

    async def sleep(self, seconds: float) -> None: ...

    def signal(self) -> Signal: ...

    def spawn(self, work: Coroutine[Any, Any, None]) -> None: ...

    def loop(self) -> asyncio.AbstractEventLoop | None:
        """The event loop that runs the caller, whose calls may share connections."""
