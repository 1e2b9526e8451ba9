"""A transaction, which renews itself inside a `with` block."""

from typing import Self

from ._client import Client
from ._durations import Duration
from ._operations import Operations
from ._renewer import DEFAULT_LEASE, Renewer


class Transaction(Operations):
    """Operations that others see together, at `commit`.

    As a context manager it keeps the lease renewed, commits when the block ends, and aborts if the block raises.
    """

    def __init__(self, client: Client, txn: str, lease: Duration | None) -> None:
        super().__init__(client, txn)
        self.txn = txn
        """The token, with which another client can join."""
        self._ended = False
        self._renewer = Renewer(client, lease or DEFAULT_LEASE, lambda: client.exchange("renew", {"claim": txn}, {}))

    async def commit(self) -> None:
        """Applies the changes, or raises Conflict and puts everything back."""
        await self._end("commit")

    async def abort(self) -> None:
        """Puts everything back."""
        await self._end("abort")

    async def __aenter__(self) -> Self:
        self._renewer.start()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._ended or self._renewer.inherited:
            return
        if error is None:
            await self.commit()
        else:
            self._renewer.stop()
            await self._client.tidy(self._client.run_tidying("abort", self._joined))

    async def _end(self, op: str) -> None:
        self._ended = True
        try:
            await self._client.run(op, self._joined, {})
        finally:
            self._renewer.stop()
