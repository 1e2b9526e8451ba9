"""The blocking API: the same coroutines as the asyncio API, run to their end on the calling thread."""

import builtins
import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack, overload

from . import _claim, _follower, _operations, _presence, _space, _transaction
from . import _options as options_of
from ._client import Client
from ._durations import Duration
from ._operations import each
from ._options import Joinable, Leasing, Placing, Querying, Read, Steps, Take
from ._receipt import receive
from ._replies import Claimed, Entry, Event
from ._settings import ConnectOptions, Settings
from ._templates import ANYTHING
from ._threads import Threads, finish

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")


def _blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    """Makes a blocking method, with the same signature, from a coroutine method of the object's `_core`."""
    return _blocking_as(lambda result: result, method)


def _blocking_as(
    wrap: Callable[[T], U], method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]
) -> Callable[Concatenate[Any, P], U]:
    @functools.wraps(method)
    def run(self: Any, /, *arguments: P.args, **options: P.kwargs) -> U:
        return wrap(finish(method(self._core, *arguments, **options)))

    return run


class _Scoped:
    _core: Any

    def __enter__(self) -> Self:
        finish(self._core.__aenter__())
        return self

    def __exit__(self, *exception: object) -> None:
        finish(self._core.__aexit__(*exception))


class Claim(Claimed, _Scoped):
    __doc__ = _claim.Claim.__doc__

    def __init__(self, core: _claim.Claim) -> None:
        super().__init__(core.raw)
        self._core: _claim.Claim = core

    @property
    def lost(self) -> bool:
        """Whether the work must stop: the entry was deleted, or its lease ran out unrenewed."""
        return self._core.lost

    ack = _blocking(_claim.Claim.ack)
    reply = _blocking(_claim.Claim.reply)
    release = _blocking(_claim.Claim.release)
    fail = _blocking(_claim.Claim.fail)
    renew = _blocking(_claim.Claim.renew)


_as_claims = functools.partial(each, Claim)


class Presence(_Scoped):
    __doc__ = _presence.Presence.__doc__

    def __init__(self, core: _presence.Presence) -> None:
        self._core: _presence.Presence = core

    @property
    def lost(self) -> bool:
        """Whether the entry may have expired. It is written again as soon as the server can be reached."""
        return self._core.lost

    update = _blocking(_presence.Presence.update)
    leave = _blocking(_presence.Presence.leave)


class Follower:
    __doc__ = _follower.Follower.__doc__

    def __init__(self, core: _follower.Follower) -> None:
        self._core = core

    @property
    def cursor(self) -> str | None:
        """Pass it as `after` to resume with the first event that has not been given out."""
        return self._core.cursor

    @property
    def unreachable(self) -> list[str]:
        """With `scope`: the spaces that the latest reply left out. Their changes come once they are back."""
        return self._core.unreachable

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        try:
            return finish(self._core.__anext__())
        except StopAsyncIteration:
            raise StopIteration from None

    batch = _blocking(_follower.Follower.batch)


class Operations(_Scoped):
    # A ParamSpec carries one signature, so the methods whose result depends on their options are spelled out.
    write = _blocking(_operations.Operations.write)
    update = _blocking(_operations.Operations.update)
    delete = _blocking(_operations.Operations.delete)
    ack = _blocking(_operations.Operations.ack)

    @overload
    def read(self, type: str, pattern: object = ..., **options: Unpack[Read]) -> Entry: ...
    @overload
    def read(self, type: str, pattern: object = ..., *, limit: int, **options: Unpack[Read]) -> list[Entry]: ...
    @overload
    def read(
        self, type: str, pattern: object = ..., *, wait: Duration | None, **options: Unpack[Read]
    ) -> Entry | None: ...
    @overload
    def read(
        self, type: str, pattern: object = ..., *, limit: int, wait: Duration | None, **options: Unpack[Read]
    ) -> list[Entry] | None: ...
    def read(self, type: str, pattern: object = ANYTHING, **options: Any) -> Any:
        """Waits for a matching entry and leaves it in place. Gives a list with `limit`, and None after `wait`."""
        return receive(self._core.read, (type, pattern), options)

    @overload
    def take(self, type: str, pattern: object = ..., **options: Unpack[Take]) -> Entry: ...
    @overload
    def take(self, type: str, pattern: object = ..., *, limit: int, **options: Unpack[Take]) -> list[Entry]: ...
    @overload
    def take(
        self, type: str, pattern: object = ..., *, wait: Duration | None, **options: Unpack[Take]
    ) -> Entry | None: ...
    @overload
    def take(
        self, type: str, pattern: object = ..., *, limit: int, wait: Duration | None, **options: Unpack[Take]
    ) -> list[Entry] | None: ...
    def take(self, type: str, pattern: object = ANYTHING, **options: Any) -> Any:
        """Waits for a matching entry and removes it. Gives a list with `limit`, and None after `wait`."""
        return receive(self._core.take, (type, pattern), options)

    @overload
    def atomic(self, steps: Steps, **options: Unpack[Joinable]) -> list[Any]: ...
    @overload
    def atomic(self, steps: Steps, *, wait: Duration | None, **options: Unpack[Joinable]) -> list[Any] | None: ...
    def atomic(self, steps: Steps, **options: Any) -> Any:
        """Waits until every step can succeed, then runs them together. Gives their results, or None after `wait`."""
        return receive(self._core.atomic, (steps,), options)


class Transaction(Operations):
    __doc__ = _transaction.Transaction.__doc__

    def __init__(self, core: _transaction.Transaction) -> None:
        self._core = core
        self.txn = core.txn
        """The token, with which another client can join."""

    commit = _blocking(_transaction.Transaction.commit)
    abort = _blocking(_transaction.Transaction.abort)


class Space(Operations):
    """One space on a server. Threads may share it, a forked child may go on using it, and a wait delays no other."""

    def __init__(self, core: _space.Space) -> None:
        self._core = core
        self.name = core.name

    def __repr__(self) -> str:
        return repr(self._core)

    def __enter__(self) -> Self:
        return self

    renew = _blocking(_space.Space.renew)
    release = _blocking(_space.Space.release)
    fail = _blocking(_space.Space.fail)
    show = _blocking(_space.Space.show)
    list = _blocking(_space.Space.list)
    count = _blocking(_space.Space.count)
    purge = _blocking(_space.Space.purge)
    retry = _blocking(_space.Space.retry)
    begin = transaction = _blocking_as(Transaction, _space.Space.begin)
    commit = _blocking(_space.Space.commit)
    abort = _blocking(_space.Space.abort)
    cancel = _blocking(_space.Space.cancel)
    presence = _blocking_as(Presence, _space.Space.presence)
    explain = _blocking(_space.Space.explain)
    waiters = _blocking(_space.Space.waiters)
    transactions = _blocking(_space.Space.transactions)
    stats = _blocking(_space.Space.stats)
    spaces = _blocking(_space.Space.spaces)
    drop = _blocking(_space.Space.drop)
    close = _blocking(_space.Space.close)

    @overload
    def claim(self, type: str, pattern: object = ..., **options: Unpack[options_of.Claiming]) -> Claim: ...
    @overload
    def claim(
        self, type: str, pattern: object = ..., *, limit: int, **options: Unpack[options_of.Claiming]
    ) -> builtins.list[Claim]: ...
    @overload
    def claim(
        self, type: str, pattern: object = ..., *, wait: Duration | None, **options: Unpack[options_of.Claiming]
    ) -> Claim | None: ...
    @overload
    def claim(
        self,
        type: str,
        pattern: object = ...,
        *,
        limit: int,
        wait: Duration | None,
        **options: Unpack[options_of.Claiming],
    ) -> builtins.list[Claim] | None: ...
    def claim(self, type: str, pattern: object = ANYTHING, **options: Any) -> Any:
        """Waits for a matching entry and hides it for a lease. Gives a list with `limit`, and None after `wait`."""
        return receive(self._core.claim, (type, pattern), options, _as_claims)

    @overload
    def hold(self, name: str, pattern: object = ..., **options: Unpack[Leasing]) -> Claim: ...
    @overload
    def hold(
        self, name: str, pattern: object = ..., *, wait: Duration | None, **options: Unpack[Leasing]
    ) -> Claim | None: ...
    def hold(self, name: str, pattern: object = ANYTHING, **options: Any) -> Any:
        """A lock: claims an entry of the type `name`, which a `with` block renews and then releases.

        Write that entry once. Several entries make a semaphore.
        """
        return receive(self._core.hold, (name, pattern), options, _as_claims)

    @overload
    def call(self, type: str, data: object, *, result: str, **options: Unpack[Placing]) -> Entry: ...
    @overload
    def call(
        self, type: str, data: object, *, result: str, wait: Duration | None, **options: Unpack[Placing]
    ) -> Entry | None: ...
    def call(self, type: str, data: object, *, result: str, **options: Any) -> Any:
        """Writes a request and takes its result, an entry of the type `result`. Gives None after `wait`.

        The request has one attempt unless given `max_attempts`. Raises CallFailed if it dies or disappears, or has
        failed an attempt when `wait` runs out. A request that is not dead is deleted on a time-out or a cancel.
        """
        return finish(self._core.call(type, data, result=result, **options))

    @overload
    def outcome(self, id: str, **options: Unpack[options_of.Common]) -> Entry: ...
    @overload
    def outcome(self, id: str, *, wait: Duration | None, **options: Unpack[options_of.Common]) -> Entry | None: ...
    def outcome(self, id: str, **options: Any) -> Any:
        """Waits until an entry with a `record_ttl` has ended. Gives its record or the dead entry; None after `wait`."""
        return finish(self._core.outcome(id, **options))

    @overload
    def query(self, sparql: str, **options: Unpack[Querying]) -> dict[str, Any]: ...
    @overload
    def query(self, sparql: str, *, wait: Duration | None, **options: Unpack[Querying]) -> dict[str, Any] | None: ...
    def query(self, sparql: str, **options: Any) -> Any:
        """Runs SPARQL over the space's graphs. With `wait` it waits for a solution, and gives None if none comes."""
        return finish(self._core.query(sparql, **options))

    def follow(
        self,
        type: str = "*",
        pattern: object = ANYTHING,
        *,
        after: str | None = None,
        wait: Duration | None = None,
        **options: Unpack[options_of.Follow],
    ) -> Follower:
        """Iterates over the changes to matching entries, from now or from the cursor `after`."""
        return Follower(finish(self._core.follow(type, pattern, after=after, wait=wait, **options)._start()))


def connect(url: str | None = None, **options: Unpack[ConnectOptions]) -> Space:
    """Connects to the space at `url`, or else at TUPLED_URL, or else at tupled://127.0.0.1:8875/main."""
    core = _space.Space(Client(Settings.read(url, options), Threads()))
    return Space(finish(core.__aenter__()))
