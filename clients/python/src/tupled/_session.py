"""What a client's exchanges share: its connections, what is under way, and the tidying that outlasts a call."""

import asyncio
import os
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from ._equal_waits import EqualWaits
from ._lines import Lines
from ._pool import Pool
from ._runtime import Runtime
from ._settings import Settings
from .errors import TupledError

_TIDYING_GRACE = 2.0


class Sharing:
    """What lets the calls of one event loop do with few connections."""

    def __init__(self, pool: Pool) -> None:
        self.lines = Lines(pool)
        self.equal_waits = EqualWaits()


class Session:
    def __init__(self, settings: Settings, runtime: Runtime) -> None:
        self.settings = settings
        self.runtime = runtime
        self.pool = Pool(settings, runtime)
        self.closed = False
        self.under_way: dict[object, int] = {}
        """Exchanges and tidying, each with the id of its process: a forked child runs none of them."""
        self._sharing: dict[asyncio.AbstractEventLoop, Sharing] = {}

    def sharing(self) -> Sharing | None:
        """None for the blocking API, in which each call has a connection to itself."""
        loop = self.runtime.loop()
        if loop is None:
            return None
        if (sharing := self._sharing.get(loop)) is None:
            for closed in [other for other in list(self._sharing) if other.is_closed()]:
                self._sharing.pop(closed, None)
            sharing = self._sharing[loop] = Sharing(self.pool)
        return sharing

    async def tidy(self, work: Coroutine[Any, Any, object]) -> None:
        """Undoes something for a caller who is leaving, and holds that caller up only briefly.

        The work goes on in the background if the server is slow or the caller is interrupted again. It raises nothing,
        because the caller already has an exception to see.
        """
        done = self.runtime.signal()
        self.under_way[done] = os.getpid()

        async def in_background() -> None:
            try:
                with suppress(TupledError):
                    await work
            finally:
                del self.under_way[done]
                done.set()

        self.runtime.spawn(in_background())
        await done.wait(_TIDYING_GRACE)
