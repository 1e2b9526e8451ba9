"""Writes then takes through a Python client, and prints the figures: tupled|redis PORT TASKS WARM_UP COUNT SHAPE"""

import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Any

import redis
import redis.asyncio

import tupled
import tupled.aio

from ._shapes import SHAPES

Pair = Callable[[], Any]


def on_tupled(port: int, data: object) -> Pair:
    space = tupled.connect(f"tupled://127.0.0.1:{port}")

    def pair() -> Any:
        space.write("job", data)
        return space.take("job").data

    return pair


def on_redis(port: int, data: object) -> Pair:
    client: Any = redis.Redis("127.0.0.1", port)

    def pair() -> Any:
        client.rpush("jobs", json.dumps(data))
        return json.loads(client.lpop("jobs"))

    return pair


async def on_tupled_async(port: int, data: object) -> Pair:
    space = await tupled.aio.connect(f"tupled://127.0.0.1:{port}")

    async def pair() -> Any:
        await space.write("job", data)
        return (await space.take("job")).data

    return pair


async def on_redis_async(port: int, data: object) -> Pair:
    client: Any = redis.asyncio.Redis(host="127.0.0.1", port=port)

    async def pair() -> Any:
        await client.rpush("jobs", json.dumps(data))
        return json.loads(await client.lpop("jobs"))

    return pair


def in_turn(pair: Pair, count: int) -> Any:
    for _ in range(count - 1):
        pair()
    return pair()


async def together(pair: Callable[[], Awaitable[Any]], tasks: int, count: int) -> Any:
    async def task() -> Any:
        for _ in range(count // tasks - 1):
            await pair()
        return await pair()

    return (await asyncio.gather(*(task() for _ in range(tasks))))[-1]


def main() -> None:
    is_ours, (port, tasks, warm_up, count), data = sys.argv[1] == "tupled", map(int, sys.argv[2:6]), SHAPES[sys.argv[6]]
    loop = asyncio.new_event_loop()
    if tasks == 1:
        pair = (on_tupled if is_ours else on_redis)(port, data)
    else:
        pair = loop.run_until_complete((on_tupled_async if is_ours else on_redis_async)(port, data))

    def run(count: int) -> Any:
        return in_turn(pair, count) if tasks == 1 else loop.run_until_complete(together(pair, tasks, count))

    run(warm_up)
    began, cpu = time.perf_counter(), time.process_time()
    last = run(count)
    figures = {"rate": count / (time.perf_counter() - began), "client": (time.process_time() - cpu) * 1e6 / count}
    if last != data:
        raise RuntimeError("what was taken is not what was written")
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
