"""How many jobs to claim beyond those that can start at once."""

from collections.abc import Sequence

from .held import Held

_HORIZON = 0.02
"""Jobs are claimed ahead only if they should all have begun within this time."""
_MOST_AHEAD = 1000
_MOST_BYTES = 8 << 20


class Pace:
    """Claims ahead only while jobs are quick and plentiful, and then doubles its batches up to the horizon."""

    def __init__(self) -> None:
        self._seconds: float | None = None
        """What recent jobs took, once one has ended."""
        self._allowed = 0

    def ahead(self, threads: int) -> int:
        if self._seconds is None or self._seconds > _HORIZON:
            return 0
        return min(self._allowed, int(threads * _HORIZON / max(self._seconds, 1e-6)))

    def claimed(self, jobs: Sequence[Held], size: int, asked: int) -> None:
        # If the worker is killed, each job that it holds loses an attempt, begun or not.
        if any(job.is_last_attempt for job in jobs):
            self._allowed = 0
        else:
            wanted = max(2 * len(jobs), self._allowed) if len(jobs) == asked else 2 * (len(jobs) - 1)
            self._allowed = min(wanted, _MOST_AHEAD, _MOST_BYTES * len(jobs) // size)

    def ran(self, seconds: float) -> None:
        # From a slow job, the mean recovers within a few dozen quick ones.
        seconds = min(seconds, 100 * _HORIZON)
        self._seconds = seconds if self._seconds is None else self._seconds + (seconds - self._seconds) / 8

    def stalled(self) -> None:
        self._allowed = 0
        self._seconds = None
