"""Request and reply: writes a request, then waits for its result or its end."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ._client import Client
from ._clock import monotonic
from ._durations import Duration, from_seconds, to_seconds
from ._exchange import Halted
from ._lookout import direct_wait, lookout
from ._replies import Entry
from ._tasks import TaskSignal
from .errors import InDoubt, NotFound, TryAgain, TupledError

_WATCH_AFTER = 0.05
"""Most answers come sooner than this, and then cost no second wait."""
_RESULT_GRACE = 1.0
_LOOK_AGAIN = 10.0
"""A lane or a limit can let a result go with no event about it."""


class CallFailed(TupledError):
    """The request of a `call` ended with no result."""

    code = "FAILED"
    request: Entry | None = None
    """The request, with its `error` and `holder`. None if it was deleted or expired."""


async def call(
    client: Client, type: str, data: object, result: str, wait: Duration | None, options: Mapping[str, object]
) -> Entry | None:
    if wait is not None:
        to_seconds(wait, "wait")
    # Someone is waiting, and would rather hear of a failure than sit through an hour of retries.
    writing = client.exchange("write", {"type": type, "data": data}, {"max_attempts": 1, **options})
    writing.undo = lambda written: client.run_tidying("delete", {"id": written["id"]})
    id = (await writing.run())["id"]
    try:
        return await _Call(client, type, id, result, {"as_": options.get("as_")}).outcome(wait)
    except TryAgain as outage:
        raise InDoubt(f"the request {id} was written and may have been served ({outage})") from outage


class _Call:
    def __init__(self, client: Client, type: str, id: str, result: str, caller: Mapping[str, object]) -> None:
        self._client = client
        self._type = type
        self._request = {"id": id}
        self._ended = {"steps": [{"op": "absent", "type": type, "id": id}]}
        self._result = {"type": result, "pattern": {"job": id}}
        self._caller = caller

    async def outcome(self, wait: Duration | None) -> Entry | None:
        try:
            with direct_wait(self._client) as is_direct:
                found = await (self._race(wait) if is_direct else self._look_when_told(wait))
        except Halted:
            found = await self._late_result()
            if found is None:
                raise await self._failure() from None
        except BaseException:
            await self._client.tidy(self._abandon())
            raise
        if found is None:
            try:
                await self._withdraw()
            except NotFound:
                found = await self._late_result()
        return None if found is None else Entry(found)

    async def _race(self, wait: Duration | None) -> Any:
        """Takes the result. Raises Halted if the request ended and none followed."""
        client = self._client
        taking = client.exchange("take", self._result, {**self._caller, "wait": wait})
        watching = client.exchange("atomic", self._ended, {})
        over = client.runtime.signal()

        async def watch() -> None:
            with suppress(Halted, TupledError):
                if not await over.wait(_WATCH_AFTER) and await watching.run() and not await over.wait(_RESULT_GRACE):
                    taking.halt()

        client.runtime.spawn(watch())
        try:
            return await taking.run()
        finally:
            over.set()
            watching.halt()

    async def _look_when_told(self, wait: Duration | None) -> Any:
        """Does what `_race` does, with no connection of its own."""
        deadline = math.inf if wait is None else monotonic() + to_seconds(wait, "wait")
        watching = lookout(self._client, f"={self._type},{self._result['type']}")
        with watching.bell(self._request["id"]) as bell:
            while monotonic() < deadline:
                await bell.wait(min(deadline - monotonic(), _LOOK_AGAIN))
                if watching.failed:
                    break
                bell.clear()
                if found := await self._late_result():
                    return found
                if await self._client.run("atomic", self._ended, {"wait": 0}):
                    return await self._result_in_grace(bell)
        return await self._race(None if math.isinf(deadline) else from_seconds(deadline - monotonic()))

    async def _result_in_grace(self, bell: TaskSignal) -> Any:
        deadline = monotonic() + _RESULT_GRACE
        while await bell.wait(deadline - monotonic()):
            bell.clear()
            if found := await self._late_result():
                return found
        raise Halted

    async def _withdraw(self) -> None:
        """Ends a call whose time has run out. A dead request stays, for someone to look into."""
        request = Entry(await self._client.run("show", self._request, {}))
        if request.state != "dead":
            await self._client.run("delete", self._request, {})
        if request.state == "dead" or request.error is not None:
            raise _failed(request)

    async def _abandon(self) -> None:
        """The request may have been served just then, and nobody else would collect its result."""
        with suppress(NotFound):
            await self._client.run_tidying("delete", self._request)
        await self._client.run_tidying("purge", self._result)

    async def _late_result(self) -> Any:
        return await self._client.run("take", self._result, {**self._caller, "wait": 0})

    async def _failure(self) -> CallFailed:
        id = self._request["id"]
        try:
            request = Entry(await self._client.run("show", self._request, {}))
        except NotFound:
            return CallFailed(f"the request {id} is gone with no result: it was deleted, expired or acked with none")
        return _failed(request)


def _failed(request: Entry) -> CallFailed:
    failure = CallFailed(f"the request {request.id} failed: {request.error or 'no reason was given'}")
    failure.request = request
    return failure
