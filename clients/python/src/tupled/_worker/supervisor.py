"""A worker's life: starting, keeping its child processes, and stopping."""

import asyncio
import math
import signal
import socket
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from .._client import Client
from .._durations import to_seconds
from .._jobs.app import App
from .._space import Space
from .._tasks import Tasks
from ..errors import InDoubt, Invalid, NoPerm, TryAgain, TupledError
from .declared import Declared
from .dispatcher import Dispatcher
from .log import first_line, say
from .plan import Plan
from .process import Process
from .roster import Roster

_MOST_TYPES = 256
"""That the server lets one template name."""
_MOST_NAMED = 8
_POLL = 0.02
_RESTART_PAUSE = 1.0
_LAST_WORDS = 5.0
"""How long a worker that must stop at once tries to end its claims."""


class Supervisor:
    def __init__(self, plan: Plan, app: App) -> None:
        self._plan = plan
        self._tasks = [task for name, task in app._tasks.items() if not plan.tasks or name in plan.tasks]
        self._names = [task.name for task in self._tasks]
        groups = [self._names[start : start + _MOST_TYPES] for start in range(0, len(self._names), _MOST_TYPES)]
        self._templates = [
            {"type": ",".join(f"={name}" for name in names), "pattern": plan.pattern} for names in groups
        ]
        self._client = Client(app._connections.settings, Tasks())
        self._space = Space(self._client)
        self._declared = Declared(self._space, plan.target or "", list(app._tasks.values()))
        self._dispatcher = Dispatcher(self._client, plan, self._templates)
        self._stopping = asyncio.Event()
        self._hurrying = asyncio.Event()
        self._has_started = False
        self._fault: BaseException | None = None
        self._work: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        async with self._space:
            # Refuses a bad pattern before any process starts.
            with suppress(NoPerm):
                await self._client.run("read", self._templates[0], {"wait": 0})
            try:
                await self._declared.set_up(self._tasks)
                await self._declared.remove_dropped()
            except NoPerm:
                if self._plan.set_up:
                    raise
                await self._declared.check(self._tasks)
            if self._plan.set_up:
                say("the tasks' limits and schedules are set up")
            else:
                await self._serve()
        if self._fault:
            raise self._fault

    async def _serve(self) -> None:
        plan, dispatcher, roster = self._plan, self._dispatcher, self._roster()
        for number in signal.SIGTERM, signal.SIGINT:
            asyncio.get_running_loop().add_signal_handler(number, self._signalled)
        names = ", ".join(self._names) if len(self._names) <= _MOST_NAMED else f"{len(self._names)} tasks"
        say(f"worker for {names} on {repr(self._space)[8:-1]}, processes {plan.processes}, threads {plan.threads}")
        for _ in range(plan.processes):
            self._add_process()
        intake = [self._spawn(dispatcher.claim()), *([self._spawn(self._until_empty())] if plan.until_empty else [])]
        for work in dispatcher.watch(), dispatcher.reporter.run(), roster.keep(), self._declared.outlast_old_workers():
            self._spawn(work)

        await self._stopping.wait()
        for task in intake:
            task.cancel()
        dispatcher.take_back()
        await self._wind_down()
        for task in self._work:
            task.cancel()
        await asyncio.gather(*self._work, return_exceptions=True)
        await roster.leave()
        reporter = dispatcher.reporter
        unsaid = f"; the server did not hear of {reporter.backlog}, which will run again" if reporter.backlog else ""
        say(f"stopped: {reporter.done} done, {reporter.failed} failed{unsaid}")

    async def _wind_down(self) -> None:
        dispatcher, loop = self._dispatcher, asyncio.get_running_loop()
        if math.isfinite(patience := to_seconds(self._plan.stop_timeout, "--stop-timeout")):
            loop.call_later(patience, self._hurrying.set)
        if dispatcher.held:
            say(f"stopping once {len(dispatcher.held)} running jobs end; signal again to release them at once")
        for process in dispatcher.processes:
            process.board.retire()
        for _ in range(len(dispatcher.processes) * self._plan.threads):
            dispatcher.queue.put(0)
        dispatcher.queue.send()
        while (dispatcher.processes or dispatcher.reporter.backlog) and not self._hurrying.is_set():
            await asyncio.sleep(_POLL)
        for process in dispatcher.processes:
            process.kill()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_WORDS):
                while dispatcher.processes or dispatcher.reporter.backlog:
                    await asyncio.sleep(_POLL)

    def _signalled(self) -> None:
        (self._hurrying if self._stopping.is_set() else self._stopping).set()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def ended(task: asyncio.Task[None]) -> None:
            self._work.discard(task)
            if not task.cancelled() and (fault := task.exception()):
                self._fault = self._fault or fault
                self._stopping.set()
                if not isinstance(fault, TupledError):
                    self._hurrying.set()

        task = asyncio.create_task(work)
        self._work.add(task)
        task.add_done_callback(ended)
        return task

    def _add_process(self) -> None:
        if not self._stopping.is_set():
            process = Process(self._plan, self._hear)
            self._dispatcher.processes.append(process)
            self._spawn(self._keep(process))

    async def _keep(self, process: Process) -> None:
        ending = await process.run(self._names, self._dispatcher.queue.receiver)
        self._dispatcher.bury(process, ending)
        if self._stopping.is_set():
            return
        if not process.is_ready:
            why = f"a worker process could not start: {first_line(process.complaint or f'it {ending}')}"
            if not self._has_started:
                raise Invalid(why)
            say(why)
            await asyncio.sleep(_RESTART_PAUSE)
        elif not process.was_killed and not process.board.is_retiring:
            say(f"process {process.pid} {ending}; starting another")
        self._replace(process)

    def _replace(self, process: Process) -> None:
        if not process.is_replaced:
            process.is_replaced = True
            self._add_process()

    def _hear(self, process: Process, channel: socket.socket, message: Any) -> None:
        if message[0] == "ready":
            process.is_ready = self._has_started = True
            self._dispatcher.changed.set()
        elif message[0] == "unfit":
            process.complaint = message[1]
        else:
            self._dispatcher.hear(process, channel, message)
            # Its other threads may have long jobs to finish, which the next process need not wait for.
            if process.board.is_retiring:
                self._replace(process)

    async def _until_empty(self) -> None:
        while not self._stopping.is_set():
            with suppress(TryAgain, InDoubt):
                await self._space.atomic([{"op": "absent", **template} for template in self._templates])
                self._stopping.set()

    def _roster(self) -> Roster:
        plan, dispatcher = self._plan, self._dispatcher
        facts = {"tasks": self._names, **({"pattern": plan.pattern} if plan.pattern else {})}
        facts |= {"processes": plan.processes, "threads": plan.threads, "capacity": plan.processes * plan.threads}
        reporter = dispatcher.reporter
        return Roster(
            self._space,
            facts,
            lambda: {"running": dispatcher.running, "done": reporter.done, "failed": reporter.failed},
        )
