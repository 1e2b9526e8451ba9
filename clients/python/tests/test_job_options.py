"""Records, flows, progress and bytes, through both APIs."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

import tupled
from waiting import PATIENCE, in_thread, until


def test_an_outcome_waits_for_the_result(space):
    written = space.write("job", {}, record_ttl=timedelta(hours=1), meta={"trace": "t1"}, time_limit="1m")
    assert space.outcome(written.id, wait="10ms") is None
    waiting = in_thread(space.outcome, written.id)
    space.claim("job").ack(result="text")
    record = waiting.result(PATIENCE)
    assert (record.state, record.result, record.meta) == ("done", "text", {"trace": "t1"})
    assert record.written_at <= record.started_at <= record.finished_at
    assert space.count("job", state="all") == len(space.list("job", state="done")) == 1


@pytest.mark.parametrize("result", [0, False, "", [], {"a": None}])
def test_a_result_that_is_falsy_is_kept_beside_writes(space, result):
    written = space.write("job", {}, record_ttl="1h")
    space.claim("job").ack(result=result, write=[{"type": "next", "data": {}}])
    assert space.outcome(written.id).raw["result"] == result


def test_a_dependant_gets_its_inputs(space):
    first = space.write("part", {}, record_ttl="1h")
    second = space.write("part", {}, record_ttl="1h")
    whole = space.write("whole", {}, needs=[first, second.id], on_failure="run")
    assert space.show(whole.id).state == "blocked"
    space.ack(space.claim("part"), result=7)
    space.claim("part").fail("no", retry=False)
    inputs = space.claim("whole").inputs
    assert [(one.id, one.state, one.result) for one in inputs] == [(first.id, "done", 7), (second.id, "dead", None)]
    assert "no" in inputs[1].error


def test_a_running_job_can_wait_for_what_it_made(space):
    space.write("parent", {})
    parent = space.claim("parent")
    steps = [
        {"op": "write", "name": "child", "type": "child", "data": {}},
        {"op": "release", "claim": parent.claim, "needs": [{"step": "child"}]},
    ]
    assert space.atomic(steps)[1] is None
    assert space.claim("parent", wait=0) is None
    space.claim("child").ack(result=1)
    again = space.claim("parent")
    assert again.inputs[0].result == 1
    assert space.atomic([{"op": "fail", "claim": again.claim, "retry": False}]) == ["dead"]


def test_progress_and_errors_outlast_an_attempt(space):
    space.write("job", {}, record_ttl="1h", backoff={"first": timedelta(milliseconds=1)})
    job = space.claim("job")
    job.renew(progress="half")
    job.fail("tired")
    again = space.claim("job")
    assert (again.progress, [failure["error"] for failure in again.errors]) == ("half", ["tired"])


def test_a_body_is_bytes_everywhere(space):
    body = bytes(range(256)) + b"\r\n"
    written = space.write("image", {}, body=body, content_type="image/png")
    space.atomic([{"op": "write", "type": "image", "data": {}, "body": bytearray(body)}])
    assert (space.show(written.id).body, space.show(written.id).content_type) == (body, "image/png")
    assert [(entry.body, entry.body_size) for entry in space.list("image")] == [(None, len(body))] * 2
    assert [entry.body for entry in space.list("image", bodies=True)] == [body] * 2
    with pytest.raises(tupled.Invalid, match=r"text\.encode"):
        space.write("image", {}, body="text")


def test_a_time_needs_its_offset(space):
    later = datetime.now(UTC) + timedelta(hours=1)
    entry = space.show(space.write("job", {}, ready_at=later).id)
    assert abs(entry.ready_at - later) < timedelta(seconds=5)
    with pytest.raises(tupled.Invalid, match="offset"):
        space.write("job", {}, ready_at=later.replace(tzinfo=None))


def test_once_keeps_a_job_that_is_done(space):
    first = space.write("job", {}, key="k", on_conflict="once", record_ttl="1h")
    space.claim("job").ack()
    second = space.write("job", {}, key="k", on_conflict="once", record_ttl="1h")
    assert (second.id, second.kept) == (first.id, True)


def test_many_outcomes_share_a_few_connections(proxy, tupled_space):
    steps = [{"op": "write", "type": "job", "data": {"n": n}, "record_ttl": "1h"} for n in range(200)]
    ids = [written.id for written in tupled_space.atomic(steps)]

    def finish():
        until(lambda: any(waiter["op"] == "follow" for waiter in tupled_space.waiters()))
        for job in reversed(tupled_space.claim("job", limit=200)):
            job.ack(result=job.data["n"]) if job.data["n"] % 50 else job.fail("no", retry=False)

    async def main():
        async with tupled.aio.connect(proxy.url) as space:
            return await asyncio.gather(*map(space.outcome, ids), asyncio.to_thread(finish))

    assert [entry.result for entry in asyncio.run(main())[:-1]] == [n if n % 50 else None for n in range(200)]
    assert len(proxy.links) <= 16
