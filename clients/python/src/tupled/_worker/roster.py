"""The `worker` entry, by which others see that this worker lives, and how busy it is."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from .._space import Space
from ..errors import InDoubt, Limit, TryAgain, TupledError
from .log import say

_TTL = "15s"
_REWRITE_AFTER = 5.0


class Roster:
    def __init__(self, space: Space, facts: dict[str, Any], load: Callable[[], dict[str, int]]) -> None:
        host, pid = socket.gethostname(), os.getpid()
        started_at = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        self._space = space
        self._key = f"{host}:{pid}"
        self._facts = {"host": host, "pid": pid, "language": "python", **facts, "started_at": started_at}
        self._load = load

    async def keep(self) -> None:
        """Being regular, it is also what notices and logs an outage."""
        is_away = False
        while True:
            writing = asyncio.ensure_future(self._write())
            try:
                if not (await asyncio.wait([writing], timeout=_REWRITE_AFTER))[0] and not is_away:
                    is_away = True
                    say("the server does not answer; running jobs go on, and their results are kept until it does")
                await writing
            except (TryAgain, InDoubt, Limit):
                pass
            except TupledError as refusal:
                say(f"this worker is not listed as a `worker` entry: {refusal}")
                return
            else:
                if is_away:
                    is_away = False
                    say("the server is back")
            finally:
                writing.cancel()
            await asyncio.sleep(_REWRITE_AFTER)

    async def leave(self) -> None:
        with suppress(TupledError, TimeoutError):
            async with asyncio.timeout(2):
                await self._space.purge("=worker", key=self._key)

    async def _write(self) -> None:
        await self._space.write("worker", {**self._facts, **self._load()}, key=self._key, ttl=_TTL)
