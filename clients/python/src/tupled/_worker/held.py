"""A job that the worker has claimed."""

import math
from typing import Any

from .._durations import to_seconds


class Held:
    __slots__ = ("claimed_at", "deadline", "entry", "is_reported", "is_withdrawn", "renew_at", "text")

    def __init__(self, entry: dict[str, Any], text: bytes, now: float, renew_after: float) -> None:
        self.entry = entry
        self.text = text
        self.claimed_at = now
        self.renew_at = now + renew_after
        self.deadline = now + to_seconds(entry["time_limit"], "time_limit") if "time_limit" in entry else math.inf
        self.is_withdrawn = False
        """Its thread has been told to stop, or not to begin."""
        self.is_reported = False
        """Its claim has been ended, whatever its thread goes on to say."""

    @property
    def is_last_attempt(self) -> bool:
        return bool(0 < self.entry.get("max_attempts", 0) <= self.entry.get("attempts", 0))
