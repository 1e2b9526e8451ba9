"""A keyed entry that lasts only as long as its owner."""

from contextlib import suppress
from typing import Any, Self

from . import _json
from ._client import Client
from ._clock import monotonic
from ._exchange import Exchange
from ._renewer import Renewer
from .errors import Conflict, NotFound


class Presence:
    """An entry that is rewritten after each third of its `ttl`, until `leave` or the end of a `with` block."""

    def __init__(self, client: Client, type: str, options: dict[str, Any]) -> None:
        self._client = client
        self._type = type
        self._options = options
        self._data: object = None
        self._renewer = Renewer(client, options["ttl"], lambda: self._writing(self._data))

    @property
    def lost(self) -> bool:
        """Whether the entry may have expired. It is written again as soon as the server can be reached."""
        return self._renewer.lost

    async def update(self, data: object) -> None:
        """Replaces the data, now and in every later rewrite."""
        # A copy, so that the caller may go on changing the original.
        data = _json.Encoded(_json.encode(data, "data"))
        await self._renewer.settle()
        try:
            sent_at = monotonic()
            self._renewer.latest = await self._writing(data).run()
            self._renewer.renewed(sent_at)
            self._data = data
        finally:
            if self._data is not None:
                self._renewer.start()

    async def leave(self) -> None:
        """Stops rewriting the entry, and deletes it unless somebody else has written its key since."""
        await self._renewer.settle()
        written = self._renewer.latest
        with suppress(NotFound, Conflict):
            await self._client.run("delete", {"id": written["id"]}, {"if_version": written["version"]})

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if not self._renewer.inherited:
            await (self.leave() if error is None else self._client.tidy(self.leave()))

    def _writing(self, data: object) -> Exchange:
        return self._client.exchange("write", {"type": self._type, "data": data}, self._options)
