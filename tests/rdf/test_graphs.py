"""A graph is an entry."""

import json

import pytest
import rdflib
from rdflib.compare import isomorphic

import tupled
from endpoint import PREFIXES, Endpoint, select, write
from tupled.testing import Server

ODD = ':a :n "+1"^^xsd:int, "01"^^xsd:integer, 1.50, "tab\\t\\"quote\\" \\U0001F600"@en-gb ; :part [ :of [] ] .'
RDFLIB_NAMES = {"turtle": "turtle", "ntriples": "nt", "rdfxml": "xml", "jsonld": "json-ld"}


def parsed(text, format="ntriples"):
    return rdflib.Graph().parse(data=text, format=RDFLIB_NAMES[format])


@pytest.mark.parametrize("format", RDFLIB_NAMES)
def test_terms_come_back_as_written_in_every_format(space, format):
    written = write(space, ODD)
    stored = space.read("order")
    assert (stored.graph, stored.data) == (written.graph, {})
    assert '"+1"^^<http://www.w3.org/2001/XMLSchema#int>' in stored.rdf
    space.write("copy", space.take("order", format=format).rdf, format=format)
    assert isomorphic(parsed(space.read("copy").rdf), parsed(stored.rdf))
    assert select(space, "SELECT ?n { :a :n ?n FILTER isNumeric(?n) }") == ["+1", "01", "1.50"]


def test_blank_nodes_of_two_graphs_never_merge(space):
    for _ in range(2):
        write(space, "_:same :n 1 .")
    space.write("order", space.read("order").rdf, format="ntriples")
    assert len(select(space, "SELECT DISTINCT ?node { ?node :n 1 }")) == 3


def test_an_iri_is_unique_like_a_key(space):
    first = write(space, ":a :n 1 .", graph="urn:g")
    assert write(space, ":a :n 2 .", graph="urn:g", on_conflict="keep").kept
    with pytest.raises(tupled.Conflict):
        write(space, ":a :n 3 .", graph="urn:g", on_conflict="error")
    with pytest.raises(tupled.Conflict):
        write(space, ":a :n 4 .", graph="urn:g", type="other")
    second = write(space, ":a :n 5 .", graph="urn:g")
    assert (second.id, second.version) == (first.id, 2)
    assert select(space, "SELECT ?n { :a :n ?n }") == ["5"]


def test_rewriting_the_same_document_keeps_its_claim(space):
    write(space, "[] :n [] .", graph="urn:g")
    with space.claim("order") as claim:
        write(space, "[] :n [] .", graph="urn:g")
        assert space.show(claim.id).state == "claimed"


def test_a_repeated_write_has_one_effect_and_one_iri_across_a_restart():
    with Server(durable=True) as server, tupled.connect(server.url) as space:
        steps = [{"op": "write", "type": "order", "data": "[] <urn:n> 2 .", "format": "turtle"}]
        first, results = write(space, "[] :n 1 .", request_id="one"), space.atomic(steps, request_id="two")
        server.restart()
        assert write(space, "[] :n 1 .", request_id="one").graph == first.graph
        assert space.atomic(steps, request_id="two")[0].graph == results[0].graph
        with pytest.raises(tupled.Invalid):
            write(space, "[] :n 3 .", request_id="one")
        assert select(space, "SELECT ?n { ?s ?p ?n }") == ["1", "2"]


def test_graphs_are_steps_of_atomic(space):
    write(space, ":a :n 1 .")
    invoice = {"op": "write", "type": "invoice", "data": "<urn:a> <urn:paid> true .", "format": "turtle"}
    with pytest.raises(tupled.Invalid, match=r"step 2: .*line 1, column"):
        space.atomic([{"op": "take", "type": "order"}, {**invoice, "data": "<urn:a> ."}])
    with pytest.raises(tupled.Invalid, match="where"):
        space.atomic([{"op": "take", "type": "order", "where": "{}"}])
    taken, written = space.atomic([{"op": "take", "type": "order", "format": "jsonld"}, invoice])
    assert json.loads(taken.rdf)[0]["@id"] == "http://example.org/a"
    assert select(space, "SELECT ?g { GRAPH ?g {} }") == [written.graph]


def test_a_query_sees_only_ready_committed_graphs(space):
    numbers = "SELECT ?n { :a :n ?n }"
    write(space, ":a :n 1 .")
    write(space, ":a :n 2 .", delay="1h")
    with space.transaction() as txn:
        txn.take("order")
        write(txn, ":a :n 3 .")
        assert select(space, numbers) == []
    assert select(space, numbers) == ["3"]
    with space.claim("order") as claim:
        assert select(space, numbers) == []
        claim.release()
    assert select(space, numbers) == ["3"]
    write(space, ":a :n 4 .", type="brief", ttl="50ms")
    space.atomic([{"op": "absent", "type": "brief"}])
    assert select(space, numbers) == ["3"]
    space.drop()
    assert select(space, numbers) == []


def test_the_default_graph_is_the_union_unless_it_is_its_own(space, endpoint):
    write(space, ":a :n 1 .")
    write(space, ":a :n 1, 2 .")
    assert endpoint.update(PREFIXES + "INSERT DATA { :a :n 3 }").status == 204
    assert select(space, "SELECT ?n { :a :n ?n }") == ["1", "2", "3"]
    assert endpoint.update(PREFIXES + "DELETE WHERE { :a :n 1 }").status == 204
    assert select(space, "SELECT ?n { :a :n ?n }") == ["2", "3"]
    space.write("sys.space", {"default_graph": "own"}, key="settings")
    assert select(space, "SELECT ?n { :a :n ?n }") == ["3"]


def test_queries_are_right_when_the_server_keeps_no_history():
    with Server("--history", "0") as server, tupled.connect(server.url) as space:
        for n in range(3):
            write(space, f":a :n {n} .")
            assert len(select(space, "SELECT ?n { :a :n ?n }")) == n + 1
        assert Endpoint(server).update("DELETE WHERE { ?s ?p 1 }").status == 204
        space.take("order", where="{ ?s ?p 0 }")
        assert select(space, "SELECT ?n { :a :n ?n }") == ["2"]


def test_a_subquery_inside_graph_is_answered_for_each_graph(space):
    for name, numbers in {"a": "1", "b": "1, 2", "c": "1, 2, 3"}.items():
        write(space, f":s :n {numbers} .", graph=f"http://example.org/{name}")
    counted = "GRAPH ?g { SELECT (COUNT(*) AS ?all) { ?s :n ?n } }"
    assert select(space, f"SELECT ?g {{ {counted} FILTER(?all > 1) }}") == ["b", "c"]
