"""How a task tells of its failure, and how others hear of it."""

from .._durations import Duration, to_text
from .._replies import Entry
from .._shapes import Untouched
from ..errors import TupledError


class Permanent(Exception):
    """Raised by a task, it makes the job dead with no further attempt."""


class Retry(Exception):
    """Raised by a task, it fails this attempt and names the pause before the next, whatever `retry_on` says."""

    def __init__(self, reason: str = "the task asked to be run again", *, after: Duration | None = None) -> None:
        super().__init__(reason)
        self.after = None if after is None else "".join(to_text(after, "after"))  # Plain text, even from an enum.


class Failed(Untouched):
    """Takes the place of the result of a job that ended without one."""

    __match_args__ = ("error",)

    def __init__(self, id: str, state: str, error: str | None) -> None:
        self.id = id
        self.state = state
        self.error = error or f"it is {state}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Failed) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"Failed(id={self.id!r}, state={self.state!r}, error={self.error.splitlines()[0]!r})"


class JobFailed(TupledError):
    """A job ended with no result. The message has the worker's traceback."""

    code = "FAILED"
    entry: Entry
    """The dead entry, or the record of one that was cancelled or expired."""


def job_failed(entry: Entry) -> JobFailed:
    ending = {"dead": f"failed: {entry.error or 'no reason was given'}", "deleted": "was cancelled"}
    failure = JobFailed(f"{entry.type} {entry.id} {ending.get(entry.state, f'was {entry.state} before it was done')}")
    failure.entry = entry
    return failure
