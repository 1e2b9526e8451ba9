"""The calls that the transport and the backend make, with replies as plain JSON."""

import base64
from collections.abc import Iterator, Mapping
from typing import Any, cast

from .._client import Client
from .._exchange import Exchange
from .._request import Request
from .._settings import ConnectOptions, Settings
from .._threads import Threads, finish
from ..errors import InDoubt, TryAgain

Json = dict[str, Any]

OUTAGES = (TryAgain, InDoubt)


class Link:
    """Is safe to share among threads, and to use after a fork."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        # Celery's transport options also hold settings that are meant for kombu, or for the broker used before.
        ours = {name: value for name, value in options.items() if name in ConnectOptions.__optional_keys__}
        self._client = Client(Settings.read(url, cast(ConnectOptions, ours)), Threads())

    def ping(self) -> None:
        finish(Exchange(self._client, Request.ping()).run())

    def call(self, op: str, arguments: Mapping[str, object], **options: object) -> Any:
        return finish(self.prepare(op, arguments, **options).run())

    def prepare(self, op: str, arguments: Mapping[str, object], **options: object) -> Exchange:
        """A call that another thread can halt."""
        return self._client.exchange(op, arguments, options)

    def write(self, type: str, data: Json, **options: object) -> None:
        self.call("write", {"type": type, "data": data}, **options)

    def match(self, op: str, type: str, pattern: Json | None = None, **options: object) -> Any:
        return self.call(op, {"type": type, "pattern": pattern}, **options)

    def entries(self, type: str, pattern: Json, **options: object) -> Iterator[Json]:
        after = None
        while True:
            page = self.match("list", type, pattern, after=after, limit=1000, **options)
            yield from page["entries"]
            if (after := page["next"]) is None:
                return


def body_of(entry: Json) -> bytes:
    return base64.b64decode(entry.get("body", ""))
