"""Every entry is written once and taken once, through random cuts, cancellations and a crash of the server."""

import asyncio
import random
import signal

import pytest

import tupled
from proxy import Proxy
from tupled._threads import SocketWire
from waiting import PATIENCE, in_thread, until

ENTRIES = 300
WRITERS = 3


@pytest.fixture
def rough_proxy(durable_server):
    with Proxy(durable_server.port) as proxy:
        proxy.cut_chance, proxy.longest_delay = 0.05, 0.003
        yield proxy


@pytest.fixture
def taken(durable_server, rough_proxy):
    """What the test has taken. Crashes the server part of the way through, and checks the outcome at the end."""
    taken = []
    crash = in_thread(lambda: until(lambda: len(taken) >= ENTRIES // 3) and durable_server.restart())
    yield taken
    crash.result(PATIENCE)
    assert sorted(taken) == list(range(ENTRIES))
    assert rough_proxy.cuts > 10
    assert len(rough_proxy.sent("cancel")) > 10
    with tupled.connect(durable_server.url) as space:
        assert space.count() == 0


def test_asyncio_takes_every_entry_exactly_once(rough_proxy, taken):
    dice = random.Random(1)

    async def write(space, first):
        for n in range(first, ENTRIES, WRITERS):
            await space.write("job", {"n": n})

    async def take(space):
        while len(taken) < ENTRIES:
            taking = asyncio.create_task(space.take("job", wait="200ms"))
            if dice.random() < 0.4:
                asyncio.get_running_loop().call_later(dice.random() * 0.006, taking.cancel)
            await asyncio.wait([taking])
            if not taking.cancelled() and (entry := taking.result()):
                taken.append(entry.data["n"])

    async def main():
        async with asyncio.timeout(2 * PATIENCE), tupled.aio.connect(rough_proxy.url, timeout="1m") as space:
            await asyncio.gather(*[write(space, first) for first in range(WRITERS)], *[take(space) for _ in range(4)])

    asyncio.run(main())


@pytest.mark.timeout(3 * PATIENCE, method="thread")
def test_threads_take_every_entry_exactly_once(rough_proxy, taken):
    dice = random.Random(1)

    def press_ctrl_c(number, frame):
        # Only while the call is on the network. No library can guard the instant at which it returns.
        if frame.f_code in (SocketWire.send.__code__, SocketWire.receive.__code__):
            raise KeyboardInterrupt

    def write(first):
        for n in range(first, ENTRIES, WRITERS):
            space.write("job", {"n": n})

    before = signal.signal(signal.SIGALRM, press_ctrl_c)
    try:
        with tupled.connect(rough_proxy.url, timeout="1m") as space:
            writers = [in_thread(write, first) for first in range(WRITERS)]
            while len(taken) < ENTRIES:
                signal.setitimer(signal.ITIMER_REAL, dice.random() * 0.006 if dice.random() < 0.4 else 0)
                try:
                    entry = space.take("job", wait="200ms")
                except KeyboardInterrupt:
                    continue
                if entry:
                    taken.append(entry.data["n"])
            for writer in writers:
                writer.result(PATIENCE)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
