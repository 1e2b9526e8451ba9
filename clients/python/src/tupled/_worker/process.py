"""A child process, as its supervisor sees it."""

import asyncio
import dataclasses
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .. import _json
from .channels import Board, frame, unframe
from .plan import Plan

_GUARD = ["/bin/sh", "-c", "trap '' HUP INT TERM; read line; kill -s KILL 0"]
"""Leads the child's process group, and kills it when its input closes, as it does if the supervisor dies. That works
even while a task holds the interpreter's lock, and takes the task's own subprocesses too."""


class Process:
    def __init__(self, plan: Plan, hear: Callable[["Process", socket.socket, Any], None]) -> None:
        self.is_ready = False
        self.complaint: str | None = None
        """Why it could not start."""
        self.crash: tuple[int, str] | None = None
        """The thread that brought it down, and that thread's stack."""
        self.was_killed = False
        self.is_replaced = False
        self.pid = 0
        self._plan = plan
        self._hear = hear
        self._file = Board.new_file()
        self.board = Board(self._file, plan.threads)
        self._channels: dict[socket.socket, bytearray] = {}
        self._guard: subprocess.Popen[bytes] | None = None
        self._replies: set[asyncio.Task[None]] = set()

    @property
    def takes_jobs(self) -> bool:
        return self.is_ready and not self.was_killed and not self.board.is_retiring

    async def run(self, tasks: list[str], queue: socket.socket) -> str:
        """Says how the process ended, once all that it sent has been heard."""
        loop = asyncio.get_running_loop()
        try:
            child = await self._start(tasks, queue)
            for channel in self._channels:
                loop.add_reader(channel, self._read, channel)
            if self.was_killed:
                self.kill()
            return _ending(await child.wait())
        except OSError as fault:
            self.complaint = f"{fault}; lower --processes or --threads, or raise the system's limit"
            return "could not start"
        finally:
            self._clear_up(loop)

    def kill(self) -> None:
        self.was_killed = True
        self._kill_group()

    def _kill_group(self) -> None:
        if self._guard:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._guard.pid, signal.SIGKILL)

    def reply(self, channel: socket.socket, *message: Any) -> None:
        async def send() -> None:
            with suppress(OSError):
                await asyncio.get_running_loop().sock_sendall(channel, frame(*message))

        task = asyncio.create_task(send())
        self._replies.add(task)
        task.add_done_callback(self._replies.discard)

    async def _start(self, tasks: list[str], queue: socket.socket) -> asyncio.subprocess.Process:
        theirs = []
        try:
            for _ in range(self._plan.threads):
                ours, other = socket.socketpair()
                ours.setblocking(False)
                self._channels[ours] = bytearray()
                theirs.append(other)
            channels = [channel.fileno() for channel in theirs]
            given = {"plan": dataclasses.asdict(self._plan), "path": sys.path, "tasks": tasks}
            given |= {"queue": queue.fileno(), "board": self._file, "channels": channels}  # type: ignore[dict-item]
            self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
            child = await asyncio.create_subprocess_exec(
                *[sys.executable, "-P", "-m", "tupled._worker.child", _json.encode(given, "the plan")],
                stdin=subprocess.DEVNULL,
                pass_fds=[queue.fileno(), self._file, *channels],
                process_group=self._guard.pid,
            )
        finally:
            for channel in theirs:
                channel.close()
        self.pid = child.pid
        return child

    def _read(self, channel: socket.socket) -> bool:
        try:
            data = channel.recv(1 << 16)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            asyncio.get_running_loop().remove_reader(channel)
            return False
        buffer = self._channels[channel]
        buffer += data
        for message in unframe(buffer):
            self._hear(self, channel, message)
        return True

    def _clear_up(self, loop: asyncio.AbstractEventLoop) -> None:
        self._kill_group()
        self.crash = self.board.crash()
        os.close(self._file)
        if self._guard:
            self._guard.communicate()
            self._guard = None
        for channel in self._channels:
            while self._read(channel):
                pass
        for reply in self._replies:
            reply.cancel()
        for channel in self._channels:
            loop.remove_reader(channel)
            loop.remove_writer(channel)
            channel.close()


def _ending(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    return f"was killed by {name}" + (", as when memory runs out" if -status == signal.SIGKILL else "")
