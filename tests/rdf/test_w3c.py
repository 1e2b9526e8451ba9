"""The W3C's SPARQL 1.1 suites against a real server, over HTTP. TUPLED_W3C_SPARQL names their folder."""

import json
import os
from functools import partial
from pathlib import Path
from urllib.parse import quote

import pytest
from rdflib import RDF, RDFS, Graph

import w3c
from w3c import CNT, HT, MF, QT, UT

if not os.environ.get("TUPLED_W3C_SPARQL"):
    pytest.skip("set TUPLED_W3C_SPARQL to the sparql11 folder of the W3C's rdf-tests", allow_module_level=True)

CASES = w3c.cases(Path(os.environ["TUPLED_W3C_SPARQL"]))

MEDIA_TYPES = {".ttl": "text/turtle", ".nt": "application/n-triples", ".rdf": "application/rdf+xml"}
RESULT_FORMATS = {
    ".srx": ("xml", "application/sparql-results+xml"),
    ".srj": ("json", "application/sparql-results+json"),
    ".csv": ("csv", "text/csv"),
    ".tsv": ("tsv", "text/tab-separated-values"),
}
STATUSES = {"OK": [200], "Created": [201], "NoContent": [204], "NotFound": [404]}
STATUSES |= {f"StatusCode{hundred}xx": range(hundred * 100, hundred * 100 + 100) for hundred in (2, 3, 4)}


@pytest.mark.parametrize("name", CASES)
def test_the_standard_is_met(name, space, endpoint):
    space.write("sys.space", {"default_graph": "own"}, key="settings")
    case = CASES[name]
    RUNNERS[str(case.one(RDF.type)).split("#")[-1]](case, endpoint)


@pytest.mark.parametrize(
    "name",
    [name for name, case in CASES.items() if str(case.one(RDF.type)).endswith("#QueryEvaluationTest")],
)
def test_a_query_gives_the_same_from_across_a_link(name, spaces):
    here, there = spaces.line(2)
    here.write("sys.space", {"default_graph": "own"}, key="settings")
    query_evaluation(CASES[name], spaces.endpoint(there), partial(spaces.endpoint(here).query, scope="all"))


def based(file):
    return f"BASE <{file}> {file.text}"


def load(endpoint, iri, file):
    text = based(file) if file.path.suffix == ".ttl" else file.text
    assert endpoint.graph("POST", iri or "", text, MEDIA_TYPES[file.path.suffix]).status in (201, 204)


def dataset(node):
    """The files of an update's state, by IRI. The default graph's is empty."""
    named = {str(graph.one(RDFS.label)): graph.one(UT.graph) for graph in node.all(UT.graphData)}
    return named | ({"": node.one(UT.data)} if node.one(UT.data) else {})


def parsed(text, base=None):
    return Graph().parse(data=text, format="turtle", publicID=base)


def syntax(send, valid):
    def run(case, endpoint):
        response = getattr(endpoint, send)(based(case.one(MF.action)))
        # A sound request may still be refused, for a SERVICE or a graph that is not there.
        message = json.loads(response.text)["error"]["message"] if response.status >= 400 else ""
        malformed = response.status == 400 and (": line " in message or "blank node" in message)
        assert response.status < 500
        assert malformed != valid, response.text

    return run


def query_evaluation(case, endpoint, ask=None):
    action, result = case.one(MF.action), case.one(MF.result)
    for file in action.all(QT.data):
        load(endpoint, None, file)
    for file in action.all(QT.graphData):
        load(endpoint, str(file), file)
    query = based(action.one(QT.query))
    syntax, media_type = RESULT_FORMATS.get(result.path.suffix, RESULT_FORMATS[".srj"])
    response = (ask or endpoint.query)(query, f"{media_type}, application/n-triples")
    assert response.status == 200, response.text
    if result.path.suffix in RESULT_FORMATS:
        expected = w3c.solutions(result.text, syntax)
    elif (expected := w3c.result_set(graph := parsed(result.text, str(result)))) is None:
        assert w3c.same_graph(parsed(response.text), graph), response.text
        return
    assert response.headers.get_content_type() == media_type
    actual = w3c.solutions(response.text, syntax)
    if isinstance(expected, bool):
        assert actual is expected
        return
    assert actual[0] == expected[0]
    assert w3c.same_rows(actual[1], expected[1], w3c.is_ordered(query) and result.path.suffix in RESULT_FORMATS), (
        f"{actual[1]}\nis not\n{expected[1]}"
    )


def update_evaluation(case, endpoint):
    action, expected = case.one(MF.action), dataset(case.one(MF.result))
    for iri, file in dataset(action).items():
        load(endpoint, iri, file)
    response = endpoint.update(based(action.one(UT.request)))
    assert response.status == 204, response.text
    rows = json.loads(endpoint.query("SELECT DISTINCT ?g { GRAPH ?g { ?s ?p ?o } }").text)["results"]["bindings"]
    for iri in {"", *expected, *(row["g"]["value"] for row in rows)}:
        response = endpoint.graph("GET", iri)
        wanted = parsed(expected[iri].text, str(expected[iri])) if iri in expected else Graph()
        assert w3c.same_graph(parsed(response.text if response.status == 200 else ""), wanted), (iri, response.text)


def headers_of(message):
    return {str(header.one(HT.fieldName)): str(header.one(HT.fieldValue)) for header in message.listed(HT.headers)}


def protocol(case, endpoint):
    for iri, file in dataset(case).items():
        load(endpoint, iri, file)
    location = ""
    for request in case.one(MF.action).listed(HT.requests):
        path = str(request.one(HT.absolutePath)).replace("$LOCATION$", quote(location, safe=""))
        path = (
            path.replace("/sparql/", "/sparql", 1)
            if path.startswith("/sparql/")
            else "/graphs" + path.removeprefix("/gsp")
        )
        body = request.one(HT.body)
        body = body and str(body.one(CNT.chars)).encode(str(body.one(CNT.characterEncoding) or "utf-8"))
        response = endpoint.send(str(request.one(HT.methodName)), path, body, headers_of(request))
        location = response.headers.get("location", location)
        check_response(response, request.one(HT.resp))


def check_response(response, expected):
    statuses = [status for name in expected.all(MF.expectedStatus) for status in STATUSES[str(name).split("#")[-1]]]
    assert response.status in statuses, response.text
    for name, value in headers_of(expected).items():
        assert response.headers[name] == value
    if expected.one(MF.expectedLocation):
        assert response.headers["location"]
    if body := expected.one(HT.body):
        assert w3c.same_graph(parsed(response.text), parsed(str(body.one(CNT.chars)))), response.text
    if str(kind := expected.one(MF.expectedFormat)) == "RDF":
        assert response.headers.get_content_type() == "text/turtle"
        parsed(response.text)
    elif kind:
        assert response.headers.get_content_type() == "application/sparql-results+json"
        actual = w3c.solutions(response.text, "json")
        assert isinstance(actual, bool) == (str(kind) == "boolean")
        assert all(actual is truth.term.toPython() for truth in expected.all(MF.expectedBoolean))


def negative_syntax(case, endpoint):
    """Some manifests give updates the type that is meant for queries."""
    syntax("update" if case.one(MF.action).path.suffix == ".ru" else "query", valid=False)(case, endpoint)


RUNNERS = {
    "PositiveSyntaxTest11": syntax("query", valid=True),
    "NegativeSyntaxTest11": negative_syntax,
    "PositiveUpdateSyntaxTest11": syntax("update", valid=True),
    "NegativeUpdateSyntaxTest11": negative_syntax,
    "QueryEvaluationTest": query_evaluation,
    "CSVResultFormatTest": query_evaluation,
    "UpdateEvaluationTest": update_evaluation,
    "ProtocolTest": protocol,
    "GraphStoreProtocolTest": protocol,
}
