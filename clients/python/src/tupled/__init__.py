"""The client for tupled, a durable tuple space. `tupled.connect` blocks, and `tupled.aio.connect` is for asyncio."""

from . import aio
from ._blocking import Claim, Follower, Presence, Space, Transaction, connect
from ._call import CallFailed
from ._durations import Duration
from ._jobs.app import App
from ._jobs.current import CurrentJob, current
from ._jobs.executor import Executor
from ._jobs.handles import Job, Run
from ._jobs.hooks import Submission
from ._jobs.task import Task
from ._jobs.verdicts import Failed, JobFailed, Permanent, Retry
from ._replies import Acked, Claimed, Count, Entry, Event, Input, Page, Written
from .errors import (
    Closed,
    Conflict,
    InDoubt,
    Invalid,
    Limit,
    Lost,
    NoAuth,
    NoPerm,
    NotFound,
    TooOld,
    TryAgain,
    TupledError,
)

__all__ = [
    "Acked",
    "App",
    "CallFailed",
    "Claim",
    "Claimed",
    "Closed",
    "Conflict",
    "Count",
    "CurrentJob",
    "Duration",
    "Entry",
    "Event",
    "Executor",
    "Failed",
    "Follower",
    "InDoubt",
    "Input",
    "Invalid",
    "Job",
    "JobFailed",
    "Limit",
    "Lost",
    "NoAuth",
    "NoPerm",
    "NotFound",
    "Page",
    "Permanent",
    "Presence",
    "Retry",
    "Run",
    "Space",
    "Submission",
    "Task",
    "TooOld",
    "Transaction",
    "TryAgain",
    "TupledError",
    "Written",
    "aio",
    "connect",
    "current",
]
