"""A kombu transport: a queue's messages are entries, which consumers claim."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from importlib import metadata
from typing import Any

from kombu.transport import virtual
from kombu.utils.uuid import uuid

from .._clock import monotonic
from .._durations import from_seconds, to_text
from ._claims import Claims
from ._feeds import Bell, BroadcastFeed, Feed, QueueFeed, Subscription, topic_regex
from ._link import OUTAGES, Json, Link
from ._messages import BINDING, BROADCAST, MESSAGE, pack, summary, unpack, write_options
from ._revokes import Revoke, Revokes

_BROADCAST_TTL = "10s"
"""Followers read a broadcast from the history, so the entry need only stay long enough for a person to see it."""


class Channel(virtual.Channel):  # type: ignore[misc]
    body_encoding = None
    from_transport_options = ()

    def __init__(self, connection: "Transport", **options: Any) -> None:
        super().__init__(connection, **options)
        self._link = connection.link
        self._claims = Claims(self._link, connection.lease)
        self._revokes = Revokes(self._link)
        self._process = os.getpid()
        self._receivers: dict[str, tuple[Callable[[Any], object], bool]] = {}
        """For each queue that is consumed, the callback and whether it goes without acks."""
        self._queue_feed: QueueFeed | None = None
        self._broadcast_feeds: dict[str, BroadcastFeed] = {}

    def prepare_queue_arguments(self, arguments: Json, **options: Any) -> Json:
        return {**arguments, "message_ttl": options.get("message_ttl")}

    def queue_declare(self, queue: str | None = None, passive: bool = False, **options: Any) -> Any:
        queue = queue or f"amq.gen-{uuid()}"
        if not passive:
            self.connection.declared[queue] = options
        return super().queue_declare(queue, passive, **options)

    def queue_bind(self, queue: str, exchange: str | None = None, routing_key: str = "", **_: Any) -> None:
        exchange, declared = exchange or "amq.direct", self.connection.declared.get(queue, {})
        kind = self.typeof(exchange).type
        if kind != "direct" and (declared.get("auto_delete") or declared.get("exclusive")):
            subscription = self.connection.subscriptions.setdefault(queue, Subscription(queue))
            subscription.bind(exchange, routing_key if kind == "topic" else None)
            subscription.begin(self._link)
        else:
            binding = {"exchange": exchange, "routing_key": routing_key, "queue": queue}
            details = {"kind": kind, "message_ttl": (declared.get("arguments") or {}).get("message_ttl")}
            self._link.write(BINDING, binding | details, key=json.dumps(list(binding.values())), ttl="forever")

    def queue_unbind(self, queue: str, exchange: str | None = None, routing_key: str = "", **_: Any) -> None:
        binding = {"exchange": exchange or "amq.direct", "routing_key": routing_key, "queue": queue}
        self._link.match("purge", BINDING, binding)

    def queue_delete(self, queue: str, if_unused: bool = False, if_empty: bool = False, **_: Any) -> None:
        if not (if_empty and self._size(queue)):
            self.connection.declared.pop(queue, None)
            self.connection.subscriptions.pop(queue, None)
            self._link.match("purge", f"{BINDING},{MESSAGE}", {"queue": queue})

    def exchange_delete(self, exchange: str, **_: Any) -> None:
        self.state.exchanges.pop(exchange, None)
        self._link.match("purge", BINDING, {"exchange": exchange})

    def list_bindings(self) -> list[tuple[str, str, str]]:
        bindings = (entry["data"] for entry in self._link.entries(BINDING, {}))
        return [(binding["queue"], binding["exchange"], binding["routing_key"]) for binding in bindings]

    def _size(self, queue: str) -> int:
        return int(self._link.match("count", MESSAGE, {"queue": queue}, state="ready")["count"])

    def _purge(self, queue: str) -> int:
        purges = (self._link.match("purge", MESSAGE, {"queue": queue}, state=state) for state in ("delayed", "ready"))
        return sum(purge["count"] for purge in purges)

    def basic_publish(self, message: Json, exchange: str, routing_key: str, **_: Any) -> None:
        message["properties"]["delivery_info"].update(exchange=exchange, routing_key=routing_key)
        body = pack(message)
        if not exchange:
            self._link.write(MESSAGE, summary(routing_key, message), body=body, **write_options(message, None))
            return
        steps = [
            {"op": "write", "type": MESSAGE, "data": summary(queue, message), "body": body}
            | {name: value for name, value in write_options(message, ttl).items() if value is not None}
            for queue, ttl in self._bound_queues(exchange, routing_key or "").items()
        ]
        if self.typeof(exchange).type != "direct":
            data = {"exchange": exchange, "routing_key": f".{routing_key or ''}"}
            steps.append({"op": "write", "type": BROADCAST, "data": data, "body": body, "ttl": _BROADCAST_TTL})
        revoke = Revoke.sent_in(message) if exchange.endswith(".pidbox") else None
        if steps:
            self._link.call("atomic", {"steps": [*steps, revoke.step()] if revoke else steps}, wait=0)
        if revoke:
            revoke.mark_messages(self._link)

    def _bound_queues(self, exchange: str, routing_key: str) -> dict[str, float | None]:
        """Each with how long it keeps a message."""
        pattern = {"exchange": exchange, "$or": [{"routing_key": routing_key}, {"kind": {"$ne": "direct"}}]}
        bindings = (entry["data"] for entry in self._link.entries(BINDING, pattern))
        return {
            binding["queue"]: binding["message_ttl"]
            for binding in bindings
            if binding["kind"] != "topic" or re.match(topic_regex(binding["routing_key"]), f".{routing_key}")
        }

    def basic_consume(
        self, queue: str, no_ack: bool, callback: Callable[[Any], object], consumer_tag: str, **_: Any
    ) -> None:
        if subscription := self.connection.subscriptions.get(queue):
            subscription.begin(self._link)
        self._consumers.add(consumer_tag)
        self._tag_to_queue[consumer_tag] = queue
        self._receivers[queue] = callback, no_ack
        self._restart_feeds(queue)

    def basic_cancel(self, consumer_tag: str) -> None:
        if consumer_tag in self._consumers and self._process == os.getpid():
            self._consumers.remove(consumer_tag)
            queue = self._tag_to_queue.pop(consumer_tag)
            self._receivers.pop(queue, None)
            self._restart_feeds(queue)
            if subscription := self.connection.subscriptions.get(queue):
                subscription.cursor = None

    def _restart_feeds(self, queue: str) -> None:
        """They start again at the next delivery, by when a consumer has named all of its queues."""
        if feed := self._broadcast_feeds.pop(queue, None):
            feed.stop()
        elif self._queue_feed:
            self._queue_feed.stop()
            self._queue_feed = None
        self.connection.bell.ring()

    def _feeds(self) -> list[Feed]:
        subscriptions = self.connection.subscriptions
        for queue in self._receivers:
            if queue in subscriptions:
                if queue not in self._broadcast_feeds:
                    self._broadcast_feeds[queue] = BroadcastFeed(self._link, self.connection.bell, subscriptions[queue])
            elif self._queue_feed is None:
                stored = [queue for queue in self._receivers if queue not in subscriptions]
                self._queue_feed = QueueFeed(
                    self._link, self.connection.bell, stored, self._claims, self._revokes, self.qos
                )
        return [*self._broadcast_feeds.values(), *filter(None, [self._queue_feed])]

    @property
    def hears_broadcasts(self) -> bool:
        return bool(self._broadcast_feeds)

    def deliver_one(self) -> bool:
        for feed in self._feeds():
            if arrival := feed.next():
                queue, entry = arrival
                callback, no_ack = self._receivers[queue]
                callback(self._message(entry, no_ack))
                return True
        return False

    def basic_get(self, queue: str, no_ack: bool = False, **_: Any) -> Any:
        if subscription := self.connection.subscriptions.get(queue):
            entry = subscription.poll(self._link)
        elif entry := self._link.match("claim", MESSAGE, {"queue": queue}, wait=0, lease=self._claims.lease):
            self._claims.hold([entry["claim"]])
        return entry and self._message(entry, no_ack)

    def _message(self, entry: Json, no_ack: bool) -> Any:
        self._revokes.tell_worker(entry)
        message = self.Message(unpack(entry), channel=self)
        if no_ack:
            self.basic_ack(message.delivery_tag)
        return message

    def basic_ack(self, delivery_tag: str, multiple: bool = False) -> None:
        self._claims.ack(delivery_tag)
        self._look_for_room()

    def basic_reject(self, delivery_tag: str, requeue: bool = False) -> None:
        (self._claims.requeue if requeue else self._claims.ack)(delivery_tag)
        self._look_for_room()

    def basic_recover(self, requeue: bool = False) -> None:
        self._restart_feeds("")
        self._claims.requeue_all()

    def basic_qos(self, prefetch_size: int = 0, prefetch_count: int = 0, apply_global: bool = False) -> None:
        self.qos.prefetch_count = prefetch_count
        self._look_for_room()

    def _look_for_room(self) -> None:
        if feed := self._queue_feed:
            feed.look_for_room()

    def close(self) -> None:
        # A forked child has none of the threads, and the claims are still its parent's.
        if not self.closed and self._process == os.getpid():
            for consumer_tag in list(self._consumers):
                self.basic_cancel(consumer_tag)
            self._claims.close()
        super().close()


class Transport(virtual.Transport):  # type: ignore[misc]
    Channel = Channel

    driver_type = driver_name = "tupled"
    can_parse_url = True
    default_port = 8875
    connection_errors = (*virtual.Transport.connection_errors, *OUTAGES)
    implements = virtual.Transport.implements.extend(
        asynchronous=True, exchange_type=frozenset(["direct", "topic", "fanout"])
    )

    def __init__(self, client: Any, **options: Any) -> None:
        super().__init__(client, **options)
        self.lease = to_text(client.transport_options.get("lease", "30s"), "lease")
        self.declared: dict[str, Json] = {}
        self.subscriptions: dict[str, Subscription] = {}
        self._hub: Any = None
        self._process = os.getpid()

    @cached_property
    def link(self) -> Link:
        client = self.client
        timeout = {"timeout": from_seconds(client.connect_timeout)} if client.connect_timeout else {}
        return Link(client.hostname, timeout | client.transport_options)

    @cached_property
    def bell(self) -> Bell:
        return Bell()

    def driver_version(self) -> str:
        return metadata.version("tupled")

    def as_uri(self, uri: str, include_password: bool = False, mask: str = "**") -> str:
        """kombu cannot parse a URL that lists several hosts. Ours hold no secret, so it need not."""
        if "@" in uri:
            raise NotImplementedError
        return uri

    def establish_connection(self) -> Any:
        self.link.ping()
        return super().establish_connection()

    def close_connection(self, connection: Any) -> None:
        super().close_connection(connection)
        if bell := self.__dict__.pop("bell", None):
            # A forked child shares its parent's poller.
            if self._hub and self._process == os.getpid():
                with suppress(AttributeError):
                    self._hub.remove(bell.fileno())
            bell.close()
        self._hub = None
        self.__dict__.pop("link", None)

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:
        deadline = None if timeout is None else monotonic() + timeout
        while not self._deliver_one():
            left = None if deadline is None else deadline - monotonic()
            if left is not None and left <= 0:
                raise TimeoutError
            self.bell.wait(left)
            self.bell.silence()

    def register_with_event_loop(self, connection: Any, loop: Any) -> None:
        self._hub = loop
        loop.add_reader(self.bell.fileno(), self._on_bell)
        self.bell.ring()

    def _on_bell(self) -> None:
        self.bell.silence()
        # The loop has timers and a pool to serve too, so a flood is delivered a part at a time.
        if all(self._deliver_one() for _ in range(64)):
            self.bell.ring()

    def _deliver_one(self) -> bool:
        # Broadcasts go first, so that a backlog of tasks does not hold up remote control.
        for channel in sorted(self.channels, key=lambda channel: not channel.hears_broadcasts):
            if channel.deliver_one():
                if channel in self.channels:
                    self.channels.remove(channel)
                    self.channels.append(channel)
                return True
        return False
