"""Keeps a lease or a ttl alive in the background."""

import math
import os
from collections.abc import Callable
from typing import Any

from ._client import Client
from ._clock import monotonic
from ._durations import to_seconds
from ._exchange import Exchange, Halted
from ._runtime import Signal
from .errors import InDoubt, Limit, TryAgain, TupledError

DEFAULT_LEASE = "30s"


class Renewer:
    """Sends a renewal after each third of the lifetime, from `start` until `stop` or a refusal."""

    def __init__(
        self, client: Client, lifetime: object, renewal: Callable[[], Exchange], longest_gap: float = math.inf
    ) -> None:
        self.latest: Any = None
        """The result of the last renewal."""
        self._client = client
        self._renewal = renewal
        self._lifetime = to_seconds(lifetime, "lease")
        self._longest_gap = longest_gap
        self._renewed_at = monotonic()
        self._refused = False
        self._process = os.getpid()
        self._under_way: Exchange | None = None
        self._signals: tuple[Signal, Signal] | None = None

    @property
    def lost(self) -> bool:
        """Whether the server refused a renewal, or has been out of reach for a whole lifetime."""
        return self._refused or monotonic() > self._renewed_at + self._lifetime

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child's copy, which must leave the parent's lease alone."""
        return self._process != os.getpid()

    @property
    def _gap(self) -> float:
        return min(self._lifetime / 3, self._longest_gap)

    def start(self) -> None:
        self._process = os.getpid()
        if self._signals is None and math.isfinite(self._gap):
            runtime = self._client.runtime
            self._signals = runtime.signal(), runtime.signal()
            runtime.spawn(self._keep(*self._signals))

    def stop(self) -> None:
        signals, self._signals = self._signals, None
        if signals and not self.inherited:
            signals[0].set()
            if (under_way := self._under_way) and under_way.request.is_droppable:
                under_way.halt()

    async def settle(self) -> None:
        """Stops, and sees to it that no renewal can reach the server afterwards."""
        signals = self._signals
        self.stop()
        # A renewal takes one round trip, so it is only worth halting one that is stuck.
        if signals and not await signals[1].wait(1):
            if under_way := self._under_way:
                under_way.halt()
            await signals[1].wait(self._client.settings.timeout)

    def renewed(self, sent_at: float, lifetime: object = None) -> None:
        """Notes a renewal that the caller made."""
        self._renewed_at, self._refused = sent_at, False
        if lifetime is not None:
            self._lifetime = to_seconds(lifetime, "lease")
            if self._signals:
                self.stop()
                self.start()

    async def _keep(self, stopping: Signal, stopped: Signal) -> None:
        try:
            tried_at = self._renewed_at
            while not await stopping.wait(max(tried_at + self._gap - monotonic(), 0.001)):
                tried_at = monotonic()
                renewal = self._under_way = self._renewal()
                # A connection that has silently died must be noticed while there is still time for another.
                renewal.request.reply_timeout = min(renewal.request.reply_timeout, max(self._lifetime / 3, 1))
                try:
                    self.latest = await renewal.run()
                except (TryAgain, InDoubt, Limit):
                    continue
                except (TupledError, Halted):
                    self._refused = self._signals is not None and self._signals[0] is stopping
                    return
                self._renewed_at = tried_at
        finally:
            stopped.set()
