"""Flows under a limit, whose jobs leave records, and a schedule. Each flow's parts must add up."""

import asyncio
import json
from collections import Counter
from typing import Any

from .run import BALLAST, Client, Run, check

SPACE = "projects"
PARTS = 4
RUNNING = 2
MOST_UNFINISHED = 100


class Projects:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.unfinished: set[int] = set()
        self.running: Counter[int] = Counter()

    async def work(self) -> None:
        limit = {"type": "step", "by": "data.flow", "running": RUNNING, "rate": "100/1s", "fair": True}
        schedule = {"every": "200ms", "write": [{"type": "tick", "data": {"at": "$.time"}}]}
        async with self.run.client() as client:
            await client.call("WRITE", SPACE, "sys.limit", limit, "key", "flows")
            await client.call("WRITE", SPACE, "sys.schedule", schedule, "key", "clock")
        await asyncio.gather(self._submit(), self._take_ticks(), *(self._consume() for _ in range(RUNNING + 1)))

    async def _submit(self) -> None:
        async with self.run.client() as client:
            async for flow in self.run.every(0.5):
                if len(self.unfinished) < MOST_UNFINISHED:
                    self.unfinished.add(flow)
                    job = {"op": "write", "type": "step", "record_ttl": "30s"}
                    parts = [{**job, "data": {"flow": flow, "n": n}, "name": f"p{n}"} for n in range(PARTS)]
                    total = {**job, "data": {"flow": flow}, "needs": [{"step": part["name"]} for part in parts]}
                    await client.call("ATOMIC", SPACE, [*parts, {**total, "meta": {"pad": BALLAST}}])

    async def _consume(self) -> None:
        async with self.run.client() as client:
            while not self.run.is_over or self.unfinished:
                check(self.run.elapsed < self.run.seconds + 120, f"{len(self.unfinished)} flows never finished")
                if job := await client.call("CLAIM", SPACE, "step", {}, "wait", "200ms", "lease", "2m"):
                    await self._do(client, job)

    async def _do(self, client: Client, job: dict[str, Any]) -> None:
        flow = job["data"]["flow"]
        self.running[flow] += 1
        check(self.running[flow] <= RUNNING, f"flow {flow} has {self.running[flow]} jobs running")
        await client.call("RENEW", SPACE, job["claim"], "progress", {"started": True})
        await asyncio.sleep(0.05)
        self.running -= Counter([flow])
        await client.call("ACK", SPACE, job["claim"], "result", json.dumps(job["data"].get("n")))
        if "inputs" in job:
            results = [each["result"] for each in job["inputs"]]
            check(results == list(range(PARTS)), f"flow {flow} had the inputs {results}")
            record = await client.call("OUTCOME", SPACE, job["id"])
            check(record["state"] == "done" and flow in self.unfinished, f"flow {flow} ended as {record['state']}")
            self.unfinished.remove(flow)
            self.run.tally["flows"] += 1

    async def _take_ticks(self) -> None:
        latest = ""
        async with self.run.client() as client:
            while not self.run.is_over:
                tick = await client.call("TAKE", SPACE, "tick", {}, "wait", "forever")
                check(tick["data"]["at"] > latest, f"the tick of {tick['data']['at']} came after that of {latest}")
                latest = tick["data"]["at"]
                self.run.tally["ticks"] += 1
            await client.call("PURGE", SPACE, "sys.schedule", {})

    async def audit(self) -> None:
        async with self.run.client() as client:
            left = await client.call("COUNT", SPACE, "step", {})
        check(left == {"count": 0}, f"every flow finished, but the server has {left}")
