"""Writes this release's fixture: `TUPLED_BIN=target/debug/tupled python3 tests/formats/generate.py`."""

import json
import secrets
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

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


def fill(stage: Stage) -> dict[str, list[Sample]]:
    """A sample for each place where a record can be."""
    names = ["folded", "kept", "logged", "replicated"]
    folded, kept, logged, replicated = (Sample(stage, name, RELAYS[n]) for n, name in enumerate(names))
    serve(stage)
    folded.fill(keeps_history=False)
    serve(stage, "--history", "0")
    empty_the_log(stage)
    serve(stage)
    kept.fill(keeps_history=True)
    empty_the_log(stage)
    logged.fill(keeps_history=True)
    stage.run_as_admin("backup", "backup")
    stage.stop(crash=True)

    shutil.copytree(stage.folder / "server", stage.folder / "node-0")
    for number in range(2):
        stage.start_node(number, members=2)
    stage.wait_until_ready()
    stage.start_node(2, members=3)
    eventually("the third node", lambda: is_listening(NODES[2]))
    stage.run_as_admin("cluster", "add", NODES[2])
    replicated.fill(keeps_history=True)
    status = "/v1/cluster"
    eventually("no lag", lambda: all(n.get("lag") == 0 for n in json.loads(stage.send("GET", status)[1])["nodes"]))
    stage.stop()
    return {"server": [folded, kept, logged], "cluster": [folded, kept, logged, replicated]}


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
    sample = Sample(stage, "aged", relay_address="")
    sample.write("early", {"n": 1}, request_id="forgotten")
    first = sample.write("late", {}, request_id="clock")
    eventually("ids to be forgotten", lambda: sample.write("late", {}, request_id="clock") != first, seconds=300)
    sample.probe("read", sample.call("read", type="copied"), type="copied")
    sample.probe("write", {"version": 1}, type="early", data={"n": 2}, request_id="forgotten")
    stage.stop()
    return {"spaces": ["aged"], "steps": sample.probes, "relays": [], "once_linked": []}


def describe(samples: list[Sample]) -> object:
    return {
        "spaces": sorted(space for sample in samples for space in (sample.name, sample.far, sample.mirror)),
        "steps": [step for sample in samples for step in sample.listing + sample.probes],
        "relays": [sample.relay_address for sample in samples],
        "once_linked": [step for sample in samples for step in sample.once_linked],
    }


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


def main() -> None:
    with the_addresses(), tempfile.TemporaryDirectory() as folder:
        stage = Stage(Path(folder))
        fixture = FIXTURES / f"{stage.run('--version').split()[-1]}.tar.xz"
        if fixture.exists():
            sys.exit(f"{fixture} exists, and a release's fixture never changes")
        for name, rights in [("admin", "admin"), ("link", "read,write,take,remote")]:
            token = stage.run("token", "add", name, "--file", "tokens", "--allow", rights)
            (stage.folder / f"{name}.token").write_text(token)
        (stage.folder / "cluster.secret").write_text(secrets.token_hex(32))
        try:
            expected = {kind: describe(samples) for kind, samples in fill(stage).items()}
            expected["aged"] = age(stage)
        finally:
            stage.stop(crash=True)
        (stage.folder / "expected.json").write_text(json.dumps(expected, indent=1))
        FIXTURES.mkdir(exist_ok=True)
        with tarfile.open(fixture, "w:xz", preset=9) as archive:
            for path in sorted(stage.folder.iterdir()):
                archive.add(path, path.name, filter=anonymous)


main()
