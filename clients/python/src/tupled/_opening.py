"""Lets one call be awaited, made a task, or used in `async with`."""

from collections.abc import Coroutine, Generator
from typing import Any, TypeVar

T = TypeVar("T")


class Opening(Coroutine[Any, Any, T]):
    """A coroutine whose result is an asynchronous context manager, or None after a wait that timed out."""

    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        self._work = work
        self._opened: Any = None

    def __await__(self) -> Generator[Any, None, T]:
        return self._work.__await__()

    def send(self, value: Any) -> Any:
        return self._work.send(value)

    def throw(self, *exception: Any) -> Any:
        return self._work.throw(*exception)

    def close(self) -> None:
        self._work.close()

    async def __aenter__(self) -> T:
        result = self._opened = await self._work
        if self._opened is not None:
            await self._opened.__aenter__()
        return result

    async def __aexit__(self, *exception: Any) -> None:
        if self._opened is not None:
            await self._opened.__aexit__(*exception)
