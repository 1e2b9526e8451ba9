"""Broken and silent connections."""

import pytest

import tupled
from tupled import _exchange
from waiting import PATIENCE, in_thread, until


def request_ids(proxy, op):
    return [words[words.index("request_id") + 1] for words in proxy.sent(op)]


@pytest.fixture
def short_legs(monkeypatch):
    monkeypatch.setattr(_exchange, "REPEAT_AFTER", 0.05)


def test_a_lost_reply_has_no_second_effect(connect, proxy):
    space = connect(proxy.url)
    for op in "write", "take", "claim", "ack", "commit":
        proxy.cut_reply_to(op)
    first = space.write("job", {"n": 1})
    space.write("job", {"n": 2})
    space.write("job", {"n": 3})
    assert space.take("job").id == first.id
    with space.claim("job") as job:
        assert (job.data, job.attempts) == ({"n": 2}, 1)
    with space.transaction() as txn:
        txn.write("job", {"n": 4})
    assert [entry.data["n"] for entry in space.list()] == [3, 4]
    for op in "take", "claim", "ack", "commit":
        original, resend = request_ids(proxy, op)
        assert original == resend


def test_calls_in_turn_share_one_slot_and_one_connection(connect, proxy):
    space = connect(proxy.url)
    for _ in range(3):
        space.write("job", {})
    slots, numbers = zip(*(id.split(".") for id in request_ids(proxy, "write")), strict=True)
    assert (len(set(slots)), numbers, len(proxy.links)) == (1, ("1", "2", "3"), 1)


@pytest.mark.usefixtures("short_legs")
def test_a_wait_keeps_its_place_through_its_repeats(connect, proxy, tupled_space):
    first = in_thread(connect(proxy.url).take, "job")
    until(tupled_space.waiters)
    second = in_thread(tupled_space.take, "job")
    until(lambda: len(tupled_space.waiters()) == 2 and len(proxy.sent("take")) > 4)
    for n in 1, 2:
        tupled_space.write("job", {"n": n})
    assert [first.result(PATIENCE).data["n"], second.result(PATIENCE).data["n"]] == [1, 2]
    assert len(set(request_ids(proxy, "take"))) == 1


def test_a_wait_goes_on_when_a_leg_runs_out(connect, proxy, tupled_space, monkeypatch):
    monkeypatch.setattr(_exchange, "LEG", 0.05)
    taking = in_thread(connect(proxy.url).take, "job")
    until(lambda: len(set(request_ids(proxy, "take"))) > 2)
    tupled_space.write("job", {})
    assert taking.result(PATIENCE)


@pytest.mark.usefixtures("short_legs")
def test_a_silently_dead_connection_is_noticed(connect, proxy, tupled_space, monkeypatch):
    space = connect(proxy.url)
    monkeypatch.setattr("tupled._request.REPLY_TIMEOUT", 0.5)
    taking = in_thread(space.take, "job")
    until(lambda: proxy.sent("take") and tupled_space.waiters())
    proxy.go_silent()
    written = tupled_space.write("job", {})
    assert taking.result(PATIENCE).id == written.id


def test_a_change_is_in_doubt_after_the_window_and_can_be_repeated(connect, proxy, monkeypatch):
    monkeypatch.setattr(_exchange, "RESEND_WINDOW", 0.2)
    space = connect(proxy.url)
    proxy.refusing = True
    proxy.cut_reply_to("write")
    with pytest.raises(tupled.InDoubt) as doubt:
        space.write("job", {"n": 1})
    proxy.refusing = False
    space.write("other", {})
    space.write("job", {"n": 1}, request_id=doubt.value.request_id)
    assert space.count("job") == 1


def test_a_read_is_never_in_doubt(connect, proxy):
    space = connect(proxy.url, timeout="200ms")
    proxy.refusing = True
    proxy.cut_reply_to("count")
    with pytest.raises(tupled.TryAgain):
        space.count()
