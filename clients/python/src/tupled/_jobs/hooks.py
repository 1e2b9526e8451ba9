"""An app's code that runs at a process's start and end, and around submits and jobs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from .current import CurrentJob

T = TypeVar("T")
Around: TypeAlias = Callable[[T], AbstractContextManager[object]]

_NOTHING = nullcontext()


@dataclass
class Submission:
    """A `submit` or a `map` that is about to be written."""

    type: str
    meta: dict[str, Any]
    """What a hook puts here before it yields is written with each job."""
    ids: list[str] = field(default_factory=list)
    """Of the jobs, once they are written."""


@dataclass
class Hooks:
    start: list[Callable[[], object]] = field(default_factory=list)
    stop: list[Callable[[], object]] = field(default_factory=list)
    submit: list[Around[Submission]] = field(default_factory=list)
    job: list[Around[CurrentJob]] = field(default_factory=list)


def around(hooks: Sequence[Around[T]], subject: T) -> AbstractContextManager[object]:
    """The first hook is outermost."""
    return _nested(hooks, subject) if hooks else _NOTHING


@contextmanager
def _nested(hooks: Sequence[Around[T]], subject: T) -> Iterator[None]:
    with ExitStack() as stack:
        for hook in hooks:
            stack.enter_context(hook(subject))
        yield
