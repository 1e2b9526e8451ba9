"""A set of tasks, and the space in which their jobs are kept."""

import inspect
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, Protocol, TypeVar, Unpack, overload

from .. import _blocking, _space
from .._client import Client
from .._settings import ConnectOptions, Settings
from .._tasks import Tasks
from .._threads import Threads
from ..errors import Invalid
from .current import CurrentJob
from .definition import Definition, TaskOptions
from .handles import Job
from .hooks import Around, Hooks, Submission
from .inline import inline_stores
from .store import ServerStore, Stores
from .task import Task

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[[], object])


class _Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Task[P, R, Coroutine[Any, Any, R]]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Task[P, R, R]: ...


class _Connections:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        blocking, aio = Client(settings, Threads()), Client(settings, Tasks())
        self.client = blocking
        self.space = _blocking.Space(_space.Space(blocking))
        self.aio_space = _space.Space(aio)
        self.stores = Stores(ServerStore(blocking), ServerStore(aio))


class App:
    """Holds tasks for `tupled-worker MODULE:APP` to run. It takes what `connect` does, and connects at first use."""

    def __init__(self, url: str | None = None, *, inline: bool = False, **options: Unpack[ConnectOptions]) -> None:
        self.inline = inline
        """While it is true, each job runs in its caller as it is submitted, with no server."""
        self._url = url
        self._options = options
        self._opened: _Connections | None = None
        self._tasks: dict[str, Definition] = {}
        self._hooks = Hooks()
        self._inline_stores = inline_stores(self._tasks, self._hooks)

    @property
    def url(self) -> str | None:
        """Set it to send later jobs to another space, as a test may."""
        return self._url

    @url.setter
    def url(self, url: str | None) -> None:
        self._url, self._opened = url, None

    @property
    def space(self) -> _blocking.Space:
        """A client of the app's space, for everything else that a space can do."""
        return self._connections.space

    @property
    def aio_space(self) -> _space.Space:
        return self._connections.aio_space

    @overload
    def task(
        self, function: Callable[P, Coroutine[Any, Any, R]], /, **options: Unpack[TaskOptions]
    ) -> Task[P, R, Coroutine[Any, Any, R]]: ...
    @overload
    def task(self, function: Callable[P, R], /, **options: Unpack[TaskOptions]) -> Task[P, R, R]: ...
    @overload
    def task(self, /, **options: Unpack[TaskOptions]) -> _Decorator: ...
    def task(self, function: Any = None, /, **options: Any) -> Any:
        """Makes a task of a function, as a decorator with or without options."""
        if function is None:
            return lambda function: self.task(function, **options)
        task = Definition(function, options)
        if task.name in self._tasks:
            places = " and ".join(_place(one.function) for one in (self._tasks[task.name], task))
            raise Invalid(f"two tasks are named {task.name}, at {places}; rename one, or give it name=")
        self._tasks[task.name] = task
        return Task(task, self._stores, self._hooks, task.options)

    def job(self, id: str) -> Job[Any]:
        """Gives a handle for a job of any task, in any language. Its result is plain JSON values."""
        return Job(id, self._stores(), None)

    def on_start(self, hook: F) -> F:
        """Has each worker process call the function, which may be async, before its first job."""
        self._hooks.start.append(hook)
        return hook

    def on_stop(self, hook: F) -> F:
        """Has each worker process call the function, which may be async, after its last job."""
        self._hooks.stop.append(hook)
        return hook

    def around_submit(self, hook: Callable[[Submission], Iterator[object]]) -> Callable[[Submission], Iterator[object]]:
        """Runs a generator around each `submit` and `map`, which happens at its one `yield`."""
        self._hooks.submit.append(_around(hook))
        return hook

    def around_job(self, hook: Callable[[CurrentJob], Iterator[object]]) -> Callable[[CurrentJob], Iterator[object]]:
        """Runs a generator around each attempt. The task runs at its one `yield`, and raises its exceptions there."""
        self._hooks.job.append(_around(hook))
        return hook

    def close(self) -> None:
        """Disconnects the blocking client. The app connects again if it is used again."""
        opened, self._opened = self._opened, None
        if opened:
            opened.space.close()

    async def close_async(self) -> None:
        """Disconnects both clients."""
        if opened := self._opened:
            await opened.aio_space.close()
        self.close()

    @property
    def _connections(self) -> _Connections:
        if self._opened is None:
            self._opened = _Connections(Settings.read(self._url, self._options))
        return self._opened

    def _stores(self) -> Stores:
        return self._inline_stores if self.inline else self._connections.stores


def _around(hook: Callable[[T], Iterator[object]]) -> Around[T]:
    if not inspect.isgeneratorfunction(hook):
        raise Invalid(f"the hook at {_place(hook)} must be a plain generator; put `yield` where the work is to happen")
    return contextmanager(hook)


def _place(function: Callable[..., object]) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(function)
