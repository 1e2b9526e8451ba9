"""Ways to connect an agent: the official SDK's client, and single HTTP requests."""

import http.client
import itertools
import json
import os
import time
from contextlib import closing

from mcp import Client, StdioServerParameters

PROGRAM = os.environ["TUPLED_BIN"]
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def eventually(probe):
    deadline = time.monotonic() + 90
    while not (value := probe()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def local(*arguments, mode="auto", **variables):
    return Client(StdioServerParameters(command=PROGRAM, args=["mcp", *map(str, arguments)], env=variables), mode=mode)


async def use(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    return json.loads(result.content[0].text)


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error, result
    return result.content[0].text


def read_result(response):
    assert response.status == 200, response.text
    result = json.loads(response.text)["result"]
    assert not result["isError"], result
    return json.loads(result["content"][0]["text"])


class Host:
    """Makes each request on a connection of its own."""

    def __init__(self, port, query="", **headers):
        self.port, self.path, self.ids = port, f"/mcp?{query}", itertools.count(1)
        self.headers = {"content-type": "application/json", "accept": "application/json, text/event-stream", **headers}

    def begin(self, message=None, verb="POST"):
        link = http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)
        body = message if message is None or isinstance(message, str) else json.dumps({"jsonrpc": "2.0", **message})
        link.request(verb, self.path, body, self.headers)
        return link

    def finish(self, link):
        with closing(link):
            response = link.getresponse()
            response.text = response.read().decode()
            return response

    def send(self, message=None, verb="POST"):
        return self.finish(self.begin(message, verb))

    def hello(self):
        return self.send({"id": next(self.ids), "method": "initialize", "params": HELLO})

    def open_session(self):
        self.headers["mcp-session-id"] = self.hello().headers["mcp-session-id"]
        return self

    def call(self, tool, number=None, **arguments):
        """The message that calls a tool."""
        params = {"name": tool, "arguments": arguments}
        return {"id": number or next(self.ids), "method": "tools/call", "params": params}

    def use(self, tool, number=None, **arguments):
        return read_result(self.send(self.call(tool, number, **arguments)))

    def cancel(self, number):
        assert self.send({"method": "notifications/cancelled", "params": {"requestId": number}}).status == 202
