"""Matching across vocabularies."""

import json

import pytest

import tupled
from endpoint import PREFIXES, select, write

CENTS = PREFIXES + "CONSTRUCT { ?s :price ?price } WHERE { ?s :cents ?cents BIND(?cents / 100 AS ?price) }"


@pytest.mark.parametrize(
    ("vocabulary", "stated", "derived"),
    [
        (":A rdfs:subClassOf :B . :B rdfs:subClassOf :C .", ":x a :A .", ":x a :C"),
        (":p rdfs:subPropertyOf :q . :q rdfs:subPropertyOf :r .", ":x :p 1 .", ":x :r 1"),
        (":p rdfs:domain :A . :A rdfs:subClassOf :B .", ":x :p 1 .", ":x a :B"),
        (":p rdfs:range :A .", ":x :p :y, 1 .", ":y a :A"),
        (":A owl:equivalentClass :B .", ":x a :B .", ":x a :A"),
        (":p owl:equivalentProperty :q .", ":x :q 1 .", ":x :p 1"),
        (":p owl:inverseOf :q . :p rdfs:subPropertyOf :r .", ":x :q :y .", ":y :r :x"),
        (":B rdfs:subClassOf :C . :C rdfs:subClassOf :B .", ":A rdfs:subClassOf :B .", ":A rdfs:subClassOf :C"),
    ],
)
def test_what_is_derived_lasts_as_long_as_what_it_came_from(space, vocabulary, stated, derived):
    def holds(mediation=True):
        where = f"{PREFIXES}{{ {derived} }}"
        asked = space.query(f"{PREFIXES} ASK {{ {derived} }}", mediation=mediation)["boolean"]
        assert space.count("order", where=where, mediation=mediation) == asked
        return asked

    write(space, stated)
    assert not holds()
    write(space, vocabulary, type="vocabulary")
    assert holds()
    assert not holds(mediation=False)
    space.take("order")
    assert not holds()
    write(space, stated)
    assert holds()
    space.take("vocabulary")
    assert not holds()


def test_mappings_are_added_replaced_and_removed_while_running(space):
    prices = "SELECT ?price { ?s :price ?price }"
    write(space, ":a :cents 500 .")
    space.write("sys.mapping", {"construct": CENTS}, key="cents")
    assert select(space, prices, mediation=True) == ["5"]
    space.write("sys.mapping", {"construct": CENTS.replace("100", "10")}, key="cents")
    assert select(space, prices, mediation=True) == ["50"]
    space.take("sys.mapping")
    assert select(space, prices, mediation=True) == []


def test_the_space_setting_adds_derived_triples_without_rewriting_what_is_stored(space, endpoint):
    order = write(space, ":a :pence 500 .")
    write(space, ":pence rdfs:subPropertyOf :cents . :price rdfs:domain :Offer .", type="vocabulary")
    space.write("sys.mapping", {"construct": CENTS}, key="cents")
    space.write("sys.space", {"mediation": True}, key="settings")
    assert "Offer" in space.read("order").rdf
    assert "Offer" in space.atomic([{"op": "read", "type": "order"}])[0].rdf
    assert endpoint.column("SELECT ?s { ?s a :Offer }") == ["a"]
    assert space.show(order.id, mediation=False).rdf.count("\n") == 1
    assert json.loads(endpoint.run("export", "order").stdout)["rdf"].count("\n") == 1
    assert "Offer" in space.take("order", where=PREFIXES + "{ ?s :price 5.0 FILTER(true) } UNION { ?s a :Offer }").rdf
    write(space, ":a :pence 500 .")
    space.take("sys.space")
    assert "Offer" not in space.read("order").rdf


def test_mappings_that_feed_themselves_come_to_an_end(space):
    write(space, ":a :n 1 .")
    space.write(
        "sys.mapping", {"construct": PREFIXES + "CONSTRUCT { ?s :n ?m } { ?s :n ?n BIND(?n + 1 AS ?m) }"}, key="up"
    )
    space.write("sys.mapping", {"construct": PREFIXES + "CONSTRUCT { ?s :part [] } { ?s :n 1 }"}, key="part")
    assert len(select(space, "SELECT ?n { :a :n ?n }", mediation=True)) == 9
    assert len(select(space, "SELECT ?part { :a :part ?part }", mediation=True)) == 1


def test_a_mapping_that_reads_another_graph_follows_it(space):
    convert = "CONSTRUCT { ?s :euros ?e } { ?s :pounds ?p GRAPH <urn:rates> { :pound :euros ?r } BIND(?p * ?r AS ?e) }"
    space.write("sys.mapping", {"construct": PREFIXES + convert}, key="euros")
    write(space, ":a :pounds 10 .")
    for rate in (2, 3):
        write(space, f":pound :euros {rate} .", type="rates", graph="urn:rates")
        assert select(space, "SELECT ?e { :a :euros ?e }", mediation=True) == [str(10 * rate)]


@pytest.mark.parametrize(("text", "complaint"), [("CONSTRUCT {", "line 1, column"), ("ASK {}", "CONSTRUCT")])
def test_a_bad_mapping_is_refused(space, text, complaint):
    with pytest.raises(tupled.Invalid, match=complaint):
        space.write("sys.mapping", {"construct": text}, key="bad")
    assert space.count("sys.mapping") == 0


def test_an_update_cannot_break_a_mapping(space):
    mapping = space.write("sys.mapping", {"construct": CENTS}, key="cents")
    with pytest.raises(tupled.Invalid, match="line 1"):
        space.update(mapping.id, {"construct": "junk"})
    with pytest.raises(tupled.Invalid, match=r"step 1.*line 1"):
        space.atomic([{"op": "update", "id": mapping.id, "patch": {"construct": "junk"}}])
    with space.transaction() as transaction:
        note = transaction.write("note", {})
        transaction.update(note.id, {"construct": "junk"})
        staged = transaction.write("sys.mapping", {"construct": CENTS}, key="staged")
        with pytest.raises(tupled.Invalid, match="line 1"):
            transaction.update(staged.id, {"construct": "junk"})
    assert space.count("sys.mapping", {"construct": CENTS}) == 2


def test_a_vocabulary_applies_again_once_a_transaction_gives_it_back(space):
    write(space, ":a :m 1 .")
    write(space, ":m rdfs:subPropertyOf :n .", type="vocabulary")
    txn = space.begin(lease="5m")
    txn.take("vocabulary")
    assert select(space, "SELECT ?n { :a :n ?n }", mediation=True) == []
    txn.abort()
    assert select(space, "SELECT ?n { :a :n ?n }", mediation=True) == ["1"]
