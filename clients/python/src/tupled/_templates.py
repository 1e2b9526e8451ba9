"""Refuses the slips that would make a template match more than was meant, or nothing."""

import re
from collections.abc import Callable, Mapping
from datetime import timedelta
from types import MappingProxyType

from .errors import Invalid

ANYTHING: Mapping[str, object] = MappingProxyType({})
"""The pattern that is left out. It differs from None, which is more likely a variable that was never set."""

_PICKING = {"read", "take", "claim", "absent", "purge", "retry"}
_SELECTORS = ("pattern", "id", "key", "state", "from", "where", "graph", "reader", "ids", "flow", "cause")
_FETCHING = {"read", "take", "claim"}


def _spelled(spelling: str) -> Callable[[object], bool]:
    return lambda value: isinstance(value, str) and bool(re.fullmatch(spelling, value))


def _is_duration(value: object) -> bool:
    return type(value) in (int, float, timedelta) or _spelled(r"0|forever|([0-9.]+(ms|[smhd]))+")(value)


_OPTIONS: dict[str, tuple[set[str], Callable[[object], bool]]] = {
    "wait": ({*_FETCHING, "follow"}, _is_duration),
    "lease": ({"claim"}, _is_duration),
    "limit": ({*_FETCHING, "list", "follow"}, lambda value: type(value) is int),
    "order": (_FETCHING, _spelled(r"oldest|newest|random|-?data\..+")),
    "state": ({"list", "count", "purge", "retry"}, _spelled("ready|delayed|claimed|dead|moving")),
    "by": ({"count"}, _spelled(r"type|state|data\..+")),
    "dry_run": ({"purge"}, lambda value: isinstance(value, bool)),
    "current": ({"follow"}, lambda value: value is True),
}
"""The options that a pattern is unlikely to mean as fields: the operations that have each, and its values."""


def template(op: str, type: str, pattern: object, options: Mapping[str, object]) -> dict[str, object]:
    """Gives the arguments of an operation that takes a type and a pattern."""
    if options or pattern is None:
        check_selectors(op, {**options, "pattern": pattern})
    for name, value in pattern.items() if pattern is not ANYTHING and isinstance(pattern, (dict, Mapping)) else ():
        if name in _OPTIONS and op in _OPTIONS[name][0] and _OPTIONS[name][1](value) and options.get(name) is None:
            raise Invalid(
                f"the pattern has {name!r}, which is an option of {op}; pass {name}={value!r} as a keyword, "
                f"or to match a field of the data write {{{name!r}: {{'$eq': {value!r}}}}}"
            )
    return {"type": type, "pattern": pattern}


def check_selectors(op: str, given: Mapping[str, object]) -> None:
    """Taken as not given, an unset variable would take someone else's entry, or purge everything."""
    if op in _PICKING:
        for name, value in given.items():
            if value is None and str(name).rstrip("_") in _SELECTORS:
                raise Invalid(f"{name} is None, so the {op} would match any entry; give a value, or leave it out")
