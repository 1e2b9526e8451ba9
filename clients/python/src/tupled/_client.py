"""Starts a client's calls, and ends them when it closes."""

import os
import socket
from collections.abc import Callable, Mapping
from typing import Any

from . import _request
from ._clock import monotonic
from ._exchange import RECEIPT, Exchange
from ._runtime import Runtime
from ._session import Session
from ._settings import Settings


class Client(Session):
    def __init__(self, settings: Settings, runtime: Runtime) -> None:
        super().__init__(settings, runtime)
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
        # Another process must be able to repeat a claim that has the caller's own id, with the same arguments.
        if op == "claim" and options.get("request_id") is None:
            options["as_"] = _as_holder(options.get("as_") or {})
        return Exchange(self, _request.build(op, self.settings.space, arguments, options), receipt)

    async def run(self, op: str, arguments: Mapping[str, object], options: Mapping[str, object]) -> Any:
        return await self.exchange(op, arguments, options).run()

    async def run_tidying(self, op: str, arguments: Mapping[str, object]) -> None:
        exchange = self.exchange(op, arguments, {})
        exchange.tidying = True
        await exchange.run()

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
        return [work for work, process in self.under_way.copy().items() if process == os.getpid()]


def _as_holder(identity: object) -> object:
    """Names this host and process, so that an entry shows who has it, or who failed it."""
    if isinstance(identity, Mapping) and "instance" not in identity:
        return {**identity, "instance": f"{socket.gethostname()}:{os.getpid()}"}
    return identity
