"""The client for tupled, a durable tuple space. `tupled.connect` blocks, and `tupled.aio.connect` is for asyncio."""

from . import aio
from ._blocking import Claim, Follower, Presence, Space, Transaction, connect
from ._call import CallFailed
from ._durations import Duration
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
    "CallFailed",
    "Claim",
    "Claimed",
    "Closed",
    "Conflict",
    "Count",
    "Duration",
    "Entry",
    "Event",
    "Follower",
    "InDoubt",
    "Input",
    "Invalid",
    "Limit",
    "Lost",
    "NoAuth",
    "NoPerm",
    "NotFound",
    "Page",
    "Presence",
    "Space",
    "TooOld",
    "Transaction",
    "TryAgain",
    "TupledError",
    "Written",
    "aio",
    "connect",
]
