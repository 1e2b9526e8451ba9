"""Rebuilds dataclasses from JSON values, guided by their annotations."""

import dataclasses
from collections.abc import Mapping, Sequence
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from .errors import Invalid


def rebuild(shape: Any, value: Any, place: str) -> Any:
    origin, parts = get_origin(shape) or shape, get_args(shape)
    if origin in (Union, UnionType):
        return _first_that_fits(parts, value, place)
    if origin is Literal:
        _require(value in parts, shape, value, place)
    elif dataclasses.is_dataclass(origin):
        _require(isinstance(value, dict), shape, value, place)
        return _dataclass(origin, value, place)
    elif origin in (list, tuple, Sequence):
        _require(isinstance(value, list), shape, value, place)
        positional = origin is tuple and parts and parts[-1] is not Ellipsis
        shapes = parts if positional else (parts[:1] or (Any,)) * len(value)
        _require(len(shapes) == len(value), shape, value, place)
        items = [rebuild(shapes[index], item, f"{place}[{index}]") for index, item in enumerate(value)]
        return tuple(items) if origin is tuple else items
    elif origin in (dict, Mapping):
        _require(isinstance(value, dict), shape, value, place)
        return {key: rebuild(parts[1] if parts else Any, item, f"{place}[{key!r}]") for key, item in value.items()}
    elif isinstance(origin, type) and issubclass(origin, Enum):
        _require(any(member.value == value for member in origin), shape, value, place)
        return origin(value)
    elif origin in (float, Decimal):
        _require(type(value) in (int, float, Decimal), shape, value, place)
        return Decimal(str(value)) if origin is Decimal else value
    elif origin is int and isinstance(value, float) and value.is_integer():
        return int(value)
    elif origin in (str, int, bool, NoneType):
        _require(type(value) is origin, shape, value, place)
    return value


def _dataclass(shape: Any, value: dict[str, Any], place: str) -> Any:
    hints = get_type_hints(shape)
    arguments = {}
    for field in dataclasses.fields(shape):
        if field.init and field.name in value:
            arguments[field.name] = rebuild(hints[field.name], value[field.name], f"{place}[{field.name!r}]")
        elif field.init and field.default is field.default_factory is dataclasses.MISSING:
            raise Invalid(f"{place} has no {field.name!r}, which {shape.__name__} needs")
    return shape(**arguments)


def _first_that_fits(shapes: tuple[Any, ...], value: Any, place: str) -> Any:
    refusals = []
    for shape in shapes:
        try:
            return rebuild(shape, value, place)
        except Invalid as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _require(fits: bool, shape: Any, value: Any, place: str) -> None:
    if not fits:
        raise Invalid(f"{place} is {value!r:.80}, which does not fit {getattr(shape, '__name__', shape)}")
