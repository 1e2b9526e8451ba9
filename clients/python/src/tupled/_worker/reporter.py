"""Ends claims at the server, as many together as have finished, and logs each."""

import asyncio
from collections import deque
from typing import Any, NamedTuple

from .. import _json
from .._client import Client
from ..errors import InDoubt, Invalid, Limit, Lost, NotFound, TryAgain, TupledError
from .held import Held
from .log import job_line, say

_BATCH_JOBS = 1000
_BATCH_BYTES = 4 << 20
_PAUSE = 0.2


class _Report(NamedTuple):
    job: Held
    op: str
    options: dict[str, Any]
    seconds: float | None
    """How long it ran. None if it did not begin."""

    def step(self) -> str:
        start = f'{{"op":"{self.op}","claim":"{self.job.entry["claim"]}"'
        if "result" in self.options:
            return f'{start},"result":{self.options["result"]}}}'
        return f"{start},{_json.encode(self.options, 'options')[1:]}" if self.options else f"{start}}}"


class Reporter:
    def __init__(self, client: Client, *, quiet: bool) -> None:
        self.done = 0
        self.failed = 0
        self.backlog = 0
        """How many reports the server has yet to accept."""
        self.caught_up = asyncio.Event()
        self.caught_up.set()
        self._client = client
        self._quiet = quiet
        self._reports: deque[_Report] = deque()
        self._news = asyncio.Event()

    def report(self, job: Held, op: str, options: dict[str, Any], seconds: float | None) -> None:
        """Only a job's first report counts."""
        if not job.is_reported:
            job.is_reported = True
            self._add(_Report(job, op, options, seconds))

    async def run(self) -> None:
        while await self._news.wait():
            batch: list[_Report] = []
            steps, size = [], 0
            while self._reports and len(batch) < _BATCH_JOBS and size < _BATCH_BYTES:
                batch.append(self._reports.popleft())
                steps.append(batch[-1].step())
                size += len(steps[-1])
            if not self._reports:
                self._news.clear()
            await self._send(batch, steps)
            self.backlog -= len(batch)
            if self.backlog == 0:
                self.caught_up.set()

    def _add(self, report: _Report) -> None:
        self._reports.append(report)
        self.backlog += 1
        self.caught_up.clear()
        self._news.set()

    async def _send(self, batch: list[_Report], steps: list[str]) -> None:
        try:
            replies = await self._until_answered(steps)
        except TupledError as refusal:
            if len(batch) == 1:
                self._refused(batch[0], refusal)
            else:
                # One step that is refused undoes the rest.
                await asyncio.gather(*[self._send([one], [step]) for one, step in zip(batch, steps, strict=True)])
            return
        if lines := [line for one, reply in zip(batch, replies, strict=True) if (line := self._accepted(one, reply))]:
            say(*lines)

    async def _until_answered(self, steps: list[str]) -> Any:
        while True:
            try:
                return await self._client.run("atomic", {"steps": _json.Encoded(f"[{','.join(steps)}]")}, {"wait": 0})
            except (TryAgain, InDoubt):
                await asyncio.sleep(_PAUSE)

    def _accepted(self, report: _Report, reply: dict[str, Any]) -> str | None:
        job, op, options, seconds = report
        if op == "fail":
            self.failed += 1
            return job_line("dead" if reply["state"] == "dead" else "failed", job, seconds, options["error"])
        if op == "ack":
            self.done += 1
        elif "needs" not in options:
            return None if seconds is None else job_line("released", job, seconds)
        return None if self._quiet else job_line("done" if op == "ack" else "waiting", job, seconds)

    def _refused(self, report: _Report, refusal: TupledError) -> None:
        job, op, options, seconds = report
        if op != "fail" and options and isinstance(refusal, Invalid | Limit | NotFound):
            error = f"Permanent: the task ran, but its result cannot be stored: {refusal}"
            self._add(_Report(job, "fail", {"error": error, "retry": False}, seconds))
        elif "delay" in options and isinstance(refusal, Invalid):
            # The job would expire during the pause that its task asked for.
            self._add(_Report(job, op, {"error": options["error"]}, seconds))
        elif isinstance(refusal, Lost) and options.get("error", "").startswith("TimeLimit:"):
            # The server keeps the same limit, and is usually first.
            say(self._accepted(report, {"state": "dead" if job.is_last_attempt else "delayed"}) or "")
        elif seconds is not None:
            why = "it was cancelled, or its claim ran out" if isinstance(refusal, Lost) else str(refusal)
            say(job_line("dropped", job, seconds, why))
