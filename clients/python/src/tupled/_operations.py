"""The operations that a space and a transaction share."""

from collections.abc import Callable, Mapping
from typing import Any, Unpack, overload

from . import _options as options_of
from ._client import Client
from ._durations import Duration
from ._options import Read, Take
from ._replies import Acked, Claimed, Entry, Written
from ._templates import ANYTHING, template

_STEP_RESULTS: dict[str, Callable[[Any], object]] = {
    "read": Entry,
    "take": Entry,
    "update": Entry,
    "claim": Claimed,
    "write": Written,
    "ack": Acked,
    "fail": lambda reply: reply["state"],
}


def each(view: Callable[[Any], object], reply: Any) -> Any:
    """Views a reply that is no match, one result, or with `limit` several."""
    if reply is None:
        return None
    return [view(one) for one in reply] if isinstance(reply, list) else view(reply)


def token_of(claim: str | Claimed) -> str:
    return claim.claim if isinstance(claim, Claimed) else claim


class Operations:
    def __init__(self, client: Client, txn: str | None = None) -> None:
        self._client = client
        self._joined = {"txn": txn} if txn else {}

    async def write(self, type: str, data: object, **options: Unpack[options_of.Write]) -> Written:
        """Puts an entry into the space. `data` is a dict, list, dataclass or model; with `format`, RDF text."""
        return Written(await self._run("write", {"type": type, "data": data}, options))

    @overload
    async def read(self, type: str, pattern: object = ..., **options: Unpack[Read]) -> Entry: ...
    @overload
    async def read(self, type: str, pattern: object = ..., *, limit: int, **options: Unpack[Read]) -> list[Entry]: ...
    @overload
    async def read(
        self, type: str, pattern: object = ..., *, wait: Duration | None, **options: Unpack[Read]
    ) -> Entry | None: ...
    @overload
    async def read(
        self, type: str, pattern: object = ..., *, limit: int, wait: Duration | None, **options: Unpack[Read]
    ) -> list[Entry] | None: ...
    async def read(self, type: str, pattern: object = ANYTHING, **options: Any) -> Any:
        """Waits for a matching entry and leaves it in place. Gives a list with `limit`, and None after `wait`."""
        return each(Entry, await self._match("read", type, pattern, options))

    @overload
    async def take(self, type: str, pattern: object = ..., **options: Unpack[Take]) -> Entry: ...
    @overload
    async def take(self, type: str, pattern: object = ..., *, limit: int, **options: Unpack[Take]) -> list[Entry]: ...
    @overload
    async def take(
        self, type: str, pattern: object = ..., *, wait: Duration | None, **options: Unpack[Take]
    ) -> Entry | None: ...
    @overload
    async def take(
        self, type: str, pattern: object = ..., *, limit: int, wait: Duration | None, **options: Unpack[Take]
    ) -> list[Entry] | None: ...
    async def take(self, type: str, pattern: object = ANYTHING, **options: Any) -> Any:
        """Waits for a matching entry and removes it. Gives a list with `limit`, and None after `wait`."""
        return each(Entry, await self._match("take", type, pattern, options))

    async def update(self, id: str, patch: object, **options: Unpack[options_of.Update]) -> Entry:
        """Changes an entry with a JSON Merge Patch, in which None removes a field."""
        return Entry(await self._run("update", {"id": id, "patch": patch}, options))

    async def delete(self, id: str, **options: Unpack[options_of.Delete]) -> None:
        """Removes an entry, even while it is claimed."""
        await self._run("delete", {"id": id}, options)

    async def ack(self, claim: str | Claimed, **options: Unpack[options_of.Ack]) -> Acked:
        """Finishes a claim. Its entry is removed, unless it was replaced meanwhile and so runs `again`."""
        return Acked(await self._run("ack", {"claim": token_of(claim)}, options))

    @overload
    async def atomic(self, steps: options_of.Steps, **options: Unpack[options_of.Joinable]) -> list[Any]: ...
    @overload
    async def atomic(
        self, steps: options_of.Steps, *, wait: Duration | None, **options: Unpack[options_of.Joinable]
    ) -> list[Any] | None: ...
    async def atomic(self, steps: options_of.Steps, **options: Any) -> Any:
        """Waits until every step can succeed, then runs them together. Gives None after `wait`.

        A step is a dict of `op` and that operation's arguments and options. Its result is an Entry, a Claimed, a
        Written or an Acked, the new state for `fail`, or None for `delete`, `release` and `absent`.
        """
        replies = await self._run("atomic", {"steps": steps}, options)
        if replies is None:
            return None
        views = [_STEP_RESULTS.get(step["op"].lower()) for step in steps]
        return [each(view, reply) if view else None for view, reply in zip(views, replies, strict=True)]

    async def _match(self, op: str, type: str, pattern: object, options: Mapping[str, object]) -> Any:
        return await self._run(op, template(op, type, pattern, options), options)

    async def _run(self, op: str, arguments: Mapping[str, object], options: Mapping[str, object]) -> Any:
        return await self._client.run(op, arguments, {**options, **self._joined})
