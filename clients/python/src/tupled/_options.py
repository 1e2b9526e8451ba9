"""The keyword options of each operation, for type checkers and editors.

`as` and `from` are Python keywords, so they are spelled `as_` and `from_`.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from ._durations import Duration

Identity: TypeAlias = Mapping[str, str | Sequence[str]]
State: TypeAlias = Literal[
    "ready", "delayed", "blocked", "claimed", "dead", "moving", "done", "taken", "deleted", "expired", "moved"
]
Format: TypeAlias = Literal["turtle", "ntriples", "rdfxml", "jsonld"]
Scope: TypeAlias = str
"""`local`, `all`, or the name of one linked space."""
Steps: TypeAlias = Sequence[Mapping[str, Any]]


class Identified(Protocol):
    @property
    def id(self) -> str: ...


Needs: TypeAlias = Sequence[str | Identified]


class Backoff(TypedDict, total=False):
    first: Duration
    factor: float
    max: Duration
    jitter: float


class Common(TypedDict, total=False):
    as_: Identity
    request_id: str


class Joinable(Common, total=False):
    txn: str


class Timing(TypedDict, total=False):
    ttl: Duration
    delay: Duration
    ready_at: datetime | str
    expires_at: datetime | str
    record_ttl: Duration
    priority: int
    needs: Needs


class JobOptions(Timing, total=False):
    key: str
    on_conflict: Literal["replace", "keep", "once", "error"]
    lane: str
    max_attempts: int
    time_limit: Duration
    backoff: Backoff
    on_failure: Literal["die", "run"]
    meta: Mapping[str, Any]
    to: Identity
    body: bytes
    content_type: str


class Placing(JobOptions, Common, total=False):
    format: Format
    graph: str


class Write(Placing, Joinable, total=False):
    imported: Mapping[str, Any]
    scope: Scope


class Narrowing(Common, total=False):
    id: str
    key: str
    from_: Mapping[str, Any]
    graph: str


class Template(Narrowing, total=False):
    where: str
    mediation: bool


class Fetch(Template, total=False):
    min: int
    order: str
    scope: Scope
    format: Format


class Take(Fetch, Joinable, total=False):
    record_ttl: Duration


class Read(Fetch, Joinable, total=False):
    reader: str
    ttl: Duration


class Leasing(Fetch, total=False):
    lease: Duration


class Claiming(Leasing, total=False):
    counted: bool


class Renew(Common, total=False):
    lease: Duration


class RenewClaim(Renew, total=False):
    progress: Any


class Ack(Joinable, total=False):
    result: Any


class Release(Common, total=False):
    delay: Duration
    needs: Needs


class Fail(Common, total=False):
    delay: Duration
    retry: bool


class Rendering(Common, total=False):
    format: Format
    mediation: bool


class Querying(Rendering, total=False):
    scope: Scope


class Delete(Joinable, total=False):
    if_version: int


class Update(Delete, Timing, total=False):
    claim: str


class Explain(Narrowing, total=False):
    reader: str


class Scan(Template, total=False):
    ids: Sequence[str]
    flow: str
    cause: str


class Retry(Scan, total=False):
    state: State
    unchanged_since: str


class Listing(Scan, total=False):
    state: State | Literal["all"]
    order: Literal["oldest", "newest"]
    bodies: bool
    scope: Scope
    format: Format


class Counting(Scan, total=False):
    state: State | Literal["all"]
    by: str
    scope: Scope


class Purge(Scan, total=False):
    state: State | Literal["all"]
    dry_run: bool
    unchanged_since: str
    scope: Scope


class Follow(Template, total=False):
    current: bool
    bodies: bool
    limit: int
    scope: Scope
    format: Format


class Begin(Renew, total=False):
    mode: Literal["locking", "optimistic"]
