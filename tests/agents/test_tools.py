"""The official MCP SDK's client, over both transports and under each way that it opens a connection."""

import asyncio
import json
from urllib.parse import urlencode

import pytest
from hosts import eventually, local, refusal, use
from mcp import Client, MCPError


@pytest.fixture
def anyio_backend():
    return "asyncio"


pytestmark = pytest.mark.anyio


@pytest.fixture(params=["stdio-auto", "stdio-legacy", "http-auto", "http-legacy"])
def connect(request, tupled_server, tupled_url, tupled_space):
    transport, mode = request.param.split("-")

    def client(name=None, **roles):
        if transport == "stdio":
            return local(
                "--as", json.dumps(roles), *(["--name", name] if name else []), mode=mode, TUPLED_URL=tupled_url
            )
        query = urlencode({"space": tupled_space.name, **roles, **({"name": name} if name else {})})
        return Client(f"http://127.0.0.1:{tupled_server.port}/mcp?{query}", mode=mode)

    return client


async def until(probe):
    return await asyncio.to_thread(eventually, probe)


async def test_an_agent_lists_the_tools_then_writes_claims_and_acks_a_task(connect, tupled_space):
    async with connect("ada") as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert {"write", "read", "take", "claim", "ack", "fail", "list"} <= tools.keys()
        assert not {"drop", "purge", "spaces"} & tools.keys()
        assert all(tool.description for tool in tools.values())

        written = await use(client, "write", type="task.review", data={"file": "main.rs"})
        task = await use(client, "claim", type="task", pattern={"file": "main.rs"}, wait="5s")
        assert (task["id"], task["data"]) == (written["id"], {"file": "main.rs"})
        assert tupled_space.show(task["id"]).state == "claimed"
        await use(client, "ack", claim=task["claim"], result="fine")
        record = await use(client, "outcome", id=task["id"])
        assert (record["result"], record["record_ttl"]) == ("fine", "7d")
        assert "5s" in await refusal(client, "claim", type="task", wait="5")
    assert tupled_space.count("task") == 0


async def test_agents_with_no_name_get_one_each_and_are_present_until_they_leave(connect, tupled_space):
    def present():
        return {entry.key: entry.data["app"] for entry in tupled_space.list("agent")}

    async with connect(app="coder") as first:
        async with connect(app="coder") as second:
            names = [(await use(client, "whoami"))["name"] for client in (first, second)]
            assert len(set(names)) == 2
            assert names[0] in first.instructions
            assert present() == dict.fromkeys(names, "coder")
        await until(lambda: list(present()) == names[:1])
    await until(lambda: not present())
    async with connect("ada", app="planner"):
        await until(lambda: present() == {"ada": "planner"})
    await until(lambda: not present())


async def test_two_agents_that_choose_one_reader_each_get_every_entry(connect, tupled_space):
    tupled_space.write("news", {"n": 1})
    async with connect() as first, connect() as second:
        for client in (first, second):
            assert (await use(client, "read", type="news", reader="me"))["data"] == {"n": 1}
            assert "no_match" in await use(client, "read", type="news", reader="me")


async def test_a_reply_reaches_only_the_inbox_of_the_agent_that_asked(connect):
    async with connect("ada") as ada, connect("bo") as bo:
        await use(ada, "write", type="question", data={})
        question = await use(bo, "claim", type="question")
        reply = {"type": "message", "data": {"text": "yes"}, "to": question["from"], "ttl": "1h"}
        await use(bo, "ack", claim=question["claim"], write=[reply])
        await use(bo, "write", type="message.notice", data={"text": "lunch"})

        answer = await use(ada, "inbox")
        assert (answer["data"], answer["from"], "expires_at" in answer) == ({"text": "yes"}, {"instance": "bo"}, True)
        for client in (ada, bo):
            assert (await use(client, "inbox"))["data"] == {"text": "lunch"}
            assert "no_match" in await use(client, "inbox")


async def test_after_a_restart_an_agent_finds_its_claims_and_its_place_in_its_inbox(connect, tupled_space):
    for n in range(2):
        tupled_space.write("task", {"n": n})
        tupled_space.write("message", {"n": n})
    async with connect("ada") as ada, connect("bo") as bo:
        task = await use(ada, "claim", type="task")
        await use(bo, "claim", type="task")
        await use(ada, "renew", claim=task["claim"], progress="half way")
        await use(ada, "inbox")
    async with connect("ada") as ada:
        [held] = (await use(ada, "whoami"))["claims"]
        assert (held["id"], held["progress"], held["attempts"]) == (task["id"], "half way", 1)
        await use(ada, "ack", claim=held["claim"])
        assert (await use(ada, "whoami"))["claims"] == []
        assert (await use(ada, "inbox"))["data"] == {"n": 1}


async def test_a_wait_that_the_host_cancels_or_times_out_loses_nothing(connect, tupled_space):
    async with connect("ada") as client:
        waiting = asyncio.create_task(use(client, "take", type="job", wait="30s"))
        await until(tupled_space.waiters)
        waiting.cancel()
        tupled_space.write("job", {"n": 0})
        with pytest.raises(asyncio.CancelledError):
            await waiting
        await until(lambda: not tupled_space.waiters() and tupled_space.count("job") == 1)

        with pytest.raises(MCPError):
            await client.call_tool("claim", {"type": "other", "wait": "30s"}, read_timeout_seconds=0.2)
        tupled_space.write("other", {})
        assert (await use(client, "claim", type="other", wait="30s"))["attempts"] == 1


@pytest.mark.parametrize(("query", "mode"), [("&stateless=true", "auto"), ("", "2026-07-28")])
async def test_a_named_agent_needs_no_session(query, mode, tupled_server, tupled_space):
    url = f"http://127.0.0.1:{tupled_server.port}/mcp?space={tupled_space.name}&name=ada{query}"
    async with Client(url, mode=mode) as client:
        assert client.protocol_version == "2026-07-28"
        waiting = asyncio.create_task(use(client, "inbox", wait="30s"))
        await until(tupled_space.waiters)
        waiting.cancel()
        await until(lambda: not tupled_space.waiters())
        await use(client, "write", type="message", data={"n": 1}, to="ada")
        assert (await use(client, "inbox"))["data"] == {"n": 1}
        assert [entry.key for entry in tupled_space.list("agent")] == ["ada"]
