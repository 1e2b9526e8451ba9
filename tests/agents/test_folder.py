"""`tupled mcp --data`, which finds or starts the server of a folder."""

import asyncio
import fcntl
import json
import os
import signal
import subprocess

import pytest
from hosts import PROGRAM, eventually, local, refusal, use

import tupled


def notice(folder):
    return json.loads((folder / "server.json").read_text())


def is_served(folder):
    try:
        with (folder / "server.json").open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def kill_server(folder):
    if is_served(folder):
        os.kill(notice(folder)["pid"], signal.SIGKILL)
        eventually(lambda: not is_served(folder))


@pytest.fixture
def folder(tmp_path):
    yield tmp_path / "new" / "board"
    kill_server(tmp_path / "new" / "board")


@pytest.fixture
def agent(folder, tupled_server):
    """Its URL is that of a server with other data, so the folder's server must find a port of its own."""
    return lambda *arguments: local("--data", folder, "--space", "board", *arguments, TUPLED_URL=tupled_server.url)


def test_agents_that_start_together_share_one_server_which_outlives_them(agent, folder, tupled_server):
    async def write(n):
        async with agent() as client:
            await use(client, "write", type="task", data={"n": n})

    async def together():
        await asyncio.gather(*map(write, range(4)))

    asyncio.run(together())
    assert (folder / "server.log").read_text().count("listening on") == 1
    with tupled.connect(f"{notice(folder)['url']}/board") as own, tupled.connect(f"{tupled_server.url}/board") as other:
        assert (own.count("task"), other.count()) == (4, 0)


def test_a_server_that_has_died_is_started_again_at_its_address(agent, folder):
    async def act():
        async with agent() as client:
            await use(client, "write", type="task", data={})
            task, url = await use(client, "claim", type="task"), notice(folder)["url"]
            kill_server(folder)
            await use(client, "ack", claim=task["claim"])
            assert notice(folder)["url"] == url

    asyncio.run(act())


def test_a_server_that_was_started_by_hand_is_used(agent, folder):
    async def act():
        async with agent("--name", "ada") as client:
            assert (await use(client, "whoami"))["space"] == "board"

    with subprocess.Popen([PROGRAM, "serve", "--data", folder, "--listen", "127.0.0.1:0"]) as server:
        try:
            eventually(lambda: is_served(folder))
            asyncio.run(act())
            assert (notice(folder)["pid"], (folder / "server.log").exists()) == (server.pid, False)
        finally:
            server.kill()


def test_the_agent_is_told_why_no_server_can_start(agent, folder):
    async def act():
        async with agent() as client:
            return await refusal(client, "whoami")

    folder.mkdir(parents=True)
    (folder / "format").write_text("tupled data format 999\n")
    told = asyncio.run(act())
    assert "cannot start a server on" in told
    assert "999" in told
