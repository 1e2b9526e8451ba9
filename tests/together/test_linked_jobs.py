"""What flows, limits, records and bodies do at a link."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from sites import ENVIRONMENT, PROGRAM, eventually

import tupled
from tupled.testing import Server

BYTES = bytes(range(256)) * 40


@pytest.fixture
def near():
    with Server() as server:
        yield server


@pytest.fixture
def far():
    with Server() as server:
        yield server


@pytest.fixture
def here(near):
    with tupled.connect(near.url) as space:
        yield space


@pytest.fixture
def there(far):
    with tupled.connect(far.url) as space:
        yield space


@pytest.fixture
def link(here, there, far):
    def add(**settings):
        there.write("beacon", {})
        here.write("sys.link", {"url": far.url, **settings}, key="far")
        assert here.read("beacon", scope="all", wait="90s")

    return add


def test_bodies_cross_by_search_forward_and_mirror(near, here, there, link):
    link(forward=[{"type": "upload"}], mirror={"into": "copy", "type": "photo"})
    here.write("upload", {}, body=BYTES, content_type="image/png")
    arrived = there.take("upload", wait="90s")
    assert (arrived.body, arrived.content_type) == (BYTES, "image/png")

    with tupled.connect(f"{near.url}/copy") as copy:
        there.write("photo", {"take": 1}, key="cat", body=BYTES)
        assert copy.read("photo", wait="90s").body == BYTES
        there.write("photo", {"take": 2}, key="cat", body=BYTES[::-1])
        assert copy.read("photo", {"take": 2}, wait="90s").body == BYTES[::-1]
    assert here.read("photo", scope="all", wait="90s").body == BYTES[::-1]
    assert here.list("photo", scope="all", bodies=True)[0].body == BYTES[::-1]
    assert here.claim("photo", scope="all", wait="90s").body == BYTES[::-1]


def test_a_search_skips_an_entry_in_a_flow_until_its_needs_are_done_and_brings_its_inputs(here, there, link):
    link()
    parent = there.write("job", {"stage": 1}, record_ttl="1h")
    child = there.write("job", {"stage": 2}, needs=[parent.id])
    there.write("job", {"stage": "none"})
    assert here.take("job", scope="all", wait="90s").data == {"stage": "none"}
    assert here.claim("job", scope="all", wait=0) is None

    there.claim("job").ack(result={"rows": 7})
    moved = here.claim("job", scope="all", wait="90s")
    assert (moved.origin, [(each.id, each.result) for each in moved.inputs]) == (child.id, [(parent.id, {"rows": 7})])


def test_a_forward_leaves_a_flow_in_place_until_its_needs_are_done(here, there, link):
    parent = here.write("job", {"stage": 1}, record_ttl="1h")
    here.write("job", {"stage": 2}, needs=[parent.id])
    here.write("job", {"stage": "none"})
    link(forward=[{"type": "job"}])
    assert there.take("job", wait="90s").data == {"stage": "none"}
    assert (here.count("job", {"stage": {"$type": "number"}}), there.count("job")) == (2, 0)

    here.claim("job", {"stage": 1}).ack(result=7)
    assert [each.result for each in there.claim("job", wait="90s").inputs] == [7]


def test_leaving_is_refused_and_names_the_entries_of_a_flow(near, here, there, link):
    link()
    parent = here.write("job", {}, record_ttl="1h")
    child = here.write("job", {}, needs=[parent.id])
    command = [PROGRAM, "link", "leave", "--to", "far", "--url", near.url]
    refused = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=90)
    assert refused.returncode == 3
    assert parent.id in refused.stderr or child.id in refused.stderr
    assert (here.count("job"), there.count("job")) == (2, 0)

    here.claim("job").ack(result=7)
    subprocess.run(command, env=ENVIRONMENT, capture_output=True, timeout=90, check=True)
    assert [each.result for each in there.claim("job", wait=0).inputs] == [7]
    assert there.count("job", state="done") == 0


@pytest.mark.parametrize("lifted_by", ["an ack", "removing the limit"])
def test_a_search_skips_what_is_held_back_and_gets_it_when_the_limit_lifts(here, there, link, lifted_by):
    link()
    limit = there.write("sys.limit", {"type": "job", "running": 1}, key="one")
    for n in range(2):
        there.write("job", {"n": n})
    running = there.claim("job", lease="1h")
    assert here.take("job", scope="all", wait=0) is None

    with ThreadPoolExecutor(1) as threads:
        search = threads.submit(here.take, "job", scope="all", wait="30s")
        eventually(lambda: search.done() or any("job" in str(waiter) for waiter in there.waiters()))
        assert not search.done()
        if lifted_by == "an ack":
            running.ack()
        else:
            there.delete(limit.id)
        assert search.result().data == {"n": 1}


def test_a_forward_ignores_limits_and_leaves_a_record_that_says_where_the_entry_went(here, there, link):
    here.write("sys.limit", {"type": "order", "paused": True}, key="pause")
    link(forward=[{"type": "order"}])
    order = here.write("order", {}, record_ttl="1h")
    assert there.read("order", wait="90s").origin == order.id
    record = here.outcome(order.id, wait="90s")
    assert record.state == "moved"
    assert record.moved_to

    there.claim("order").ack(result=7)
    assert [record.result for record in there.list("order", state="done")] == [7]
    assert here.outcome(order.id, wait=0) == record


def test_records_never_cross(near, here, there, link):
    for space, type_name in (here, "order"), (there, "photo"):
        space.write(type_name, {}, record_ttl="1h")
        space.claim(type_name).ack()
    link(forward=[{"type": "order"}], mirror={"into": "copy", "type": "photo"})
    with tupled.connect(f"{near.url}/copy") as copy:
        there.write("photo", {}, record_ttl="1h")
        assert copy.read("photo", wait="90s")
        there.claim("photo").ack()
        eventually(lambda: copy.count("photo") == 0)
        assert copy.count("photo", state="all") == 0
    here.write("order", {})
    assert there.take("order", wait="90s")
    assert there.count("order", state="all") == 0
    assert here.take("photo", scope="all", wait=0) is None
    assert here.count("photo", state="all") == 0
