"""JSON that never changes a value silently.

`json.dumps` turns the key 1 into "1" and writes NaN, and `json.loads` reads 1e400 as infinity.
"""

import dataclasses
import json
import math
from collections.abc import Callable, Mapping, Set
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, TypeAlias
from uuid import UUID

from .errors import Invalid

Special: TypeAlias = Callable[[object], str | None]
"""Is asked first about each value that is not plain JSON. Gives its JSON text, or None to have the usual."""

_DEEPEST = 200
_quote = json.encoder.encode_basestring
_encode_plain = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, allow_nan=False, separators=(",", ":")
).encode
_SCALARS = frozenset({str, int, float, bool, type(None)})


class _NotJson(Exception):
    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.path = ""


@dataclasses.dataclass(frozen=True)
class Encoded:
    """A value as it was when it was encoded."""

    text: str


def encode(value: object, name: str, special: Special | None = None) -> str:
    try:
        if type(value) in (dict, list) and _is_plain(value, 0):
            try:
                return _encode_plain(value)
            except ValueError:
                # NaN, which needs its place named, or an integer with too many digits.
                pass
        return _encode(value, 0, special)
    except _NotJson as fault:
        raise Invalid(f"{name}{fault.path:.120} {fault.reason}") from None


def _is_plain(value: Any, depth: int) -> bool:
    """Whether `json`, which is several times faster, writes this dict or list just as `_encode` would."""
    if type(value) is dict:
        for key in value:
            if type(key) is not str:
                return False
        value = value.values()
    elif type(value) not in (list, tuple):
        return False
    for item in value:
        if type(item) not in _SCALARS and (depth == _DEEPEST or not _is_plain(item, depth + 1)):
            return False
    return True


def _encode(value: object, depth: int, special: Special | None) -> str:
    if isinstance(value, str):
        return _quote(value)
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        # Decimal has no limit on digits, and the text of an int has.
        return int.__repr__(value) if value.bit_length() <= 2000 else str(Decimal(value))
    if isinstance(value, float) and math.isfinite(value):
        return float.__repr__(value)
    if isinstance(value, Encoded):
        return value.text
    if depth > _DEEPEST:
        raise _NotJson(f"contains itself, or is nested more than {_DEEPEST} deep")
    if isinstance(value, (dict, Mapping)):
        return (
            "{" + ",".join([f"{_key(key)}:{_within(key, item, depth, special)}" for key, item in value.items()]) + "}"
        )
    if isinstance(value, list | tuple):
        return "[" + ",".join([_within(index, item, depth, special) for index, item in enumerate(value)]) + "]"
    if special and (text := special(value)) is not None:
        return text
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _encode({field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, depth, special)
    if isinstance(value, Set):
        return _encode(_in_order(value, depth, special), depth, special)
    if is_pydantic(type(value)):
        return _encode(_dump(value), depth, special)
    if (text := _usual_text(value)) is not None:
        return _quote(text)
    if isinstance(value, Enum):
        return _encode(value.value, depth, special)
    if isinstance(value, Decimal) and value.is_finite():
        return str(value)
    if isinstance(value, float | Decimal):
        raise _NotJson(f"is {value}, which JSON cannot hold; use None or a string")
    raise _NotJson(
        f"has the type {type(value).__name__}, which is not JSON; "
        "convert it to a dict, dataclass, list, string or number"
    )


def is_pydantic(kind: object) -> bool:
    """By its methods, since this package does not depend on pydantic."""
    return isinstance(kind, type) and hasattr(kind, "model_dump") and hasattr(kind, "model_validate_json")


def _dump(model: Any) -> object:
    try:
        return model.model_dump(mode="json", by_alias=True)
    except ValueError as fault:
        raise _NotJson(f"cannot be written as JSON: {fault}") from None


def _usual_text(value: object) -> str | None:
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if isinstance(value, UUID | PurePath) else None


def _in_order(items: Set[Any], depth: int, special: Special | None) -> list[Any]:
    """Equal sets must give equal text, in every process, to match each other."""
    if all(isinstance(item, int | float) for item in items) or all(isinstance(item, str) for item in items):
        return sorted(items)
    return sorted(items, key=lambda item: _encode(item, depth + 1, special))


def _key(key: object) -> str:
    if type(key) is str:
        return _quote(key)
    plain = key.value if isinstance(key, Enum) else key
    text = plain if isinstance(plain, str) else _usual_text(plain)
    if text is None:
        raise _NotJson(f"has the key {key!r:.80}, but JSON keys are strings")
    return _quote(text)


def _within(place: object, value: object, depth: int, special: Special | None) -> str:
    try:
        return _encode(value, depth + 1, special)
    except _NotJson as fault:
        fault.path = f"[{place!r}]{fault.path}"
        raise


def _fraction(text: str) -> float | Decimal:
    number = float(text)
    if number != 0 and math.isfinite(number):
        return number
    try:
        return Decimal(text) or number
    except ArithmeticError:
        return number


def _integer(text: str) -> int:
    return int(text) if len(text) <= 600 else int(Decimal(text))


_usual_decoder = json.JSONDecoder(parse_float=_fraction)
_decoder = json.JSONDecoder(parse_float=_fraction, parse_int=_integer)
_verbatim_decoder = json.JSONDecoder(parse_float=Encoded, parse_int=Encoded)


def decode(text: bytes) -> Any:
    """A number beyond the range of a float comes back as a Decimal."""
    try:
        return _usual_decoder.decode(text.decode())
    except ValueError:
        # An integer may have more digits than `int` will read.
        return _decoder.decode(text.decode())


def decode_each(text: bytes) -> list[tuple[Any, str]]:
    """Gives each element of a compact array that is not empty, with its own text."""
    array, elements, start = text.decode(), [], 1
    while start < len(array):
        value, end = _decoder.raw_decode(array, start)
        elements.append((value, array[start:end]))
        start = end + 1
    return elements


def decode_verbatim(text: bytes) -> Any:
    """Each number stays as it is spelled, for `encode` to write again."""
    return _verbatim_decoder.decode(text.decode())
