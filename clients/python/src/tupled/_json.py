"""JSON that never changes a value silently.

`json.dumps` turns the key 1 into "1" and writes NaN, and `json.loads` reads 1e400 as infinity.
"""

import dataclasses
import json
import math
import re
import sys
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
_FEW = 32
_SAFE_RECURSION = 3000
_CONVERTED_KEY = re.compile(
    r':(?<![^0-9el]":)(?<![^0-9usl][el]":)(?:(?<=["0-9.+-][0-9]":)|(?<="true":)|(?<="false":)|(?<="null":))'
)
"""The end of a key that may have been a number, a bool or None. The first two tests only save time."""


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
        return (type(value) in (dict, list) and _encode_quickly(value)) or _encode(value, 0, special)
    except _NotJson as fault:
        raise Invalid(f"{name}{fault.path:.120} {fault.reason}") from None


def _encode_quickly(value: object) -> str | None:
    """Gives None unless `json`, which is several times faster, writes the value just as `_encode` would."""
    try:
        if _is_plain(value, 0, _FEW):
            return _encode_plain(value)
        # Only that limit stops a value that contains itself before the stack runs out.
        if sys.getrecursionlimit() > _SAFE_RECURSION:
            return _encode_plain(value) if _is_plain(value, 0, sys.maxsize) else None
        # All that `json` changes silently is keys, and among many items it is quicker to look for them in the text.
        text = _encode_plain(value)
        return text if not _CONVERTED_KEY.search(text) or _is_plain(value, 0, sys.maxsize) else None
    except (TypeError, ValueError, RecursionError):
        return None


def _is_plain(value: Any, depth: int, longest: int) -> bool:
    if type(value) not in (dict, list, tuple) or len(value) > longest:
        return False
    if type(value) is dict:
        for key in value:
            if type(key) is not str:
                return False
        value = value.values()
    for item in value:
        if type(item) not in _SCALARS and (depth == _DEEPEST or not _is_plain(item, depth + 1, longest)):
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


_plain_decoder = json.JSONDecoder()
_usual_decoder = json.JSONDecoder(parse_float=_fraction)
_decoder = json.JSONDecoder(parse_float=_fraction, parse_int=_integer)
_verbatim_decoder = json.JSONDecoder(parse_float=Encoded, parse_int=Encoded)


_LARGE = 4096
_FRACTION = re.compile(rb"[0-9]\.[0-9]")
_NUMBERS_ALIKE = bytes.maketrans(b"123456789+-E", b"00000000000e")
_LONG_EXPONENT = re.compile(rb"e000+(?:[,}\]\s]|$)")


def _has_many_fractions_in_range(text: bytes) -> bool:
    """Where a sample has fractions, one look at the whole text costs less than a call of `_fraction` for each."""
    middle = len(text) // 2
    if not _FRACTION.search(text, middle, middle + 256):
        return False
    alike = text.translate(_NUMBERS_ALIKE)
    # With an exponent of two digits, it takes over 200 more to leave the range of a float.
    return not _LONG_EXPONENT.search(alike) and b"0" * 200 not in alike


def decode(text: bytes) -> Any:
    """A number beyond the range of a float comes back as a Decimal."""
    decoder = _plain_decoder if len(text) > _LARGE and _has_many_fractions_in_range(text) else _usual_decoder
    try:
        return decoder.decode(text.decode())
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


def data_text(entry: bytes) -> str:
    """Gives an entry's `data` as it is spelled. No object comes before it."""
    rest = entry.decode().partition('"data":')[2]
    return rest[: _decoder.raw_decode(rest)[1]]


def decode_verbatim(text: bytes) -> Any:
    """Each number stays as it is spelled, for `encode` to write again."""
    return _verbatim_decoder.decode(text.decode())
