"""Schedules, bodies and records through failovers, backups and a shortage of memory."""

import time
from datetime import datetime
from itertools import pairwise

import pytest
from sites import eventually, run

import tupled
from tupled.testing import Server

BYTES = bytes(range(256)) * 40 + b"\r\n$-1\r\n"
TICKS = {"every": "200ms", "missed": "all", "write": [{"type": "tick", "data": {"at": "$.time"}}]}


def tick_times(space):
    return [round(datetime.fromisoformat(tick.data["at"]).timestamp() * 1000) for tick in space.list("tick")]


def wait_for_ticks(space, more):
    count = space.count("tick") + more
    assert space.read("tick", limit=count, min=count, wait="90s")


def test_a_schedule_ticks_once_each_time_through_rewrites_and_the_loss_of_a_leader(new_site):
    site = new_site("clock", 3).start()
    space = site.connect()
    space.write("sys.schedule", TICKS, key="ticks")
    for _ in range(2):
        wait_for_ticks(space, 2)
        space.write("sys.schedule", TICKS, key="ticks")
    site.leader().kill()
    space.write("sys.schedule", TICKS, key="ticks")
    wait_for_ticks(space, 3)

    times = tick_times(space)
    assert times[0] % 200 == 0
    assert {later - earlier for earlier, later in pairwise(times)} == {200}


def test_bodies_pass_unchanged_through_a_follower_node_and_outlive_the_leader(new_site):
    site = new_site("store", 3).start()
    leader = site.leader()
    node = next(node for node in site.nodes if node is not leader)
    with tupled.connect(f"tupleds://{node.address}", token=site.admin, tls=site.trust, timeout="90s") as space:
        events = space.follow("image", bodies=True, wait="90s")
        written = space.write("image", {}, body=BYTES, content_type="image/png")
        space.atomic([{"op": "write", "type": "image", "data": {}, "body": BYTES[::-1]}])
        assert [next(events).entry.body, next(events).entry.body] == [BYTES, BYTES[::-1]]
        assert [(entry.body, entry.body_size) for entry in space.list("image")] == [(None, len(BYTES))] * 2
        assert space.show(written.id).body == BYTES
        note = space.write("note", {}, body=b"plain")
        assert node.send("GET", f"/v1/spaces/main/entries/{note.id}/body") == (200, "plain")
        leader.kill()
        claimed = space.claim("image")
        assert (claimed.body, claimed.content_type) == (BYTES, "image/png")
        assert space.take("image").body == BYTES[::-1]


def test_a_backup_restores_records_flows_progress_limits_and_schedules(new_site, tmp_path):
    old, new = new_site("old").start(), new_site("new")
    space = old.connect()
    done = space.write("part.first", {}, record_ttl="1h", key="first", on_conflict="once")
    space.claim("part.first").fail("flaky", delay=0)
    space.claim("part.first").ack(result={"rows": 7})
    second = space.write("part.second", {}, record_ttl="1h", body=BYTES, meta={"trace": "t1"}, time_limit="1h")
    space.claim("part.second", lease="1h").renew(progress={"page": 3})
    total = space.write("total", {}, needs=[done.id, second.id])
    broken = space.write("broken", {}, record_ttl="1h")
    orphan = space.write("orphan", {}, needs=[broken.id])
    space.claim("broken").fail("no such file", retry=False)
    eventually(lambda: space.show(orphan.id).state == "dead")
    space.write("sys.limit", {"type": "mail", "paused": True}, key="pause")
    space.write("mail", {})
    space.write("sys.schedule", TICKS, key="ticks")
    wait_for_ticks(space, 1)
    kept = [space.show(entry.id) for entry in (done, total, broken, orphan)]
    old.run("backup", tmp_path / "backup")
    old.kill()
    stopped_at = time.time() * 1000
    # Ticks fall due while no server runs.
    eventually(lambda: time.time() * 1000 > stopped_at + 600)

    run("restore", tmp_path / "backup", "--data", new.nodes[0].data)
    space = new.start().connect()
    assert [space.show(entry.id) for entry in kept] == kept
    assert space.write("part.first", {}, record_ttl="1h", key="first", on_conflict="once").state == "done"
    assert space.claim("total", wait=0) is None
    resumed = space.claim("part.second", wait=0)
    assert (resumed.progress, resumed.body, resumed.meta) == ({"page": 3}, BYTES, {"trace": "t1"})
    resumed.ack(result={"rows": 5})
    assert [each.result for each in space.claim("total", wait="90s").inputs] == [{"rows": 7}, {"rows": 5}]
    space.retry("broken")
    eventually(lambda: space.show(orphan.id).state == "blocked")
    assert space.claim("mail", wait=0) is None
    wait_for_ticks(space, 2)
    times = tick_times(space)
    assert times == sorted(set(times))
    assert not [at for at in times if stopped_at < at <= stopped_at + 400], "a restored schedule starts from now"


def finish(space, n, **options):
    written = space.write("job", {"n": n}, record_ttl="1h", **options)
    space.claim("job").ack(result="r" * 500_000)
    return written.id


@pytest.fixture
def small_space():
    with Server("--max-memory", "64MiB", "--history", "1MiB") as server, tupled.connect(server.url) as space:
        yield space


def test_the_oldest_records_go_before_a_write_is_refused_but_not_those_written_with_once(small_space):
    space = small_space
    once = finish(space, -1, key="invoice", on_conflict="once")
    ids = [finish(space, n) for n in range(140)]

    left = [record.id for record in space.list("job", state="done")]
    shed = space.stats()["records_shed"]
    assert 0 < shed < len(ids)
    assert left == [once, *ids[shed:]]

    def fill():
        for _ in range(1000):
            space.write("ballast", ["b" * 500_000])

    with pytest.raises(tupled.Limit, match="--max-memory"):
        fill()
    assert [record.id for record in space.list("job", state="done")] == [once]
