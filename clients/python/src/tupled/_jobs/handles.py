"""What `submit` and `map` give back."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, Generic, Literal, TypeVar, cast, overload

from .._durations import Duration, to_seconds
from .._replies import Entry
from .._threads import finish
from ..errors import Invalid
from .current import own_progress
from .definition import Definition
from .markers import ManyJobs, OneJob
from .parameters import as_returned
from .store import Store, Stores
from .verdicts import Failed, job_failed

R = TypeVar("R")


class Job(OneJob, Generic[R]):
    """One job. Among another job's arguments it becomes a need, and arrives as its result."""

    def __init__(self, id: str, stores: Stores, task: Definition | None) -> None:
        if not isinstance(id, str):
            raise Invalid(f"a job's id is a string, not {id!r:.80}")
        self.id = id
        self._stores = stores
        self._task = task

    def __repr__(self) -> str:
        return f"<tupled job {self.id}{f' of {self._task.name}' if self._task else ''}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and (self.id, self._stores) == (other.id, other._stores)

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def output(self) -> R:
        """The job itself, with the type of its result, so that a type checker accepts it as an argument."""
        return cast(R, self)

    def result(self, wait: Duration | None = None) -> R:
        """Waits for the result. Raises JobFailed if the job ended without one, and TimeoutError after `wait`."""
        return cast(R, finish(_results(self._stores.blocking, self._task, [self.id], wait, "raise"))[0])

    async def result_async(self, wait: Duration | None = None) -> R:
        return cast(R, (await _results(self._stores.aio, self._task, [self.id], wait, "raise"))[0])

    def show(self) -> Entry:
        """Gives the job's entry or its record, with `state`, `attempts`, `errors` and the rest."""
        return finish(self._stores.blocking.show([self.id]))[0]

    async def show_async(self) -> Entry:
        return (await self._stores.aio.show([self.id]))[0]

    def progress(self) -> Any:
        """Gives the last value that the task reported, or None."""
        return own_progress(self.show().progress)

    async def progress_async(self) -> Any:
        return own_progress((await self.show_async()).progress)

    def cancel(self) -> bool:
        """Removes the job, even while it runs. Gives False if it had already gone, and leaves its result."""
        return finish(self._stores.blocking.cancel([self.id])) > 0

    async def cancel_async(self) -> bool:
        return await self._stores.aio.cancel([self.id]) > 0


class Run(ManyJobs, Generic[R]):
    """The jobs of one `map`, in order. Among another job's arguments it arrives as the list of their results."""

    def __init__(self, ids: list[str], stores: Stores, task: Definition) -> None:
        self.ids = ids
        self._stores = stores
        self._task = task

    def __repr__(self) -> str:
        return f"<tupled run of {len(self)} jobs of {self._task.name}>"

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> Job[R]:
        return Job(self.ids[index], self._stores, self._task)

    def __iter__(self) -> Iterator[Job[R]]:
        return (Job(id, self._stores, self._task) for id in self.ids)

    @property
    def output(self) -> list[R]:
        """The run itself, with the type of its results, so that a type checker accepts it as an argument."""
        return cast(list[R], self)

    @overload
    def results(self, wait: Duration | None = ..., *, failures: Literal["raise"] = ...) -> list[R]: ...
    @overload
    def results(self, wait: Duration | None = ..., *, failures: Literal["keep"]) -> list[R | Failed]: ...
    def results(self, wait: Duration | None = None, *, failures: str = "raise") -> Any:
        """Waits for every job to end, and gives the results in order. Raises TimeoutError after `wait`.

        The first job with no result raises JobFailed. With `failures="keep"` each such job gives a Failed.
        """
        return finish(_results(self._stores.blocking, self._task, self.ids, wait, failures))

    @overload
    async def results_async(self, wait: Duration | None = ..., *, failures: Literal["raise"] = ...) -> list[R]: ...
    @overload
    async def results_async(self, wait: Duration | None = ..., *, failures: Literal["keep"]) -> list[R | Failed]: ...
    async def results_async(self, wait: Duration | None = None, *, failures: str = "raise") -> Any:
        return await _results(self._stores.aio, self._task, self.ids, wait, failures)

    def counts(self) -> Counter[str]:
        """Gives how many of the jobs are in each state."""
        return Counter(entry.state for entry in finish(self._stores.blocking.show(self.ids)))

    async def counts_async(self) -> Counter[str]:
        return Counter(entry.state for entry in await self._stores.aio.show(self.ids))

    def cancel(self) -> int:
        """Removes the jobs that are not done, and gives how many."""
        return finish(self._stores.blocking.cancel(self.ids))

    async def cancel_async(self) -> int:
        return await self._stores.aio.cancel(self.ids)


async def _results(
    store: Store, task: Definition | None, ids: list[str], wait: Duration | None, failures: str
) -> list[Any]:
    if failures not in ("raise", "keep"):
        raise Invalid(f'failures is {failures!r:.80}; give "raise" or "keep"')
    seconds = math.inf if wait is None else to_seconds(wait, "wait")
    outcomes = await store.outcomes(ids, seconds, task.name if task else None)
    shape = task.parameters.result_shape if task else Any
    results = []
    for entry in filter(None, outcomes):
        if entry.raw["state"] == "done":
            results.append(as_returned(shape, entry.raw.get("result")))
        elif failures == "keep":
            results.append(Failed(entry.id, entry.state, entry.error))
        else:
            raise job_failed(entry) from store.cause(entry.id)
    if left := len(ids) - len(results):
        which = f"the job {ids[0]}" if len(ids) == 1 else f"{left} of {len(ids)} jobs"
        raise TimeoutError(f"{which} had not ended after {wait}; wait again, or check that a worker runs the task")
    return results
