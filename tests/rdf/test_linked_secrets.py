"""What the questions of a query tell the servers that they are put to."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import pytest

from endpoint import PREFIXES, add_token, select, write
from tupled.testing import Server


class Wire(socketserver.ThreadingTCPServer):
    """Stands in front of a server, and keeps all that is sent to it."""

    daemon_threads = True

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), Passing)
        self.target, self.sent = (server.host, server.port), bytearray()
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Passing(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.target) as far:
            threading.Thread(target=copy, args=(far, self.request, bytearray()), daemon=True).start()
            copy(self.request, far, self.server.sent)


def copy(source, sink, kept):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            kept += data
            sink.sendall(data)


@contextmanager
def tapping(spaces, share):
    """A space, one with which it shares these types, and what it has sent to that one."""
    here, there = spaces.new(), spaces.new()
    with Wire(spaces.server) as wire:
        url = f"tupled://127.0.0.1:{wire.server_address[1]}/{there.name}"
        here.write("sys.link", {"url": url, "share": share}, key="there")
        spaces.until_reaching(here, 1)
        yield here, there, wire.sent
        here.purge("sys.link")
        wire.shutdown()


@pytest.fixture
def tapped(spaces):
    with tapping(spaces, ["order", "ontology"]) as tapped:
        yield tapped


def test_nothing_learnt_over_a_link_without_remote_is_told_to_another_space(spaces, tmp_path):
    admin, near = add_token(tmp_path / "tokens", "admin", "admin"), add_token(tmp_path / "tokens", "near", "read")
    with Server("--auth", str(tmp_path / "tokens")) as guarded, tapping(spaces, ["*"]) as (here, there, sent):
        partner, third = spaces.new(guarded, admin), spaces.new()
        spaces.link(here, partner, token=near)
        spaces.link(here, third)
        spaces.until_reaching(here, 3)
        write(partner, ":me :wants :SECRET1 , :tea . :price rdfs:subPropertyOf :SECRET2 .")
        partner.write("sys.mapping", {"construct": PREFIXES + "CONSTRUCT { ?s :SECRET3 ?o } { ?s :n ?o }"}, key="m")
        write(third, ":price rdfs:subPropertyOf :costs .")
        write(there, ":tea :price 3 .")
        query = "SELECT ?price { :me :wants ?item . ?item :costs ?price }"
        assert select(here, query, scope="all", mediation=True) == ["3"]
        assert b"example.org/costs" in sent
        assert b"SECRET" not in sent


def test_no_value_of_an_unshared_graph_crosses_and_the_join_is_still_whole(spaces, tapped):
    here, there, sent = tapped
    third = spaces.new()
    spaces.link(here, third)
    spaces.until_reaching(here, 2)
    write(here, ":me :wants :SECRET1 , :SECRET2 , :SECRET3 .", type="private")
    write(third, ':me :wants :SECRET4 . :SECRET4 :name "x" .', type="private")
    # More than the first page of answers holds.
    prices = "".join(f":item{n} :price {n + 10} ." for n in range(5000))
    write(there, prices + ":SECRET1 :price 1 . :SECRET4 :price 4 .")
    query = "SELECT ?price { :me :wants ?item OPTIONAL { ?item :price ?p } BIND(COALESCE(?p, 0) AS ?price) }"
    assert select(here, query, scope="all") == ["0", "0", "1", "4"]
    assert b"example.org/price" in sent
    for hidden in (b"SECRET2", b"SECRET3"):
        assert hidden not in sent
    write(third, ":you :wants :SECRET5 .", type="private")
    assert select(here, "SELECT ?p { :you :wants ?item . ?item :price ?p }", scope="all") == []
    assert here.count("private", where=PREFIXES + "{ ?a :wants ?b GRAPH ?g { ?b :price 1 } }", scope="all") == 1
    assert b"SECRET5" not in sent
    assert b"SECRET2" not in sent


def test_a_query_over_shared_graphs_stays_selective_across_a_narrow_link(spaces, tapped):
    here, there, _ = tapped
    write(here, ":me :wants :item7 .")
    write(there, "".join(f':item{n} :maker :m{n} . :m{n} :name "{n}" .' for n in range(5000)))
    before = spaces.traffic(here)
    assert select(here, "SELECT ?n { :me :wants ?item . ?item :maker ?m . ?m :name ?n }", scope="all") == ["7"]
    assert select(here, 'SELECT ?item { ?m :name "9" . ?item :maker ?m }', scope="all") == ["item9"]
    assert spaces.traffic(here) - before < 20_000


def test_no_mapping_or_unshared_vocabulary_crosses_and_a_shared_one_applies(spaces, tapped):
    here, there, sent = tapped
    third = spaces.new()
    spaces.link(here, third)
    spaces.until_reaching(here, 2)
    here.write("sys.mapping", {"construct": PREFIXES + "CONSTRUCT { ?s :SECRET1 ?o } { ?s :n ?o }"}, key="m")
    write(here, ":n rdfs:subPropertyOf :SECRET2 .", type="private")
    write(third, ":n rdfs:subPropertyOf :SECRET3 .", type="private")
    write(third, ":n rdfs:subPropertyOf :open .", type="ontology")
    write(there, ":a :n 1 .")
    write(third, ":b :n 2 .")
    properties = "SELECT ?p {{ {} ?p ?o }}".format
    assert select(here, properties(":a"), scope="all", mediation=True) == ["n", "open"]
    everything = ["SECRET1", "SECRET2", "SECRET3", "n", "open"]
    assert select(here, properties(":b"), scope="all", mediation=True) == everything
    # Nor can a caller on the other side draw them out.
    where = PREFIXES + "{ ?s ?p ?o GRAPH ?g { :a :n ?any } }"
    assert there.count("order", where=where, scope="all", mediation=True) == 2
    assert b"SECRET" not in sent
