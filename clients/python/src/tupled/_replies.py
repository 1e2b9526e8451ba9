"""Typed views of what the server sends."""

import base64
from collections.abc import Callable
from datetime import datetime
from typing import Any, Generic, Self, TypeVar, overload

from ._options import State
from ._shapes import rebuild

T = TypeVar("T")


class Reply:
    __slots__ = ("raw",)

    def __init__(self, raw: dict[str, Any]) -> None:
        self.raw = raw
        """The reply as JSON values, with any members that this version does not know."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reply) and self.raw == other.raw

    def __repr__(self) -> str:
        members = ", ".join(f"{name}={value!r}" for name, value in self.raw.items())
        return f"{type(self).__name__}({members})"


class Member(Generic[T]):
    """A read-only attribute for the reply's member of the same name."""

    def __init__(self, convert: Callable[[Any], Any] | None = None, *, default: object = None) -> None:
        self._convert = convert
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name.rstrip("_")

    @overload
    def __get__(self, reply: None, owner: type) -> Self: ...
    @overload
    def __get__(self, reply: Reply, owner: type) -> T: ...
    def __get__(self, reply: Reply | None, owner: type) -> Any:
        if reply is None:
            return self
        value = reply.raw.get(self._name, self._default)
        return self._convert(value) if self._convert and value is not None else value


class Input(Reply):
    """How one of an entry's needs ended."""

    __slots__ = ()
    id = Member[str]()
    state = Member[State]()
    result = Member[Any]()
    error = Member[str | None]()
    too_large = Member[bool](default=False)
    """The result is left out, because the inputs together would pass the limit on a request."""
    withheld = Member[bool](default=False)
    """The result is left out, because the claimer's token may not read it."""


class Entry(Reply):
    """An entry. A member that is not set is None, or 0 for `priority` and `attempts`, or an empty list."""

    __slots__ = ()
    __match_args__ = ("type", "data")

    def data_as(self, shape: Callable[..., T]) -> T:
        """Builds a dataclass or a pydantic model, and what is nested in it, from the data. Extra fields are ignored."""
        built: T = rebuild(shape, self.data, "data")
        return built

    id = Member[str]()
    type = Member[str]()
    data = Member[Any]()
    state = Member[State]()
    version = Member[int]()
    written_at = Member[datetime](datetime.fromisoformat)
    key = Member[str | None]()
    priority = Member[int](default=0)
    lane = Member[str | None]()
    ready_at = Member[datetime | None](datetime.fromisoformat)
    expires_at = Member[datetime | None](datetime.fromisoformat)
    attempts = Member[int](default=0)
    max_attempts = Member[int | None]()
    error = Member[str | None]()
    from_ = Member[dict[str, Any] | None]()
    to = Member[dict[str, Any] | None]()
    holder = Member[dict[str, Any] | None]()
    lease_until = Member[datetime | None](datetime.fromisoformat)
    origin = Member[str | None]()
    space = Member[str | None]()
    graph = Member[str | None]()
    rdf = Member[str | None]()
    record_ttl = Member[str | None]()
    started_at = Member[datetime | None](datetime.fromisoformat)
    finished_at = Member[datetime | None](datetime.fromisoformat)
    result = Member[Any]()
    errors = Member[list[dict[str, Any]]](list, default=())
    """The last five failures, each `{"at", "error"}`, if the entry has a `record_ttl`."""
    time_limit = Member[str | None]()
    backoff = Member[dict[str, Any] | None]()
    meta = Member[dict[str, Any] | None]()
    progress = Member[Any]()
    needs = Member[list[str]](list, default=())
    outstanding = Member[list[str]](list, default=())
    """The needs that a blocked entry still waits for. Only `show` gives it."""
    delay = Member[str | None]()
    """While it is blocked, the delay that will then begin."""
    on_conflict = Member[str | None]()
    moved_to = Member[str | None]()
    on_failure = Member[str | None]()
    inputs = Member[list[Input]](lambda inputs: [Input(one) for one in inputs], default=())
    """How each need ended, in order. Only `take` and `claim` give it."""
    body = Member[bytes | None](base64.b64decode)
    body_size = Member[int | None]()
    content_type = Member[str | None]()


class Claimed(Entry):
    """An entry as a claim gives it."""

    __slots__ = ()
    claim = Member[str]()
    """The token that acks, renews, releases or fails it, from any process."""
    fence = Member[int]()
    """Higher than that of every earlier claim in the space."""


class Written(Reply):
    """The result of `write`."""

    __slots__ = ()
    id = Member[str]()
    version = Member[int]()
    kept = Member[bool](default=False)
    state = Member[State | None]()
    """`"dead"` or `"done"` if the entry that was kept is, and so is not going to run."""
    consumed = Member[bool](default=False)
    graph = Member[str | None]()


class Acked(Reply):
    """The result of `ack`."""

    __slots__ = ()
    again = Member[bool](default=False)
    """The entry was replaced while it was claimed, so it stays, and runs once more with its new data."""


class Event(Reply):
    """One change, from `follow`."""

    __slots__ = ()
    __match_args__ = ("event", "entry")
    event = Member[str]()
    at = Member[datetime | None](datetime.fromisoformat)
    entry = Member[Entry | None](Entry)
    """As it is after the change. A `synced` or `gap` event has none."""
    space = Member[str | None]()
    """With `scope`: the space that it happened in. This one is `local`."""
    matches = Member[bool](default=True)
    """False when an update took the entry out of the template."""
    cursor = Member[str]()
    """Pass it as `after` to resume just after this event."""


class Count(int):
    """The result of `count`, `purge` and `retry`: an int, with what else the server said."""

    groups: list[dict[str, Any]]
    """With `by`: each `{"value", "count"}`, largest first."""
    unreachable: list[str]
    """With `scope="all"`: the spaces that were left out."""

    @classmethod
    def of(cls, raw: dict[str, Any]) -> Self:
        count = cls(raw["count"])
        count.groups = raw.get("groups", [])
        count.unreachable = raw.get("unreachable", [])
        return count


class Page(list[Entry]):
    """The result of `list`: a list of entries, with what else the server said."""

    def __init__(self) -> None:
        self.next: str | None = None
        """Pass it as `after` for the next page. None on the last."""
        self.unreachable: list[str] = []
        """With `scope="all"`: the spaces that were left out."""
