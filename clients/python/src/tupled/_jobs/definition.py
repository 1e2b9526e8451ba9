"""A task as it was declared, and the configuration that goes with it."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict

from .._durations import Duration, to_seconds
from .._json import Encoded
from .._options import JobOptions
from .._request import option_as_json
from ..errors import Invalid
from .markers import mark
from .parameters import Parameters

Kinds: TypeAlias = type[BaseException] | tuple[type[BaseException], ...]

_DEFAULTS = {"max_attempts": 3, "record_ttl": "1d"}
_LIMITS = ("running", "rate", "fair")
_TIMES = ("cron", "zone", "every", "missed", "overlap")


class Times(TypedDict, total=False):
    cron: str
    zone: str
    every: Duration
    missed: Literal["once", "skip", "all"]
    overlap: Literal["skip"]


class TaskOptions(JobOptions, Times, total=False):
    name: str
    retry_on: Kinds
    running: int
    rate: str
    fair: bool
    by: str


def checked(options: Mapping[str, Any], known: Any, owner: str) -> dict[str, Any]:
    """Refuses a slip where it is made, not at a later submit. An option that is None is not given."""
    if unknown := options.keys() - known.__optional_keys__:
        raise Invalid(f"{owner} has no option {min(unknown)!r}; its options are {', '.join(known.__annotations__)}")
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() & {"ttl", "delay", "record_ttl", "time_limit", "every"}:
        to_seconds(given[name], name)
    return given


class Definition:
    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        if not callable(function):
            raise Invalid(f"a task is a function, not {function!r:.80}; to name one, write @app.task(name=…)")
        options = checked(options, TaskOptions, "a task")
        self.function = function
        self.name: str = options.pop("name") if "name" in options else _default_name(function)
        if not isinstance(self.name, str) or not re.fullmatch(r"(?!sys(\.|$))[\w-]+(\.[\w-]+)*", self.name, re.A):
            raise Invalid(
                f"{self.name!r} cannot name a task; pass name= with a dotted name of letters, digits, _ and -"
            )
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise Invalid(f"the task {self.name} is a generator, so calling it would run nothing; return a list")
        self.parameters = Parameters(function, self.name)
        self.retry_on = _kinds(options.pop("retry_on", BaseException))
        self.limit = self._limit({name: options.pop(name) for name in (*_LIMITS, "by") if name in options})
        times = {name: options.pop(name) for name in _TIMES if name in options}
        self.options = {**_DEFAULTS, **options}
        self.schedules: dict[str, dict[str, Any]] = {}
        """The data of `sys.schedule` entries, by key."""
        if times:
            self.add_schedule(self.key, times, {}, self.options)

    @property
    def key(self) -> str:
        """Of the task's `sys.limit`, and at the start of those of its schedules."""
        return f"task:{self.name}"

    def add_schedule(
        self, key: str, times: Mapping[str, Any], arguments: Mapping[str, object], options: Mapping[str, Any]
    ) -> None:
        if ("cron" in times) == ("every" in times):
            raise Invalid(f"a schedule of {self.name} takes either cron or every")
        if key in self.schedules:
            raise Invalid(f"{self.name} already has the schedule {key!r}; give each its own label")
        data = mark(self.parameters.to_data((), arguments), "arguments")
        if data.needs:
            raise Invalid(f"the arguments of a schedule of {self.name} cannot be jobs")
        write = {"type": self.name, "data": Encoded(data.text), **_as_json(options)}
        self.schedules[key] = {**_as_json(times), "write": [write]}

    def _limit(self, given: dict[str, Any]) -> dict[str, Any] | None:
        if "by" in given:
            field = str(given["by"]).removeprefix("data.")
            if not self.parameters.has(field.partition(".")[0]):
                raise Invalid(f"by is {given['by']!r}, which is not a parameter of {self.parameters}")
            if len(given) == 1:
                raise Invalid(f"the task {self.name} has by, but nothing to limit; add running, rate or fair")
            given["by"] = f"data.{field}"
        return {"type": f"={self.name}", **given} if given else None


def _as_json(options: Mapping[str, Any]) -> dict[str, object]:
    return {name: option_as_json(name, value) for name, value in options.items()}


def _kinds(retry_on: Any) -> Kinds:
    kinds = tuple(retry_on) if isinstance(retry_on, tuple | list) else (retry_on,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise Invalid(f"retry_on is {retry_on!r:.80}; give an exception class, or a tuple of them")
    return kinds


def _default_name(function: Callable[..., Any]) -> str:
    module = function.__module__
    # A script that submits must name its tasks as does the worker, which imports it.
    if module in ("__main__", "__mp_main__"):
        script = sys.modules[module]
        module = script.__spec__.name if script.__spec__ else Path(getattr(script, "__file__", "main")).stem
    return f"{module}.{getattr(function, '__name__', function)}"
