"""Makes a space's limits and schedules agree with those declared beside the tasks.

Only an admin can see them. So the admin who writes them leaves receipts, which other workers look for.
Any worker could forge one, so what is removed is decided by the `meta` of the limits and schedules themselves.
A receipt expires at once and stays as a record, which lists of workers, purges and exports pass over.
"""

import asyncio
import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .. import _json
from .._jobs import pickled
from .._jobs.definition import Definition
from .._replies import Entry
from .._space import Space
from ..errors import InDoubt, Invalid, NoPerm, TryAgain
from .log import say

_RECEIPT = "worker.setup"
_OPERATORS_OWN = ("paused", "overrides")
"""Members that code cannot declare, and that a deploy therefore keeps."""
_LOOK_AGAIN = 10.0
_MOST_NAMED = 200
"""So many of the longest names fit in `meta`."""


class Declared:
    def __init__(self, space: Space, target: str, tasks: Sequence[Definition]) -> None:
        self._space = space
        self._target = target
        self._module = target.partition(":")[0].removesuffix(".py")
        self._tasks = [task for task in tasks if task.name != pickled.TYPE]
        self._names = {task.name for task in self._tasks}
        self._dropped: set[str] = set()
        """The tasks of this app's other versions that it lacks, and that have a limit or a schedule."""

    async def set_up(self, tasks: Sequence[Definition]) -> None:
        """For the tasks that are to run. Raises NoPerm if the token is not an admin's."""
        present = await self._space.list("sys.limit,sys.schedule")
        receipts = await self._receipts()
        wanted = [_receipt(task) for task in tasks if _entries(task)]
        names = {task.name for task in tasks}
        # A receipt goes before its entries change and comes after, so a crash leaves none that is untrue.
        for receipt in receipts:
            if receipt.data.get("task") in names and receipt.data not in wanted:
                await self._delete(receipt)
        await self._agree(present, names, {place: data for task in tasks for place, data in _entries(task).items()})

        self._dropped = {_task_of(entry) for entry in present if self._has_declared(entry)} - self._names
        held = [receipt.data for receipt in receipts]
        for data in wanted:
            if data not in held:
                # With `once`, the record stays however short memory is.
                options: Any = {"ttl": "1ms", "record_ttl": "forever", "on_conflict": "once", "key": _digest(data)}
                await self._space.write(_RECEIPT, data, **options)

    async def check(self, tasks: Sequence[Definition]) -> None:
        """For a token that is not an admin's. Raises NoPerm unless an admin has set up all that the tasks declare."""
        for task in filter(_entries, tasks):
            # Unlike `count`, this needs only the permission that every worker has.
            try:
                found = await self._space.purge(_RECEIPT, _receipt(task), state="all", dry_run=True)
            except NoPerm:
                raise NoPerm(
                    f"this token cannot see whether the limit and schedules of {task.name} are set up; "
                    "give it `take` on the type worker"
                ) from None
            if not found:
                raise NoPerm(
                    f"the limit and schedules of {task.name} are not set up as it declares them; "
                    f"run `tupled-worker {self._target} --set-up` once with an admin's token"
                )

    async def remove_dropped(self) -> None:
        """Removes what belongs to tasks that the app had earlier, unless a worker still runs one of them."""
        dropped = self._dropped
        if not dropped or await self._space.count("=worker", {"tasks": {"$contains": {"$in": sorted(dropped)}}}):
            return
        for receipt in await self._receipts():
            if receipt.data.get("task") in dropped:
                await self._delete(receipt)
                say(f"removing the limit and schedules of {receipt.data['task']}, since the app has no such task")
        await self._agree(await self._space.list("sys.limit,sys.schedule"), dropped, {})
        self._dropped = set()

    async def outlast_old_workers(self) -> None:
        while self._dropped:
            await asyncio.sleep(_LOOK_AGAIN)
            with suppress(TryAgain, InDoubt):
                await self.remove_dropped()

    def _has_declared(self, entry: Entry) -> bool:
        """Many apps are in a module named `tasks`, so another version of this one must also share a task with it."""
        meta = entry.meta or {}
        return meta.get("module") == self._module and not self._names.isdisjoint(meta.get("tasks", ()))

    async def _agree(self, present: Sequence[Entry], names: set[str], declared: dict[tuple[str, str], Any]) -> None:
        entries = {(entry.type, entry.key or ""): entry for entry in present}
        meta = {"module": self._module, "tasks": sorted(self._names)[:_MOST_NAMED]}
        for (type, key), data in declared.items():
            old = entries[type, key].data if (type, key) in entries else {}
            kept = {name: old[name] for name in _OPERATORS_OWN if name in old}
            try:
                await self._space.write(type, {**data, **kept}, key=key, meta=meta)
            except Invalid as refusal:
                raise Invalid(f"the {type.removeprefix('sys.')} of {key} is refused: {refusal}") from None
        for place, entry in entries.items():
            if place not in declared and _task_of(entry) in names:
                await self._delete(entry)

    async def _receipts(self) -> Sequence[Entry]:
        return await self._space.list(_RECEIPT, {"task": {"$type": "string"}}, state="all")

    async def _delete(self, entry: Entry) -> None:
        await self._space.purge(entry.type, id=entry.id, state="all")


def _entries(task: Definition) -> dict[tuple[str, str], Any]:
    """The data of its entries, by their type and key."""
    schedules = {("sys.schedule", key): data for key, data in task.schedules.items()}
    return {("sys.limit", task.key): task.limit, **schedules} if task.limit else schedules


def _task_of(entry: Entry) -> str:
    """Empty for a limit or a schedule that no task declared."""
    return entry.key.split(":")[1] if entry.key and entry.key.startswith("task:") else ""


def _receipt(task: Definition) -> dict[str, Any]:
    return {"task": task.name, "sha256": _digest([task.limit, task.schedules])}


def _digest(value: object) -> str:
    in_any_order = json.dumps(json.loads(_json.encode(value, "declarations")), sort_keys=True)
    return hashlib.sha256(in_any_order.encode()).hexdigest()
