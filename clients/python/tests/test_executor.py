"""The Executor passes for one of the standard library's."""

import asyncio
import concurrent.futures
import os
import threading

import dask
import pytest

import tupled
from waiting import PATIENCE, until
from workers import Workers


@pytest.fixture(scope="module")
def url(tupled_server):
    with Workers(f"{tupled_server.url}/executor") as workers:
        workers.start("--executor", target=None, processes=2)
        yield workers.url


@pytest.fixture
def pool(url):
    with tupled.Executor(url, max_attempts=1) as pool:
        yield pool


def test_functions_travel_with_their_jobs_and_leave_nothing_behind(url):
    offset = {1, 2}
    with tupled.Executor(url) as pool:
        assert list(pool.map(lambda n: {n * n} | offset, range(100))) == [{n * n, 1, 2} for n in range(100)]
        last = pool.submit(os.getpid)
    assert last.result(0) != os.getpid()
    with tupled.connect(url) as space:
        assert space.count("python.call", state="all") == 0
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(print)


def test_an_exception_comes_back_as_itself_with_its_traceback(pool):
    error = pool.submit(lambda: {}["missing"]).exception(PATIENCE)
    assert (type(error), error.args) == (KeyError, ("missing",))
    assert "<lambda>" in str(error.__cause__)


def test_what_cannot_travel_is_an_error_and_never_a_hang(pool):
    def raises_a_lock():
        raise ValueError(threading.Lock())

    with pytest.raises(tupled.Invalid, match="cannot be pickled"):
        pool.submit(print, threading.Lock())
    futures = {
        "result cannot be pickled": pool.submit(lambda: threading.Lock()),
        "which cannot be pickled": pool.submit(raises_a_lock),
        "exited with status 7": pool.submit(os._exit, 7),
        "--max-entry": pool.submit(len, os.urandom(2 << 20)),
    }
    for reason, future in futures.items():
        assert reason in str(future.exception(PATIENCE))


def test_asyncio_can_run_in_it(pool):
    async def main():
        return await asyncio.get_running_loop().run_in_executor(pool, pow, 2, 10)

    assert asyncio.run(main()) == 1024


def test_dask_can_use_it_as_its_scheduler(pool):
    total = dask.delayed(sum)([dask.delayed(lambda n: n * n)(n) for n in range(20)])
    assert total.compute(scheduler=pool) == 2470


def test_cancelling_a_future_removes_its_job(tupled_url, tupled_space):
    pool = tupled.Executor(tupled_url)
    futures = [pool.submit(print) for _ in range(10)]
    until(lambda: tupled_space.count() == 10)
    assert futures[0].cancel()
    assert concurrent.futures.wait(futures[:1], PATIENCE).done
    until(lambda: tupled_space.count() == 9)
    futures += [pool.submit(print) for _ in range(10)]
    pool.shutdown(cancel_futures=True)
    assert all(future.cancelled() for future in futures)
    assert tupled_space.count() == 0
