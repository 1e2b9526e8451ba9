"""Links between servers whose wall clocks differ, by libfaketime."""

import glob
import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import pytest
import sites
from sites import Site, eventually


@pytest.mark.parametrize("days", [1, -1])
def test_an_entry_keeps_its_time_to_live_and_its_delay_whatever_the_clocks_say(
    new_site: Callable[[str], Site], monkeypatch: pytest.MonkeyPatch, days: int
) -> None:
    libraries = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    if not libraries:
        pytest.skip("it needs libfaketime")
    right, wrong = new_site("right"), new_site("wrong")
    right.start()
    with monkeypatch.context() as patch:
        faked = {"LD_PRELOAD": libraries[0], "FAKETIME": f"{days:+}d", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
        patch.setattr(sites, "ENVIRONMENT", sites.ENVIRONMENT | faked)
        wrong.start()
    [here], [there] = right.nodes, wrong.nodes
    ahead = datetime.fromisoformat(there.post("stats")[1]["now"]) - datetime.now(UTC)
    assert round(ahead / timedelta(days=1)) == days

    for n in range(20):
        there.post("write", type="order", data={"n": n}, ttl="12h", delay="1h")
    there.post("write", type="product", data={}, ttl="12h", delay="1h")
    there.post("write", type="job", data={}, ttl="12h")
    link = right.link_settings(right.admin) | {"forward": [{"type": "order"}]}
    there.post("write", type="sys.link", key="right", data=link)
    link = wrong.link_settings(wrong.admin) | {"mirror": {"into": "copy", "type": "product"}}
    here.post("write", type="sys.link", key="wrong", data=link)

    eventually(lambda: there.post("count", type="order")[1]["count"] == 0)
    orders = here.post("list", type="order")[1]["entries"]
    assert len(orders) == 20
    job = here.post("take", type="job", scope="all", wait="30s")[1]
    assert hours_until(job["expires_at"]) == 12
    copy = eventually(lambda: right.run("list", "product", "--space", "copy"))
    for entry in [*orders, json.loads(copy)]:
        assert (entry["state"], hours_until(entry["ready_at"]), hours_until(entry["expires_at"])) == ("delayed", 1, 12)


def hours_until(timestamp: str) -> int:
    return round((datetime.fromisoformat(timestamp) - datetime.now(UTC)) / timedelta(hours=1))
