"""Real servers under a wall clock that the test steps, by libfaketime."""

import glob
from datetime import UTC, datetime, timedelta

import pytest
import sites
from sites import eventually


@pytest.fixture
def set_clock(tmp_path, monkeypatch):
    """Sets how many days ahead the wall clock is, for servers that start during the test."""
    libraries = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    if not libraries:
        pytest.skip("it needs libfaketime")
    offset = tmp_path / "offset"

    def step(days):
        (tmp_path / "next").write_text(f"{days:+}d\n")
        (tmp_path / "next").replace(offset)

    step(0)
    faked = {
        "LD_PRELOAD": libraries[0],
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    monkeypatch.setattr(sites, "ENVIRONMENT", sites.ENVIRONMENT | faked)
    return step


def days_ahead(node):
    return round((datetime.fromisoformat(node.post("stats")[1]["now"]) - datetime.now(UTC)) / timedelta(days=1))


def commits(node):
    """The bodies of the frames in its log.tail."""
    tail, bodies = (node.data / "log.tail").read_bytes(), []
    while length := int.from_bytes(tail[8:12], "little"):
        bodies.append(tail[16 : 16 + length])
        tail = tail[16 + length + -length % 16 :]
    return bodies


@pytest.mark.parametrize("days", [1, -1])
def test_a_step_of_a_quiet_servers_clock_is_not_counted_as_downtime(new_site, set_clock, days):
    site = new_site("quiet").start()
    [node] = site.nodes
    node.post("write", type="job", data={}, ttl="12h")
    stored = commits(node)
    set_clock(days)
    eventually(lambda: days_ahead(node) == days and commits(node) != stored)
    site.kill()
    site.start()
    assert node.post("count", type="job") == (200, {"count": 1})
    assert days_ahead(node) == days


def test_a_server_returns_to_a_clock_that_was_once_ahead(new_site, set_clock):
    set_clock(1)
    site = new_site("ahead").start()
    [node] = site.nodes
    node.post("write", type="job", data={}, ttl="12h")
    site.kill()
    set_clock(0)
    site.start()
    assert days_ahead(node) == 0
    left = datetime.fromisoformat(node.post("read", type="job")[1]["expires_at"]) - datetime.now(UTC)
    assert timedelta(hours=11) < left <= timedelta(hours=12)
