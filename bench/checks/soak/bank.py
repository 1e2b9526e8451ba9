"""Transfers in transactions that commit, clash, abort and lapse. The books must balance."""

import asyncio

from .run import BALLAST, Client, Refused, Run, check

ACCOUNTS = 20
OPENING_BALANCE = 100


class Bank:
    def __init__(self, run: Run) -> None:
        self.run = run

    async def work(self) -> None:
        async with self.run.client() as client:
            account = {"balance": OPENING_BALANCE, "pad": BALLAST[:1000]}
            await client.all([["WRITE", "bank", "account", {"n": n, **account}] for n in range(ACCOUNTS)])
        await asyncio.gather(self._teller("locking"), self._teller("optimistic"))

    async def _teller(self, mode: str) -> None:
        async with self.run.client() as client:
            async for _ in self.run.every(0.2):
                try:
                    await self._transfer(client, mode)
                except Refused as refusal:
                    check(refusal.code in ("CONFLICT", "LOST"), f"a transfer gave {refusal}")

    async def _transfer(self, client: Client, mode: str) -> None:
        txn = (await client.call("BEGIN", "bank", "mode", mode, "lease", "2s"))["txn"]
        pair = self.run.chance.sample(range(ACCOUNTS), 2)
        accounts = await client.all([["TAKE", "bank", "account", {"n": n}, "txn", txn] for n in pair])
        if None in accounts:
            await client.call("ABORT", "bank", txn)
            return
        for account, change in zip(accounts, (-1, 1), strict=True):
            account["data"]["balance"] += change
        await client.all([["WRITE", "bank", "account", account["data"], "txn", txn] for account in accounts])
        ending = self.run.chance.choices(["COMMIT", "ABORT", None], [85, 10, 5])[0]
        if ending:
            await client.call(ending, "bank", txn)
            self.run.tally["transfers"] += ending == "COMMIT"

    async def audit(self) -> None:
        async with self.run.client() as client:
            accounts = [entry["data"] for entry in (await client.call("LIST", "bank", "account", {}))["entries"]]
        check(sorted(account["n"] for account in accounts) == list(range(ACCOUNTS)), f"the accounts are {accounts}")
        check(sum(account["balance"] for account in accounts) == ACCOUNTS * OPENING_BALANCE, "money was made or lost")
