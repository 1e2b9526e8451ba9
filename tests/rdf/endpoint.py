"""A space as a plain HTTP client and the command line see it."""

import http.client
import json
import os
import shutil
import subprocess
import time
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlencode

PREFIXES = "PREFIX : <http://example.org/> PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#> "
PREFIXES += "PREFIX owl: <http://www.w3.org/2002/07/owl#> PREFIX xsd: <http://www.w3.org/2001/XMLSchema#> "
PROGRAM = shutil.which(os.environ.get("TUPLED_BIN") or "tupled")


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str


class Endpoint:
    def __init__(self, server, space="main", token=None):
        self.server, self.space, self.token = server, space, token
        self.path = f"/v1/spaces/{space}"
        self.url = f"http://{server.host}:{server.port}{self.path}"

    def send(self, method, path, body=None, headers=None):
        headers = {**(headers or {}), **({"authorization": f"Bearer {self.token}"} if self.token else {})}
        with closing(http.client.HTTPConnection(self.server.host, self.server.port, timeout=120)) as connection:
            connection.request(method, self.path + path, body.encode() if isinstance(body, str) else body, headers)
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read().decode())

    def query(self, text, accept="*/*", **parameters):
        path = f"/sparql?{urlencode(parameters)}" if parameters else "/sparql"
        return self.send("POST", path, text, {"content-type": "application/sparql-query", "accept": accept})

    def update(self, text):
        return self.send("POST", "/sparql", text, {"content-type": "application/sparql-update"})

    def graph(self, method, iri, body=None, media_type="text/turtle"):
        target = urlencode({"graph": iri}) if iri else "default"
        return self.send(method, f"/graphs?{target}", body, {"content-type": media_type, "accept": media_type})

    def column(self, text):
        return column(json.loads(self.query(PREFIXES + text).text))

    def run(self, *words, stdin=None):
        url = f"{self.server.url}/{self.space}"
        command = [PROGRAM, words[0], "--url", url, *words[1:]]
        env = {**os.environ, **({"TUPLED_TOKEN": self.token} if self.token else {})}
        return subprocess.run(command, input=stdin, env=env, capture_output=True, text=True, timeout=120, check=False)


def add_token(file, name, *rights_and_bounds):
    command = [PROGRAM, "token", "add", name, "--file", str(file), "--allow", *rights_and_bounds]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def column(results):
    """The first variable's values, sorted and without the tests' namespace."""
    name = results["head"]["vars"][0]
    return sorted(row[name]["value"].removeprefix("http://example.org/") for row in results["results"]["bindings"])


def write(space, turtle, type="order", **options):
    return space.write(type, PREFIXES + turtle, format="turtle", **options)


def select(space, text, **options):
    return column(space.query(PREFIXES + text, **options))


def eventually(holds):
    deadline = time.monotonic() + 90
    while not holds():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
