"""asyncio cancellation and Ctrl-C lose nothing."""

import asyncio
import itertools
import signal
import subprocess
import sys

import pytest

import tupled
from waiting import PATIENCE, until


async def cancel_once(condition, call):
    task = asyncio.create_task(call)
    await asyncio.to_thread(until, condition)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


@pytest.mark.parametrize(("op", "options"), [("take", {}), ("claim", {}), ("read", {"reader": "ada"})])
def test_cancelling_puts_back_an_entry_that_was_on_its_way(proxy, tupled_space, op, options):
    written = tupled_space.write("job", {"n": 1})
    tupled_space.write("job", {"n": 2})
    proxy.withhold_reply_to(op)

    async def main():
        async with tupled.aio.connect(proxy.url) as space:
            await cancel_once(proxy.trapped.is_set, getattr(space, op)("job", **options))

    asyncio.run(main())
    entry = tupled_space.read("job", wait=0, **options)
    assert (entry.id, entry.attempts) == (written.id, 0)


def test_a_cancel_is_resent_until_the_server_hears_it(proxy, tupled_space):
    tupled_space.write("job", {})
    proxy.withhold_reply_to("take")

    async def main():
        async with tupled.aio.connect(proxy.url) as space:
            proxy.refusing = True
            await cancel_once(proxy.trapped.is_set, space.take("job"))
            assert tupled_space.count() == 0
            proxy.refusing = False

    asyncio.run(main())
    assert tupled_space.count() == 1


def test_a_timeout_ends_the_wait_on_the_server(tupled_url):
    async def main():
        async with tupled.aio.connect(tupled_url) as space:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(space.claim("job"), 0.1)
            await space.write("job", {})
            assert (await space.claim("job")).attempts == 1

    asyncio.run(main())


@pytest.mark.parametrize("moment", ["writing", "waiting"])
def test_a_cancelled_call_deletes_its_request(proxy, tupled_space, moment):
    if moment == "writing":
        proxy.withhold_reply_to("write")
    reached = proxy.trapped.is_set if moment == "writing" else tupled_space.waiters

    async def main():
        async with tupled.aio.connect(proxy.url) as space:
            await cancel_once(reached, space.call("ask", {}, result="answer"))

    asyncio.run(main())
    assert tupled_space.count() == 0


def test_a_call_that_is_cancelled_as_it_is_answered_leaves_no_result(proxy, tupled_space):
    proxy.withhold_reply_to("take")

    def answered():
        if tupled_space.waiters() and (job := tupled_space.claim("ask", wait=0)):
            job.reply("answer", 42)
        return proxy.trapped.is_set()

    async def main():
        async with tupled.aio.connect(proxy.url) as space:
            await cancel_once(answered, space.call("ask", {}, result="answer"))

    asyncio.run(main())
    assert tupled_space.count() == 0


@pytest.mark.parametrize(
    "program",
    [
        "tupled.connect(url).take('job')",
        "asyncio.run(tupled.aio.connect(url).take('job'))",
    ],
    ids=["blocking", "asyncio"],
)
def test_ctrl_c_puts_back_an_entry_that_was_on_its_way(proxy, tupled_space, program):
    tupled_space.write("job", {})
    proxy.withhold_reply_to("take")
    # A test run that was started in the background passes on an ignored SIGINT.
    prelude = "import asyncio, signal, tupled; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", f"{prelude}; url = {proxy.url!r}; {program}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert proxy.trapped.wait(PATIENCE)
        assert tupled_space.count() == 0
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=PATIENCE)[1]
    until(lambda: tupled_space.count() == 1)


def interrupted_at(moment, fetch):
    """Raises KeyboardInterrupt at one of the places where CPython runs a signal's handler."""
    moments = itertools.count()

    def profile(frame, event, argument):
        if event in ("call", "c_return", "c_exception") and next(moments) == moment:
            raise KeyboardInterrupt

    sys.setprofile(profile)
    try:
        return fetch()
    except KeyboardInterrupt:
        return None
    finally:
        # Its own return is not reported, since there is no profile by then.
        sys.setprofile(None)


# An interruption can leave a coroutine unstarted, or land in a generator that is being closed.
@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("op", ["take", "claim"])
def test_ctrl_c_at_any_moment_of_a_fetch_loses_no_entry(tupled_url, tupled_space, op):
    written = tupled_space.write("job", {})
    with tupled.connect(tupled_url) as space:
        fetch = getattr(space, op)
        for moment in itertools.count():
            if entry := interrupted_at(moment, lambda: fetch("job")):
                break
            assert tupled_space.read("job", wait="30s"), f"it was lost at moment {moment}"
    assert (entry.id, entry.attempts) == (written.id, 1 if op == "claim" else 0)
    assert moment > 50
