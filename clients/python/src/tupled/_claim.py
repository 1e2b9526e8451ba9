"""A claimed entry, which renews itself inside a `with` block."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Self, Unpack

from . import _options as options_of
from ._client import Client
from ._clock import monotonic
from ._durations import Duration
from ._failures import error_text
from ._renewer import DEFAULT_LEASE, Renewer
from ._replies import Acked, Claimed
from .errors import Limit, Lost, TupledError

_LONGEST_GAP = 10.0
"""Between renewals, so that the holder of a long lease still hears that its entry was deleted."""


class Claim(Claimed):
    """An entry that is hidden from others while you work on it.

    As a context manager it keeps the lease renewed, acks when the block ends, and fails the attempt if the block
    raises. An interrupted block releases it. Ending it yourself inside the block takes the place of all that.
    """

    def __init__(
        self,
        raw: dict[str, Any],
        client: Client,
        lease: Duration | None,
        data_as_written: Callable[[], Mapping[str, object]],
        *,
        held: bool,
    ) -> None:
        super().__init__(raw)
        self._client = client
        self._data_as_written = data_as_written
        """By id. `data` has rounded its fractions, and the work may have changed it."""
        self._held = held
        self._ended = False
        self._refused = False
        self._told_to_stop = False
        token = self._token = {"claim": self.claim}
        self._renewer = Renewer(
            client, lease or DEFAULT_LEASE, lambda: client.exchange("renew", token, {}), _LONGEST_GAP
        )

    @property
    def lost(self) -> bool:
        """Whether the work must stop: the entry was deleted, or its lease ran out unrenewed."""
        # A claim can outlive its lease while the server is down. Work that was told to stop must not then be acked.
        self._told_to_stop = not self._ended and (self._told_to_stop or self._renewer.lost)
        return self._refused or self._told_to_stop

    async def ack(self, *, result: object = None, write: options_of.Steps = ()) -> Acked:
        """Finishes the entry, and keeps `result` in its record.

        Each of `write`, a dict of `type`, `data` and options, is written in the same step.
        """
        if not write:
            return Acked(await self._end("ack", self._token, {"result": result}))
        ack = {"op": "ack", **self._token, **({} if result is None else {"result": result})}
        steps = [ack, *({"op": "write", **entry} for entry in write)]
        return Acked((await self._end("atomic", {"steps": steps}, {"wait": 0}))[0])

    async def reply(self, type: str, output: object, **options: Unpack[options_of.Placing]) -> Acked:
        """Acks, and writes the result that `call` waits for: `{"job": id, "input": data, "output": output}`.

        If that is over a limit, `"input_omitted": true` takes the place of the input.
        """
        try:
            result = {"job": self.id, "input": self._data_as_written()[self.id], "output": output}
            return await self.ack(write=[{"type": type, "data": result, **options}])
        except Limit:
            result = {"job": self.id, "input_omitted": True, "output": output}
            return await self.ack(write=[{"type": type, "data": result, **options}])

    async def release(self, **options: Unpack[options_of.Release]) -> None:
        """Gives the entry back without counting the attempt. With `needs`, it is blocked until those are done."""
        await self._end("release", self._token, options)

    async def fail(self, error: str | BaseException | None = None, **options: Unpack[options_of.Fail]) -> str:
        """Ends the claim as a failed attempt, and gives the entry's new state."""
        text = error_text(error, self._client.settings.token)
        state: str = (await self._end("fail", self._token, {"error": text, **options}))["state"]
        return state

    async def renew(self, **options: Unpack[options_of.RenewClaim]) -> datetime:
        """Extends the lease, and gives its new end. `progress` is stored on the entry, and outlasts the attempt."""
        sent_at = monotonic()
        reply = await self._client.run("renew", self._token, options)
        self._renewer.renewed(sent_at, options.get("lease"))
        return datetime.fromisoformat(reply["lease_until"])

    async def __aenter__(self) -> Self:
        self._client.open_claims[self.claim] = self._note_end
        self._renewer.start()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            if self._ended or self._renewer.inherited:
                return
            if error is None and self._told_to_stop:
                await self._client.tidy(self._client.run_tidying("release", self._token))
                raise Lost(f"the claim on {self.id} was lost before its work ended: it was deleted, or went unrenewed")
            if error is None:
                await (self.release() if self._held else self.ack())
            elif isinstance(error, Exception) and not self._held:
                await self._report(error)
            else:
                await self._client.tidy(self._client.run_tidying("release", self._token))
        finally:
            self._client.open_claims.pop(self.claim, None)
            self._renewer.stop()

    async def _report(self, error: Exception) -> None:
        try:
            await self.fail(error)
        except TupledError as refusal:
            error.add_note(f"The claim on {self.id} could not be failed: {refusal}")

    async def _end(self, op: str, arguments: dict[str, Any], options: Any) -> Any:
        try:
            reply = await self._client.run(op, arguments, options)
        except Lost:
            self._ended = self._refused = True
            raise
        self._note_end()
        return reply

    def _note_end(self) -> None:
        self._ended = True
        self._renewer.stop()
