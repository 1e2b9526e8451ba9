"""The official MCP SDK's client against `tupled mcp`."""

import asyncio
import json
import os

import pytest
from mcp import Client, StdioServerParameters


@pytest.fixture(params=["auto", "legacy"])
def agent(request, tupled_url):
    """Runs a coroutine function with a connected MCP client, under each way that the SDK opens a session."""
    server = StdioServerParameters(command=os.environ["TUPLED_BIN"], args=["mcp"], env={"TUPLED_URL": tupled_url})

    async def connected(act):
        async with Client(server, mode=request.param) as client:
            return await act(client)

    return lambda act: asyncio.run(connected(act))


async def use(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    return json.loads(result.content[0].text)


def test_an_agent_lists_the_tools_then_writes_claims_and_acks_a_task(agent, tupled_space):
    async def act(client):
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert {"write", "read", "take", "claim", "ack", "fail", "list"} <= tools.keys()
        assert not {"drop", "purge", "spaces"} & tools.keys()
        assert all(tool.description for tool in tools.values())

        written = await use(client, "write", type="task.review", data={"file": "main.rs"})
        task = await use(client, "claim", type="task", pattern={"file": "main.rs"}, wait="5s")
        assert (task["id"], task["data"]) == (written["id"], {"file": "main.rs"})
        assert tupled_space.show(task["id"]).state == "claimed"
        await use(client, "ack", claim=task["claim"])

    agent(act)
    assert tupled_space.count() == 0


def test_an_agent_is_told_how_to_mend_a_bad_call(agent):
    result = agent(lambda client: client.call_tool("claim", {"type": "task", "wait": "5"}))
    assert result.is_error
    assert "5s" in result.content[0].text
