"""What a check runs in."""

import json
import os
import resource
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from harness import Bench, Server, Tupled
from harness.servers import children

MOST_BYTES = 3 * 10**9


def workers(server: Server) -> list[int]:
    """The process ids of its RDF workers."""
    return children(server.process.pid)


def cap_memory(server: Server) -> None:
    """Past the cap its allocations fail, which ends it and spares the machine."""
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))


def _known_leader(node: Server) -> object:
    with closing(HTTPConnection("127.0.0.1", node.port, timeout=60)) as connection:
        connection.request("GET", "/v1/cluster")
        return json.load(connection.getresponse()).get("leader")


def leader_first(nodes: Sequence[Tupled]) -> list[Tupled]:
    """Waits until all the nodes of a cluster name one leader. A server alone is its own."""
    deadline = time.monotonic() + 60
    while len(nodes) > 1 and time.monotonic() < deadline:
        named = {_known_leader(node) for node in nodes}
        ordered = sorted(nodes, key=lambda node: f"127.0.0.1:{node.port}" not in named)
        if named == {f"127.0.0.1:{ordered[0].port}"}:
            return ordered
        time.sleep(0.05)
    if len(nodes) > 1:
        raise RuntimeError("the cluster chose no leader")
    return list(nodes)


@contextmanager
def servers(bench: Bench, flags: Sequence[str], durable: bool, clustered: bool) -> Iterator[list[Tupled]]:
    """One server, or a cluster of three with its leader first, under the cap on memory."""
    nodes = [Tupled(bench, *flags, durable=durable or clustered) for _ in range(3 if clustered else 1)]
    members = ",".join(f"127.0.0.1:{node.port}" for node in nodes)
    with ExitStack() as running:
        for node in nodes:
            node.command += ["--cluster", members, "--election-timeout", "3s"] * clustered
            cap_memory(running.enter_context(node))
        yield leader_first(nodes)


@contextmanager
def setting(quick: bool = False) -> Iterator[Bench]:
    """A scratch folder on a real disk, the program that TUPLED_BIN names, and as many open files as are allowed."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    programs = Path(os.environ["TUPLED_BIN"]).resolve().parent
    # Each of the server's flags is also a variable, and the checks rely on the defaults.
    for name in [name for name in os.environ if name.startswith("TUPLED_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="tupled-check-", dir="/var/tmp") as scratch:
        yield Bench(programs, Path(scratch), Path(scratch), quick=quick)
