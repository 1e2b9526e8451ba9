"""Where jobs are kept: what tasks and handles ask of it, and how a server answers."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from .. import _json, _outcome
from .._client import Client
from .._durations import from_seconds
from .._replies import Entry
from .._request import step_as_json
from .._series import Series
from ..errors import NotFound, TupledError
from .markers import Marked

_BATCH_JOBS = 1000
_BATCH_BYTES = 4 << 20


class Store(Protocol):
    async def write(self, type: str, options: Mapping[str, Any], jobs: Sequence[Marked]) -> list[str]: ...

    async def outcomes(self, ids: Sequence[str], wait: float, type: str | None) -> list[Entry | None]:
        """None stands for a job that had not ended after `wait`."""

    async def show(self, ids: Sequence[str]) -> list[Entry]: ...

    async def cancel(self, ids: Sequence[str]) -> int: ...

    def cause(self, id: str) -> BaseException | None:
        """The exception that failed the job, if it was raised in this process."""


class Stores(NamedTuple):
    """One store, for blocking callers and for asyncio."""

    blocking: Store
    aio: Store


class ServerStore:
    def __init__(self, client: Client) -> None:
        self.client = client

    async def write(self, type: str, options: Mapping[str, Any], jobs: Sequence[Marked]) -> list[str]:
        if len(jobs) == 1:
            entry = {"type": type, "data": _json.Encoded(jobs[0].text)}
            return [(await self.client.run("write", entry, {**options, "needs": jobs[0].needs or None}))["id"]]
        ids: list[str] = []
        for steps in _batches(type, options, jobs):
            try:
                ids += [written["id"] for written in await self.client.run("atomic", {"steps": steps}, {"wait": 0})]
            except TupledError as refusal:
                if ids:
                    refusal.add_note(f"The first {len(ids)} of the {len(jobs)} jobs were written, and will run.")
                raise
        return ids

    async def outcomes(self, ids: Sequence[str], wait: float, type: str | None) -> list[Entry | None]:
        if len(ids) == 1:
            options = {"wait": None if math.isinf(wait) else from_seconds(wait)}
            replies = [await _outcome.outcome(self.client, ids[0], options, type)]
        else:
            replies = await self._each("outcome", [], ids, wait)
        return [reply and Entry(reply) for reply in replies]

    async def show(self, ids: Sequence[str]) -> list[Entry]:
        if len(ids) == 1:
            return [Entry(await self.client.run("show", {"id": ids[0]}, {}))]
        return [Entry(reply) for reply in await self._each("show", [], ids)]

    async def cancel(self, ids: Sequence[str]) -> int:
        # `delete` would also remove the record of a job that has just finished.
        if len(ids) == 1:
            return int((await self.client.run("purge", {"type": "*", "pattern": {}}, {"id": ids[0]}))["count"])
        return sum(reply["count"] for reply in await self._each("purge", [b"*", b"{}", b"id"], ids))

    def cause(self, id: str) -> None:
        return None

    async def _each(self, op: str, words: list[bytes], ids: Sequence[str], wait: float = 0) -> list[Any]:
        start = [op.upper().encode(), self.client.settings.space.encode(), *words]
        replies: list[Any] = await Series(self.client, op, [[*start, id.encode()] for id in ids], wait).run()
        for id, reply in zip(ids, replies, strict=True):
            if isinstance(reply, NotFound):
                raise NotFound(
                    f"the job {id} has no record; it was deleted, outlived its record_ttl, or made room in memory"
                )
            if isinstance(reply, TupledError):
                raise reply
        return replies


def _batches(type: str, options: Mapping[str, Any], jobs: Sequence[Marked]) -> Iterator[_json.Encoded]:
    start = _json.encode(step_as_json({"op": "write", "type": type, **options}), "options")[:-1]
    steps: list[str] = []
    size = 0
    for text, needs in jobs:
        after = f',"needs":{_json.encode(needs, "needs")}' if needs else ""
        steps.append(f'{start},"data":{text}{after}}}')
        size += len(steps[-1])
        if len(steps) == _BATCH_JOBS or size > _BATCH_BYTES:
            yield _json.Encoded(f"[{','.join(steps)}]")
            steps, size = [], 0
    if steps:
        yield _json.Encoded(f"[{','.join(steps)}]")
