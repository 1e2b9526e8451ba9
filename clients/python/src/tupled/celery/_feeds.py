"""Threads that wait on the server for messages, and ring a bell that an event loop can watch."""

import logging
import re
import selectors
import socket
import threading
from abc import ABC, abstractmethod
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from .._exchange import Exchange, Halted
from .._threads import finish
from ..errors import TooOld
from ._claims import Claims
from ._link import OUTAGES, Json, Link
from ._messages import BROADCAST, MESSAGE
from ._revokes import Revokes

logger = logging.getLogger("tupled.celery")

_MOST_UNDELIVERED = 256
_PAUSE = 0.5


class Bell:
    def __init__(self) -> None:
        self._heard, self._rung = socket.socketpair()
        self._heard.setblocking(False)
        self._rung.setblocking(False)

    def fileno(self) -> int:
        return self._heard.fileno()

    def ring(self) -> None:
        with suppress(BlockingIOError):
            self._rung.send(b"!")

    def silence(self) -> None:
        with suppress(BlockingIOError):
            self._heard.recv(1 << 16)

    def wait(self, timeout: float | None) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._heard, selectors.EVENT_READ)
            selector.select(timeout)

    def close(self) -> None:
        self._heard.close()
        self._rung.close()


class Feed(ABC):
    """Outlasts any outage, because Celery would answer one by putting back the tasks that it is still running."""

    def __init__(self, link: Link, bell: Bell) -> None:
        self._link = link
        self._bell = bell
        self._arrived: deque[tuple[str, Json]] = deque()
        self._changed = threading.Condition()
        self._stopped = False
        self._exchange: Exchange | None = None
        self._fault: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="tupled-feed", daemon=True)
        self._thread.start()

    def next(self) -> tuple[str, Json] | None:
        """A queue's name, and an entry for it."""
        if self._fault:
            raise self._fault
        if not self._arrived:
            return None
        arrival = self._arrived.popleft()
        if len(self._arrived) in (0, _MOST_UNDELIVERED // 2):
            self.look_for_room()
        return arrival

    def look_for_room(self) -> None:
        with self._changed:
            self._changed.notify()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify()
            if self._exchange:
                self._exchange.halt()
        self._thread.join()

    @abstractmethod
    def _fetch(self, most: int) -> list[tuple[str, Json]]: ...

    def _room(self) -> int:
        return _MOST_UNDELIVERED - len(self._arrived)

    def _wait_for(self, op: str, type: str, pattern: Json, **options: object) -> Any:
        with self._changed:
            if self._stopped:
                raise Halted
            exchange = self._exchange = self._link.prepare(op, {"type": type, "pattern": pattern}, **options)
        try:
            return finish(exchange.run())
        finally:
            with self._changed:
                self._exchange = None

    def _run(self) -> None:
        while True:
            with self._changed:
                while (room := self._room()) <= 0 and not self._stopped:
                    self._changed.wait()
            try:
                if arrivals := self._fetch(room):
                    self._arrived += arrivals
                    self._bell.ring()
            except Halted:
                return
            except OUTAGES as outage:
                logger.warning("Cannot fetch messages, and will keep trying: %s", outage)
                with self._changed:
                    self._changed.wait_for(lambda: self._stopped, _PAUSE)
            except Exception as fault:
                self._fault = fault
                self._bell.ring()
                return


class QueueFeed(Feed):
    """Claims from a channel's queues, as far as its prefetch count allows."""

    def __init__(self, link: Link, bell: Bell, queues: list[str], claims: Claims, revokes: Revokes, qos: Any) -> None:
        self._queues = deque(queues)
        self._claims = claims
        self._revokes = revokes
        self._qos = qos
        super().__init__(link, bell)

    def stop(self) -> None:
        super().stop()
        while self._arrived:
            self._claims.release(self._arrived.popleft()[1]["claim"])

    def _room(self) -> int:
        prefetch: int = self._qos.prefetch_count
        return min(super()._room(), prefetch - len(self._claims)) if prefetch else super()._room()

    def _fetch(self, most: int) -> list[tuple[str, Json]]:
        options = {"limit": most, "lease": self._claims.lease}
        # The queues take turns, so that a backlog in one does not hold up the others.
        self._queues.rotate()
        several = len(self._queues) > 1
        turn = {"queue": self._queues[0]}
        entries = self._wait_for("claim", MESSAGE, turn, wait=0 if several else None, **options)
        entries = entries or self._wait_for("claim", MESSAGE, {"queue": {"$in": list(self._queues)}}, **options)
        self._claims.hold(entry["claim"] for entry in entries)
        try:
            if any("task" in entry["data"] for entry in entries):
                self._revokes.catch_up()
        except Exception:
            for entry in entries:
                self._claims.release(entry["claim"])
            raise
        return [(entry["data"]["queue"], entry) for entry in entries]


@dataclass
class Subscription:
    """A queue that lasts only as long as its consumer. It follows broadcasts, and so leaves nothing on the server."""

    queue: str
    patterns: list[Json] = field(default_factory=list)
    cursor: str | None = None

    def bind(self, exchange: str, topic: str | None) -> None:
        pattern: Json = {"exchange": exchange}
        if topic is not None:
            pattern["routing_key"] = {"$regex": topic_regex(topic)}
        if pattern not in self.patterns:
            self.patterns.append(pattern)

    def begin(self, link: Link) -> None:
        self.cursor = self.cursor or link.match("follow", BROADCAST, wait=0)["cursor"]

    def poll(self, link: Link) -> Json | None:
        while True:
            reply = link.match("follow", BROADCAST, {"$or": self.patterns}, after=self.cursor, bodies=True, limit=1)
            if (entries := self.advance(reply)) or not reply["events"]:
                return entries[0] if entries else None

    def advance(self, reply: Json) -> list[Json]:
        self.cursor = reply["cursor"]
        return [event["entry"] for event in reply["events"] if event["event"] == "written"]


class BroadcastFeed(Feed):
    def __init__(self, link: Link, bell: Bell, subscription: Subscription) -> None:
        self._subscription = subscription
        super().__init__(link, bell)

    def _fetch(self, most: int) -> list[tuple[str, Json]]:
        subscription = self._subscription
        options = {"after": subscription.cursor, "limit": most, "bodies": True, "wait": "10s"}
        try:
            reply = self._wait_for("follow", BROADCAST, {"$or": subscription.patterns}, **options)
        except TooOld:
            logger.warning("%s fell behind the server's history, and has missed broadcasts", subscription.queue)
            subscription.cursor = None
            return []
        return [(subscription.queue, entry) for entry in subscription.advance(reply)]


def topic_regex(topic: str) -> str:
    """Matches a routing key that has a dot put before it, which lets `#` stand for no words at all."""
    wildcards = {"*": r"\.[^.]*", "#": r"(\..*)?"}
    return "^" + "".join(wildcards.get(word) or rf"\.{re.escape(word)}" for word in topic.split(".")) + "$"
