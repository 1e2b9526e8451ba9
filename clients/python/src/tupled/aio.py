"""The asyncio API. It has the same names and arguments as the blocking one."""

from typing import Unpack

from ._claim import Claim
from ._client import Client
from ._follower import Follower
from ._presence import Presence
from ._settings import ConnectOptions, Settings
from ._space import Space
from ._tasks import Tasks
from ._transaction import Transaction

__all__ = ["Claim", "Follower", "Presence", "Space", "Transaction", "connect"]


def connect(url: str | None = None, **options: Unpack[ConnectOptions]) -> Space:
    """Gives the space at `url`, or else at TUPLED_URL, or else at tupled://127.0.0.1:8875/main.

    Await it, or use it in `async with`, to connect at once. Otherwise its first call connects.
    """
    return Space(Client(Settings.read(url, options), Tasks()))
