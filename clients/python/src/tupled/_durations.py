"""Durations, between the server's spelling and seconds."""

import math
import re
from datetime import timedelta
from typing import Literal, TypeAlias

from .errors import Invalid

Duration: TypeAlias = str | timedelta | Literal[0]
"""Text such as "250ms", "1h30m" or "forever", a timedelta, or 0."""

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"([0-9]+(?:\.[0-9]+)?)(ms|s|m|h|d)"


def to_seconds(duration: object, name: str) -> float:
    if isinstance(duration, timedelta) and duration >= timedelta(0):
        return duration.total_seconds()
    if duration in ("0", 0) and not isinstance(duration, bool):
        return 0
    if duration == "forever":
        return math.inf
    if isinstance(duration, str) and re.fullmatch(f"(?:{_PART})+", duration):
        return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, duration))
    raise Invalid(
        f'{name} is {duration!r:.80}; give a duration with a unit, such as "250ms", "30s" or "1h30m", '
        "or a timedelta that is not negative"
    )


def from_seconds(seconds: float) -> str:
    """Rounds up, so that a short wait does not become none."""
    return f"{math.ceil(round(seconds * 1000, 3))}ms" if seconds > 0 else "0"


def to_text(duration: object, name: str) -> str:
    seconds = to_seconds(duration, name)
    return duration if isinstance(duration, str) else from_seconds(seconds)
