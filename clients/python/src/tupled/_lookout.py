"""Lets one `follow` serve all the calls of an event loop that each wait for news of one entry."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ._client import Client
from ._exchange import Exchange, Halted
from ._session import Sharing
from ._tasks import TaskSignal
from .errors import TooOld, TupledError

_MOST_DIRECT = 2
"""So many wait on connections of their own, which is quicker, and spares them other clients' events."""
_ENDINGS = {"acked", "dead", "taken", "deleted", "expired", "moved"}


class Lookout:
    """Rings the bell for an id when that entry ends, or when an entry whose `job` is that id changes."""

    def __init__(self, client: Client, types: str) -> None:
        self.failed = False
        """The token may not follow these types, or the server is gone. Callers must wait by themselves."""
        self.bells: dict[str, set[TaskSignal]] = {}
        self._client = client
        self._template = {"type": types, "pattern": {}}
        self._cursor: str | None = None
        self._following: Exchange | None = None
        client.runtime.spawn(self._follow())

    @contextmanager
    def bell(self, id: str) -> Iterator[TaskSignal]:
        """It also rings as soon as no later event can be missed. Clear it, then look, each time that it rings."""
        bell = TaskSignal()
        if self._cursor:
            bell.set()
        self.bells.setdefault(id, set()).add(bell)
        try:
            yield bell
        finally:
            self.bells[id].discard(bell)
            if not self.bells[id]:
                del self.bells[id]
            if not self.bells:
                self.failed = True
                if self._following:
                    self._following.halt()

    async def _follow(self) -> None:
        try:
            while self.bells:
                options = {"after": self._cursor, "wait": "10s" if self._cursor else 0, "limit": 1000}
                self._following = self._client.exchange("follow", self._template, options)
                try:
                    self._heard(await self._following.run())
                except TooOld:
                    self._cursor = None
        except (TupledError, Halted):
            pass
        finally:
            self.failed = True
            self._ring(*self.bells)

    def _heard(self, reply: dict[str, Any]) -> None:
        if self._cursor is None:
            self._ring(*self.bells)
        self._cursor = reply["cursor"]
        for event in reply["events"]:
            entry = event["entry"]
            if event["event"] in _ENDINGS:
                self._ring(entry["id"])
            if isinstance(entry["data"], dict) and isinstance(job := entry["data"].get("job"), str):
                self._ring(job)

    def _ring(self, *ids: str) -> None:
        for id in ids:
            for bell in self.bells.get(id, ()):
                bell.set()


class _Crowd:
    def __init__(self) -> None:
        self.direct = 0
        self.lookouts: weakref.WeakValueDictionary[str, Lookout] = weakref.WeakValueDictionary()


_crowds: weakref.WeakKeyDictionary[Sharing, _Crowd] = weakref.WeakKeyDictionary()


@contextmanager
def direct_wait(client: Client) -> Iterator[bool]:
    """Says whether the caller is one of the few that wait at the server. The rest use `lookout`."""
    sharing = client.sharing()
    if sharing is None:
        yield True
        return
    crowd = _crowds.setdefault(sharing, _Crowd())
    is_direct = crowd.direct < _MOST_DIRECT
    crowd.direct += is_direct
    try:
        yield is_direct
    finally:
        crowd.direct -= is_direct


def lookout(client: Client, types: str) -> Lookout:
    """Ask it for a bell at once, since it stops when it has none."""
    sharing = client.sharing()
    assert sharing is not None
    lookouts = _crowds[sharing].lookouts
    known = lookouts.get(types)
    if known is None or known.failed:
        known = lookouts[types] = Lookout(client, types)
    return known
