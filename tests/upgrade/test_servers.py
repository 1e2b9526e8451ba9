"""Servers of the last release are upgraded by the changelog's steps, while programs with its library work on them."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from relay import relay
from stage import NODES, RELAYS, Stage, eventually, the_addresses

OLD, NEW = Path(os.environ["TUPLED_OLD_BIN"]), Path(os.environ["TUPLED_BIN"])


@pytest.fixture
def stage(tmp_path: Path) -> Iterator[Stage]:
    with the_addresses():
        stage = Stage(tmp_path, OLD)
        stage.make_secrets()
        yield stage
        stage.stop(crash=True)


@pytest.fixture
def branch(stage: Stage) -> Iterator[Stage]:
    branch = Stage(stage.folder, OLD, NODES[1])
    yield branch
    branch.stop(crash=True)


def count(stage: Stage, type: str, **options: object) -> int:
    return int(stage.call("main/count", type=type, **options)["count"])


def until_more(stage: Stage, type: str, **options: object) -> None:
    wanted = count(stage, type, **options) + 50
    eventually(f"more of {type}", lambda: count(stage, type, **options) >= wanted)


@contextmanager
def farm(writers: Stage, workers: Stage) -> Iterator[None]:
    """Checks at its end that each job was done once, in order."""
    environment = workers.environment | {
        "PYTHONPATH": f"{os.environ['TUPLED_OLD_TREE']}/clients/python/src",
        "TUPLED_TOKEN": (workers.folder / "admin.token").read_text(),
    }
    command = [sys.executable, Path(__file__).with_name("farm.py"), writers.url, workers.url]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        try:
            until_more(workers, "done")
            yield
            until_more(workers, "done")
            written = int(program.communicate(timeout=90)[0])
        finally:
            program.kill()
    done = workers.run_as_admin("list", "done").splitlines()
    assert [json.loads(line)["data"]["n"] for line in done] == list(range(written))
    eventually("no job to be left", lambda: count(writers, "job") == count(workers, "job") == 0)


def serve(stage: Stage, program: Path, data: str) -> None:
    stage.stop()
    stage.program = program
    stage.start(data)
    stage.wait_until_ready()


def link_state(stage: Stage) -> str:
    return str(json.loads(stage.send("GET", "/v1/spaces/main/links")[1])["links"][0]["state"])


def test_a_server_loses_nothing_and_its_backup_is_a_way_back(stage: Stage) -> None:
    serve(stage, OLD, "server")
    with farm(stage, stage):
        done_before = count(stage, "done")
        stage.run_as_admin("backup", "backup")
        serve(stage, NEW, "server")
    stage.stop()

    stage.program = OLD
    stage.start("server")
    assert stage.servers[0].wait(90) != 0, "the old release must refuse a folder that the new one has opened"
    stage.run("restore", "backup", "--data", "restored")
    serve(stage, OLD, "restored")
    assert count(stage, "done") >= done_before


def test_a_cluster_of_three_loses_nothing(stage: Stage) -> None:
    def start(program: Path) -> None:
        stage.stop()
        stage.program = program
        for number in range(3):
            stage.start_node(number, members=3)
        stage.wait_until_ready()

    start(OLD)
    with farm(stage, stage):
        start(NEW)
    stage.wait_until_level()


@pytest.mark.parametrize("sender_first", [True, False], ids=["the sender first", "the receiver first"])
def test_linked_servers_finish_the_hand_offs_that_were_under_way(
    stage: Stage, branch: Stage, sender_first: bool
) -> None:
    servers = [(branch, "branch"), (stage, "office")]
    for server, data in servers:
        serve(server, OLD, data)
    token = (stage.folder / "link.token").read_text()
    link = {"url": f"tupled://{RELAYS[0]}/main", "token": token, "forward": [{"type": "job"}]}
    branch.call("main/write", type="sys.link", key="office", data=link)
    first, second = servers if sender_first else reversed(servers)

    def is_in_doubt() -> bool:
        moving = branch.call("main/list", type="job", state="moving")["entries"]
        return any(count(stage, "done", pattern=job["data"]) for job in moving)

    with relay(RELAYS[0]) as passage, farm(branch, stage):
        passage.passes_replies = False
        eventually("a job that is done, though its sender has not heard that it arrived", is_in_doubt)
        serve(first[0], NEW, first[1])
        passage.passes_replies = True
        eventually("the link to be refused", lambda: link_state(branch) == "refused")
        assert is_in_doubt()
        until_more(branch, "job", state="ready")
        serve(second[0], NEW, second[1])
