"""One client, used from many threads, tasks, event loops and processes."""

import asyncio
import subprocess
import sys
import textwrap

import tupled
from waiting import PATIENCE, in_thread, until


def test_no_reply_reaches_the_wrong_thread(tupled_space):
    def round_trips(thread):
        for n in range(50):
            written = tupled_space.write("job", {"thread": thread, "n": n})
            assert tupled_space.take("job", {"thread": thread}).id == written.id

    for thread in [in_thread(round_trips, thread) for thread in range(8)]:
        thread.result(PATIENCE)
    assert tupled_space.count() == 0


def test_a_burst_of_tasks_shares_a_few_connections(proxy):
    async def main():
        async with tupled.aio.connect(proxy.url) as space:
            await asyncio.gather(*[space.write("job", {"n": n}) for n in range(1000)])
            assert await space.count() == 1000

    asyncio.run(main())
    assert len(proxy.links) <= 2


def test_many_waiting_calls_share_a_few_connections(proxy, tupled_space):
    async def main():
        async with tupled.aio.connect(proxy.url) as space:
            calls = [space.call("ask", {"n": n}, result="answer") for n in range(200)]
            answers = asyncio.gather(*calls, return_exceptions=True)
            requests = await asyncio.to_thread(tupled_space.claim, "ask", limit=200, min=200)
            for request in reversed(requests):
                n = request.data["n"]
                await asyncio.to_thread(*((request.reply, "answer", n * n) if n % 50 else (request.fail, "no")))
            return await answers

    for n, answer in enumerate(asyncio.run(main())):
        assert answer.data["output"] == n * n if n % 50 else isinstance(answer, tupled.CallFailed)
    assert len(proxy.links) <= 20


def test_calls_in_a_crowd_time_out_and_delete_their_requests(tupled_url, tupled_space):
    async def main():
        async with tupled.aio.connect(tupled_url) as space:
            return await asyncio.gather(*[space.call("ask", {}, result="answer", wait="200ms") for _ in range(20)])

    assert asyncio.run(main()) == [None] * 20
    assert tupled_space.count() == 0


def test_equal_waits_share_a_few_connections_and_none_is_lost(proxy, tupled_space):
    async def main():
        async with tupled.aio.connect(proxy.url) as space:
            takes = [asyncio.create_task(space.take("job")) for _ in range(200)]
            await asyncio.to_thread(until, lambda: len(tupled_space.waiters()) == 4)
            assert await asyncio.gather(*[space.take("job", wait="50ms") for _ in range(50)]) == [None] * 50
            connections = len(proxy.links)
            for cancelled in takes[::2]:
                cancelled.cancel()
            await asyncio.wait(takes[::2])
            await space.atomic([{"op": "write", "type": "job", "data": {"n": n}} for n in range(100)])
            return connections, await asyncio.gather(*takes[1::2])

    connections, entries = asyncio.run(main())
    assert connections <= 12
    assert sorted(entry.data["n"] for entry in entries) == list(range(100))


def test_closing_ends_the_waits_that_are_queued_in_the_client(tupled_url, tupled_space):
    async def main():
        space = tupled.aio.connect(tupled_url)
        waits = [*(space.take("job") for _ in range(10)), *(space.call("ask", {}, result="answer") for _ in range(10))]
        ends = asyncio.gather(*waits, return_exceptions=True)
        await asyncio.to_thread(until, lambda: any(waiter["op"] == "follow" for waiter in tupled_space.waiters()))
        await space.close()
        return await ends

    assert {type(end) for end in asyncio.run(main())} == {tupled.Closed}


def test_requests_that_share_a_broken_connection_each_have_one_effect(proxy, tupled_space):
    proxy.cut_chance = 0.05

    async def main():
        async with tupled.aio.connect(proxy.url) as space:
            return await asyncio.gather(*[space.write("job", {"n": n}) for n in range(500)])

    written = asyncio.run(main())
    assert proxy.cuts
    assert {entry.id: entry.data["n"] for entry in tupled_space.list()} == {one.id: n for n, one in enumerate(written)}


def test_an_asyncio_client_outlives_its_event_loop(tupled_url):
    space = tupled.aio.connect(tupled_url)
    asyncio.run(space.write("job", {}))
    assert asyncio.run(space.count()) == 1
    asyncio.run(space.close())


def run_program(source, url):
    """Forking happens in a process of its own, away from the test run's threads."""
    subprocess.run([sys.executable, "-c", textwrap.dedent(source), url], check=True, timeout=PATIENCE)


def test_forked_children_go_on_using_the_parents_client(tupled_url, tupled_space):
    source = """
        import os, sys, tupled
        space = tupled.connect(sys.argv[1])
        space.write("warm", {})
        children = []
        while len(children) < 3 and (child := os.fork()):
            children.append(child)
        for n in range(50):
            written = space.write("job", {"process": os.getpid(), "n": n})
            assert space.read("job", {"process": os.getpid(), "n": n}).id == written.id
        space.close()
        if child:
            assert [os.waitpid(child, 0)[1] for child in children] == [0, 0, 0]
    """
    run_program(source, tupled_url)
    assert tupled_space.count("job") == 200


def test_a_forked_child_leaves_its_parents_claim_alone(tupled_url, tupled_space):
    source = """
        import os, sys, tupled
        space = tupled.connect(sys.argv[1])
        space.write("job", {})
        with space.claim("job") as job, space.presence("online", {}, key="parent", ttl="1h"):
            if os.fork() == 0:
                sys.exit()
            os.wait()
            assert space.show(job.id).state == "claimed"
            assert space.count("online") == 1
    """
    run_program(source, tupled_url)
    assert tupled_space.count() == 0
