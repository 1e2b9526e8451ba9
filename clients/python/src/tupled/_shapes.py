"""Rebuilds a caller's classes from JSON values, guided by their annotations."""

import dataclasses
import functools
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict
from uuid import UUID

from . import _json
from .errors import Invalid


class Untouched:
    """Stands in for a value of any shape."""


def rebuild(shape: Any, value: Any, place: str) -> Any:
    if type(value) is shape or shape is Any or isinstance(value, Untouched):
        return value
    # A NewType, or an alias made by the `type` statement.
    if (meant := getattr(shape, "__supertype__", None) or getattr(shape, "__value__", None)) is not None:
        return rebuild(meant, value, place)
    origin, parts = get_origin(shape) or shape, get_args(shape)
    if origin in (Union, UnionType):
        return _first_that_fits(parts, value, place)
    if origin is Literal:
        _require(value in parts, shape, value, place)
    elif dataclasses.is_dataclass(origin):
        _require(isinstance(value, dict), shape, value, place)
        return _dataclass(origin, value, place)
    elif _json.is_pydantic(origin):
        # As text, or a strict model would refuse the JSON form of a datetime.
        return _parsed(origin.model_validate_json, _json.encode(value, place), shape, place)
    elif is_typeddict(origin):
        _require(isinstance(value, dict), shape, value, place)
        hints = _hints(origin)
        return {name: rebuild(hints.get(name, Any), item, f"{place}[{name!r}]") for name, item in value.items()}
    elif isinstance(origin, type) and issubclass(origin, tuple) and (names := getattr(origin, "_fields", None)):
        _require(isinstance(value, list) and len(value) == len(names), shape, value, place)
        hints = _hints(origin)
        return origin(*[rebuild(hints.get(name, Any), value[n], f"{place}[{n}]") for n, name in enumerate(names)])
    elif isinstance(origin, type) and issubclass(origin, date | time | UUID | PurePath):
        _require(isinstance(value, str), shape, value, place)
        return _parsed(getattr(origin, "fromisoformat", origin), value, shape, place)
    elif origin in (list, tuple, set, frozenset, Sequence, Set) or (
        origin in (Iterable, Collection) and type(value) is list
    ):
        _require(isinstance(value, list), shape, value, place)
        positional = origin is tuple and parts and parts[-1] is not Ellipsis
        shapes = parts if positional else (parts[:1] or (Any,)) * len(value)
        _require(len(shapes) == len(value), shape, value, place)
        items = [rebuild(shapes[index], item, f"{place}[{index}]") for index, item in enumerate(value)]
        return {Sequence: list, Iterable: list, Collection: list, Set: set}.get(origin, origin)(items)
    elif origin in (dict, Mapping):
        _require(isinstance(value, dict), shape, value, place)
        keys, members = parts or (Any, Any)
        return {
            rebuild(keys, key, f"a key of {place}"): rebuild(members, item, f"{place}[{key!r}]")
            for key, item in value.items()
        }
    elif isinstance(origin, type) and issubclass(origin, Enum):
        _require(any(member.value == value for member in origin), shape, value, place)
        return origin(value)
    elif origin is Decimal and isinstance(value, str):
        return _parsed(Decimal, value, shape, place)
    elif origin in (float, Decimal):
        _require(type(value) in (int, float, Decimal), shape, value, place)
        return Decimal(str(value)) if origin is Decimal else value
    elif origin is int and isinstance(value, float) and value.is_integer():
        return int(value)
    elif origin in (str, int, bool, NoneType) or (isinstance(origin, type) and issubclass(origin, Untouched)):
        _require(type(value) is origin, shape, value, place)
    return value


_hints = functools.lru_cache(1024)(get_type_hints)


def _dataclass(shape: Any, value: dict[str, Any], place: str) -> Any:
    hints = _hints(shape)
    arguments = {}
    for field in dataclasses.fields(shape):
        if field.init and field.name in value:
            arguments[field.name] = rebuild(hints[field.name], value[field.name], f"{place}[{field.name!r}]")
        elif field.init and field.default is field.default_factory is dataclasses.MISSING:
            raise Invalid(f"{place} has no {field.name!r}, which {shape.__name__} needs")
    return shape(**arguments)


def _parsed(parse: Any, text: str, shape: Any, place: str) -> Any:
    try:
        return parse(text)
    except (ValueError, ArithmeticError) as fault:
        raise Invalid(f"{place} does not fit {shape.__name__}: {fault}") from fault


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
