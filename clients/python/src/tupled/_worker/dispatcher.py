"""Holds a worker's claims: gets them, hands them to threads, renews them, and sees each to its end."""

import asyncio
import itertools
import math
import socket
from collections import deque
from collections.abc import Iterator
from typing import Any

from .. import _json
from .._client import Client
from .._clock import monotonic
from .._durations import to_seconds
from ..errors import InDoubt, Limit, Lost, TryAgain, TupledError
from .channels import JobQueue, Slot
from .held import Held
from .pace import Pace
from .plan import Plan
from .process import Process
from .reporter import Reporter

_TICK = 0.05
_LONGEST_QUEUEING = 0.1
"""A job that has not begun by then goes back to the space, where another worker can have it."""
_LONGEST_RENEWAL_GAP = 1.0
"""A refused renewal is how the worker learns that a job was cancelled."""
_TIME_TO_STOP = 0.5
"""From its time limit until a task's process is killed."""
_MOST_UNREPORTED = 4000
_PAUSE = 0.5


class Dispatcher:
    def __init__(self, client: Client, plan: Plan, templates: list[dict[str, Any]]) -> None:
        self.queue = JobQueue()
        self.reporter = Reporter(client, quiet=plan.quiet)
        self.processes: list[Process] = []
        self.held: dict[int, Held] = {}
        """By number, oldest first, until a thread has answered for the job or none can."""
        self.changed = asyncio.Event()
        """Set when there may be room for more jobs."""
        self._client = client
        self._plan = plan
        self._templates = deque(templates)
        self._renew_after = min(to_seconds(plan.lease, "lease") / 3, _LONGEST_RENEWAL_GAP)
        self._pace = Pace()
        self._numbers = itertools.count(1)
        self._has_jobs = asyncio.Event()

    @property
    def running(self) -> int:
        return sum(1 for _ in self._received(self.processes))

    async def claim(self) -> None:
        """Goes on until it is cancelled, or the server refuses for good."""
        while True:
            if self.reporter.backlog > _MOST_UNREPORTED:
                await self.reporter.caught_up.wait()
            if (room := self._room()) == 0:
                self.changed.clear()
                await self.changed.wait()
                continue
            try:
                await self._claim_any(room)
            except (TryAgain, InDoubt, Limit):
                await asyncio.sleep(_PAUSE)

    async def watch(self) -> None:
        while await self._has_jobs.wait():
            await asyncio.sleep(_TICK)
            self._look_over(monotonic())
            if not self.held:
                self._has_jobs.clear()

    def hear(self, process: Process, channel: socket.socket, message: Any) -> None:
        match message:
            case "ended", number, op, options, seconds:
                self.reporter.report(self.held.pop(number), op, options, seconds)
                if seconds is not None:
                    self._pace.ran(seconds)
                self.queue.send()
                self.changed.set()
            case "fetch", number:
                process.reply(channel, self.held[number].text)

    def take_back(self) -> None:
        for number in self.queue.take_back():
            self.reporter.report(self.held.pop(number), "release", {}, None)
        self.changed.set()

    def bury(self, process: Process, ending: str) -> None:
        """Ends the claims of a process that has gone. A job that is known to be blameless keeps its attempt."""
        self.processes.remove(process)
        jobs = list(self._received([process]))
        culprit, stack = process.crash or (None, "")
        is_known = process.was_killed or any(slot.thread == culprit for _, slot, _, _ in jobs)
        error = f"Crash: the task's process {ending}" + (f"\n\nMost recent call first:\n{stack}" if stack else "")
        for _, slot, number, job in jobs:
            del self.held[number]
            seconds = monotonic() - job.claimed_at if slot.started == number else None
            if seconds is None or (is_known and slot.thread != culprit):
                self.reporter.report(job, "release", {}, seconds)
            else:
                self.reporter.report(job, "fail", {"error": error}, seconds)
        self.changed.set()

    async def _claim_any(self, room: int) -> None:
        """Several templates take turns while there is work, and wait side by side when there is none."""
        if len(self._templates) == 1:
            await self._claim(self._templates[0], room)
            return
        for _turn in range(len(self._templates)):
            self._templates.rotate()
            if await self._claim(self._templates[0], room, wait=0):
                return
        waits = [asyncio.create_task(self._claim(template, room)) for template in self._templates]
        try:
            ended, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            ended.pop().result()
        finally:
            for wait in waits:
                wait.cancel()
            await asyncio.gather(*waits, return_exceptions=True)

    async def _claim(self, template: dict[str, Any], room: int, wait: int | None = None) -> bool:
        exchange = self._client.exchange("claim", template, {"limit": room, "lease": self._plan.lease, "wait": wait})
        exchange.decode = _json.decode_each
        if (claimed := await exchange.run()) is None:
            return False
        now = monotonic()
        jobs = [Held(entry, text.encode(), now, self._renew_after) for entry, text in claimed]
        for job, number in zip(jobs, self._numbers, strict=False):
            self.held[number] = job
            self.queue.put(number, job.text)
        self.queue.send()
        self._has_jobs.set()
        self._pace.claimed(jobs, len(exchange.reply), room)
        return True

    def _room(self) -> int:
        """How many jobs to ask for, or 0 while there are enough to be going on with."""
        leaving = [process for process in self.processes if not process.takes_jobs]
        threads = (len(self.processes) - len(leaving)) * self._plan.threads
        ahead = self._pace.ahead(threads)
        room = threads + ahead - len(self.held) + sum(1 for _ in self._received(leaving))
        return room if room > ahead // 2 else 0

    def _received(self, processes: list[Process]) -> Iterator[tuple[Process, Slot, int, Held]]:
        for process in processes:
            for slot in process.board.slots:
                if job := self.held.get(number := slot.received):
                    yield process, slot, number, job

    def _look_over(self, now: float) -> None:
        self.queue.send()
        received = list(self._received(self.processes))
        numbers = {number for _, _, number, _ in received}
        # Numbers are received in order, so a lower one that no slot shows has ended, and its answer is on its way.
        newest = max((slot.received for process in self.processes for slot in process.board.slots), default=0)
        queued = next((job for number, job in self.held.items() if number > newest and number not in numbers), None)
        if queued and now - queued.claimed_at > _LONGEST_QUEUEING:
            self._pace.stalled()
            self.take_back()
        for process, slot, number, job in received:
            if slot.started == number:
                self._watch_running(process, slot, number, job, now)
            elif job.is_withdrawn:
                self.reporter.report(job, "release", {}, None)
            elif now - job.claimed_at > 10 * _LONGEST_QUEUEING:
                # Another thread holds the interpreter's lock. By the next look this one has begun, or never will.
                slot.cancelled, job.is_withdrawn = number, True
            if now >= job.renew_at and not job.is_reported:
                job.renew_at = math.inf
                self._client.runtime.spawn(self._renew(slot, number, job))

    def _watch_running(self, process: Process, slot: Slot, number: int, job: Held, now: float) -> None:
        if now >= job.deadline + _TIME_TO_STOP:
            process.kill()
        if now >= job.deadline:
            slot.cancelled = number
            error = f"TimeLimit: the task ran for its time_limit of {job.entry['time_limit']}, and was stopped"
            self.reporter.report(job, "fail", {"error": error}, now - job.claimed_at)

    async def _renew(self, slot: Slot, number: int, job: Held) -> None:
        sent_at = monotonic()
        try:
            await self._client.run("renew", {"claim": job.entry["claim"]}, {})
        except Lost:
            if slot.received == number:
                slot.cancelled = number
            return
        except TupledError:
            pass
        job.renew_at = sent_at + self._renew_after
