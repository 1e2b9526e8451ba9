"""One app for each task queue. Its worker imports it, and running it submits tasks and waits for their results."""

import json
import os
import sys
import time
from collections.abc import Callable

PROCESSES = "2"
WARM_UP = 20


def url() -> str:
    return os.environ["BENCH_URL"]


def nothing(number: int) -> int:
    return number


def measure(results_of: Callable[[range], list[int]]) -> None:
    """The first tasks wait for the workers to start, and are not timed."""
    count = int(sys.argv[1])
    results_of(range(WARM_UP))
    began = time.monotonic()
    results = results_of(range(count))
    seconds = time.monotonic() - began
    if results != list(range(count)):
        raise RuntimeError("the results are not those of the tasks")
    print(json.dumps({"rate": count / seconds}))
