"""One client's life: its calls in flight, the tidying that outlasts them, and closing."""

import os
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any

from . import _request
from ._clock import monotonic
from ._exchange import RECEIPT, Exchange
from ._pool import Pool
from ._runtime import Runtime
from ._settings import Settings
from .errors import TupledError

_TIDYING_GRACE = 2.0


class Client:
    def __init__(self, settings: Settings, runtime: Runtime) -> None:
        self.settings = settings
        self.runtime = runtime
        self.pool = Pool(settings, runtime)
        self.closed = False
        self.in_flight: dict[object, int] = {}
        """Exchanges and tidying under way, each with the id of its process: a forked child runs none of them."""
        self.open_claims: dict[str, Callable[[], None]] = {}
        """For the token of each claim in a `with` block, how to tell the block that it has nothing left to end."""

    def claim_ended(self, token: str) -> None:
        if tell := self.open_claims.get(token):
            tell()

    def exchange(self, op: str, arguments: Mapping[str, object], options: Mapping[str, Any]) -> Exchange:
        options = dict(options)
        receipt = options.pop(RECEIPT, None)
        if self.settings.identity and options.get("as_") is None:
            options["as_"] = self.settings.identity
        return Exchange(self, _request.build(op, self.settings.space, arguments, options), receipt)

    async def run(self, op: str, arguments: Mapping[str, object], options: Mapping[str, object]) -> Any:
        return await self.exchange(op, arguments, options).run()

    async def run_tidying(self, op: str, arguments: Mapping[str, object]) -> None:
        exchange = self.exchange(op, arguments, {})
        exchange.tidying = True
        await exchange.run()

    async def tidy(self, work: Coroutine[Any, Any, object]) -> None:
        """Undoes something for a caller who is leaving, and holds that caller up only briefly.

        The work goes on in the background if the server is slow or the caller is interrupted again. It raises nothing,
        because the caller already has an exception to see.
        """
        done = self.runtime.signal()
        self.in_flight[done] = os.getpid()

        async def in_background() -> None:
            try:
                with suppress(TupledError):
                    await work
            finally:
                del self.in_flight[done]
                done.set()

        self.runtime.spawn(in_background())
        await done.wait(_TIDYING_GRACE)

    async def close(self) -> None:
        self.closed = True
        for work in self._ours():
            if isinstance(work, Exchange) and (work.request.wait > 0 or work.request.is_droppable):
                work.halt()
        deadline = monotonic() + self.settings.timeout
        try:
            while self._ours() and monotonic() < deadline:
                await self.runtime.sleep(0.005)
        finally:
            self.pool.close()
        # asyncio closes a socket two turns of its loop after it is asked to.
        await self.runtime.sleep(0)
        await self.runtime.sleep(0)

    def _ours(self) -> list[object]:
        return [work for work, process in self.in_flight.copy().items() if process == os.getpid()]
