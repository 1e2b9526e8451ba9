"""A `concurrent.futures.Executor` whose calls run on workers."""

import asyncio
import atexit
import concurrent.futures
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar, Unpack

from .. import _outcome
from .._blocking import connect
from .._client import Client
from .._durations import Duration, to_seconds
from .._replies import Entry
from .._settings import ConnectOptions, Settings
from .._tasks import Tasks
from ..errors import Invalid, TupledError
from . import pickled
from .verdicts import job_failed

P = ParamSpec("P")
T = TypeVar("T")


class Executor(concurrent.futures.Executor):
    """Sends each function, pickled, to whichever `tupled-worker --executor` is free.

    It limits nothing by `max_workers`, which only tells Dask how many calls to keep under way.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        max_workers: int = 64,
        max_attempts: int = 3,
        time_limit: Duration | None = None,
        **options: Unpack[ConnectOptions],
    ) -> None:
        self._dumps = pickled.pickler()
        if time_limit is not None:
            to_seconds(time_limit, "time_limit")
        connect(url, **options).close()
        self._client = Client(Settings.read(url, options), Tasks())
        self._max_workers = max_workers
        self._job_options = {"max_attempts": max_attempts, "time_limit": time_limit, "record_ttl": "1d"}
        self._lock = threading.Lock()
        self._is_shut = False
        self._calls: dict[Future[Any], asyncio.Task[None]] = {}
        self._ending = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="tupled-executor", daemon=True)
        self._thread.start()
        atexit.register(self.shutdown)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Cancelling the future removes its job, even one that has begun."""
        name = str(getattr(fn, "__qualname__", type(fn).__name__))
        try:
            body = self._dumps((fn, args, kwargs))
        except Exception as fault:
            raise Invalid(f"{name} or its arguments cannot be pickled: {fault}; make that value inside it") from fault
        future: Future[T] = Future()
        with self._lock:
            if self._is_shut:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._loop.call_soon_threadsafe(self._begin, future, name, body)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock, suppress(RuntimeError):
            self._is_shut = True
            self._loop.call_soon_threadsafe(self._end, cancel_futures)
        if wait:
            # A wait that was interrupted is not to begin again at exit.
            atexit.unregister(self.shutdown)
            self._thread.join()

    def _serve(self) -> None:
        async def until_shut() -> None:
            await self._ending.wait()
            await asyncio.gather(*self._calls.values(), return_exceptions=True)
            await self._client.close()

        self._loop.run_until_complete(until_shut())
        self._loop.close()
        atexit.unregister(self.shutdown)

    def _end(self, cancel_futures: bool) -> None:
        if cancel_futures:
            for future in list(self._calls):
                future.cancel()
        self._ending.set()

    def _begin(self, future: Future[Any], name: str, body: bytes) -> None:
        task = self._calls[future] = self._loop.create_task(self._carry(future, name, body))

        def ended(_: object) -> None:
            del self._calls[future]
            if not future.running() and future.cancelled():
                future.set_running_or_notify_cancel()

        def tell(_: object) -> None:
            if future.cancelled():
                with suppress(RuntimeError):
                    self._loop.call_soon_threadsafe(task.cancel)

        task.add_done_callback(ended)
        future.add_done_callback(tell)

    async def _carry(self, future: Future[Any], name: str, body: bytes) -> None:
        client, id, value = self._client, None, None
        job = {"type": pickled.TYPE, "data": {"function": name, "python": pickled.PYTHON}}
        try:
            try:
                writing = client.exchange("write", job, {**self._job_options, "body": body})
                writing.undo = lambda written: self._remove(written["id"])
                id = (await writing.run())["id"]
                record = Entry(await _outcome.outcome(client, id, {}, pickled.TYPE))
                value, error = pickled.unpack(record.result) if record.state == "done" else (None, job_failed(record))
            except Exception as fault:
                error = fault
            with suppress(concurrent.futures.InvalidStateError):
                future.set_result(value) if error is None else future.set_exception(error)
        finally:
            if id:
                await client.tidy(self._remove(id))

    async def _remove(self, id: str) -> None:
        """Nobody else has a use for the job or its record."""
        with suppress(TupledError):
            await self._client.run_tidying("delete", {"id": id})
