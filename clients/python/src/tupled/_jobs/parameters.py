"""Between a function's arguments and an entry's data."""

import functools
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from types import GenericAlias, SimpleNamespace
from typing import Any, get_type_hints

from .._shapes import rebuild
from ..errors import Invalid

if sys.version_info >= (3, 14):
    import annotationlib

    # From this version, reading annotations evaluates them all, unless told to leave what is undefined.
    _annotations = functools.partial(annotationlib.get_annotations, format=annotationlib.Format.FORWARDREF)
    _signature = functools.partial(inspect.signature, annotation_format=annotationlib.Format.FORWARDREF)
else:
    _annotations, _signature = inspect.get_annotations, inspect.signature


def annotation(function: Callable[..., object], name: str) -> Any:
    """Gives Any for one that is missing, or that names something imported only for type checkers."""
    function = inspect.unwrap(function)
    try:
        written = _annotations(function).get(name, Any)
        alone = SimpleNamespace(__annotations__={name: written})
        return get_type_hints(alone, getattr(function, "__globals__", {}))[name]
    except (NameError, AttributeError, TypeError):
        return Any


def as_returned(shape: Any, value: Any) -> Any:
    """Nothing holds a function to its return annotation, so a result that does not fit it stays as it is."""
    try:
        return rebuild(shape, value, "the result")
    except Invalid:
        return value


class Parameters:
    def __init__(self, function: Callable[..., object], task: str) -> None:
        self._function = function
        self._task = task
        self._signature = _signature(function)
        self._all = self._signature.parameters
        by_kind: dict[object, list[str]] = defaultdict(list)
        for parameter in self._all.values():
            by_kind[parameter.kind].append(parameter.name)
        self._positional = by_kind[Parameter.POSITIONAL_ONLY] + by_kind[Parameter.POSITIONAL_OR_KEYWORD]
        self._rest = next(iter(by_kind[Parameter.VAR_POSITIONAL]), None)
        self._others = next(iter(by_kind[Parameter.VAR_KEYWORD]), None)
        self._names = self._all.keys() - {self._others}
        self._required = {name for name in self._names - {self._rest} if self._all[name].default is Parameter.empty}
        self._is_plain = not (by_kind[Parameter.POSITIONAL_ONLY] or self._rest or self._others)

    def has(self, name: str) -> bool:
        return name in self._names or self._others is not None

    @functools.cached_property
    def result_shape(self) -> Any:
        return annotation(self._function, "return")

    @functools.cached_property
    def _shapes(self) -> dict[str, Any]:
        """Read at first use, since an annotation may name a class that is defined further down."""
        shapes = {name: annotation(self._function, name) for name in self._all}
        if self._rest:
            shapes[self._rest] = GenericAlias(list, shapes[self._rest])
        return shapes

    def to_data(self, arguments: Sequence[object], keywords: Mapping[str, object]) -> dict[str, object]:
        data = dict(zip(self._positional, arguments, strict=False), **keywords)
        # Binding is slow, and few calls need it.
        if (
            self._is_plain
            and len(data) == len(arguments) + len(keywords)
            and self._required <= data.keys() <= self._names
        ):
            return data
        try:
            data = self._signature.bind(*arguments, **keywords).arguments
        except TypeError as fault:
            raise TypeError(f"{self._task}{self._signature}: {fault}") from None
        others: Any = data.pop(self._others, {}) if self._others else {}
        if clash := others.keys() & self._names:
            raise TypeError(f"{self._task}: the keyword {min(clash)!r} is also the name of a parameter; rename one")
        return {**data, **others}

    def to_call(self, data: Any) -> tuple[list[Any], dict[str, Any]]:
        """Raises Invalid if the data does not fit."""
        if isinstance(data, list):
            try:
                data = self.to_data(data, {})
            except TypeError as fault:
                raise Invalid(str(fault)) from None
            if self._rest in data:
                data[self._rest] = list(data[self._rest])
        if not self._required <= data.keys():
            raise Invalid(f"the data has no {min(self._required - data.keys())!r}")
        keywords = {name: self._converted(name, value) for name, value in data.items()}
        if self._is_plain:
            return [], keywords
        arguments = [keywords.pop(name, self._all[name].default) for name in self._positional]
        return arguments + (keywords.pop(self._rest, []) if self._rest else []), keywords

    def _converted(self, name: str, value: Any) -> Any:
        if name not in self._names:
            if self._others is None:
                raise Invalid(f"the data has {name!r}, which is not a parameter")
            return rebuild(self._shapes[self._others], value, name)
        if value is None and self._all[name].default is None:
            return None
        return rebuild(self._shapes[name], value, name)

    def __str__(self) -> str:
        return f"{self._task}({', '.join(self._all)})"
