"""Graphs in backups, in a cluster and across links."""

import socket
import subprocess
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import tupled
from endpoint import PREFIXES, PROGRAM, Endpoint, eventually, select, write
from tupled.testing import Server

NUMBERS = "SELECT ?n { ?s :n ?n }"


def test_a_restored_backup_has_its_graphs_and_mediation(tmp_path):
    backup, data = str(tmp_path / "backup"), str(tmp_path / "data")
    with Server(durable=True) as server, tupled.connect(server.url) as space:
        write(space, ":a :m 1 . :m rdfs:subPropertyOf :n .")
        space.write("sys.space", {"mediation": True}, key="settings")
        subprocess.run([PROGRAM, "backup", backup, "--url", server.url], check=True, capture_output=True)
    subprocess.run([PROGRAM, "restore", backup, "--data", data], check=True, capture_output=True)
    with ExitStack() as stack:
        (node,) = start(stack, free_ports(1), lambda _: ["--data", data])
        space = stack.enter_context(tupled.connect(node.url))
        assert space.read("order").rdf.count("\n") == 3
        assert select(space, NUMBERS) == ["1"]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def start(stack, ports, flags):
    nodes = []
    for port in ports:
        command = [PROGRAM, "serve", "--listen", f"127.0.0.1:{port}", *flags(port)]
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        stack.callback(process.kill)
        nodes.append(SimpleNamespace(host="127.0.0.1", port=port, url=f"tupled://127.0.0.1:{port}", process=process))
    for node in nodes:
        eventually(lambda node=node: answers(node))
    return nodes


def answers(node):
    with suppress(OSError):
        return Endpoint(node).query("ASK {}").status == 200
    return False


def test_any_node_of_a_cluster_serves_graphs_whichever_node_is_lost(tmp_path):
    ports = free_ports(3)
    members = ",".join(f"127.0.0.1:{port}" for port in ports)

    def flags(port):
        return ["--data", str(tmp_path / str(port)), "--cluster", members]

    def sees(node, expected):
        response = Endpoint(node).query(PREFIXES + NUMBERS + " ORDER BY ?n", "text/csv")
        assert response.status != 200 or response.text.split()[1:] == expected
        return response.status == 200

    with ExitStack() as stack:
        nodes = start(stack, ports, flags)
        space = stack.enter_context(tupled.connect(f"tupled://{members}"))
        for n, node in enumerate(nodes):
            eventually(
                lambda n=n, node=node: Endpoint(node).graph("PUT", f"urn:{n}", f"{PREFIXES} :a :n {n} .").status < 300
            )
        for n, lost in enumerate(nodes):
            lost.process.kill()
            lost.process.wait()
            assert space.take("graph", where=f"{PREFIXES}{{ :a :n {n} }}").graph == f"urn:{n}"
            left = [str(kept) for kept in range(n + 1, 3)]
            for node in (node for node in nodes if node is not lost):
                eventually(lambda node=node, left=left: sees(node, left))
            start(stack, [lost.port], flags)


def test_graphs_are_found_moved_and_mirrored_across_a_link():
    with (
        Server() as near,
        Server() as far,
        tupled.connect(near.url) as here,
        tupled.connect(f"{near.url}/copy") as copy,
        tupled.connect(far.url) as there,
    ):
        for n in (1, 2):
            write(there, f"[] :n {n} .", graph=f"urn:{n}")
        here.write("sys.link", {"url": far.url, "mirror": {"into": "copy", "type": "order"}}, key="far")
        eventually(lambda: select(copy, NUMBERS) == ["1", "2"])
        assert Endpoint(near, "copy").update("DROP ALL").status == 403
        assert here.take("order", where=PREFIXES + "{ ?s :n 2 }", scope="all", wait="1m").graph == "urn:2"
        # The giver shows it until it hears that it has arrived.
        eventually(lambda: select(there, NUMBERS) == ["1"])
        eventually(lambda: select(copy, NUMBERS) == ["1"])
