from typing import Any

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.results import ResultMissing, Results
from dramatiq.results.backends import RedisBackend

from . import measure, nothing, url

broker = RedisBroker(url=url())
broker.add_middleware(Results(backend=RedisBackend(url=url())))
dramatiq.set_broker(broker)
task = dramatiq.actor(nothing, store_results=True)


def result_of(message: Any) -> Any:
    """A blocking get is a write to Redis, and so waits for the disk."""
    try:
        return message.get_result()
    except ResultMissing:
        return message.get_result(block=True, timeout=60_000)


def results_of(numbers: range) -> list[int]:
    messages = [task.send(number) for number in numbers]
    return [result_of(message) for message in messages]


if __name__ == "__main__":
    measure(results_of)
