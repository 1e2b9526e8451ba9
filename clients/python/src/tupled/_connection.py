"""The little of RESP 2 that the server speaks: commands out; bulk strings, nil, statuses and errors in."""

from collections.abc import Sequence
from typing import TypeAlias

from ._runtime import Wire
from .errors import TupledError

Answer: TypeAlias = bytes | TupledError | None
"""A result, a refusal, or no match."""

_LONGEST_LINE = 1 << 20
_LARGE = 4096
_ERRORS = {kind.code: kind for kind in TupledError.__subclasses__()}


class NotResp(ConnectionError):
    """The other end is some other kind of server."""


class Connection:
    def __init__(self, wire: Wire, host: int) -> None:
        self.wire = wire
        self.host = host
        """Its place in the URL's list."""
        self.owed = 0
        """How many commands are unanswered. Unless none is, the connection is of no use to another caller."""
        self._buffer = bytearray()

    async def send(self, words: Sequence[bytes], timeout: float) -> None:
        self.owed += 1
        await self.wire.send(_command(words), timeout)

    async def send_all(self, commands: Sequence[Sequence[bytes]], timeout: float) -> None:
        self.owed += len(commands)
        await self.wire.send(b"".join(map(_command, commands)), timeout)

    def interrupt(self) -> None:
        self.wire.interrupt()

    async def has_answer(self, timeout: float) -> bool:
        """Waits for the next answer to begin."""
        if not self._buffer:
            self._buffer += await self.wire.receive(timeout) or b""
        return bool(self._buffer)

    async def answer(self, timeout: float) -> Answer:
        if not self._buffer:
            await self._fill(timeout)
        while (end := self._buffer.find(b"\r\n")) < 0:
            if self._buffer[:1] not in b"+-$" or len(self._buffer) > _LONGEST_LINE:
                raise NotResp("it is not a tupled server, or it needs tupleds://")
            await self._fill(timeout)
        kind, line, end = self._buffer[:1], bytes(self._buffer[1:end]), end + 2
        answer: Answer
        if kind == b"$" and line.isdigit() and len(line) < 20:
            start, end = end, end + int(line) + 2
            while len(self._buffer) < end:
                await self._fill(timeout)
            # A slice is one more copy, and a view costs more than a small one.
            answer = bytes((self._buffer if end < _LARGE else memoryview(self._buffer))[start : end - 2])
        elif kind == b"$" and line == b"-1":
            answer = None
        elif kind == b"+":
            answer = line
        elif kind == b"-":
            answer = _refusal(line.decode(errors="replace"))
        else:
            raise NotResp("it is not a tupled server")
        del self._buffer[:end]
        self.owed -= 1
        return answer

    async def _fill(self, timeout: float) -> None:
        data = await self.wire.receive(timeout)
        if data is None:
            raise TimeoutError(f"no reply came within {timeout:g} s")
        self._buffer += data


def _command(words: Sequence[bytes]) -> bytes:
    parts = [b"*%d" % len(words)]
    for word in words:
        parts += b"$%d" % len(word), word
    parts.append(b"")
    return b"\r\n".join(parts)


def _refusal(line: str) -> TupledError:
    code, _, message = line.partition(" ")
    error = _ERRORS.get(code, TupledError)(message)
    error.code = code
    return error
