"""Makes a space's limits and schedules agree with those declared beside the tasks."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .._jobs.definition import Definition
from .._space import Space
from ..errors import Invalid, NoPerm, NotFound

_OPERATORS_OWN = ("paused", "overrides")
"""Members that code cannot declare, and that a deploy therefore keeps."""


async def set_up(space: Space, tasks: Sequence[Definition]) -> None:
    """Raises NoPerm if something is declared and the token is not an admin's."""
    keys = {task.key for task in tasks}
    await _agree(space, "sys.limit", keys, {task.key: task.limit for task in tasks if task.limit})
    await _agree(space, "sys.schedule", keys, {key: data for task in tasks for key, data in task.schedules.items()})


async def _agree(space: Space, type: str, task_keys: set[str], declared: dict[str, dict[str, Any]]) -> None:
    try:
        present = {entry.key: entry for entry in await space.list(type) if entry.key}
    except NoPerm:
        present = {}
    for key, data in declared.items():
        old = present[key].data if key in present else {}
        try:
            await space.write(type, {**data, **{name: old[name] for name in _OPERATORS_OWN if name in old}}, key=key)
        except Invalid as refusal:
            raise Invalid(f"the {type.removeprefix('sys.')} of {key} is refused: {refusal}") from None
    for key, entry in present.items():
        if key not in declared and ":".join(key.split(":")[:2]) in task_keys:
            with suppress(NotFound):
                await space.delete(entry.id)
