"""The keyword options of each operation, for type checkers and editors.

`as` and `from` are Python keywords, so they are spelled `as_` and `from_`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from ._durations import Duration

Identity: TypeAlias = Mapping[str, str | Sequence[str]]
State: TypeAlias = Literal["ready", "delayed", "claimed", "dead", "moving"]
Format: TypeAlias = Literal["turtle", "ntriples", "rdfxml", "jsonld"]
Scope: TypeAlias = Literal["local", "all"]
Steps: TypeAlias = Sequence[Mapping[str, Any]]


class Common(TypedDict, total=False):
    as_: Identity
    request_id: str


class Joinable(Common, total=False):
    txn: str


class Placing(Common, total=False):
    ttl: Duration
    delay: Duration
    priority: int
    key: str
    on_conflict: Literal["replace", "keep", "error"]
    lane: str
    max_attempts: int
    to: Identity
    format: Format
    graph: str


class Write(Placing, Joinable, total=False):
    imported: Mapping[str, Any]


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
    pass


class Read(Take, total=False):
    reader: str


class Leasing(Fetch, total=False):
    lease: Duration


class Claiming(Leasing, total=False):
    counted: bool


class Renew(Common, total=False):
    lease: Duration


class Release(Common, total=False):
    delay: Duration


class Fail(Release, total=False):
    retry: bool


class Rendering(Common, total=False):
    format: Format
    mediation: bool


class Delete(Joinable, total=False):
    if_version: int


class Update(Delete, total=False):
    claim: str
    ttl: Duration
    delay: Duration
    priority: int


class Retry(Template, total=False):
    state: State


class Listing(Retry, total=False):
    scope: Scope
    format: Format


class Counting(Retry, total=False):
    by: str
    scope: Scope


class Purge(Retry, total=False):
    dry_run: bool
    scope: Scope


class Follow(Template, total=False):
    current: bool
    limit: int
    format: Format


class Begin(Renew, total=False):
    mode: Literal["locking", "optimistic"]
