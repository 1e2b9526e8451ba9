"""A store for unit tests, which runs each job in its caller as it is submitted."""

import asyncio
import contextvars
import itertools
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

from .. import _json
from .._replies import Claimed, Entry
from .._request import step_as_json
from ..errors import NotFound
from .attempt import attempt
from .current import CurrentJob
from .definition import Definition
from .hooks import Hooks
from .markers import Marked
from .store import Stores

_SHOWN = ("key", "priority", "lane", "max_attempts", "meta", "body", "content_type", "on_failure", "record_ttl")
_NUMBERS = itertools.count(1)


def inline_stores(tasks: Mapping[str, Definition], hooks: Hooks) -> Stores:
    jobs = _Jobs(tasks, hooks)
    return Stores(InlineStore(jobs, _on_a_new_loop), InlineStore(jobs, lambda work: work))


class _Jobs:
    def __init__(self, tasks: Mapping[str, Definition], hooks: Hooks) -> None:
        self.tasks = tasks
        self.hooks = hooks
        self.entries: dict[str, dict[str, Any]] = {}
        self.causes: dict[str, BaseException] = {}
        self.done_by_key: dict[tuple[str, str], str] = {}

    def entry(self, id: str) -> dict[str, Any]:
        if id not in self.entries:
            raise NotFound(f"this inline app has run no job {id}")
        return self.entries[id]

    def is_cancelled(self, job: Claimed) -> bool:
        return False

    def store_progress(self, job: Claimed, progress: _json.Encoded) -> None:
        self.entries[job.id]["progress"] = _json.decode(progress.text.encode())

    def show(self, job: Claimed) -> bytes:
        return _text(self.entries[job.id])


class InlineStore:
    def __init__(self, jobs: _Jobs, settle: Callable[[Awaitable[Any]], Awaitable[Any]]) -> None:
        self._jobs = jobs
        self._settle = settle

    async def write(self, type: str, options: Mapping[str, Any], jobs: Sequence[Marked]) -> list[str]:
        return [await self._write(type, options, job) for job in jobs]

    async def outcomes(self, ids: Sequence[str], wait: float, type: str | None) -> list[Entry | None]:
        return [entry if entry.state in ("done", "dead") else None for entry in await self.show(ids)]

    async def show(self, ids: Sequence[str]) -> list[Entry]:
        return [Entry(_copy(self._jobs.entry(id))) for id in ids]

    async def cancel(self, ids: Sequence[str]) -> int:
        return 0

    def cause(self, id: str) -> BaseException | None:
        return self._jobs.causes.get(id)

    async def _write(self, type: str, options: Mapping[str, Any], job: Marked) -> str:
        key = (type, options.get("key", ""))
        if options.get("on_conflict") == "once" and key in self._jobs.done_by_key:
            return self._jobs.done_by_key[key]
        id = f"inline{next(_NUMBERS)}"
        shown = _copy(step_as_json({name: options[name] for name in _SHOWN if name in options}))
        entry = {"id": id, "type": type, "data": _copy(_json.Encoded(job.text)), "state": "claimed", "version": 1}
        entry = self._jobs.entries[id] = {**entry, "written_at": datetime.now(UTC).isoformat(), **shown}
        await self._run(entry, job.needs)
        if entry["state"] == "done" and "key" in options:
            self._jobs.done_by_key[key] = id
        return id

    async def _run(self, entry: dict[str, Any], needs: list[str]) -> None:
        jobs = self._jobs
        while entry["state"] == "claimed":
            inputs = [jobs.entry(need) for need in needs]
            failed = next((one for one in inputs if one["state"] != "done"), None)
            if failed and entry.get("on_failure") != "run":
                entry.update(state="dead", error=f"it needs {failed['id']}, which failed: {failed.get('error')}")
                return
            entry["attempts"] = entry.get("attempts", 0) + 1
            job = CurrentJob(_text({**entry, "inputs": inputs}), jobs)
            op, options, cause = await attempt(jobs.tasks[entry["type"]], job, jobs.hooks, self._settle)
            if op == "ack":
                entry.update(state="done", result=_copy(_json.Encoded(options.get("result", "null"))))
            elif op == "release":
                entry["attempts"] -= 1
                needs = options["needs"]
            elif cause and not isinstance(cause, Exception | SystemExit):
                raise cause
            elif cause:
                entry["error"], jobs.causes[entry["id"]] = options["error"], cause
                if "retry" in options or entry["attempts"] == entry["max_attempts"]:
                    entry["state"] = "dead"


def _text(value: object) -> bytes:
    return _json.encode(value, "data").encode(errors="backslashreplace")


def _copy(value: object) -> Any:
    return _json.decode(_text(value))


async def _on_a_new_loop(work: Awaitable[Any]) -> Any:
    """On a thread of its own, since the caller's may already be running a loop."""

    async def main() -> Any:
        return await work

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(contextvars.copy_context().run, asyncio.run, main()).result()
