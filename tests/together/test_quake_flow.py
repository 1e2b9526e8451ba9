"""A flow of three stages under a fair limit gives a plain script's report, whatever is killed on the way."""

import json
import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from sites import ENVIRONMENT, PATIENCE, eventually

WORKER = Path(__file__).with_name("quake_worker.py")


def generated():
    """One network's backlog comes first, and is the largest by far."""
    chance = random.Random(1)
    nets = ["ci"] * 70 + ["ak"] * 25 + ["nc"] * 20 + ["us"] * 4 + ["se"]
    return [{"id": f"{net}{n}", "net": net, "mag": round(chance.uniform(-1, 6), 2)} for n, net in enumerate(nets)]


def real():
    if not os.environ.get("TUPLED_SAMPLE_DATA"):
        pytest.skip("set TUPLED_SAMPLE_DATA to a folder that holds earthquakes.jsonl")
    lines = Path(os.environ["TUPLED_SAMPLE_DATA"], "earthquakes.jsonl").read_text().splitlines()
    features = map(json.loads, lines)
    return [{"id": one["id"], "net": one["properties"]["net"], "mag": one["properties"]["mag"]} for one in features]


def plain_report(quakes):
    report = []
    for net in sorted({quake["net"] for quake in quakes}):
        own = [(quake["mag"], quake["id"]) for quake in quakes if quake["net"] == net]
        report.append({"net": net, "count": len(own), "total": sum(mag for mag, _ in own), "strongest": max(own)[1]})
    return report


def write_flow(space, quakes):
    """Gives the id of the report."""

    def step(stage, name, data, needs=()):
        options = {"needs": [{"step": need} for need in needs]} if needs else {}
        return {"op": "write", "type": f"job.{stage}", "name": name, "data": data, **options}

    nets = sorted({quake["net"] for quake in quakes})
    steps = [step("quake", quake["id"], quake) for quake in quakes]
    steps += [step("summary", net, {"net": net}, [q["id"] for q in quakes if q["net"] == net]) for net in nets]
    return space.atomic([*steps, {**step("report", "report", {}, nets), "record_ttl": "1h"}])[-1].id


def start_worker(site, *words):
    variables = {"TUPLED_URL": site.url, "TUPLED_TOKEN": site.admin, "TUPLED_CA": str(site.certificate)}
    command = [sys.executable, WORKER, *words]
    worker = site.cleanup.enter_context(subprocess.Popen(command, env=ENVIRONMENT | variables, stdout=subprocess.PIPE))
    site.cleanup.callback(worker.kill)
    return worker


def history(follower, report):
    for event in follower:
        yield event
        if (event.event, event.entry.id) == ("acked", report):
            return
    pytest.fail("the follower never saw the report finish")


def most_running(events):
    """In any one network."""
    running, most = {}, 0
    for event in events:
        if event.event == "claimed":
            assert event.entry.id not in running
            running[event.entry.id] = event.entry.data.get("net")
            most = max(most, *Counter(running.values()).values())
        elif event.event in {"released", "acked", "dead"}:
            running.pop(event.entry.id)
    assert not running
    return most


@pytest.mark.parametrize("nodes", [1, 3], ids=["one server", "a cluster"])
@pytest.mark.parametrize("source", [generated, real])
def test_the_report_is_right_and_the_limit_holds_though_workers_and_servers_are_killed(source, nodes, new_site):
    quakes = source()
    site = new_site("farm", nodes).start()
    space = site.connect()
    space.write("sys.limit", {"type": "job", "by": "data.net", "running": 2, "fair": True}, key="networks")
    follower = space.follow("job", wait=f"{PATIENCE}s")
    report = write_flow(space, quakes)

    stuck = start_worker(site, "hang")
    orphan = stuck.stdout.readline().decode().strip()
    first, _ = start_worker(site), start_worker(site)
    events = []
    acks, crashes = 0, [len(quakes) // 8, len(quakes) // 3]
    for event in history(follower, report):
        events.append(event)
        acks += event.event == "acked"
        if crashes and acks == crashes[0]:
            del crashes[0]
            if crashes:
                first.kill()
                start_worker(site)
            else:
                # The stuck worker still has its job, so the flow cannot have ended.
                (site.leader() if nodes > 1 else site.nodes[0]).kill()
                stuck.kill()
                if nodes == 1:
                    site.start()

    assert space.outcome(report, wait=0).result == plain_report(quakes)
    assert most_running(events) == 2
    acked = Counter(event.entry.id for event in events if event.event == "acked")
    written = [event.entry.id for event in events if event.event == "written"]
    nets = {quake["net"] for quake in quakes}
    assert len(written) == len(quakes) + len(nets) + 1
    assert acked == Counter(written)
    claimed = [event.entry for event in events if event.event == "claimed"]
    assert [entry.id for entry in claimed].count(orphan) >= 2
    assert {entry.data["net"] for entry in claimed[: len(nets)]} == nets, "each network had a turn before any had two"
    eventually(lambda: space.count("job") == 0)
