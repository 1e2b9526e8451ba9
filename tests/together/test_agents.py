"""Agents over HTTP on a cluster with tokens and TLS."""

import asyncio
import http.client
import json
from contextlib import closing

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from sites import PATIENCE, eventually


def test_a_session_holds_on_every_node_and_through_a_failover(new_site):
    site = new_site("board", 3)
    token = site.token("coder", "--allow", "read,write,take")
    space = site.start().connect()
    headers = {"authorization": f"Bearer {token}"}
    session = {"content-type": "application/json", "accept": "application/json, text/event-stream", **headers}

    def post(node, method, params, **members):
        link = http.client.HTTPSConnection("127.0.0.1", node.port, context=site.trust, timeout=PATIENCE)
        with closing(link):
            link.request(
                "POST", "/mcp", json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **members}), session
            )
            response = link.getresponse()
            session.setdefault("mcp-session-id", response.headers["mcp-session-id"])
            return json.loads(response.read() or "{}").get("result")

    def use(node, number, tool, **arguments):
        result = post(node, "tools/call", {"name": tool, "arguments": arguments}, id=number)
        return None if result["isError"] else json.loads(result["content"][0]["text"])

    leader = site.leader()
    first, second = (node for node in site.nodes if node is not leader)
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    post(leader, "initialize", hello, id=0)
    numbers = iter(range(1, 10_000))
    space.write("task", {})

    taken = eventually(lambda: use(first, number := next(numbers), "take", type="task") and number)
    assert space.count("task") == 0
    post(second, "notifications/cancelled", {"requestId": taken})
    eventually(lambda: space.count("task") == 1)

    task = eventually(lambda: use(first, next(numbers), "claim", type="task", wait="30s"))
    leader.kill()
    me = eventually(lambda: use(second, next(numbers), "whoami"))
    assert (me["name"], me["claims"][0]["claim"]) == (task["holder"]["instance"], task["claim"])
    assert [entry.key for entry in space.list("agent")] == [me["name"]]

    async def finish():
        async with httpx2.AsyncClient(headers=headers, verify=site.trust, timeout=PATIENCE) as web:
            url = f"https://{first.address}/mcp?name={me['name']}"
            async with Client(streamable_http_client(url, http_client=web)) as client:
                return not (await client.call_tool("ack", {"claim": task["claim"]})).is_error

    eventually(lambda: asyncio.run(finish()))
    assert space.count("task") == 0
