"""Links between servers whose wall clocks differ, by libfaketime."""

import glob
import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import pytest
import sites
from sites import Site, eventually


@pytest.mark.parametrize("source_is_ahead", [True, False])
def test_an_entry_keeps_its_time_to_live_and_its_delay_whatever_the_clocks_say(
    new_site: Callable[[str], Site], monkeypatch: pytest.MonkeyPatch, source_is_ahead: bool
) -> None:
    libraries = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    if not libraries:
        pytest.skip("it needs libfaketime")
    # A clock that was behind would find the certificates not valid yet.
    right, ahead = new_site("right").start(), new_site("ahead")
    with monkeypatch.context() as patch:
        faked = {"LD_PRELOAD": libraries[0], "FAKETIME": "+1d", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
        patch.setattr(sites, "ENVIRONMENT", sites.ENVIRONMENT | faked)
        ahead.start()
    assert round((clock_of(ahead) - datetime.now(UTC)) / timedelta(days=1)) == 1
    source, destination = (ahead, right) if source_is_ahead else (right, ahead)
    [there], [here] = source.nodes, destination.nodes

    for n in range(20):
        there.post("write", type="order", data={"n": n}, ttl="12h", delay="1h")
    there.post("write", type="product", data={}, ttl="12h", delay="1h")
    there.post("write", type="job", data={}, ttl="12h")
    link = destination.link_settings(destination.admin) | {"forward": [{"type": "order"}]}
    there.post("write", type="sys.link", key="out", data=link)
    link = source.link_settings(source.admin) | {"mirror": {"into": "copy", "type": "product"}}
    here.post("write", type="sys.link", key="back", data=link)

    def hours_until(timestamp: str) -> int:
        return round((datetime.fromisoformat(timestamp) - clock_of(destination)) / timedelta(hours=1))

    eventually(lambda: there.post("count", type="order")[1]["count"] == 0)
    orders = here.post("list", type="order")[1]["entries"]
    assert len(orders) == 20
    assert hours_until(here.post("take", type="job", scope="all", wait="30s")[1]["expires_at"]) == 12
    copy = eventually(lambda: destination.run("list", "product", "--space", "copy"))
    for entry in [*orders, json.loads(copy)]:
        assert (entry["state"], hours_until(entry["ready_at"]), hours_until(entry["expires_at"])) == ("delayed", 1, 12)


def clock_of(site: Site) -> datetime:
    return datetime.fromisoformat(site.nodes[0].post("stats")[1]["now"])
