"""How a supervisor and its children talk.

Jobs go out on one queue of datagrams, from which every idle thread of every child receives. So no job waits behind a
slow one while a thread is free, and the supervisor can take back what has not begun without a child's help. A thread
receives straight into memory that it shares with the supervisor, which can therefore tell what a dead child had,
whenever it died. Each thread answers on a socket of its own.
"""

import errno
import marshal
import mmap
import os
import re
import socket
import struct
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

NUMBER = struct.Struct("Q")
"""Starts a datagram, and names its job. A datagram with the number 0 only wakes a thread."""

_LONGEST_DATAGRAM = 16 << 10
_LENGTH = struct.Struct("I")
_HEADER = 64
_SLOT = 3 * NUMBER.size + _LONGEST_DATAGRAM
_LONGEST_TRACE = 1 << 20


class Slot:
    """One thread's part of the shared memory."""

    def __init__(self, memory: memoryview) -> None:
        self.datagram = memory[3 * NUMBER.size :]
        self._numbers = memory[: 4 * NUMBER.size].cast("Q")

    @property
    def received(self) -> int:
        return self._numbers[3]

    @property
    def thread(self) -> int:
        return self._numbers[2]

    @thread.setter
    def thread(self, ident: int) -> None:
        self._numbers[2] = ident

    @property
    def started(self) -> int:
        return self._numbers[1]

    @started.setter
    def started(self, number: int) -> None:
        self._numbers[1] = number

    @property
    def cancelled(self) -> int:
        return self._numbers[0]

    @cancelled.setter
    def cancelled(self, number: int) -> None:
        self._numbers[0] = number


class Board:
    """The memory that one child shares with the supervisor. Its file goes on with the trace of a crash."""

    def __init__(self, file: int, threads: int) -> None:
        size = _HEADER + threads * _SLOT
        self._file = file
        os.ftruncate(file, size)
        os.lseek(file, size, os.SEEK_SET)
        self._memory = memoryview(mmap.mmap(file, size))
        self.slots = [Slot(self._memory[start : start + _SLOT]) for start in range(_HEADER, size, _SLOT)]

    @staticmethod
    def new_file() -> int:
        if hasattr(os, "memfd_create"):
            return os.memfd_create("tupled-worker")
        with tempfile.TemporaryFile() as file:
            return os.dup(file.fileno())

    def crash(self) -> tuple[int, str] | None:
        """Gives the thread that crashed and its stack, if `faulthandler` wrote them."""
        trace = os.pread(self._file, _LONGEST_TRACE, len(self._memory)).decode(errors="replace")
        found = re.search(r"^Current thread 0x([0-9a-f]+).*\n((?:  .*\n)*)", trace, re.MULTILINE)
        return (int(found[1], 16), found[2][:3000].rstrip()) if found else None

    @property
    def is_retiring(self) -> bool:
        return bool(self._memory[0])

    def retire(self) -> None:
        """Has each thread end after its job."""
        self._memory[0] = 1


class JobQueue:
    """The supervisor's end of the queue."""

    def __init__(self) -> None:
        self._sender, self.receiver = socket.socketpair(type=socket.SOCK_DGRAM)
        self._sender.setblocking(False)
        self.receiver.setblocking(True)
        self._sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        self.receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        # An idle thread looks up once a second, to see whether its process is retiring.
        self.receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 1, 0))
        self._overflow: deque[bytes] = deque()

    def put(self, number: int, entry: bytes = b"") -> None:
        """An entry that is too long is left out, and the thread asks for it."""
        self._overflow.append(NUMBER.pack(number) + (entry if NUMBER.size + len(entry) <= _LONGEST_DATAGRAM else b""))

    def send(self) -> None:
        """Sends as much as there is room for."""
        try:
            while self._overflow:
                self._sender.send(self._overflow[0])
                self._overflow.popleft()
        except OSError as fault:
            if fault.errno not in (errno.EAGAIN, errno.ENOBUFS):
                raise

    def take_back(self) -> list[int]:
        """Empties the queue, and gives the numbers of the jobs that were on it."""
        datagrams = []
        with suppress(BlockingIOError):
            while True:
                datagrams.append(self.receiver.recv(NUMBER.size, socket.MSG_DONTWAIT))
        datagrams += self._overflow
        self._overflow.clear()
        return [number for datagram in datagrams if (number := NUMBER.unpack_from(datagram)[0])]


def frame(*message: Any) -> bytes:
    body = marshal.dumps(message)
    return _LENGTH.pack(len(body)) + body


def unframe(buffer: bytearray) -> Iterator[Any]:
    """Takes the whole messages off the front."""
    start, messages = 0, []
    while (body := start + _LENGTH.size) <= len(buffer):
        end = body + _LENGTH.unpack_from(buffer, start)[0]
        if end > len(buffer):
            break
        messages.append(marshal.loads(buffer[body:end]))
        start = end
    del buffer[:start]
    return iter(messages)
