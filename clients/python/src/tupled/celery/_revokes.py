"""Keeps revokes in the space, since Celery only broadcasts them to the workers that are listening."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple, Self

from celery.worker import state
from kombu import serialization
from kombu.exceptions import DecodeError
from kombu.utils import json
from kombu.utils.functional import maybe_list

from .._durations import from_seconds
from ..errors import Conflict, NotFound, TooOld
from ._link import Json, Link, body_of
from ._messages import MESSAGE, stamp_names

_REVOKE = "celery.revoke"
_MOST_NAMED = 500
"""In one pattern."""
_TTL = from_seconds(state.REVOKE_EXPIRES) if state.REVOKE_EXPIRES else "forever"
_HELD_TTL = "30d"
"""How long workers may stay away after one has put back a revoked task."""


class Revoke(NamedTuple):
    ids: list[str]
    stamps: Json
    held: tuple[str, ...] = ()
    """The entries of messages that could not be marked, since a worker had claimed them."""

    @classmethod
    def sent_in(cls, message: Json) -> Self | None:
        """For a message of remote control. One that is addressed to some workers is for them alone."""
        kind = message["content-type"]
        try:
            command = serialization.loads(message["body"], kind, message["content-encoding"], accept=[kind])
        except DecodeError:
            # It is signed, and this process does not have its own certificate among those that it trusts.
            return None
        if not isinstance(command, dict) or command.get("destination") or command.get("pattern"):
            return None
        arguments = command.get("arguments") or {}
        if command.get("method") in ("revoke", "terminate"):
            return cls([str(id) for id in maybe_list(arguments.get("task_id")) or []], {})
        if command.get("method") != "revoke_by_stamped_headers":
            return None
        headers = arguments.get("headers") or {}
        return cls([], headers if isinstance(headers, dict) else dict(pair.split("=")[:2] for pair in headers))

    def step(self, ttl: str = _TTL) -> Json:
        """Covers the tasks that are yet to be sent, for as long as a worker would remember."""
        return {"op": "write", "type": _REVOKE, "data": {}, "body": json.dumps(self._asdict()).encode(), "ttl": ttl}

    def mark_messages(self, link: Link) -> None:
        """Covers the tasks that have been sent, however long they wait."""
        held = []
        for pattern in self._patterns():
            for entry in link.entries(MESSAGE, pattern):
                try:
                    link.call("update", {"id": entry["id"], "patch": {"revoked": True}})
                except Conflict:
                    held.append(entry["id"])
                except NotFound:
                    pass
        if held:
            link.call("atomic", {"steps": [Revoke([], {}, tuple(held)).step(_HELD_TTL)]}, wait=0)

    def _patterns(self) -> Iterator[Json]:
        for start in range(0, len(self.ids), _MOST_NAMED):
            yield {"id": {"$in": self.ids[start : start + _MOST_NAMED]}}
        stamps = stamp_names(self.stamps)
        for start in range(0, len(stamps), _MOST_NAMED):
            yield {"stamps": {"$contains": {"$in": stamps[start : start + _MOST_NAMED]}}}


class Revokes:
    """Tells a worker of every revoke that came before a claim, before it sees the claimed task."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._cursor: str | None = None
        self._untold: deque[Revoke] = deque()
        self._held: set[str] = set()

    def catch_up(self) -> None:
        while True:
            try:
                reply = self._link.match("follow", _REVOKE, after=self._cursor, current=True, bodies=True, wait=0)
            except TooOld:
                self._cursor = None
                continue
            self._cursor = reply["cursor"]
            if not reply["events"]:
                return
            for event in reply["events"]:
                if event["event"] in ("current", "written"):
                    self._untold.append(Revoke(**json.loads(body_of(event["entry"]))))

    def tell_worker(self, message: Json) -> None:
        """For the consumer's own thread, since Celery has no lock on these."""
        while self._untold:
            ids, stamps, held = self._untold.popleft()
            self._held.update(held)
            state.revoked.update(ids)
            for header, values in stamps.items():
                known = state.revoked_stamps.setdefault(header, [])
                known += [value for value in maybe_list(values) or [] if value not in known]
        if message["data"].get("revoked") or message["id"] in self._held:
            state.revoked.add(message["data"]["id"])
