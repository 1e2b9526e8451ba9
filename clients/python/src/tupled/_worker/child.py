"""A child process: runs the jobs that its threads receive, and says how each ended."""

import asyncio
import faulthandler
import inspect
import io
import itertools
import json
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

from .. import _json
from .._failures import error_text
from .._jobs.app import App
from .._jobs.attempt import attempt
from .._jobs.current import CurrentJob
from .._replies import Claimed
from .._threads import finish
from ..errors import Invalid
from .channels import NUMBER, Board, Slot, frame, unframe
from .plan import Plan

_LOOK_FOR_CANCEL = 0.05
_EXIT_PATIENCE = 10.0


class _Loop:
    """One event loop for all of the process's async code, so that its tasks can share pools and sessions."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._starting = threading.Lock()

    def run(self, work: Awaitable[Any], is_cancelled: Callable[[], bool] = lambda: False) -> Any:
        """Returns only once the work has ended, even if it is cancelled."""
        ended = threading.Event()
        tasks: list[asyncio.Task[tuple[Any, BaseException | None]]] = []

        async def caught() -> tuple[Any, BaseException | None]:
            # SystemExit would stop the loop.
            try:
                return await work, None
            except BaseException as error:
                return None, error

        def begin() -> None:
            tasks.append(asyncio.create_task(caught()))
            tasks[0].add_done_callback(lambda _: ended.set())

        loop = self._started()
        loop.call_soon_threadsafe(begin)
        while not ended.wait(_LOOK_FOR_CANCEL):
            if is_cancelled():
                loop.call_soon_threadsafe(lambda: tasks[0].cancel())
                ended.wait()
        value, error = tasks[0].result()
        if error:
            raise error
        return value

    def _started(self) -> asyncio.AbstractEventLoop:
        with self._starting:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, name="tupled-loop", daemon=True).start()
            return self._loop


class _Child:
    def __init__(self, plan: Plan, app: App, board: Board, queue: socket.socket) -> None:
        self.app = app
        self.board = board
        self.queue = queue
        self.loop = _Loop()
        self.token = app._connections.settings.token
        self._max_jobs = plan.max_jobs
        self._jobs = itertools.count(1)

    def count_job(self) -> None:
        if next(self._jobs) == self._max_jobs:
            self.board.retire()

    def call(self, hook: Callable[[], object]) -> None:
        if inspect.isawaitable(result := hook()):
            self.loop.run(result)


class _Thread:
    def __init__(self, child: _Child, slot: Slot, channel: socket.socket) -> None:
        self._child = child
        self._slot = slot
        self._channel = channel
        self._entry: Claimed | None = None

    def is_cancelled(self, job: Claimed | None = None) -> bool:
        return (job is not None and job is not self._entry) or self._slot.cancelled == self._slot.received

    def store_progress(self, job: Claimed, progress: _json.Encoded) -> None:
        self._child.app.space.renew(job, progress=progress)

    def show(self, job: Claimed) -> bytes:
        exchange = self._child.app._connections.client.exchange("show", {"id": job.id}, {})
        exchange.decode = bytes
        return bytes(finish(exchange.run()))

    def serve(self) -> None:
        child, slot = self._child, self._slot
        slot.thread = threading.get_ident()
        try:
            while not child.board.is_retiring:
                try:
                    length = child.queue.recv_into(slot.datagram)
                except BlockingIOError:
                    continue
                if number := slot.received:
                    self._run(number, bytes(slot.datagram[NUMBER.size : length]) or self._fetch(number))
        except BaseException:
            # A thread that has gone would leave its job claimed for ever.
            traceback.print_exc()
            os._exit(1)

    def _run(self, number: int, text: bytes) -> None:
        child = self._child
        self._slot.started = number
        if self.is_cancelled():
            self._channel.sendall(frame("ended", number, "release", {}, None))
            return
        began, process = time.monotonic(), os.getpid()
        job = CurrentJob(text, self)
        self._entry, task = job.entry, child.app._tasks[job.entry.raw["type"]]
        op, options, _ = finish(attempt(task, job, child.app._hooks, self._settle, child.token))
        if os.getpid() != process:
            # A fork that the task made has come back here, as one that calls sys.exit does.
            os._exit(0)
        self._entry = None
        child.count_job()
        self._channel.sendall(frame("ended", number, op, options, time.monotonic() - began))

    async def _settle(self, work: Awaitable[Any]) -> Any:
        return self._child.loop.run(work, self.is_cancelled)

    def _fetch(self, number: int) -> bytes:
        self._channel.sendall(frame("fetch", number))
        buffer = bytearray()
        while part := self._channel.recv(1 << 20):
            buffer += part
            for (text,) in unframe(buffer):
                return bytes(text)
        raise ConnectionResetError("the supervisor has gone")


def main() -> None:
    given = json.loads(sys.argv.pop())
    sys.path[:] = given["path"]
    plan = Plan(**given["plan"])
    _prepare_process([given["queue"], given["board"], *given["channels"]])
    board = Board(given["board"], plan.threads)
    faulthandler.enable(given["board"])
    channels = [socket.socket(fileno=file) for file in given["channels"]]
    queue = socket.socket(fileno=given["queue"])
    try:
        child = _Child(plan, plan.load(), board, queue)
        if missing := set(given["tasks"]) - child.app._tasks.keys():
            raise Invalid(f"the code has changed, and no longer has the task {min(missing)}; restart the worker")
        for hook in child.app._hooks.start:
            child.call(hook)
    except Exception as fault:
        if not isinstance(fault, Invalid):
            traceback.print_exc()
        channels[0].sendall(frame("unfit", error_text(fault, None)))
        sys.exit(1)
    # A default time-out, which the app may have set, is no concern of these.
    for connection in channels:
        connection.setblocking(True)
    first, *others = [_Thread(child, slot, channel) for slot, channel in zip(child.board.slots, channels, strict=True)]
    threads = [threading.Thread(target=other.serve, name="tupled-task") for other in others]
    channels[0].sendall(frame("ready"))
    for thread in threads:
        thread.start()
    # On the main thread, where the hooks ran, and where a task may use signals.
    first.serve()
    for thread in threads:
        thread.join()
    try:
        for hook in reversed(child.app._hooks.stop):
            child.call(hook)
    finally:
        # A thread that a task left behind must not keep the process alive.
        timer = threading.Timer(_EXIT_PATIENCE, os._exit, [0])
        timer.daemon = True
        timer.start()


def _prepare_process(inherited: list[int]) -> None:
    for file in inherited:
        os.set_inheritable(file, False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    # An init system signals every process of a service, and it is for the supervisor to stop this one. A handler,
    # unlike ignoring the signal, is not passed on to programs that a task starts.
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: None)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))


if __name__ == "__main__":
    main()
