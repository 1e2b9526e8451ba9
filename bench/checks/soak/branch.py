"""A linked server, which forwards orders, fetches parcels and mirrors prices. Each entry must cross exactly once."""

import asyncio
from dataclasses import replace

from harness import Server

from .run import BALLAST, Run, check

SPACE = "depot"
BATCH = 5
TURNS_BETWEEN_CRASHES = 120


class Branch:
    def __init__(self, run: Run, server: Server) -> None:
        self.run, self.server = run, server
        self.there = replace(run, port=server.port)
        self.price = 0

    async def work(self) -> None:
        link = {
            "url": f"tupled://127.0.0.1:{self.run.port}/{SPACE}",
            "forward": [{"type": "order"}],
            "mirror": {"into": "prices", "type": "price"},
        }
        async with self.there.client() as branch:
            await branch.call("WRITE", "main", "sys.link", link, "key", "depot")
        async for turn in self.run.every(0.5):
            await self._trade(turn)

    async def _trade(self, turn: int) -> None:
        numbers = list(range(turn * BATCH, (turn + 1) * BATCH))
        everything = ["limit", 2 * BATCH, "min", BATCH, "wait", "50s"]
        async with self.run.client() as depot:
            self.price = turn
            await depot.call("WRITE", SPACE, "price", {"n": turn, "pad": BALLAST}, "key", "today")
            await depot.all([["WRITE", SPACE, "parcel", {"n": n}] for n in numbers])
            async with self.there.client() as branch:
                await branch.all([["WRITE", "main", "order", {"n": n}] for n in numbers])
            if turn % TURNS_BETWEEN_CRASHES == 1:
                self.server.stop()
                await asyncio.to_thread(self.server.start)
            orders = await depot.call("TAKE", SPACE, "order", {}, *everything)
        async with self.there.client() as branch:
            parcels = await branch.call("TAKE", "main", "parcel", {}, *everything, "scope", "all")
        for crossed in orders, parcels:
            check([entry["data"]["n"] for entry in crossed or []] == numbers, f"{numbers} crossed as {crossed}")
        self.run.tally["entries over a link"] += 2 * BATCH

    async def audit(self) -> None:
        async with self.there.client() as branch:
            price = await branch.call("READ", "prices", "price", {"n": self.price}, "wait", "50s")
            check(bool(price), "the mirror lacks the last price")
        async with self.run.client() as depot:
            left = await depot.call("COUNT", SPACE, "order,parcel", {})
        check(left == {"count": 0}, f"every entry crossed and was taken, but the server has {left}")
