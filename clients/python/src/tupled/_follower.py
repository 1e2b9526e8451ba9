"""A stream of changes that resumes by itself."""

import math
from collections import deque
from collections.abc import Generator, Mapping
from typing import Any, Self

from ._client import Client
from ._clock import monotonic
from ._durations import Duration, from_seconds, to_seconds
from ._replies import Event

_LEG = 10.0


class Follower:
    """Iterates over events, through any number of broken connections and restarts.

    With `wait`, it ends once that long has passed with no event. It raises TooOld if it falls behind the history that
    the server keeps.
    """

    def __init__(
        self,
        client: Client,
        template: Mapping[str, object],
        after: str | None,
        wait: Duration | None,
        options: Mapping[str, object],
    ) -> None:
        self.cursor = after
        """Pass it as `after` to resume with the first event that has not been given out."""
        self.unreachable: list[str] = []
        """With `scope`: the spaces that the latest reply left out. Their changes come once they are back."""
        self._client = client
        self._template = template
        self._options = {**options, "cursors": True}
        self._wait = math.inf if wait is None else to_seconds(wait, "wait")
        self._fetched_to = after
        self._started = False
        self._events: deque[Event] = deque()

    async def _start(self) -> Self:
        """Fixes the point from which it follows. Awaiting the follower, or iterating over it, does this."""
        # With no cursor yet, a resent wait would start later than the first and skip what came between.
        if not self._started:
            await self._fetch(0)
            self._started = True
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        return self._start().__await__()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if not await self._has_events():
            raise StopAsyncIteration
        event = self._events.popleft()
        self.cursor = event.cursor if self._events else self._fetched_to
        return event

    async def batch(self) -> list[Event]:
        """Gives the events of one reply together. The list is empty if `wait` ran out."""
        await self._has_events()
        events = list(self._events)
        self._events.clear()
        self.cursor = self._fetched_to
        return events

    async def _has_events(self) -> bool:
        await self._start()
        deadline = monotonic() + self._wait
        while not self._events:
            left = deadline - monotonic()
            await self._fetch(min(left, _LEG), resends_until=deadline)
            if left <= _LEG and monotonic() >= deadline:
                break
        return bool(self._events)

    async def _fetch(self, wait: float, resends_until: float = 0) -> None:
        options = {**self._options, "after": self._fetched_to, "wait": from_seconds(wait)}
        exchange = self._client.exchange("follow", self._template, options)
        exchange.resends_until = resends_until
        reply = await exchange.run()
        self._events.extend(map(Event, reply["events"]))
        self._fetched_to = reply["cursor"]
        self.unreachable = reply.get("unreachable", [])
        if not self._events:
            self.cursor = self._fetched_to
