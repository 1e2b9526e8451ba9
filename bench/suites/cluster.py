"""Three nodes on one machine beside three of etcd: durable writes a second, and the pause when the leader is killed."""

import json
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection, HTTPException
from typing import Any

from harness import Bench, Figures, Result, Row, Server, Tupled, free_port

from ._entries import WRITE

LONGEST_PAUSE = 60
ATTEMPT_TIME = 0.05
"""A write that a node has passed to a dead leader may hang, so it is given up and sent again."""


def _http(port: int, path: str, body: object = None, timeout: float = 10) -> Any:
    connection = HTTPConnection("127.0.0.1", port, timeout=timeout)
    try:
        connection.request("GET" if body is None else "POST", path, None if body is None else json.dumps(body))
        response = connection.getresponse()
        if response.status != 200:
            raise ConnectionError(response.read().decode())
        return json.load(response)
    except HTTPException as error:
        raise ConnectionError from error
    finally:
        connection.close()


class TupledNode(Tupled):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench, durable=True)

    def join(self, nodes: list["TupledNode"]) -> None:
        self.command += ["--cluster", ",".join(f"127.0.0.1:{node.port}" for node in nodes)]

    def probe(self) -> None:
        self.call("COUNT", "main", "job", "{}")

    def leads(self) -> bool:
        return bool(_http(self.port, "/v1/cluster")["leader"] == f"127.0.0.1:{self.port}")

    def write_once(self, timeout: float) -> None:
        _http(self.port, "/v1/spaces/main/write", {"type": "probe", "data": {}}, timeout)

    def load(self, bench: Bench, count: int) -> Figures:
        figures = bench.load(self, count, "repeat", *WRITE, connections=50)
        self.expect(count)
        return figures


class EtcdNode(Server):
    """With its default time-outs."""

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self.peer_url = f"http://127.0.0.1:{free_port()}"

    def join(self, nodes: list["EtcdNode"]) -> None:
        url, members = f"http://127.0.0.1:{self.port}", ",".join(f"n{node.port}={node.peer_url}" for node in nodes)
        self.command = ["etcd", f"--name=n{self.port}", "--data-dir=data", f"--initial-cluster={members}"]
        self.command += [f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
        self.command += [f"--listen-peer-urls={self.peer_url}", f"--initial-advertise-peer-urls={self.peer_url}"]

    def probe(self) -> None:
        self._count()

    def _count(self) -> int:
        # The keys from "job/" up to "job0", in base64.
        jobs = {"key": "am9iLw==", "range_end": "am9iMA==", "count_only": True}
        return int(_http(self.port, "/v3/kv/range", jobs).get("count", 0))

    def leads(self) -> bool:
        status = _http(self.port, "/v3/maintenance/status", {})
        return bool(status.get("leader") == status["header"]["member_id"])

    def write_once(self, timeout: float) -> None:
        _http(self.port, "/v3/kv/put", {"key": "cHJvYmU=", "value": "e30="}, timeout)

    def load(self, bench: Bench, count: int) -> Figures:
        figures = bench.load(self, count, "etcd", connections=50)
        if self._count() != count:
            raise RuntimeError(f"etcd holds {self._count()} keys, not {count}")
        return figures


Node = TupledNode | EtcdNode


@contextmanager
def _cluster(bench: Bench, kind: type[Node]) -> Iterator[list[Node]]:
    """Three running nodes, the leader first."""
    nodes: list[Any] = [kind(bench) for _ in range(3)]
    try:
        for node in nodes:
            node.join(nodes)
        # None of them serves until the others are there.
        with ThreadPoolExecutor(len(nodes)) as pool:
            list(pool.map(lambda node: node.start(), nodes))
        yield sorted(nodes, key=lambda node: not node.leads())
    finally:
        for node in nodes:
            if hasattr(node, "process"):
                node.stop()
            shutil.rmtree(node.folder)


def _writes(bench: Bench, kind: type[Node], entrance: int) -> Figures:
    count = bench.size(100_000, 500)
    with _cluster(bench, kind) as nodes:
        before = sum(node.cpu() for node in nodes)
        figures = nodes[entrance].load(bench, count)
        return {**figures, "cpu": (sum(node.cpu() for node in nodes) - before) * 1e6 / count}


def _pipelined(bench: Bench, entrance: int) -> Figures:
    count = bench.size(300_000, 8000)
    with _cluster(bench, TupledNode) as nodes:
        node, before = nodes[entrance], sum(node.cpu() for node in nodes)
        assert isinstance(node, TupledNode)
        figures = bench.load(node, count, "repeat", *WRITE, connections=50, pipeline=16)
        node.expect(count)
        return {**figures, "cpu": (sum(node.cpu() for node in nodes) - before) * 1e6 / count}


def _failover(bench: Bench, kind: type[Node]) -> Figures:
    with _cluster(bench, kind) as (leader, follower, _):
        # A node that has only just started may have its election timer set ahead.
        steady = time.monotonic() + bench.size(3, 0)
        while time.monotonic() < steady:
            follower.write_once(LONGEST_PAUSE)
        began = time.monotonic()
        leader.stop()
        while time.monotonic() - began < LONGEST_PAUSE:
            try:
                follower.write_once(ATTEMPT_TIME * bench.size(1, 20))
                return {"seconds": time.monotonic() - began}
            except OSError:
                time.sleep(0.005)
        raise RuntimeError(f"{leader.command[0]} took no write after its leader was killed")


def run(bench: Bench) -> Iterator[Result]:
    kinds = (TupledNode, EtcdNode)
    for entrance, name, goal in [(0, "the leader", 3), (1, "a follower", None)]:
        ours, theirs = (partial(_writes, bench, kind, entrance) for kind in kinds)
        yield Row(f"write at {name}, 3 nodes, 50 connections", "etcd Put", ours, theirs, at_least=goal)
    ours, theirs = (partial(_pipelined, bench, entrance) for entrance in (1, 0))
    yield Row("write through a follower, pipelined, 3 nodes", "at the leader", ours, theirs, at_least=0.7)
    ours, theirs = (partial(_failover, bench, kind) for kind in kinds)
    yield Row(
        "first write after kill -9 of the leader, default time-outs", "etcd", ours, theirs, by="seconds", at_most=1
    )
