"""What a rule writes inside a transaction shares that transaction's fate."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sites import eventually, transact

import tupled

MODES = pytest.mark.parametrize("mode", ["locking", "optimistic"])


def add_rules(space):
    """A press is consumed and becomes a light, and each light is logged."""
    light = {"type": "light", "data": {"room": "$.room", "level": "$.level"}, "key": "$.room"}
    space.write("sys.rule", {"type": "press", "consume": True, "write": [light]}, key="switch")
    space.write("sys.rule", {"type": "light", "write": [{"type": "log", "data": ["$.level"]}]}, key="logger")
    return space


def contents(space):
    return sorted((entry.type, str(entry.data)) for entry in space.list("*"))


def lit(level):
    return [("light", str({"room": "hall", "level": level})), ("log", str([level]))]


@pytest.fixture
def space(tupled_space):
    return add_rules(tupled_space)


@MODES
def test_a_chain_of_rules_is_seen_inside_at_once_and_outside_at_commit(space, mode):
    with ThreadPoolExecutor() as pool:
        both = pool.submit(space.atomic, [{"op": "read", "type": "light"}, {"op": "read", "type": "log"}], wait="90s")
        eventually(space.waiters)
        txn = space.begin(mode=mode, lease="10m")
        assert txn.write("press", {"room": "hall", "level": 1}).consumed
        assert txn.read("log", wait=0).data == [1]
        assert txn.read("press", wait=0) is None
        assert (contents(space), len(space.waiters())) == ([], 1)
        txn.commit()
        assert [entry.type for entry in both.result()] == ["light", "log"]
    assert contents(space) == lit(1)


@MODES
def test_an_abort_or_taking_them_back_leaves_no_trace_of_a_rules_writes(space, mode):
    aborted, undone = space.begin(mode=mode, lease="10m"), space.begin(mode=mode, lease="10m")
    for txn in aborted, undone:
        txn.write("press", {"room": "hall", "level": 1})
    aborted.abort()
    assert len(undone.take("light,log", limit=5, wait=0)) == 2
    undone.commit()
    assert list(space.follow("*", after="start", wait=0)) == []


@MODES
@pytest.mark.parametrize("key_in_use", [False, True])
def test_of_two_transactions_whose_rules_write_one_key_the_first_to_commit_wins(space, mode, key_in_use):
    if key_in_use:
        space.write("press", {"room": "hall", "level": 0})
        space.purge("log")
    first, second = space.begin(mode=mode, lease="10m"), space.begin(mode=mode, lease="10m")
    second.write("press", {"room": "hall", "level": 2})
    first.write("press", {"room": "hall", "level": 1})
    first.commit()
    with pytest.raises(tupled.Conflict):
        second.commit()
    assert contents(space) == lit(1)


@MODES
def test_a_write_refused_deep_in_a_chain_spares_the_rest_of_its_transaction(space, mode):
    space.write("sys.type", {"pattern": [{"$type": "integer"}]}, key="log")
    txn = space.begin(mode=mode, lease="10m")
    txn.write("press", {"room": "hall", "level": 1})
    with pytest.raises(tupled.Invalid, match="logger"):
        txn.write("press", {"room": "hall", "level": "bright"})
    txn.commit()
    assert contents(space) == lit(1)


def test_a_failover_keeps_the_rules_and_all_or_none_of_what_they_wrote(new_site):
    site = new_site("house", 3)
    token = site.token("button", "--allow", "write", "--type", "press")
    space, button = add_rules(site.start().connect()), site.connect(token=token)

    def press(room, level, commit):
        return transact(button, [{"op": "write", "type": "press", "data": {"room": room, "level": level}}], commit)

    unfinished = press("attic", 9, commit=False)
    press("hall", 1, commit=True)

    site.leader().kill()
    with pytest.raises(tupled.Lost):
        unfinished.commit()
    assert contents(space) == lit(1)
    press("hall", 2, commit=True)
    assert contents(space) == sorted([*lit(2), ("log", "[1]")])
