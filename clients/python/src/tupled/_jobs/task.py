"""A function that can be submitted as a job."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, ParamSpec, Self, TypeVar, Unpack

from .._options import JobOptions
from .._threads import finish
from ..errors import Invalid
from .definition import Definition, Times, checked
from .handles import Job, Run
from .hooks import Hooks, Submission, around
from .markers import mark
from .store import Store, Stores

P = ParamSpec("P")
R = TypeVar("R")
C = TypeVar("C")


class Task(Generic[P, R, C]):
    """What `@app.task` makes of a function. R is a job's result, and C what a plain call gives."""

    def __init__(
        self, definition: Definition, stores: Callable[[], Stores], hooks: Hooks, options: Mapping[str, Any]
    ) -> None:
        functools.update_wrapper(self, definition.function, updated=())
        self.name = definition.name
        """The type of its entries."""
        self._definition = definition
        self._stores = stores
        self._hooks = hooks
        self._options = options

    def __repr__(self) -> str:
        return f"<tupled task {self.name}>"

    def __call__(self, /, *arguments: P.args, **keywords: P.kwargs) -> C:
        """Calls the function here, with no job."""
        result: C = self._definition.function(*arguments, **keywords)
        return result

    def options(self, **options: Unpack[JobOptions]) -> Self:
        """Gives the same task with other options of `write`."""
        given = checked(options, JobOptions, "a job")
        return type(self)(self._definition, self._stores, self._hooks, {**self._options, **given})

    def submit(self, /, *arguments: P.args, **keywords: P.kwargs) -> Job[R]:
        """Writes a job, and returns once it is durable."""
        stores, data = self._stores(), self._definition.parameters.to_data(arguments, keywords)
        return Job(finish(self._write(stores.blocking, [data]))[0], stores, self._definition)

    async def submit_async(self, /, *arguments: P.args, **keywords: P.kwargs) -> Job[R]:
        stores, data = self._stores(), self._definition.parameters.to_data(arguments, keywords)
        return Job((await self._write(stores.aio, [data]))[0], stores, self._definition)

    def map(self, /, *iterables: Iterable[Any], **keywords: Any) -> Run[R]:
        """Writes a job for each item, in batches, pairing iterables as the built-in does. All get the `keywords`."""
        stores = self._stores()
        return Run(finish(self._write(stores.blocking, self._each(iterables, keywords))), stores, self._definition)

    async def map_async(self, /, *iterables: Iterable[Any], **keywords: Any) -> Run[R]:
        stores = self._stores()
        return Run(await self._write(stores.aio, self._each(iterables, keywords)), stores, self._definition)

    def job(self, id: str) -> Job[R]:
        """Gives a handle for one of this task's jobs, which any process may have submitted."""
        return Job(id, self._stores(), self._definition)

    def run(self, ids: Iterable[str]) -> Run[R]:
        """Gives a handle for a run, from its `ids`."""
        return Run([self.job(id).id for id in ids], self._stores(), self._definition)

    def schedule(self, label: str, arguments: Mapping[str, object] | None = None, **times: Unpack[Times]) -> None:
        """Declares a schedule with these arguments and this task's options. Workers set it up as they start."""
        key = f"{self._definition.key}:{label}"
        self._definition.add_schedule(key, checked(times, Times, "a schedule"), arguments or {}, self._options)

    def _each(self, iterables: tuple[Iterable[Any], ...], keywords: Mapping[str, Any]) -> Iterable[object]:
        if not iterables:
            raise TypeError(f"{self.name}.map needs an iterable")
        if "key" in self._options:
            raise Invalid("the jobs of a map would share the key and replace each other; submit each with its own")
        return (self._definition.parameters.to_data(items, keywords) for items in zip(*iterables, strict=False))

    async def _write(self, store: Store, calls: Iterable[object]) -> list[str]:
        options = dict(self._options)
        needs = _ids(options.pop("needs", ()))
        # All of them first, so that a bad one stops the rest from being written.
        name = f"{self.name}: the argument "
        jobs = [mark(data, name, needs) for data in calls]
        submission = Submission(self.name, dict(options.pop("meta", {})))
        with around(self._hooks.submit, submission):
            meta = {"meta": submission.meta} if submission.meta else {}
            submission.ids = await store.write(self.name, {**options, **meta}, jobs)
        return submission.ids


def _ids(needs: Any) -> list[str]:
    if isinstance(needs, str) or not isinstance(needs, Iterable):
        raise Invalid(f"needs is {needs!r:.80}; give a list of jobs or ids, or a run")
    ids: list[Any] = []
    for need in needs:
        ids += need.ids if isinstance(need, Run) else [getattr(need, "id", need)]
    return ids
