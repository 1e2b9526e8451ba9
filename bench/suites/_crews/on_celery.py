from celery import Celery

import tupled.celery  # noqa: F401

from . import measure, nothing, url

app = Celery(broker=url(), backend=url())
task = app.task(name="nothing")(nothing)


def results_of(numbers: range) -> list[int]:
    results = [task.delay(number) for number in numbers]
    return [result.get() for result in results]


if __name__ == "__main__":
    measure(results_of)
