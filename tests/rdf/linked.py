"""Linked spaces, and answers in a form that can be compared."""

import json
import re
import secrets
from contextlib import ExitStack

import tupled
from endpoint import Endpoint, eventually


class Spaces(ExitStack):
    """Makes spaces that no other test uses, and links them."""

    def __init__(self, server):
        super().__init__()
        self.server, self.places = server, {}

    def new(self, server=None, token=None):
        server = server or self.server
        space = self.enter_context(tupled.connect(f"{server.url}/s{secrets.token_hex(6)}", token=token))
        self.places[space.name] = Endpoint(server, space.name, token)
        return space

    def endpoint(self, space):
        return self.places[space.name]

    def link(self, space, other, **settings):
        """The link has the other space's name."""
        url = f"{self.endpoint(other).server.url}/{other.name}"
        space.write("sys.link", {"url": url, **settings}, key=other.name)

    def report(self, space):
        return json.loads(self.endpoint(space).send("GET", "/links").text)

    def until_reaching(self, space, others):
        eventually(lambda: sum(known["state"] == "reachable" for known in self.report(space)["spaces"]) == others)

    def line(self, count, ring=False):
        spaces = [self.new() for _ in range(count)]
        for space, other in zip(spaces, spaces[1:] + spaces[:ring], strict=False):
            self.link(space, other)
        for space in spaces:
            self.until_reaching(space, count - 1)
        return spaces

    def traffic(self, space):
        return sum(link[way]["bytes"] for link in self.report(space)["links"] for way in ("sent", "received"))


def answer(result):
    """Without the order of solutions, or the labels of blank nodes."""
    if "boolean" in result:
        return result["boolean"]
    if "rdf" in result:
        return sorted(re.sub(r"_:\w+", "_:", result["rdf"]).splitlines())
    rows = result["results"]["bindings"]
    plain = [{name: "_:" if term["type"] == "bnode" else term for name, term in row.items()} for row in rows]
    return sorted(json.dumps(row, sort_keys=True) for row in plain)
