"""The job as its own task sees it."""

import asyncio
import inspect
import threading
import zlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from .. import _json
from .._replies import Claimed
from ..errors import InDoubt, Invalid, Limit, Lost, TryAgain
from .markers import Marked, mark
from .parameters import annotation, as_returned
from .verdicts import Permanent

P = ParamSpec("P")
T = TypeVar("T")


class Holder(Protocol):
    """Whoever runs the job."""

    def is_cancelled(self, job: Claimed) -> bool: ...

    def store_progress(self, job: Claimed, progress: _json.Encoded) -> None:
        """Returns once it is durable."""

    def show(self, job: Claimed) -> bytes:
        """The entry's text as it now stands."""


def is_envelope(progress: object) -> bool:
    return isinstance(progress, dict) and isinstance(progress.get("$steps"), dict)


def own_progress(progress: Any) -> Any:
    """What the task last gave to `progress`, apart from its steps."""
    return progress.get("$value") if is_envelope(progress) else progress


class CurrentJob:
    """The job that is running, from `tupled.current()`."""

    def __init__(self, text: bytes, holder: Holder) -> None:
        entry = self.entry = Claimed(_json.decode(text))
        """As it was claimed, with `data`, `key`, `body` and the rest."""

        self._holder = holder
        self._lost = False
        self._storing = threading.Lock()
        stored = entry.raw.get("progress")
        self._stored: dict[str, Any] = stored if is_envelope(stored) else {"$steps": {}, "$value": stored}  # type: ignore[assignment]
        self._has_waited = False
        """Whether its inputs are those of jobs that it returned."""
        self._lacks_own_inputs = False
        if returns := self._stored.get("$returns"):
            inputs = {one["id"] for one in entry.raw.get("inputs", ())}
            self._has_waited = inputs >= set(returns["needs"])
            self._lacks_own_inputs = not inputs or not inputs.isdisjoint(returns["needs"])
            is_untouched = returns.get("version") == entry.version
            if not (is_untouched or (self._has_waited and returns.get("digest") == _digest(text))):
                # It has been given other data or other needs since, so it runs afresh.
                self._stored = {name: part for name, part in self._stored.items() if name != "$returns"}

    @property
    def id(self) -> str:
        return self.entry.id

    @property
    def type(self) -> str:
        return self.entry.type

    @property
    def attempt(self) -> int:
        """From 1."""
        return self.entry.attempts

    @property
    def meta(self) -> dict[str, Any]:
        return self.entry.meta or {}

    @property
    def cancelled(self) -> bool:
        """Whether to stop: the job was cancelled, ran out of time, or lost its claim. Its result would be dropped."""
        return self._lost or self._holder.is_cancelled(self.entry)

    @property
    def last_progress(self) -> Any:
        """The last value given to `progress`, in this attempt or an earlier one."""
        return self._stored.get("$value")

    def progress(self, value: object) -> None:
        """Stores a value for handles, followers and the next attempt to see. An outage does not fail the task."""
        copy = _copy(value, "progress")
        with suppress(Lost, TryAgain, InDoubt):
            self._store({"$value": copy}, {})

    async def progress_async(self, value: object) -> None:
        await asyncio.to_thread(self.progress, value)

    def step(self, name: str, function: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        """Calls the function and stores its result, unless this job has already stored one under the name.

        Either way it gives the stored result, converted by the function's return annotation.
        """
        if inspect.iscoroutinefunction(function):
            raise Permanent(f"the step {name!r} is async; write `await job.step_async(…)`")
        if self._must_run(name):
            self._store_step(name, function(*arguments, **keywords))
        result: T = self._step_result(name, function)
        return result

    @overload
    async def step_async(
        self, name: str, function: Callable[P, Awaitable[T]], /, *arguments: P.args, **keywords: P.kwargs
    ) -> T: ...
    @overload
    async def step_async(
        self, name: str, function: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs
    ) -> T: ...
    async def step_async(self, name: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        if self._must_run(name):
            result = function(*arguments, **keywords)
            await asyncio.to_thread(self._store_step, name, await result if inspect.isawaitable(result) else result)
        return self._step_result(name, function)

    def _must_run(self, name: str) -> bool:
        if not isinstance(name, str):
            raise Permanent(f"a step's name is a string, not {name!r:.80}")
        if name in self._stored["$steps"]:
            return False
        if self.cancelled:
            raise Lost(f"the job was cancelled or lost its claim, so the step {name!r} was not run")
        return True

    def _step_result(self, name: str, function: Callable[..., Any]) -> Any:
        # A copy, or changing it would change what the next step stores.
        return as_returned(annotation(function, "return"), _copy(self._stored["$steps"][name], name))

    def _store_step(self, name: str, result: object) -> None:
        try:
            copy = _copy(result, "its result")
            _surely(lambda: self._store({}, {name: copy}))
        except (Invalid, Limit) as fault:
            raise Permanent(f"the step {name!r} ran, but cannot be stored: {fault}") from None

    def _store_returned(self, returned: Marked) -> None:
        # The task may have changed its own entry.
        shown = _surely(lambda: self._holder.show(self.entry))
        basis = {"version": _json.decode(shown)["version"], "digest": _digest(shown)}
        returns = {"needs": returned.needs, "value": _json.Encoded(returned.text), **basis}
        _surely(lambda: self._store({"$returns": returns}, {}))

    def _store(self, members: dict[str, Any], steps: dict[str, Any]) -> None:
        with self._storing:
            stored = {**self._stored, **members, "$steps": {**self._stored["$steps"], **steps}}
            value = stored.get("$value")
            is_bare = not stored["$steps"] and "$returns" not in stored and not is_envelope(value)
            progress = value if is_bare else {name: part for name, part in stored.items() if part is not None}
            try:
                self._holder.store_progress(self.entry, _json.Encoded(_json.encode(progress, "progress")))
            except Lost:
                self._lost = True
                raise
            self._stored = stored


def _surely(call: Callable[[], T]) -> T:
    while True:
        with suppress(TryAgain, InDoubt):
            return call()


def _digest(entry: bytes) -> int:
    return zlib.crc32(_json.data_text(entry).encode())


def _copy(value: object, name: str) -> Any:
    marked = mark(value, name)
    if marked.needs:
        raise Invalid(f"{name} holds a job handle; store its id, and get it back with task.job(id)")
    return _json.decode(marked.text.encode(errors="backslashreplace"))


running: ContextVar[CurrentJob] = ContextVar("tupled.current")


def current() -> CurrentJob:
    """Gives the job that is running this task."""
    try:
        return running.get()
    except LookupError:
        raise Invalid(
            "no job is running here; call current() in a task that was submitted, as App(inline=True) lets a test do"
        ) from None
