"""Request and answer with no load balancer: a server joins by starting to claim, and the callers never know."""

import asyncio
import itertools
from collections import Counter

import tupled
from tupled.aio import Space
from tupled.testing import Server

SERVERS = ["alpha", "beta", "gamma"]
CALLERS = 8


async def serve(space: Space, name: str) -> None:
    while True:
        async with space.claim("square") as request:
            await asyncio.sleep(0.01)  # Stands in for real work.
            await request.ack(result={"square": request.data["n"] ** 2, "by": name})


async def keep_asking(space: Space, first: int, answered_by: Counter[str], enough: asyncio.Event) -> None:
    for n in itertools.count(first, CALLERS):
        request = await space.write("square", {"n": n}, record_ttl="1m")
        answer = await space.outcome(request.id)
        assert answer.result["square"] == n * n, "an answer reached the wrong caller"
        answered_by[answer.result["by"]] += 1
        if enough.is_set():
            return


async def main(url: str) -> None:
    answered_by: Counter[str] = Counter()
    enough = asyncio.Event()
    async with tupled.aio.connect(url) as space, asyncio.TaskGroup() as tasks:
        # The callers start first. Their requests simply wait for a server.
        callers = [tasks.create_task(keep_asking(space, first, answered_by, enough)) for first in range(CALLERS)]
        await space.read("square", limit=CALLERS, min=CALLERS)

        servers = []
        for name in SERVERS:
            print(f"{name} joins, with {await space.count('square')} requests open")
            servers.append(tasks.create_task(serve(space, name)))
            while answered_by[name] < 20:
                await asyncio.sleep(0.01)

        enough.set()
        await asyncio.gather(*callers)
        for server in servers:
            server.cancel()
        assert await space.count("square") == 0
    print(f"OK: {answered_by.total()} requests each got their own answer: {dict(answered_by)}")


if __name__ == "__main__":
    with Server() as server:
        asyncio.run(main(server.url))
