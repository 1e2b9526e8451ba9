"""Jobs in lanes, and workers that ack, fail, release and abandon them. Each must be acked exactly once."""

import asyncio

from .run import Refused, Run, check

BATCH = 20
MOST_WAITING = 2000


class Farm:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.unfinished: set[int] = set()

    async def work(self) -> None:
        await asyncio.gather(self._produce(), self._revive(), *(self._consume(f"worker-{n}") for n in range(3)))

    async def _produce(self) -> None:
        async with self.run.client() as client:
            async for turn in self.run.every(0.2):
                if len(self.unfinished) > MOST_WAITING:
                    continue
                numbers = range(turn * BATCH, (turn + 1) * BATCH)
                self.unfinished.update(numbers)
                writes = [self._write(number) for number in numbers]
                replies = await client.all([*writes, writes[0]])
                check(replies[0] == replies[-1], "a repeated write had a second effect")
                self.run.tally["jobs written"] += BATCH

    def _write(self, number: int) -> list[object]:
        data = {"n": number, "size": number % 7, "pad": "x" * self.run.chance.randrange(1000)}
        options: list[list[object]] = [
            ["request_id", f"job-{number}"],
            ["request_id", f"~producer{number % BATCH}.{number}", "priority", number % 5],
            ["lane", f"lane-{number // 50}"],
            ["key", number, "delay", "300ms"],
        ]
        return ["WRITE", "main", f"job.kind{number % 3}", data, *options[number % 4]]

    async def _consume(self, name: str) -> None:
        options = ["wait", "200ms", "limit", BATCH, "lease", "2s", "as", {"instance": name}]
        async with self.run.client() as client:
            while not self.run.is_over or self.unfinished:
                check(self.run.elapsed < self.run.seconds + 120, f"{len(self.unfinished)} jobs were lost")
                jobs = await client.call("CLAIM", "main", "job", {}, *options) or []
                fates = [(job, words) for job in jobs if (words := self._fate(job["claim"]))]
                replies = await client.pipeline([words for _, words in fates])
                for (job, words), reply in zip(fates, replies, strict=True):
                    if isinstance(reply, Refused):
                        check(reply.code == "LOST", f"{words[0]} gave {reply}")
                    elif words[0] in ("ACK", "ATOMIC"):
                        check(job["data"]["n"] in self.unfinished, f"{job['id']} was acked twice")
                        self.unfinished.remove(job["data"]["n"])
                        self.run.tally["jobs acked"] += 1
                await asyncio.sleep(0.2)

    def _fate(self, claim: str) -> list[object]:
        """No words stand for a worker that dies."""
        result = {"op": "write", "type": "result", "data": {"claim": claim}, "ttl": "5s"}
        fates: list[list[object]] = [
            ["ACK", "main", claim],
            ["ATOMIC", "main", [{"op": "ack", "claim": claim}, result]],
            ["FAIL", "main", claim, "error", "try again", "delay", "100ms"],
            ["FAIL", "main", claim, "retry", "false"],
            ["RELEASE", "main", claim],
            ["RENEW", "main", claim],
            [],
        ]
        return fates[0] if self.run.is_over else self.run.chance.choices(fates, [60, 25, 5, 2, 4, 2, 2])[0]

    async def _revive(self) -> None:
        async with self.run.client() as client:
            while not self.run.is_over or self.unfinished:
                await client.call("RETRY", "main", "job", {})
                await asyncio.sleep(1)

    async def audit(self) -> None:
        async with self.run.client() as client:
            left = await client.call("COUNT", "main", "job", {})
        check(left == {"count": 0}, f"every job was acked, but the server has {left}")
