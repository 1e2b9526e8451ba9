"""A building that is split across a ring of spaces gives the answers that it gives in one."""

import rdflib

from endpoint import PREFIXES
from linked import answer

BRICK = PREFIXES + "PREFIX brick: <https://brickschema.org/schema/Brick#> "

# Soda Hall's file has no ontology. This one is written for the test, in Brick's terms and a few of its own.
ONTOLOGY = """
brick:AHU rdfs:subClassOf :AirHandling . brick:VAV rdfs:subClassOf :AirHandling .
:AirHandling rdfs:subClassOf brick:Equipment .
brick:Zone_Air_Temperature_Sensor rdfs:subClassOf brick:Temperature_Sensor .
brick:Temperature_Sensor rdfs:subClassOf brick:Sensor ; owl:equivalentClass :Thermometer .
brick:Supply_Air_Flow_Sensor rdfs:subClassOf brick:Sensor .
brick:Room rdfs:subClassOf brick:Location . brick:Floor rdfs:subClassOf brick:Location .
brick:feeds owl:inverseOf brick:isFedBy ; rdfs:subPropertyOf :leadsTo .
brick:hasPart owl:inverseOf brick:isPartOf ; rdfs:subPropertyOf :leadsTo .
brick:hasPoint owl:inverseOf brick:isPointOf ; rdfs:range brick:Point ; rdfs:domain :Monitored .
"""
MAPPING = BRICK + "CONSTRUCT { ?point :reports [ :on ?thing ] } WHERE { ?thing brick:hasPoint ?point }"

STORED = [
    "SELECT * { ?s ?p ?o }",
    "SELECT ?class (COUNT(*) AS ?n) { ?s a ?class } GROUP BY ?class",
    "SELECT * { ?ahu a brick:AHU ; brick:feeds ?vav . ?vav brick:feeds ?zone . ?zone brick:hasPart ?room }",
    "SELECT * { ?ahu a brick:AHU ; (brick:feeds|brick:hasPart)+ ?reached }",
    "SELECT * { ?floor a brick:Floor ; ^brick:isPartOf/^brick:hasPart/^brick:feeds* ?source }",
    "SELECT * { ?vav a brick:VAV OPTIONAL { ?vav brick:hasPoint ?t . ?t a brick:Zone_Air_Temperature_Sensor } }",
    "SELECT * { ?s a ?class FILTER NOT EXISTS { ?s brick:feeds ?any } MINUS { ?any brick:hasPoint ?s } }",
    "SELECT * { { SELECT ?s (COUNT(*) AS ?n) { ?s brick:feeds ?o } GROUP BY ?s } ?s a ?class FILTER(?n > 1) }",
    "SELECT ?room { ?room a brick:Room ; brick:isPartOf ?floor } ORDER BY DESC(?floor) ?room LIMIT 3 OFFSET 1",
    "SELECT * { ?s a/rdfs:subClassOf* brick:Equipment }",
    "SELECT ?g ?h (COUNT(*) AS ?n) { GRAPH ?g { ?a brick:feeds ?b } GRAPH ?h { ?b a ?class } } GROUP BY ?g ?h",
    "SELECT * { GRAPH ?g {} }",
    "SELECT * { GRAPH ?g { SELECT (COUNT(*) AS ?n) { ?s a ?class } } }",
    "SELECT * FROM <urn:part:1> FROM <urn:part:2> FROM NAMED <urn:part:3> { ?s a ?c GRAPH ?g { ?s ?p ?o } }",
    "ASK { GRAPH <urn:part:2> {} FILTER NOT EXISTS { GRAPH <urn:nowhere> {} } }",
    "CONSTRUCT { ?room :servedBy ?vav } { ?vav brick:feeds/brick:hasPart ?room }",
    "DESCRIBE ?ahu { ?ahu a brick:AHU }",
]
DERIVED = [
    "SELECT * { ?thing a brick:Equipment , :Monitored }",
    "SELECT * { ?sensor a :Thermometer ; brick:isPointOf ?vav . ?vav brick:isFedBy ?ahu }",
    "SELECT * { ?ahu a brick:AHU ; :leadsTo+ ?place . ?place a brick:Location }",
    "SELECT * { ?point a brick:Point FILTER NOT EXISTS { ?point a brick:Sensor } }",
    "SELECT * { ?sensor a brick:Sensor ; :reports ?report . ?report :on ?vav . ?vav a brick:VAV }",
]


def small_building():
    lines = []
    for floor in range(3):
        lines.append(f":floor{floor} a brick:Floor . :ahu{floor} a brick:AHU .")
        for n in range(floor * 10, floor * 10 + 7):
            lines.append(f""":ahu{floor} brick:feeds :vav{n} . :vav{n} a brick:VAV ; brick:feeds :zone{n} .
                :zone{n} brick:hasPart :room{n} . :room{n} a brick:Room ; brick:isPartOf :floor{floor} .
                :room{n} :area {n}.50 ; rdfs:label "Raum \\"{n}\\" ü"@de , "a b^" .
                :vav{n} brick:hasPoint :flow{n} , :switch{n} . :flow{n} a brick:Supply_Air_Flow_Sensor .""")
            if n % 3:
                lines.append(f":vav{n} brick:hasPoint :heat{n} . :heat{n} a brick:Zone_Air_Temperature_Sensor .")
    return rdflib.Graph().parse(data=BRICK + "\n".join(lines), format="turtle")


def parts_of(building, count):
    """Triples are dealt out like cards, so that nearly every join crosses a link. A blank node's stay together."""
    parts = [[] for _ in range(count)]
    for position, line in enumerate(sorted(building.serialize(format="nt").split("\n"))):
        parts[0 if "_:" in line else position % count].append(line)
    return ["\n".join(part) for part in parts]


def compare(spaces, building):
    whole, library, ring = spaces.new(), spaces.new(), spaces.line(3, ring=True)
    spaces.link(library, ring[1])
    for n, part in enumerate(parts_of(building, 6)):
        for space in (whole, ring[n % 3]):
            space.write("building", part, format="ntriples", graph=f"urn:part:{n}")
    for space in (whole, library):
        space.write("ontology", BRICK + ONTOLOGY, format="turtle", graph="urn:ontology")
        space.write("sys.mapping", {"construct": MAPPING}, key="reports")
    askers = [*ring, library]
    for space in askers:
        spaces.until_reaching(space, 3)
    cases = [(query, False) for query in STORED] + [(query, True) for query in DERIVED + STORED[1:4]]
    for n, (query, mediation) in enumerate(cases):
        expected = answer(whole.query(BRICK + query, mediation=mediation))
        assert expected, query
        for space in (askers[n % 4], askers[(n + 1) % 4]):
            result = space.query(BRICK + query, mediation=mediation, scope="all")
            assert (answer(result), result["unreachable"]) == (expected, []), query


def test_a_small_building_in_a_ring_answers_as_in_one_space(spaces):
    compare(spaces, small_building())


def test_soda_hall_in_a_ring_answers_as_in_one_space(spaces, sample_data):
    compare(spaces, rdflib.Graph().parse(sample_data / "soda-hall.ttl"))
