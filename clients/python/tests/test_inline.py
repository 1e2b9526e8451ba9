"""Declaring tasks, and running them with no server."""

import asyncio
from datetime import date
from typing import TYPE_CHECKING, NamedTuple, NewType, TypedDict

import pytest

import tupled

if TYPE_CHECKING:
    from collections import OrderedDict


@pytest.fixture
def app():
    return tupled.App(inline=True)


def test_a_flow_runs_in_its_caller_and_a_task_is_still_a_function(app):
    @app.task
    def square(n: int) -> int:
        """Squares."""
        return n * n

    @app.task(name="sum")
    async def total(parts: list[int]) -> int:
        return sum(parts)

    @app.task
    def both(count: int):
        return {"sum": total.submit(square.map(range(count)))}

    assert both.submit(4).result() == {"sum": 14}
    assert (square(3), square.__doc__, square.name, total.name) == (9, "Squares.", "test_inline.square", "sum")


def test_an_async_task_runs_on_the_loop_that_awaits_its_submit(app):
    @app.task
    async def which() -> int:
        await tupled.current().progress_async(1)
        return await tupled.current().step_async("loop", lambda: id(asyncio.get_running_loop()))

    async def main():
        assert (await which.submit_async()).result() == id(asyncio.get_running_loop())

    asyncio.run(main())


def test_attempts_and_steps_work_as_on_a_worker(app):
    ran = []

    @app.task(max_attempts=4)
    def flaky():
        tupled.current().step("once", ran.append, "step")
        ran.append(tupled.current().attempt)
        raise KeyError("gone")

    job = flaky.submit()
    with pytest.raises(tupled.JobFailed, match="KeyError") as failure:
        job.result()
    assert (ran, type(failure.value.__cause__)) == (["step", 1, 2, 3, 4], KeyError)
    assert app.task(print, name="after").submit(job).show().state == "dead"


def test_hooks_wrap_submits_and_jobs_and_carry_meta(app):
    seen = []

    @app.around_submit
    def inject(submission):
        submission.meta["trace"] = "t1"
        yield
        seen.append(submission.ids)

    @app.around_job
    def extract(job):
        try:
            yield
        except ZeroDivisionError:
            seen.append(job.meta["trace"])
            raise

    job = app.task(lambda: 1 / 0, name="divide", max_attempts=1).submit()
    assert seen == ["t1", [job.id]]


class Point(NamedTuple):
    x: int
    day: date


class Visit(TypedDict):
    day: date


Day = NewType("Day", date)


def test_every_kind_of_parameter_arrives_as_it_was_given(app):
    seen = []

    @app.task
    def anything(a: Point, /, b: "OrderedDict", c: int = 3, *rest: Day, self: Visit = None, **others: date):
        seen.append((a.day, b, c, rest, self, others))

    day = date(2030, 1, 2)
    anything.submit(Point(1, day), {}, 4, day, day, self={"day": day}, x=day).result()
    anything.submit(Point(1, day), b=[], self=None).result()
    assert seen == [(day, {}, 4, (day, day), {"day": day}, {"x": day}), (day, [], 3, (), None, {})]


def generator():
    yield


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda app: [app.task(generator.__call__, name="a"), app.task(print, name="a")], "two tasks are named a"),
        (lambda app: app.task("name"), r"@app.task\(name="),
        (lambda app: app.task(lambda: 1), "pass name="),
        (lambda app: app.task(generator), "is a generator"),
        (lambda app: app.task(print, max_retries=3), "no option 'max_retries'"),
        (lambda app: app.task(print, time_limit=30), "with a unit"),
        (lambda app: app.task(print, retry_on="OSError"), "exception class"),
        (lambda app: app.task(print, running=1, by="who"), "not a parameter"),
        (lambda app: app.task(print, zone="UTC"), "either cron or every"),
        (lambda app: app.task(print).options(countdown="1s"), "no option 'countdown'"),
        (lambda app: app.around_job(print), "generator"),
        (lambda app: tupled.current(), "no job is running"),
    ],
)
def test_a_slip_is_refused_where_it_is_made(app, slip, message):
    with pytest.raises(tupled.Invalid, match=message):
        slip(app)
