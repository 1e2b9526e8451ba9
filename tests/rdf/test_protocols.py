"""Updates, content negotiation, access control, and existing tools."""

import asyncio
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import rdflib
from mcp import Client, StdioServerParameters
from rdflib.plugins.stores.sparqlstore import SPARQLStore, SPARQLUpdateStore

import tupled
from endpoint import PREFIXES, PROGRAM, Endpoint, select, write
from tupled.testing import Server

BRICK = "PREFIX brick: <https://brickschema.org/schema/Brick#> "
BUILDING_QUERIES = [
    "SELECT ?s ?p ?o { ?s ?p ?o FILTER(!isBlank(?s) && !isBlank(?o)) }",
    "SELECT ?class (COUNT(*) AS ?n) { ?s a ?class } GROUP BY ?class",
    "SELECT ?vav ?room { ?vav a brick:VAV ; brick:feeds/brick:hasPart ?room }",
    "SELECT DISTINCT ?ahu ?fed { ?ahu a brick:AHU ; brick:feeds+ ?fed }",
    "SELECT ?vav ?point { ?vav a brick:VAV OPTIONAL { ?vav brick:hasPoint ?point . ?point a brick:Reheat_Command } }",
    "SELECT ?s { ?s a ?class FILTER(REGEX(STR(?class), 'Sensor$')) FILTER NOT EXISTS { ?s brick:feeds ?any } }",
]


def test_rdflib_gets_the_same_answers_from_tupled_as_from_the_file(endpoint, sample_data):
    file = sample_data / "soda-hall.ttl"
    assert endpoint.run("import", str(file)).returncode == 0
    local, remote = (
        rdflib.Graph().parse(file),
        rdflib.Dataset(SPARQLStore(f"{endpoint.url}/sparql"), default_union=True),
    )
    assert len(remote) == len(local)
    for query in BUILDING_QUERIES:
        expected = sorted(map(repr, map(tuple, local.query(BRICK + query))))
        assert expected, query
        assert sorted(map(repr, map(tuple, remote.query(BRICK + query)))) == expected, query


def test_rdflib_changes_a_graph_through_its_update_store(space, endpoint):
    store = SPARQLUpdateStore(f"{endpoint.url}/sparql", f"{endpoint.url}/sparql")
    graph, (a, n) = rdflib.Graph(store, rdflib.URIRef("urn:g")), map(rdflib.URIRef, ("urn:a", "urn:n"))
    for number in range(3):
        graph.add((a, n, rdflib.Literal(number)))
    graph.remove((None, None, rdflib.Literal(1)))
    assert sorted(map(int, graph.objects(a, n))) == [0, 2]
    assert space.take("=graph", graph="urn:g").rdf.count("\n") == 2


def test_concurrent_updates_are_serializable(space, endpoint):
    write(space, ":counter :n 0 .", graph="urn:g", key="counter", ttl="1h", priority=3)
    add = "WITH <urn:g> DELETE { :counter :n ?n } INSERT { :counter :n ?m } WHERE { :counter :n ?n BIND(?n + 1 AS ?m) }"
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: endpoint.update(PREFIXES + add).status, range(80))) == {204}
    assert select(space, "SELECT ?n { :counter :n ?n }") == ["80"]
    entry = space.read("order", key="counter")
    assert (entry.version, entry.priority, entry.expires_at is None) == (81, 3, False)


def test_an_update_that_fails_midway_changes_nothing(space, endpoint):
    write(space, ":a :n 1 .", graph="urn:g")
    failing = "INSERT DATA { GRAPH <urn:h> { :a :n 2 } } ; DELETE WHERE { GRAPH ?g { ?s :n 1 } } ;"
    failing += " COPY <urn:h> TO <urn:i> ; DROP GRAPH <urn:absent>"
    assert endpoint.update(PREFIXES + failing).status == 404
    assert select(space, "SELECT ?g { GRAPH ?g { :a :n ?n } }") == ["urn:g"]
    with space.claim("order"):
        assert endpoint.update(PREFIXES + "INSERT DATA { GRAPH <urn:g> { :a :n 2 } }").status == 409
        assert endpoint.graph("PUT", "urn:g", "").status == 409
        assert endpoint.graph("GET", "urn:g").status == 404


@pytest.mark.parametrize(
    ("query", "accept", "media_type"),
    [
        ("ASK {}", "text/html, application/sparql-results+xml;q=0.9, */*;q=0.1", "application/sparql-results+xml"),
        ("SELECT * {}", "text/*", "text/csv"),
        ("SELECT * {}", "application/sparql-results+json;q=0, */*", "application/sparql-results+xml"),
        ("DESCRIBE <urn:a>", "application/ld+json, text/turtle;q=0.5", "application/ld+json"),
        ("ASK {}", "image/png", None),
    ],
)
def test_the_result_has_the_best_acceptable_type(endpoint, query, accept, media_type):
    response = endpoint.query(query, accept)
    assert response.status == (200 if media_type else 406)
    assert response.headers.get_content_type() == (media_type or "application/json")


def test_a_token_sees_and_changes_only_its_own_graphs(tmp_path):
    def token(name, *bounds):
        command = [PROGRAM, "token", "add", name, "--file", str(tmp_path / "tokens"), "--allow", *bounds]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    admin, reader = token("admin", "admin"), token("reader", "read", "--type", "order")
    shop, drop_box = token("shop", "read,write", "--graph", "urn:shop:"), token("drop-box", "write")
    with (
        Server("--auth", str(tmp_path / "tokens")) as server,
        tupled.connect(server.url, token=admin) as everything,
        tupled.connect(server.url, token=shop) as by_prefix,
        tupled.connect(server.url, token=reader) as by_type,
    ):
        write(everything, ":a :n 1 . :n rdfs:subPropertyOf :secret .", type="books", graph="urn:bank:1")
        assert write(by_prefix, ":a :n 2 .").graph.startswith("urn:shop:")
        peek = PREFIXES + "{ GRAPH ?g { :a :n 1 } }"
        assert everything.count("order", where=peek) == 1
        assert select(everything, "SELECT ?n { :a :secret ?n }", mediation=True) == ["1", "2"]
        for bound in (by_prefix, by_type):
            assert select(bound, "SELECT ?n { :a :n ?n }") == ["2"]
            assert select(bound, "SELECT ?n FROM <urn:bank:1> { :a :n ?n }") == []
            assert len(select(bound, "SELECT ?g { GRAPH ?g {} }")) == 1
            assert bound.count("order", where=peek) == 0
            assert select(bound, "SELECT ?n { :a :secret ?n }", mediation=True) == []
            assert "secret" not in bound.read("order", mediation=True).rdf
        refused = [
            Endpoint(server, token=shop).graph("GET", "urn:bank:1"),
            Endpoint(server, token=shop).graph("PUT", "urn:bank:2", ""),
            Endpoint(server, token=shop).update("INSERT DATA { GRAPH <urn:bank:1> { <urn:a> <urn:b> 1 } }"),
            Endpoint(server, token=shop).update("DROP ALL"),
            Endpoint(server, token=reader).update("CLEAR ALL"),
            Endpoint(server, token=drop_box).query("ASK { ?s ?p ?o }"),
            Endpoint(server, token=drop_box).update("COPY <urn:bank:1> TO <urn:mine>"),
        ]
        assert [response.status for response in refused] == [403] * len(refused)
        assert Endpoint(server, token=reader).graph("GET", "urn:bank:1").status == 404
        assert Endpoint(server).query("ASK {}").status == 401
        assert everything.count() == 2


def test_the_command_line_imports_exports_queries_and_works_on_graphs(space, endpoint, tmp_path):
    (bad := tmp_path / "bad.trig").write_text(PREFIXES + ":g { :a :n 1 }\n:h { :a oops }")
    refused = endpoint.run("import", str(bad))
    assert (refused.returncode, space.count()) == (2, 0)
    assert "line 2, column" in refused.stderr
    (file := tmp_path / "shop.trig").write_text(PREFIXES + ":a :n 0 . :g { :a :n 1 } :h { [] :n 2 } :g { :a :n 3 }")
    assert json.loads(endpoint.run("import", str(file), "--type", "order", "--graph", "urn:rest").stdout) == {
        "count": 3
    }
    exported = endpoint.run("export").stdout
    space.drop()
    assert json.loads(endpoint.run("query", "ASK { ?s ?p ?o }").stdout)["boolean"] is False
    assert endpoint.run("query", "ASK { ?s ?p ?o }", "--wait", "50ms").returncode == 1
    assert endpoint.run("import", "-", stdin=exported).returncode == 0
    assert select(space, "SELECT ?g { GRAPH ?g { ?s :n ?n } }") == ["g", "g", "h", "urn:rest"]
    assert (
        endpoint.run("work", "order", "--until-empty", "--result", "done", "--", "grep", "-c", "example").returncode
        == 0
    )
    assert sorted(entry.data["output"] for entry in space.read("done", limit=9)) == [1, 1, 2]


def test_an_agent_queries_through_mcp(space, tupled_url):
    async def ask(*queries):
        server = StdioServerParameters(command=PROGRAM, args=["mcp"], env={"TUPLED_URL": tupled_url})
        async with Client(server) as client:
            return [
                json.loads((await client.call_tool("query", {"sparql": query})).content[0].text) for query in queries
            ]

    write(space, "".join(f":a :n {n} . " for n in range(1000)))
    short, long = asyncio.run(ask("ASK { ?s ?p 7 }", "SELECT * { ?s ?p ?o }"))
    assert short["boolean"]
    assert "LIMIT" in long["hint"]


@pytest.mark.parametrize(
    ("update", "status", "left"),
    [
        ("COPY <urn:typo> TO <urn:g>", 404, ["1"]),
        ("COPY SILENT <urn:typo> TO <urn:g>", 204, ["1"]),
        ("move # quietly\n silent :typo to <urn:g> ; INSERT DATA { :a :n 2 }", 204, ["1", "2"]),
        ("COPY SILENT <urn:typo> TO <urn:g> ; COPY <urn:typo> TO <urn:g>", 404, ["1"]),
        ("INSERT DATA { :copy <urn:#move> '''it's; COPY x''' } ; COPY SILENT <urn:typo> TO <urn:g>", 204, ["1"]),
        ("DROP SILENT GRAPH <urn:g> ; ADD <urn:typo> TO <urn:g>", 204, []),
        (f"CREATE GRAPH <urn:{'x' * 5000}>", 400, ["1"]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_copy_from_a_missing_graph_spares_its_destination(space, endpoint, update, status, left):
    write(space, ":a :n 1 .", graph="urn:g")
    assert endpoint.update(PREFIXES + update).status == status
    assert select(space, "SELECT ?n { :a :n ?n }") == left


def test_updates_that_read_each_others_graphs_never_both_go_ahead(space, endpoint):
    def elect(own, other):
        unless = f"FILTER NOT EXISTS {{ GRAPH <urn:{other}> {{ ?s :leads true }} }}"
        return endpoint.update(f"{PREFIXES} INSERT {{ GRAPH <urn:{own}> {{ :me :leads true }} }} WHERE {{ {unless} }}")

    with ThreadPoolExecutor(2) as pool:
        for _ in range(30):
            assert {response.status for response in pool.map(elect, "ab", "ba")} == {204}
            assert space.purge("graph") == 1
