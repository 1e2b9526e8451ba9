"""A space: every operation, and the patterns built on them."""

import builtins
import functools
from collections.abc import Generator, Mapping
from datetime import datetime
from typing import Any, Self, Unpack, overload

from . import _call, _json, _outcome
from . import _options as options_of
from ._claim import Claim
from ._durations import Duration, to_seconds
from ._exchange import Exchange
from ._failures import error_text
from ._follower import Follower
from ._opening import Opening
from ._operations import Operations, each, token_of
from ._options import Common, Leasing, Placing
from ._presence import Presence
from ._replies import Claimed, Count, Entry, Page
from ._request import Request
from ._templates import ANYTHING, template
from ._transaction import Transaction
from .errors import Invalid

_WHOLE_LIST_PAGE = 1000


class Space(Operations):
    """One space on a server. Any number of calls may be under way at once, and a wait delays no other."""

    @property
    def name(self) -> str:
        return self._client.settings.space

    def __repr__(self) -> str:
        return f"<tupled space {self.name} at {','.join(map(str, self._client.settings.hosts))}>"

    @overload
    def claim(self, type: str, pattern: object = ..., **options: Unpack[options_of.Claiming]) -> Opening[Claim]: ...
    @overload
    def claim(
        self, type: str, pattern: object = ..., *, limit: int, **options: Unpack[options_of.Claiming]
    ) -> Opening[builtins.list[Claim]]: ...
    @overload
    def claim(
        self, type: str, pattern: object = ..., *, wait: Duration | None, **options: Unpack[options_of.Claiming]
    ) -> Opening[Claim | None]: ...
    @overload
    def claim(
        self,
        type: str,
        pattern: object = ...,
        *,
        limit: int,
        wait: Duration | None,
        **options: Unpack[options_of.Claiming],
    ) -> Opening[builtins.list[Claim] | None]: ...
    def claim(self, type: str, pattern: object = ANYTHING, **options: Any) -> Opening[Any]:
        """Waits for a matching entry and hides it for a lease. Gives a list with `limit`, and None after `wait`."""
        return Opening(self._claim(type, pattern, options, held=False))

    @overload
    def hold(self, name: str, pattern: object = ..., **options: Unpack[Leasing]) -> Opening[Claim]: ...
    @overload
    def hold(
        self, name: str, pattern: object = ..., *, wait: Duration | None, **options: Unpack[Leasing]
    ) -> Opening[Claim | None]: ...
    def hold(self, name: str, pattern: object = ANYTHING, **options: Any) -> Opening[Any]:
        """A lock: claims an entry of the type `name`, which a `with` block renews and then releases.

        Write that entry once. Several entries make a semaphore.
        """
        # A subtype would be a different lock.
        exactly = f"={name}" if isinstance(name, str) else name
        return Opening(self._claim(exactly, pattern, {**options, "counted": False}, held=True))

    async def renew(self, claim: str | Claimed, **options: Unpack[options_of.RenewClaim]) -> datetime:
        """Extends the lease of a claim or a transaction, given its token, and gives the new end."""
        return datetime.fromisoformat((await self._run("renew", {"claim": token_of(claim)}, options))["lease_until"])

    async def release(self, claim: str | Claimed, **options: Unpack[options_of.Release]) -> None:
        """Gives a claimed entry back without counting the attempt."""
        await self._run("release", {"claim": token_of(claim)}, options)
        self._client.claim_ended(token_of(claim))

    async def fail(
        self, claim: str | Claimed, error: str | BaseException | None = None, **options: Unpack[options_of.Fail]
    ) -> str:
        """Ends a claim as a failed attempt, and gives the entry's new state."""
        reply = await self._run(
            "fail", {"claim": token_of(claim)}, {"error": error_text(error, self._client.settings.token), **options}
        )
        self._client.claim_ended(token_of(claim))
        return str(reply["state"])

    async def show(self, id: str, **options: Unpack[options_of.Rendering]) -> Entry:
        """Gets an entry in any state, or raises NotFound."""
        return Entry(await self._run("show", {"id": id}, options))

    @overload
    async def outcome(self, id: str, **options: Unpack[Common]) -> Entry: ...
    @overload
    async def outcome(self, id: str, *, wait: Duration | None, **options: Unpack[Common]) -> Entry | None: ...
    async def outcome(self, id: str, **options: Any) -> Any:
        """Waits until an entry with a `record_ttl` has ended. Gives its record or the dead entry; None after `wait`."""
        return each(Entry, await _outcome.outcome(self._client, id, options))

    async def list(
        self,
        type: str = "*",
        pattern: object = ANYTHING,
        *,
        limit: int | None = None,
        after: str | None = None,
        **options: Unpack[options_of.Listing],
    ) -> Page:
        """Gives every matching entry, oldest first. With `limit` it gives one page, whose `next` leads on."""
        arguments = template("list", type, pattern, {**options, "limit": limit})
        page = Page()
        page.next = after
        while True:
            paging = {"limit": _WHOLE_LIST_PAGE if limit is None else limit, "after": page.next}
            reply = await self._run("list", arguments, {**options, **paging})
            page.extend(map(Entry, reply["entries"]))
            page.unreachable += [space for space in reply.get("unreachable", ()) if space not in page.unreachable]
            page.next = reply.get("next")
            if limit is not None or page.next is None:
                return page

    async def count(self, type: str = "*", pattern: object = ANYTHING, **options: Unpack[options_of.Counting]) -> Count:
        """Counts matching entries, in every state unless `state` names one."""
        return Count.of(await self._match("count", type, pattern, options))

    async def purge(self, type: str, pattern: object = ANYTHING, **options: Unpack[options_of.Purge]) -> Count:
        """Removes every matching entry, and gives how many."""
        return Count.of(await self._match("purge", type, pattern, options))

    async def retry(self, type: str, pattern: object = ANYTHING, **options: Unpack[options_of.Retry]) -> Count:
        """Makes matching dead entries ready again, and gives how many."""
        return Count.of(await self._match("retry", type, pattern, options))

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
        arguments = template("follow", type, pattern, {**options, "wait": wait})
        return Follower(self._client, arguments, after, wait, options)

    def begin(self, **options: Unpack[options_of.Begin]) -> Opening[Transaction]:
        """Opens a transaction."""
        return Opening(self._begin(options))

    transaction = begin

    async def commit(self, txn: str, **options: Unpack[Common]) -> None:
        """Applies a transaction's changes together, given its token."""
        await self._run("commit", {"txn": txn}, options)

    async def abort(self, txn: str, **options: Unpack[Common]) -> None:
        """Drops a transaction and puts everything back, given its token."""
        await self._run("abort", {"txn": txn}, options)

    async def cancel(self, request_id: str) -> None:
        """Ends the wait that was given this `request_id`, or undoes the take or claim that it made."""
        await self._run("cancel", {"request_id": request_id}, {})

    @overload
    async def call(self, type: str, data: object, *, result: str, **options: Unpack[Placing]) -> Entry: ...
    @overload
    async def call(
        self, type: str, data: object, *, result: str, wait: Duration | None, **options: Unpack[Placing]
    ) -> Entry | None: ...
    async def call(self, type: str, data: object, *, result: str, wait: Duration | None = None, **options: Any) -> Any:
        """Writes a request and takes its result, an entry of the type `result`. Gives None after `wait`.

        The request has one attempt unless given `max_attempts`. Raises CallFailed if it dies or disappears, or has
        failed an attempt when `wait` runs out. A request that is not dead is deleted on a time-out or a cancel.
        """
        return await _call.call(self._client, type, data, result, wait, options)

    def presence(
        self,
        type: str,
        data: object,
        *,
        key: str,
        ttl: Duration = "30s",
        priority: int | None = None,
        to: options_of.Identity | None = None,
        as_: options_of.Identity | None = None,
    ) -> Opening[Presence]:
        """Writes a keyed entry and keeps it alive, so that it expires within `ttl` of this process's end."""
        return Opening(self._appear(type, data, {"key": key, "ttl": ttl, "priority": priority, "to": to, "as_": as_}))

    async def explain(
        self, type: str, pattern: object = ANYTHING, **options: Unpack[options_of.Explain]
    ) -> dict[str, Any]:
        """Says how many entries match, and why the nearest ones do not."""
        return dict(await self._match("explain", type, pattern, options))

    @overload
    async def query(self, sparql: str, **options: Unpack[options_of.Querying]) -> dict[str, Any]: ...
    @overload
    async def query(
        self, sparql: str, *, wait: Duration | None, **options: Unpack[options_of.Querying]
    ) -> dict[str, Any] | None: ...
    async def query(self, sparql: str, **options: Any) -> Any:
        """Runs SPARQL over the space's graphs. With `wait` it waits for a solution, and gives None if none comes."""
        return await self._run("query", {"sparql": sparql}, options)

    async def waiters(self) -> builtins.list[dict[str, Any]]:
        """Shows who waits for what, longest wait first."""
        return list((await self._run("waiters", {}, {}))["waiters"])

    async def transactions(self) -> builtins.list[dict[str, Any]]:
        """Lists the open transactions, each with the `txn` that `abort` takes. It needs the permission `admin`."""
        return list((await self._run("transactions", {}, {}))["transactions"])

    async def stats(self) -> dict[str, Any]:
        """Shows the space's figures."""
        return dict(await self._run("stats", {}, {}))

    async def spaces(self) -> builtins.list[dict[str, Any]]:
        """Lists the server's spaces and their sizes."""
        return list((await self._run("spaces", {}, {}))["spaces"])

    async def drop(self, **options: Unpack[Common]) -> None:
        """Removes the space and all that is in it. It is refused unless the URL or `space` named the space."""
        if not self._client.settings.space_is_named:
            raise Invalid("drop needs its space named; end the URL with the name, such as /main")
        await self._run("drop", {}, options)

    async def close(self) -> None:
        """Ends this client's waits with Closed, lets its cancellations reach the server, and disconnects."""
        await self._client.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await Exchange(self._client, Request.ping()).run()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _claim(self, type: str, pattern: object, options: Mapping[str, Any], *, held: bool) -> Any:
        exchange = self._client.exchange("claim", template("claim", type, pattern, options), options)
        reply = await exchange.run()
        text = exchange.reply

        @functools.cache
        def data_as_written() -> dict[str, object]:
            entries = _json.decode_verbatim(text)
            return {entry["id"]: entry["data"] for entry in (entries if isinstance(entries, list) else [entries])}

        return each(lambda raw: Claim(raw, self._client, options.get("lease"), data_as_written, held=held), reply)

    async def _begin(self, options: options_of.Begin) -> Transaction:
        return Transaction(self._client, (await self._run("begin", {}, options))["txn"], options.get("lease"))

    async def _appear(self, type: str, data: object, options: dict[str, Any]) -> Presence:
        if to_seconds(options["ttl"], "ttl") == 0:
            raise Invalid('a presence needs a ttl above 0, such as "10s"')
        presence = Presence(self._client, type, options)
        await presence.update(data)
        return presence
