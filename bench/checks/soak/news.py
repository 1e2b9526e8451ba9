"""Numbered notices that expire. A reader, a follower and a stream of events must each get them all, in order."""

import asyncio
import json
from collections import Counter

from .run import LONGEST_REPLY, Client, Run, check, http_request

BATCH = 5


class News:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.heard: Counter[str] = Counter()
        self.finished: set[str] = set()

    async def work(self) -> None:
        async with self.run.client() as client:
            start = (await client.call("FOLLOW", "main", "notice", {}))["cursor"]
            await asyncio.gather(self._publish(client), self._read(), self._follow(start), self._stream(start))

    async def _publish(self, client: Client) -> None:
        async def publish(count: int, **more: bool) -> None:
            numbers = range(self.run.tally["notices"], self.run.tally["notices"] + count)
            await client.all([["WRITE", "main", "notice", {"n": n, **more}, "ttl", "1m"] for n in numbers])
            self.run.tally["notices"] += count

        async for _ in self.run.every(0.25):
            await publish(BATCH)
        await publish(1, last=True)

    def _hear(self, listener: str, notice: dict[str, int]) -> None:
        check(notice["n"] == self.heard[listener], f"the {listener} got {notice}, not {self.heard[listener]}")
        self.heard[listener] += 1
        if "last" in notice:
            self.finished.add(listener)

    async def _read(self) -> None:
        async with self.run.client() as client:
            while "reader" not in self.finished:
                for entry in await client.call(
                    "READ", "main", "notice", {}, "reader", "archive", "limit", 100, "wait", "forever"
                ):
                    self._hear("reader", entry["data"])

    async def _follow(self, cursor: str) -> None:
        async with self.run.client() as client:
            while "follower" not in self.finished:
                page = await client.call("FOLLOW", "main", "notice", {}, "after", cursor, "wait", "forever")
                cursor = page["cursor"]
                for event in page["events"]:
                    if event["event"] == "written":
                        self._hear("follower", event["entry"]["data"])

    async def _stream(self, cursor: str) -> None:
        async with self.run.client() as client:
            client.writer.write(http_request("GET", f"/v1/spaces/main/events?type=notice&after={cursor}"))
            while "stream" not in self.finished:
                async with asyncio.timeout(LONGEST_REPLY):
                    line = await client.reader.readuntil(b"\n")
                if line.startswith(b"data:") and (event := json.loads(line[5:]))["event"] == "written":
                    self._hear("stream", event["entry"]["data"])

    async def audit(self) -> None:
        check(list(self.heard.values()) == [self.run.tally["notices"]] * 3, f"the listeners got {self.heard}")
        async with self.run.client() as client:
            again = await client.call("READ", "main", "notice", {}, "reader", "archive")
        check(again is None, f"the reader got {again} twice")
