"""Opens what each release stored. A fixture carries its own steps, and the replies that they must get."""

import json
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from mqtt_sample import assert_visit
from relay import relay
from stage import FIXTURES, NODES, Stage, eventually, the_addresses

RELEASES = ["0.1.0", "format-2"]
"""Named here, so that a fixture which goes missing fails its tests."""

MEMBERS = {
    *("key", "priority", "lane", "ready_at", "expires_at", "attempts", "max_attempts", "error", "from", "to"),
    *("holder", "lease_until", "origin", "graph", "rdf", "record_ttl", "time_limit", "backoff", "meta", "needs"),
    *("on_failure", "body", "content_type", "progress", "result"),
}
"""Those that an entry shows only when set. One that it lacked must not appear, though new ones may."""


@pytest.fixture(params=RELEASES)
def stage(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Stage]:
    with tarfile.open(FIXTURES / f"{request.param}.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    with the_addresses():
        stage = Stage(tmp_path)
        stage.flags = json.loads((tmp_path / "expected.json").read_text()).get("flags", [])
        yield stage
        stage.stop(crash=True)


def as_known(reply: Any, expected: Any) -> Any:
    """The reply without the members that the fixture says nothing of."""
    if isinstance(reply, list) and isinstance(expected, list) and len(reply) == len(expected):
        return [as_known(*pair) for pair in zip(reply, expected, strict=True)]
    if not isinstance(reply, dict) or not isinstance(expected, dict) or list(reply) == ["error"] != list(expected):
        return reply
    known = expected.keys() | (MEMBERS if "written_at" in expected else set())
    whole = MEMBERS - {"error"} | {"data"}
    return {
        name: reply[name] if name in whole else as_known(reply[name], expected.get(name)) for name in known & {*reply}
    }


def holds(stage: Stage, step: dict[str, Any]) -> bool:
    return bool(as_known(json.loads(stage.post(step["post"], step["body"])), step["gives"]) == step["gives"])


def assert_whole(stage: Stage, kind: str, history: str) -> None:
    expected = json.loads((stage.folder / "expected.json").read_text())[kind]
    stage.wait_until_ready()
    assert [space["name"] for space in json.loads(stage.send("GET", "/v1/spaces")[1])["spaces"]] == expected["spaces"]
    for step in expected["steps"]:
        if step.get("only", history) == history:
            text = stage.post(step["post"], step["body"], step.get("token", "admin"))
            reply, asked = json.loads(text), f"{step['post']} {step['body']}"
            assert as_known(reply, step["gives"]) == step["gives"], asked
            assert step.get("contains", "") in text, asked
            assert "fence_above" not in step or reply["fence"] > step["fence_above"], asked
    for visit in expected.get("visits", []):
        assert_visit(stage, visit)

    with ExitStack() as relays:
        for address in expected["relays"]:
            relays.enter_context(relay(address))
        for step in expected["once_linked"]:
            eventually(f"{step['post']} to give {step['gives']}", partial(holds, stage, step))


def test_a_crashed_servers_folder_opens_whole(stage: Stage) -> None:
    stage.run("check", "--data", "server")
    stage.start("server")
    assert_whole(stage, "server", history="same")


def test_a_folder_that_has_forgotten_a_request_id_opens_whole(stage: Stage) -> None:
    stage.start("aged")
    assert_whole(stage, "aged", history="same")


def test_a_backup_restores_whole(stage: Stage) -> None:
    stage.run("check", "backup")
    stage.run("restore", "backup", "--data", "restored")
    stage.start("restored")
    assert_whole(stage, "server", history="new")


def test_a_clusters_folders_open_whole(stage: Stage) -> None:
    for number in range(len(NODES)):
        stage.start_node(number, members=len(NODES))
    assert_whole(stage, "cluster", history="same")


def test_the_folder_of_a_node_that_joined_by_snapshot_recovers_whole(stage: Stage) -> None:
    stage.run("cluster", "recover", "--data", "node-2")
    stage.start("node-2")
    assert_whole(stage, "cluster", history="new")
