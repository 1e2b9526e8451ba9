"""Many commands that are safe to repeat, sent together on one connection."""

from typing import Any

from . import _json
from ._clock import monotonic
from ._connection import Answer, Connection
from ._exchange import Exchange
from ._lines import Place
from ._request import SLOW_REPLY_TIMEOUT, Request
from ._session import Session
from .errors import InDoubt, TryAgain, TupledError

_AT_ONCE = 1000
_LEG = 10.0


class Series(Exchange):
    """Gives a list with each command's result, its error, or None for no match.

    With a `wait`, each command waits in its turn, and all of them share that time. One that is sent again after a
    broken connection may already have had its effect.
    """

    def __init__(self, session: Session, op: str, commands: list[list[bytes]], wait: float = 0) -> None:
        super().__init__(session, Request(op, [], wait, None, False, SLOW_REPLY_TIMEOUT, is_series=True))
        self._commands = commands
        self._results: list[Any] = []

    async def _result(self) -> Any:
        while len(self._results) < len(self._commands):
            await self._resend_until_answered()
            self._start_afresh()
        return self._results

    async def _converse(self, connection: Connection | Place) -> Answer:
        assert isinstance(connection, Connection)
        waits = monotonic() < self._deadline
        commands = self._commands[len(self._results) :][:_AT_ONCE]
        self._sent = True
        suffix = [b"wait", b"%ds" % (2 * _LEG)] if waits else []
        await connection.send_all([words + suffix for words in commands], self.request.reply_timeout)
        for _ in commands:
            # Leaving with commands unanswered closes the connection, which ends their waits.
            if waits and not await connection.has_answer(min(_LEG, max(self._deadline - monotonic(), 0.001))):
                break
            answer = await connection.answer(self.request.reply_timeout)
            if isinstance(answer, TryAgain | InDoubt):
                return answer
            if answer is None and waits:
                break
            self._results.append(answer if answer is None or isinstance(answer, TupledError) else _json.decode(answer))
        return None
