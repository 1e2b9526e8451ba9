"""Five nodes outlive the loss of two, and say nothing untrue after the loss of three."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from graphs import numbers, write
from sites import eventually


@pytest.mark.parametrize("leader_survives", [True, False])
def test_five_nodes_go_on_without_two_and_refuse_without_three(new_site, leader_survives):
    site = new_site("five", 5).start()
    space = site.connect()
    space.write("lock", {})
    lock = space.claim("lock", lease="10m")
    lost = []
    for n in range(2):
        write(space, "job", f"[] :n {n} .")
        lost.append(site.leader())
        lost[-1].kill()
    write(space, "job", "[] :n 2 .")
    assert numbers(space, "?s :n ?n") == [0, 1, 2]
    for node in site.running:
        eventually(lambda node=node: node.post("count", type="job") == (200, {"count": 3}))

    leader = site.leader()
    next(node for node in site.running if (node is not leader) == leader_survives).kill()
    calls = {
        "read": {"type": "job"},
        "take": {"type": "nothing"},
        "query": {"sparql": "ASK {}"},
        "write": {"type": "doubt", "data": {}, "request_id": "once"},
    }
    with ThreadPoolExecutor(2 * len(calls)) as pool:
        replies = [
            pool.submit(node.post, name, **arguments) for node in site.running for name, arguments in calls.items()
        ]
        for status, body in (reply.result() for reply in replies):
            assert status in {503, 504}, body
            assert body["error"]["code"] == {503: "TRYAGAIN", 504: "INDOUBT"}[status]

    # The first node to die has missed the most, and the majority now needs it.
    site.start(lost[0])
    space.write("doubt", {}, request_id="once")
    assert space.count("doubt") == 1
    assert numbers(space, "?s :n ?n") == [0, 1, 2]
    lock.ack()
    assert space.count("lock") == 0


def test_no_node_of_a_minority_says_that_it_is_ready(new_site):
    site = new_site("five", 5).start()
    leader = site.leader()
    for node in [node for node in site.nodes if node is not leader][:3]:
        node.kill()
    eventually(lambda: not any(node.is_ready() for node in site.running))
