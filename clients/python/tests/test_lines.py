"""The requests of one event loop that share a connection."""

import asyncio

import tupled
from waiting import PATIENCE, until


def test_the_requests_of_one_turn_are_sent_together(proxy):
    async def main():
        async with tupled.aio.connect(proxy.url) as space:
            return await asyncio.gather(*[space.write("job", {"n": n}) for n in range(50)])

    assert len({written.id for written in asyncio.run(main())}) == 50
    assert sorted(filter(None, (request.count(b"WRITE") for request in proxy.requests))) == [1, 49]


def test_takes_that_are_cancelled_at_any_turn_lose_nothing_and_leave_the_others_their_own_replies(tupled_url):
    async def main():
        async with tupled.aio.connect(tupled_url) as space:
            for turns in range(1, 12):
                await space.atomic([{"op": "write", "type": "job", "data": {"n": n}} for n in range(20)])
                takes = [asyncio.create_task(space.take("job", {"n": n}, wait=0)) for n in range(20)]
                for _ in range(turns):
                    await asyncio.sleep(0)
                for take in takes[1::2]:
                    take.cancel()
                await asyncio.wait(takes)
                taken = {n: take.result().data["n"] for n, take in enumerate(takes) if not take.cancelled()}
                assert all(asked == given for asked, given in taken.items())
                assert len(taken) + await space.purge("job") == 20

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


def test_a_cancel_does_not_queue_behind_a_reply_that_never_comes(proxy, tupled_space):
    async def main():
        async with tupled.aio.connect(proxy.url) as space:
            await asyncio.gather(*[space.write("job", {"n": n}) for n in range(3)])
            proxy.go_silent()
            takes = [asyncio.create_task(space.take("job", wait=0)) for _ in range(3)]
            await asyncio.to_thread(until, lambda: b"".join(proxy.requests).count(b"TAKE") == 3)
            takes[1].cancel()
            await asyncio.to_thread(until, lambda: proxy.sent("cancel"))
            # The others are still within their time for a reply.
            assert not takes[2].done()
            proxy.cut_all()
            return await asyncio.gather(takes[0], takes[2])

    assert all(asyncio.run(main()))
    assert tupled_space.count() == 1
