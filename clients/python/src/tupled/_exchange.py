"""Carries one request to its answer: resending, waiting in legs and cancelling, as docs/protocol.md describes."""

import os
import random
import ssl
from collections.abc import Awaitable, Callable
from typing import Any

from . import _json
from ._clock import monotonic
from ._connection import Answer, Connection, NotResp
from ._durations import from_seconds
from ._lines import Place
from ._pool import Slot
from ._request import SLOW_REPLY_TIMEOUT, Request, build
from ._session import Session
from ._tasks import TaskSignal
from ._tls import certificate_mend
from .errors import Closed, InDoubt, Invalid, Limit, TryAgain, TupledError

LEG = 20.0
REPEAT_AFTER = 10.0
RESEND_WINDOW = 100.0
"""Safely inside the 2 minutes for which the server remembers a result."""


class Halted(Exception):
    """`halt` ended the exchange."""


RECEIPT = "_receipt"
"""The option that carries a Receipt down to its exchange."""


class Receipt:
    """Is given an exchange that has its result. Its holder then frees the slot, or withdraws the request."""

    exchange: "Exchange | None" = None


class Exchange:
    def __init__(
        self, session: Session, request: Request, receipt: Receipt | None = None, *, tidying: bool = False
    ) -> None:
        self.request = request
        self.tidying = tidying
        """Whether it undoes an earlier call, and so may still run once the client is closed."""
        self.undo: Callable[[Any], Awaitable[object]] | None = None
        """Given the result, reverses a request that its caller has left and that `cancel` cannot reverse."""
        self.resends_until = 0.0
        """By the monotonic clock: an outage does not end it before this."""
        self.decode: Callable[[bytes], Any] = _json.decode
        self.reply = b""
        """The result as the server spelled it."""
        self._session = session
        self._receipt = receipt
        self._deadline = monotonic() + request.wait
        self._id = request.request_id
        self._slot: Slot | None = None
        self._connection: Connection | Place | None = None
        self._turn: TaskSignal | None = None
        """Until it is set, equal waits are ahead of this one, which may only look."""
        self._waits = False
        """Whether the attempt that is under way asks the server to wait."""
        self._halted = False
        self._sent = False
        self._leg_end = 0.0
        self._in_doubt = False
        self._unanswered_since: float | None = None
        self._failing_since: float | None = None
        self._failures = 0

    async def run(self) -> Any:
        """Gives the decoded result, or None for no match."""
        session = self._session
        session.under_way[self] = os.getpid()
        try:
            if session.closed and not self.tidying:
                raise Halted
            sharing = session.sharing()
            if sharing and self.request.can_queue:
                with sharing.equal_waits.turn(tuple(self.request.words)) as self._turn:
                    result = await self._result()
            else:
                result = await self._result()
            if self._receipt:
                self._receipt.exchange = self
        except (InDoubt, GeneratorExit):
            # Reusing the slot would make the server forget what happened.
            raise
        except TupledError:
            self.free_slot()
            raise
        except BaseException as interruption:
            await self.withdraw()
            if isinstance(interruption, Halted) and session.closed:
                raise Closed("the space is closed; connect again") from None
            raise
        finally:
            del session.under_way[self]
        if not self._receipt:
            self.free_slot()
        return result

    async def withdraw(self) -> None:
        """Ends or undoes the request, for a caller who will never have its result."""
        if self._sent and self._id is not None and not self.request.is_droppable:
            await self._session.tidy(self._reverse())

    def free_slot(self) -> None:
        slot, self._slot = self._slot, None
        if slot:
            self._session.pool.free(slot)

    def halt(self) -> None:
        """Makes `run`, in another thread or task, withdraw the request and raise Halted."""
        self._halted = True
        if self._turn:
            self._turn.set()
        if connection := self._connection:
            connection.interrupt()

    async def _result(self) -> Any:
        while (answer := await self._resend_until_answered()) is None:
            now = monotonic()
            # Only a caller's own id can be cancelled by somebody else, which ends a leg early.
            cancelled = self._slot is None and now < self._leg_end - 0.1
            if cancelled or self._leg_end >= self._deadline or now >= self._deadline:
                return None
            if self._slot:
                self._id = self._slot.next_id()
            self._start_afresh()
            if self._turn:
                await self._turn.wait(self._deadline - now)
        self.reply = answer
        return self.decode(answer)

    def _start_afresh(self) -> None:
        self._in_doubt, self._unanswered_since, self._failing_since, self._failures = False, None, None, 0

    async def _resend_until_answered(self) -> bytes | None:
        pool, runtime = self._session.pool, self._session.runtime
        while True:
            host = pool.preferred
            try:
                answer = await self._attempt(host)
            except (OSError, Limit, TryAgain) as fault:
                failure: Exception = fault
            else:
                if not isinstance(answer, TupledError):
                    return answer
                if not isinstance(answer, TryAgain | InDoubt):
                    raise answer
                failure = answer
            self._check_halt()
            pool.pass_over(host)
            await runtime.sleep(self._back_off(failure, host))

    async def _attempt(self, host: int) -> Answer:
        """Sends once. Gives what the server said to the request, and raises what went wrong with the connection."""
        self._check_halt()
        self._waits = monotonic() < self._deadline and (self._turn is None or self._turn.is_set())
        sharing = self._session.sharing()
        if sharing is None or self._waits:
            return await self._attempt_alone(host)
        if self.request.reply_timeout >= SLOW_REPLY_TIMEOUT:
            async with sharing.lines.slow:
                return await self._attempt_alone(host)
        sharing.lines.callers += 1
        try:
            # For one request, sharing would only cost turns of the loop.
            if sharing.lines.callers == 1:
                return await self._attempt_alone(host)
            async with Place(sharing.lines, host) as place:
                return await self._attempt_on(place)
        finally:
            sharing.lines.callers -= 1

    async def _attempt_alone(self, host: int) -> Answer:
        pool = self._session.pool
        connection = await pool.connection(host)
        try:
            return await self._attempt_on(connection)
        finally:
            pool.give_back(connection, sound=not self._halted)

    async def _attempt_on(self, connection: Connection | Place) -> Answer:
        self._connection = connection
        try:
            self._check_halt()
            if self._id is None and self.request.needs_id:
                self._slot = self._session.pool.slot()
                self._id = self._slot.next_id()
            self._unanswered_since = self._unanswered_since or monotonic()
            was_in_doubt, self._in_doubt = self._in_doubt, True
            answer = await self._converse(connection)
            if isinstance(answer, TryAgain) and not was_in_doubt:
                self._in_doubt, self._unanswered_since = False, None
            return answer
        finally:
            self._connection = None

    async def _converse(self, connection: Connection | Place) -> Answer:
        timeout = self.request.reply_timeout
        wait = await self._send(connection)
        if self._id is None or not self._waits or isinstance(connection, Place):
            return await connection.answer(wait + timeout)
        while not await connection.has_answer(REPEAT_AFTER):
            repeated_at = monotonic()
            await self._send(connection)
            first = await connection.answer(timeout)
            if first is not None and not isinstance(first, TryAgain):
                return first
            # The repeat has taken over, so the server is there and the window starts again.
            self._unanswered_since, self._failing_since, self._failures = repeated_at, None, 0
        return await connection.answer(timeout)

    async def _send(self, connection: Connection | Place) -> float:
        """Gives how long the server was asked to wait."""
        words, now = list(self.request.words), monotonic()
        self._leg_end = min(self._deadline, now + LEG if self._waits else now)
        wait = max(self._leg_end - now, 0)
        if wait:
            words += b"wait", from_seconds(wait).encode()
        if self._id is not None:
            words += b"request_id", self._id.encode()
        self._sent = True
        await connection.send(words, self.request.reply_timeout)
        return wait

    def _back_off(self, failure: Exception, host: int) -> float:
        """Gives how long to pause before sending again, or raises if it is time to give up."""
        settings, now = self._session.settings, monotonic()
        self._failures += 1
        self._failing_since = self._failing_since or now
        rounds, tried = divmod(self._failures, len(settings.hosts))
        reason = f"{settings.hosts[host]}: {str(failure) or 'it did not answer in time'}"

        if self._unanswered_since is not None and self.request.changes:
            if now - self._unanswered_since >= RESEND_WINDOW:
                doubt = InDoubt(f"the {self.request.op} may have been applied, but no server would say ({reason})")
                doubt.request_id = self._id
                raise doubt from failure
        elif rounds and (now >= self._gives_up_at(self._failing_since) or self._is_lasting(failure)):
            if isinstance(failure, Limit | TryAgain):
                raise failure
            mend = "check the URL, and that the server is running"
            if isinstance(failure, ssl.SSLCertVerificationError):
                mend = certificate_mend(failure, settings.hosts[host].name)
            kind = Invalid if self._is_lasting(failure) else TryAgain
            raise kind(f"cannot reach {reason}; {mend}") from failure
        return 0 if tried else min(0.005 * 2.0 ** min(rounds, 10), 0.5) * random.uniform(0.5, 1)

    def _gives_up_at(self, failing_since: float) -> float:
        usual = max(failing_since + self._session.settings.timeout, self.resends_until)
        # A cancel, which may be an entry's only way back, outlasts a restart. So does a wait that has begun.
        if self.tidying:
            return max(usual, failing_since + RESEND_WINDOW)
        if self._sent:
            return max(usual, min(self._deadline, failing_since + RESEND_WINDOW))
        return usual

    def _is_lasting(self, failure: Exception) -> bool:
        return not self._sent and isinstance(failure, NotResp | ssl.SSLCertVerificationError)

    def _check_halt(self) -> None:
        if self._halted:
            raise Halted

    async def _reverse(self) -> None:
        if self.undo:
            await self.undo(await self._result())
        else:
            cancel = build("cancel", self._session.settings.space, {"request_id": self._id}, {})
            await Exchange(self._session, cancel, tidying=True).run()
        self.free_slot()
