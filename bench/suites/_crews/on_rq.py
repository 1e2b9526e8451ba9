from typing import Any

from redis import Redis
from rq import Queue

from . import measure, nothing, url


def results_of(numbers: range) -> list[int]:
    queue: Any = Queue(connection=Redis.from_url(url(), socket_timeout=None))
    jobs = queue.enqueue_many([Queue.prepare_data(nothing, (number,)) for number in numbers])
    return [job.latest_result(timeout=60).return_value for job in jobs]


if __name__ == "__main__":
    measure(results_of)
