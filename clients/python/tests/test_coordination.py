"""Claims, locks, transactions, calls, presence and following."""

import os
import subprocess
import threading
from datetime import timedelta
from decimal import Decimal

import pytest

import tupled
from tupled.testing import Server
from waiting import PATIENCE, in_thread, until


def test_a_claim_is_renewed_again_and_again_and_acks_at_the_end(space):
    space.write("job", {})
    with space.claim("job", lease="6s") as job:
        until(lambda: space.show(job.id).lease_until > job.lease_until + timedelta(seconds=3))
        assert space.show(job.id).attempts == 1
    assert not job.lost
    assert space.count() == 0


@pytest.mark.parametrize("text", ["no such file", "\0 🌍 \udcff", "long " * 500_000], ids=["plain", "odd", "long"])
def test_an_exception_fails_the_attempt_whatever_its_text(space, text):
    id = space.write("job", {}, max_attempts=1).id
    with pytest.raises(RuntimeError), space.claim("job"):
        raise RuntimeError(text)
    assert space.show(id).state == "dead"
    assert space.show(id).error.startswith(f"RuntimeError: {text[:3]}")


def test_an_interrupted_claim_is_released(space):
    space.write("job", {})
    with pytest.raises(KeyboardInterrupt), space.claim("job"):
        raise KeyboardInterrupt
    assert space.read("job", wait="10s").attempts == 0


def test_deleting_a_claimed_entry_shows_as_lost(space):
    space.write("job", {})
    job = space.claim("job", lease="1s")
    job.__enter__()
    space.delete(job.id)
    until(lambda: job.lost)
    with pytest.raises(tupled.Lost):
        job.__exit__(None, None, None)


def test_a_holder_that_is_cut_off_learns_that_it_is_lost(connect, proxy, tupled_space):
    tupled_space.write("job", {})
    job = connect(proxy.url).claim("job", lease="500ms")
    job.__enter__()
    proxy.refusing = True
    proxy.cut_all()
    until(lambda: job.lost)
    assert tupled_space.claim("job").fence > job.fence
    proxy.refusing = False
    with pytest.raises(tupled.Lost):
        job.__exit__(None, None, None)


def test_work_that_was_told_to_stop_is_not_acked_when_the_server_returns(connect, durable_server):
    space = connect(durable_server.url, timeout="1m")
    space.write("job", {})
    job = space.claim("job", lease="2s")
    job.__enter__()
    durable_server.stop()
    until(lambda: job.lost)
    durable_server.start()
    with pytest.raises(tupled.Lost):
        job.__exit__(None, None, None)
    assert space.read("job", wait="1m").id == job.id


@pytest.mark.parametrize("lease", ["1d", "forever"])
def test_the_holder_of_a_long_lease_hears_that_its_entry_was_deleted(space, lease, monkeypatch):
    monkeypatch.setattr("tupled._claim._LONGEST_GAP", 0.05)
    space.write("job", {})
    job = space.claim("job", lease=lease)
    job.__enter__()
    space.delete(job.id)
    until(lambda: job.lost)
    with pytest.raises(tupled.Lost):
        job.__exit__(None, None, None)


@pytest.mark.parametrize("op", ["release", "fail"])
def test_a_claim_may_be_ended_through_its_space(space, op):
    space.write("job", {})
    with space.claim("job") as job:
        getattr(space, op)(job)
    assert (job.lost, space.count()) == (False, 1)


def test_ending_a_claim_yourself_replaces_the_ack(space):
    space.write("job", {})
    with space.claim("job") as job:
        assert job.renew(lease="1h") > job.lease_until
        job.release()
    with space.claim("job") as job:
        assert job.fail(ValueError("odd"), delay=0) == "ready"
    with space.claim("job") as job:
        job.ack(write=[{"type": "done", "data": {"n": 1}, "key": "a"}, {"type": "done", "data": {"n": 2}}])
    assert [(entry.type, entry.key) for entry in space.list()] == [("done", "a"), ("done", None)]


def test_another_client_can_ack_with_the_token(space, tupled_space):
    space.write("job", {})
    [claimed] = space.atomic([{"op": "claim", "type": "job"}])
    tupled_space.ack(claimed)
    assert space.count() == 0


def test_a_lock_has_one_holder_at_a_time(space):
    space.write("lock", {}, max_attempts=0)
    inside, fences = threading.Lock(), []

    def contend():
        for _ in range(10):
            with space.hold("lock") as lock:
                assert inside.acquire(blocking=False)
                fences.append(lock.fence)
                space.count()
                inside.release()

    for contender in [in_thread(contend) for _ in range(4)]:
        contender.result(PATIENCE)
    assert fences == sorted(set(fences))
    assert len(fences) == 40


def test_a_subtype_is_another_lock(space):
    space.write("printer.colour", {}, max_attempts=0)
    assert space.hold("printer", wait=0) is None
    assert space.hold("printer.colour", wait=0)


def test_a_lock_is_released_after_an_exception(space):
    space.write("lock", {}, max_attempts=0)
    with pytest.raises(RuntimeError), space.hold("lock"):
        raise RuntimeError
    assert space.hold("lock", wait="10s").error is None


def test_a_transaction_is_renewed_and_commits_at_the_end(connect, proxy):
    space = connect(proxy.url)
    space.write("coin", {})
    with space.transaction(lease="6s") as txn:
        txn.take("coin")
        txn.write("sweet", {})
        # A second renewal is sent only if the first was granted.
        until(lambda: sum(txn.txn in words for words in proxy.sent("renew")) >= 2)
        assert space.read("coin,sweet", wait=0) is None
    assert [entry.type for entry in space.list()] == ["sweet"]


def test_a_transaction_aborts_on_an_exception(space):
    space.write("coin", {})

    def spend():
        with space.transaction() as txn:
            txn.take("coin")
            txn.write("sweet", {})
            raise RuntimeError

    with pytest.raises(RuntimeError):
        spend()
    assert space.take("coin", wait="10s")
    assert space.count() == 0


def test_a_call_takes_its_own_result(space):
    space.write("answer", {"job": "another"})
    calling = in_thread(space.call, "ask", {"q": 20}, result="answer")
    with space.claim("ask") as request:
        until(lambda: len(space.waiters()) == 2)
        request.reply("answer", 21)
    assert calling.result(PATIENCE).data == {"job": request.id, "input": {"q": 20}, "output": 21}
    assert space.count() == 1
    until(lambda: not space.waiters())


def test_tupled_work_can_answer_a_call(tupled_space, tupled_url):
    work = [os.environ["TUPLED_BIN"], "work", "ask", "--url", tupled_url, "--result", "answer", "--", "cat"]
    with subprocess.Popen(work) as worker:
        try:
            assert tupled_space.call("ask", {"q": 1}, result="answer", wait="1m").data["output"] == {"q": 1}
        finally:
            worker.kill()


def test_a_call_whose_request_dies_says_why(space):
    calling = in_thread(space.call, "ask", {}, result="answer")
    space.claim("ask").fail("out of ink", retry=False)
    with pytest.raises(tupled.CallFailed, match="out of ink") as failure:
        calling.result(PATIENCE)
    assert failure.value.request.state == "dead"


def test_a_call_whose_request_expires_fails(space):
    with pytest.raises(tupled.CallFailed, match="is gone"):
        space.call("ask", {}, result="answer", ttl="50ms")


def test_a_call_that_times_out_deletes_its_request(space):
    assert space.call("ask", {}, result="answer", wait="100ms") is None
    assert space.count() == 0


def test_a_call_that_is_cut_off_after_its_write_is_in_doubt(connect, proxy, tupled_space, monkeypatch):
    space = connect(proxy.url, timeout="100ms")
    # The write gets the connection that is open, and nothing after it gets one.
    monkeypatch.setattr("tupled._pool._MOST_IDLE", 0)
    proxy.refusing = True
    with pytest.raises(tupled.InDoubt, match="was written"):
        space.call("ask", {}, result="answer")
    assert tupled_space.count() == 1
    proxy.refusing = False
    until(lambda: tupled_space.count() == 0)


def test_presence_keeps_every_digit(space):
    exact = {"x": Decimal("0.12345678901234567890123")}
    with space.presence("online", exact, key="ada"):
        assert space.count("online", exact) == 1


def test_leaving_spares_a_successor_with_the_same_key(space):
    old = space.presence("online", {}, key="ada", ttl="1h")
    with space.presence("online", {}, key="ada", ttl="1h"):
        old.leave()
        assert space.count() == 1
    assert space.count() == 0


def test_presence_is_rewritten_until_its_block_ends(space):
    with space.presence("online", {"status": "idle"}, key="ada", ttl="900ms") as me:
        me.update({"status": "busy"})
        first = space.read("online", key="ada")
        later = until(lambda: [entry for entry in space.list() if entry.expires_at > first.expires_at])
        assert later[0].data == {"status": "busy"}
    assert space.count() == 0


def test_presence_expires_while_cut_off_and_then_returns(connect, proxy, tupled_space):
    with connect(proxy.url).presence("online", {}, key="ada", ttl="300ms") as me:
        proxy.refusing = True
        proxy.cut_all()
        until(lambda: tupled_space.count() == 0 and me.lost)
        proxy.refusing = False
        assert tupled_space.read("online", key="ada", wait="1m")


def test_a_follower_resumes_after_a_restart(connect, durable_server):
    space = connect(durable_server.url, timeout="1s")
    events = space.follow("light")
    space.write("light", {"n": 1})
    assert next(events).entry.data == {"n": 1}
    following = in_thread(next, events)
    until(space.waiters)
    durable_server.restart()
    space.write("light", {"n": 2})
    assert following.result(PATIENCE).entry.data == {"n": 2}


def test_a_cursor_resumes_with_the_first_event_not_given_out(space):
    events = space.follow("light")
    space.atomic([{"op": "write", "type": "light", "data": {"n": n}} for n in range(3)])
    next(events)
    assert [event.entry.data["n"] for event in space.follow("light", after=events.cursor, wait="50ms")] == [1, 2]


def test_a_follower_that_has_missed_events_is_told(connect):
    with Server() as server:
        space = connect(server.url)
        space.write("light", {})
        events = space.follow("light")
        server.restart()
        with pytest.raises(tupled.TooOld):
            next(events)


def test_a_wait_delays_no_other_call(space):
    waits = [in_thread(space.take, "job", {"n": n}) for n in range(40)]
    until(lambda: len(space.waiters()) == 40)
    for n in range(40):
        space.write("job", {"n": n})
    assert [wait.result(PATIENCE).data["n"] for wait in waits] == list(range(40))


def test_cancel_ends_a_wait_that_has_the_callers_own_id(space):
    taking = in_thread(space.take, "job", request_id="pick")
    until(space.waiters)
    space.cancel("pick")
    assert taking.result(PATIENCE) is None
