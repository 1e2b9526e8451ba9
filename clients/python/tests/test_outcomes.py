"""What callers and operators learn of how a job ended."""

import os
import socket
from contextlib import suppress
from decimal import Decimal

import pytest

import tupled
from waiting import PATIENCE, in_thread


def test_an_ack_says_that_a_replaced_entry_runs_again(space):
    space.write("job", {"n": 0}, key="k")
    for n, end in enumerate([lambda job: job.ack(), lambda job: job.reply("done", 1), space.ack]):
        job = space.claim("job")
        space.write("job", {"n": n + 1}, key="k")
        assert (job.data, end(job).again) == ({"n": n}, True)
    assert space.claim("job").ack().again is False


def test_a_write_says_that_the_entry_it_kept_is_dead(space):
    assert space.write("job", {}, key="k").state is None
    space.claim("job").fail(retry=False)
    assert space.write("job", {}, key="k", on_conflict="keep").state == "dead"


def test_a_lock_outlives_its_lapses(space):
    space.write("lock", {}, max_attempts=1)
    for _ in range(3):
        assert space.hold("lock", lease="1ms", wait="5s")


def test_a_reply_echoes_the_input_as_it_was_written(space):
    exact = {"x": Decimal("0.12345678901234567890123"), "y": [Decimal("1e-400")]}
    space.write("job", {"first": True})
    space.write("job", exact)
    _, job = space.claim("job", limit=2)
    job.data.clear()
    job.reply("done", None)
    assert space.count("done", {"input": {"$eq": exact}}) == 1


def test_a_reply_leaves_out_an_input_that_does_not_fit(space):
    half = "x" * 600_000
    id = space.write("job", [half], max_attempts=1).id
    with space.claim("job") as job:
        job.reply("done", half, key="k")
    assert space.take("done", key="k").data == {"job": id, "input_omitted": True, "output": half}
    assert space.count() == 0


def handle(job):
    return job.data["state"]


@pytest.mark.parametrize("wait", ["1s", "1m"])
def test_a_call_reports_its_handlers_exception_and_keeps_the_evidence(space, wait):
    calling = in_thread(space.call, "ask", {}, result="answer", wait=wait)
    with suppress(KeyError), space.claim("ask") as job:
        handle(job)
    with pytest.raises(tupled.CallFailed, match="KeyError: 'state'"):
        calling.result(PATIENCE)
    dead = space.show(job.id)
    assert dead.state == "dead"
    assert dead.error.startswith("KeyError: 'state'\n")
    assert 'in handle\n    return job.data["state"]' in dead.error
    assert dead.holder == {"instance": f"{socket.gethostname()}:{os.getpid()}"}


def test_a_call_that_runs_out_between_attempts_reports_the_last_failure(space):
    calling = in_thread(space.call, "ask", {}, result="answer", wait="1s", max_attempts=5)
    assert space.claim("ask").fail("out of ink", delay="1h") == "delayed"
    with pytest.raises(tupled.CallFailed, match="out of ink"):
        calling.result(PATIENCE)
    assert space.count() == 0


def test_a_holder_keeps_its_own_identity_and_what_is_routed_to_it(connect, tupled_url):
    space = connect(tupled_url, identity={"app": "farm"})
    space.write("job", {}, to={"app": "farm"})
    job = space.claim("job", wait=0)
    assert (job.from_, job.holder.keys()) == ({"app": "farm"}, {"app", "instance"})
    space.write("job", {})
    assert space.claim("job", as_={"instance": "w1"}).holder == {"instance": "w1"}


def test_another_process_can_repeat_a_claim_by_its_request_id(space, monkeypatch):
    space.write("job", {})
    first = space.claim("job", request_id="mine")
    monkeypatch.setattr("socket.gethostname", lambda: "elsewhere")
    assert space.claim("job", request_id="mine", wait=0).claim == first.claim
