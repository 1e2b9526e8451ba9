"""One client, used from many threads, tasks, event loops and processes."""

import asyncio
import subprocess
import sys
import textwrap

import tupled
from waiting import PATIENCE, in_thread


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
    assert len(proxy.links) <= 32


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
