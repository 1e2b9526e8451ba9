import sys

import tupled

from . import measure, nothing, url

app = tupled.App(url())
task = app.task(name="nothing")(nothing)


def one_by_one(numbers: range) -> list[int]:
    jobs = [task.submit(number) for number in numbers]
    return [job.result() for job in jobs]


def together(numbers: range) -> list[int]:
    return list(task.map(numbers).results())


if __name__ == "__main__":
    measure(together if "map" in sys.argv else one_by_one)
