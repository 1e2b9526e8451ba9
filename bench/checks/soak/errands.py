"""Work under names that never repeat, so that anything which the server keeps by name shows as growth."""

import asyncio
import json

from . import branch, projects, room
from .run import BALLAST, Run, check

PREFIX = "PREFIX : <urn:soak:> "
OTHERS_SPACES = ("main", "bank", branch.SPACE, projects.SPACE, room.SPACE)


class Errands:
    def __init__(self, run: Run) -> None:
        self.run = run

    async def work(self) -> None:
        await asyncio.gather(self._names(), self._searches(), self._resources(), self._graphs(), self._operate())

    async def _names(self) -> None:
        async with self.run.client() as client:
            async for n in self.run.every(0.2):
                await client.all(
                    [
                        ["WRITE", "main", "device", {"beat": n}, "key", f"device-{n // 10}", "ttl", "3s"],
                        ["WRITE", "main", f"passing.type{n}", {"n": n}, "to", {"device": f"device-{n}"}, "ttl", "1s"],
                        ["READ", "main", "device", {}, "reader", f"reader-{n}"],
                        ["PURGE", "main", "sys.reader", {}, "key", f"reader-{n}"],
                        ["CANCEL", "main", f"unsent-{n}"],
                        ["READ", f"unused-{n}", "thing", {}],
                        ["WRITE", f"dropped-{n}", "thing", {"n": n}],
                        ["DROP", f"dropped-{n}"],
                    ]
                )

    async def _searches(self) -> None:
        async with self.run.client() as client:
            async for n in self.run.every(1):
                await client.all(
                    [
                        ["READ", "main", "notice", {"n": {"$lt": -n}}],
                        ["READ", "main", "notice", {f"field{n}": 1}],
                        ["READ", "main", "notice", {}, "order", "-data.n"],
                        ["READ", "main", "result", {"claim": {"$regex": f"^z{n}"}}],
                        ["COUNT", "main", "*", {}, "by", "type"],
                        ["EXPLAIN", "main", "job", {"size": -n}],
                    ]
                )

    async def _resources(self) -> None:
        entries = "/v1/spaces/web/entries"
        async for n in self.run.every(0.5):
            page = {"n": n, "pad": BALLAST}
            written = json.loads(await self.run.http("POST", entries, {"type": "page", "data": page}, status=201))
            changed = json.loads(await self.run.http("PATCH", f"{entries}/{written['id']}", {"seen": True}))
            check(changed["data"] == {**page, "seen": True}, f"a patch gave {changed}")
            await self.run.http("DELETE", f"{entries}/{written['id']}")
            await self.run.http("GET", f"{entries}/{written['id']}", status=404)

    async def _graphs(self) -> None:
        async with self.run.client() as client:
            async for n in self.run.every(0.5):
                turtle = f'{PREFIX} :order{n} :number {n} ; :line [ :item "item {n}" ; :note "{BALLAST}" ] .'
                await client.call("WRITE", "graphs", "order", turtle, "format", "turtle")
                answer = await client.call("QUERY", "graphs", f"{PREFIX} ASK {{ ?order :number {n} }}")
                check(answer["boolean"], f"a query missed graph {n}")
                taken = await client.call("TAKE", "graphs", "order", {}, "where", f"{PREFIX} {{ ?order :number {n} }}")
                check(f"item {n}" in taken["rdf"], f"a take by `where` gave {taken}")
                self.run.tally["graphs"] += 1

    async def _operate(self) -> None:
        async for turn in self.run.every(10):
            await self.run.http("GET", "/metrics")
            if turn % 12 == 0:
                await self.run.http("GET", "/v1/backup")

    async def audit(self) -> None:
        async with self.run.client() as client:
            spaces = (await client.call("SPACES"))["spaces"]
        left = {space["name"]: space["entries"] for space in spaces if space["name"] not in OTHERS_SPACES}
        check(left == {"graphs": 0, "web": 0}, f"the errands left {left}")
