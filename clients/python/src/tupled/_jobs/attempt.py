"""Runs one attempt at a job, and says how its claim is to end."""

import inspect
import os
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from .._failures import error_text
from ..errors import Invalid, Limit
from .current import CurrentJob, running
from .definition import Definition
from .hooks import Hooks, around
from .markers import Marked, fill, mark
from .verdicts import Permanent, Retry

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Ending(NamedTuple):
    op: str
    """`ack`, `fail` or `release`."""
    options: dict[str, Any]
    """The operation's, with `result` as JSON text."""
    cause: BaseException | None = None


async def attempt(
    task: Definition,
    job: CurrentJob,
    hooks: Hooks,
    settle: Callable[[Awaitable[Any]], Awaitable[Any]],
    token: str | None = None,
) -> Ending:
    """`settle` runs what an async task gives. `token` is kept out of errors."""
    outer = running.set(job)
    try:
        if "$returns" in job._stored:
            return _ending_with(_returned_earlier(job), job)
        value = None
        with around(hooks.job, job):
            arguments, keywords = _call(task, job)
            value = task.function(*arguments, **keywords)
            if value is not None and inspect.isawaitable(value):
                value = await settle(value)
        return _ending_with(value, job)
    except BaseException as error:
        options: dict[str, Any] = {"error": error_text(_without_our_frames(error), token)}
        if isinstance(error, Retry):
            options |= {"delay": error.after} if error.after else {}
        elif isinstance(error, Permanent) or not isinstance(error, task.retry_on):
            options["retry"] = False
        return Ending("fail", options, error)
    finally:
        running.reset(outer)


def _call(task: Definition, job: CurrentJob) -> tuple[list[Any], dict[str, Any]]:
    data, inputs = job.entry.raw["data"], job.entry.raw.get("inputs")
    try:
        if job._lacks_own_inputs:
            fill(data, [])
        elif inputs:
            data = fill(data, inputs)
    except Invalid as fault:
        if job._lacks_own_inputs:
            raise Permanent(
                "the job was edited after it had returned other jobs, and its own inputs are gone; "
                "put values in place of $input and $inputs"
            ) from None
        raise Permanent(f"the job cannot be given its inputs: {fault}") from None
    try:
        return task.parameters.to_call(data)
    except Invalid as fault:
        raise Permanent(f"the job does not fit {task.parameters}: {fault}") from None


def _returned_earlier(job: CurrentJob) -> Any:
    returned = job._stored["$returns"]
    # The worker was lost between storing what the task returned and waiting for it.
    if not job._has_waited:
        return Marked("", returned["needs"])
    inputs = {one["id"]: one for one in job.entry.raw["inputs"]}
    try:
        return fill(returned["value"], [inputs[id] for id in returned["needs"]])
    except Invalid as fault:
        raise Permanent(f"the task ran, but its result cannot be put together: {fault}") from None


def _ending_with(value: object, job: CurrentJob) -> Ending:
    if value is None:
        return Ending("ack", {})
    if isinstance(value, Marked):
        return Ending("release", {"needs": value.needs})
    try:
        result = mark(value, "result")
        result.text.encode()
        if not result.needs:
            return Ending("ack", {"result": result.text})
        job._store_returned(result)
    except (Invalid, Limit, UnicodeEncodeError) as fault:
        raise Permanent(f"the task ran, but its result cannot be stored: {fault}") from None
    return Ending("release", {"needs": result.needs})


def _without_our_frames(error: BaseException) -> BaseException:
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        trace = trace.tb_next
    return error.with_traceback(trace)
