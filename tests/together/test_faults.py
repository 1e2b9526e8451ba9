"""Faults that only a whole server, seen from outside, can show."""

import json
import re
import resource
import socket
import subprocess
import time
from contextlib import ExitStack

import pytest
from sites import ENVIRONMENT, PROGRAM, eventually

import tupled
from tupled.testing import Server

NUMBERS = ["9007199254740992", "9007199254740993", "18446744073709551615", "1.0", "-0.0", "1e400"]


class Wire:
    """A RESP connection that sends bytes as they are."""

    def __init__(self, server):
        self.socket = socket.create_connection((server.host, server.port), timeout=90)
        self.replies = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.replies.close()
        self.socket.close()

    def send(self, *words):
        words = [word if isinstance(word, bytes) else word.encode() for word in words]
        self.socket.sendall(b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words))

    def receive(self):
        line = self.replies.readline()
        if line == b"$-1\r\n":
            return None
        return (self.replies.read(int(line[1:]) + 2) if line.startswith(b"$") else line)[:-2].decode()

    def ask(self, *words):
        self.send(*words)
        return self.receive()


def test_data_that_is_not_unicode_is_refused(tupled_server, tupled_space):
    space = tupled_space.name
    with Wire(tupled_server) as wire:
        for data in b'["\xff"]', b'{"\xc3":1}', b'["\xed\xa0\x80"]', rb'["\ud800"]', b'["\0"]':
            assert wire.ask("WRITE", space, "job", data).startswith("-INVALID "), data
    assert tupled_space.count() == 0


def test_a_failure_is_reported_whatever_its_bytes(tupled_server, tupled_space):
    space = tupled_space.name
    with Wire(tupled_server) as wire:
        for error in b"a\xffb", b"a\xed\xa0\x80b", b"a\0b", "a🌍b".encode():
            written = tupled_space.write("job", {})
            claim = tupled_space.claim("job").claim
            assert wire.ask("FAIL", space, claim, "error", error, "retry", "false") == '{"state":"dead"}'
            assert tupled_space.show(written.id).error == error.decode(errors="replace")


def test_the_command_line_keeps_awkward_values_apart_across_a_restart():
    values = [*NUMBERS, "[]", "{}"]
    with Server(durable=True) as server:

        def command(*words):
            words = [PROGRAM, *words, "--url", server.url]
            return subprocess.run(words, env=ENVIRONMENT, capture_output=True, text=True, check=True).stdout

        for value in values:
            command("write", "value", f"v={value}")
        server.restart()
        for value in values:
            # An equality goes through an index, and its double negation scans.
            for test in f'{{"$eq":{value}}}', f'{{"$not":{{"$ne":{value}}}}}':
                assert re.findall(r'"data":\{"v":(.*?)\},"state"', command("list", "value", f"v={test}")) == [value]


def test_idle_waiters_do_not_slow_a_write_or_a_take():
    crowd, most_files = 10_000, resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (crowd + 1000, most_files))
    except ValueError:
        pytest.skip(f"a process may open only {most_files} files")

    def cost(space):
        start = time.perf_counter()
        for _ in range(100):
            wire.send("WRITE", space, "job", '{"n":-1}')
            wire.send("TAKE", space, "job", '{"n":-1}')
        assert all('"id"' in wire.receive() for _ in range(200))
        return time.perf_counter() - start

    with Server() as server, Wire(server) as wire, ExitStack() as waiters:
        for n in range(crowd):
            waiters.enter_context(Wire(server)).send("TAKE", "crowded", "job", f'{{"n":{n}}}', "wait", "forever")
        eventually(lambda: json.loads(wire.ask("STATS", "crowded"))["waiters"] == crowd)
        # The best of many turns is safe from a busy machine.
        empty, crowded = map(min, zip(*((cost("empty"), cost("crowded")) for _ in range(20)), strict=True))
    assert crowded < 5 * empty


def test_a_ttl_ends_on_time_through_restarts_and_a_lease_outlasts_a_longer_stop():
    with Server(durable=True) as server, tupled.connect(server.url) as space:
        space.write("fuse", {}, ttl="2s")
        written = time.time()
        space.write("job", {})
        restarts = 0
        while restarts < 3 or time.time() < written + 2.1:
            server.restart()
            restarts += 1
        assert space.read("fuse", wait=0) is None

        with Wire(server) as wire:
            claim = json.loads(wire.ask("CLAIM", "main", "job", "{}", "lease", "3s"))["claim"]
        server.stop()
        stopped = time.time()
        eventually(lambda: time.time() > stopped + 3.1)
        server.start()
        assert space.claim("job", wait=0) is None
        assert space.renew(claim)


def test_a_server_that_is_short_of_disk_refuses_writes_and_can_be_drained(new_site):
    site = new_site("full").start()
    space, (node,) = site.connect(), site.nodes
    for n in range(4):
        space.write("job", [n])
    node.kill()
    site.flags += ["--min-free-disk", "1000000TiB"]
    site.start()

    status, body = node.post("write", type="job", data=[4])
    assert (status, body["error"]["code"]) == (507, "LIMIT")
    assert "--min-free-disk" in body["error"]["message"]
    space.take("job")
    space.claim("job").ack()
    space.atomic([{"op": "take", "type": "job"}, {"op": "write", "type": "done", "data": [2]}])
    assert [(entry.type, entry.data) for entry in space.list("*")] == [("job", [3]), ("done", [2])]
