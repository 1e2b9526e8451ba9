"""Writes a fixture. `scripts/write-fixture` runs it."""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import mqtt_sample
from job_sample import JobSample
from sample import Sample
from stage import FIXTURES, NODES, RELAYS, Stage, eventually, is_listening, the_addresses


def serve(stage: Stage, *flags: str) -> None:
    stage.stop()
    stage.start("server", *flags)
    stage.wait_until_ready()


def empty_the_log(stage: Stage) -> None:
    """A `drop` has all of the log before it moved to the checkpoint."""
    stage.call("dropped/write", type="gone", data={})
    stage.call("dropped/drop")
    eventually("an empty log", lambda: "\ntupled_journal_log_bytes 0" in stage.send("GET", "/metrics")[1])


def fill(stage: Stage) -> dict[str, object]:
    """Samples for each place where a record can be."""
    samples: list[Sample] = []
    visits: list[mqtt_sample.Visit] = []

    def add(name: str, relay_address: str, *, keeps_history: bool = True) -> None:
        for sample in Sample(stage, name, relay_address), JobSample(stage, f"{name}-jobs"):
            sample.fill(keeps_history=keeps_history)
            samples.append(sample)
        visits.extend(mqtt_sample.fill(stage, name))

    serve(stage)
    add("folded", RELAYS[0], keeps_history=False)
    serve(stage, "--history", "0")
    empty_the_log(stage)
    serve(stage)
    add("kept", RELAYS[1])
    empty_the_log(stage)
    add("logged", RELAYS[2])
    server = describe(samples, visits)
    stage.run_as_admin("backup", "backup")
    stage.stop(crash=True)

    shutil.copytree(stage.folder / "server", stage.folder / "node-0")
    for number in range(2):
        stage.start_node(number, members=2)
    stage.wait_until_ready()
    stage.start_node(2, members=3)
    eventually("the third node", lambda: is_listening(NODES[2]))
    stage.run_as_admin("cluster", "add", NODES[2])
    add("replicated", RELAYS[3])
    stage.wait_until_level()
    stage.stop()
    return {"server": server, "cluster": describe(samples, visits), "flags": stage.flags}


def age(stage: Stage) -> object:
    """A folder with the two records that a sample cannot have: an entry from a server in memory, and a forgotten id."""
    stage.start(None)
    stage.wait_until_ready()
    stage.call("aged/write", type="copied", data={"n": 1}, key="k")
    stage.run_as_admin("backup", "from-memory")
    stage.stop()
    stage.run("restore", "from-memory", "--data", "aged")
    (stage.folder / "from-memory").unlink()

    stage.start("aged")
    stage.wait_until_ready()
    sample = Sample(stage, "aged")
    sample.write("early", {"n": 1}, request_id="forgotten")
    first = sample.write("late", {}, request_id="clock")
    eventually("ids to be forgotten", lambda: sample.write("late", {}, request_id="clock") != first, seconds=300)
    sample.probe("read", sample.call("read", type="copied"), type="copied")
    sample.probe("write", {"version": 1}, type="early", data={"n": 2}, request_id="forgotten")
    stage.stop()
    return {"spaces": ["aged"], "steps": sample.probes, "relays": [], "once_linked": []}


def describe(samples: list[Sample], visits: list[mqtt_sample.Visit]) -> object:
    return {
        "spaces": sorted([mqtt_sample.SPACE, *(space for sample in samples for space in sample.spaces)]),
        "visits": list(visits),
        "steps": [step for sample in samples for step in sample.listing + sample.probes],
        "relays": [sample.relay_address for sample in samples if sample.relay_address],
        "once_linked": [step for sample in samples for step in sample.once_linked],
    }


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


def main() -> None:
    with the_addresses(), tempfile.TemporaryDirectory() as folder:
        stage = Stage(Path(folder))
        fixture = FIXTURES / f"{sys.argv[1]}.tar.xz"
        if fixture.exists():
            sys.exit(f"{fixture} exists, and a release's fixture never changes")
        stage.make_secrets()
        stage.flags = mqtt_sample.FLAGS
        try:
            expected = fill(stage)
            expected["aged"] = age(stage)
        finally:
            stage.stop(crash=True)
        (stage.folder / "expected.json").write_text(json.dumps(expected, indent=1))
        FIXTURES.mkdir(exist_ok=True)
        with tarfile.open(fixture, "w:xz", preset=9) as archive:
            for path in sorted(stage.folder.iterdir()):
                archive.add(path, path.name, filter=anonymous)


if __name__ == "__main__":
    main()
