"""Reads the W3C's SPARQL 1.1 manifests, and compares results as they define equality."""

import csv
import io
import re
from decimal import Decimal, InvalidOperation
from pathlib import Path
from urllib.parse import unquote, urlparse

from rdflib import RDF, XSD, BNode, Graph, Literal, Namespace, URIRef
from rdflib.compare import isomorphic
from rdflib.query import Result

MF = Namespace("http://www.w3.org/2001/sw/DataAccess/tests/test-manifest#")
QT = Namespace("http://www.w3.org/2001/sw/DataAccess/tests/test-query#")
UT = Namespace("http://www.w3.org/2009/sparql/tests/test-update#")
RS = Namespace("http://www.w3.org/2001/sw/DataAccess/tests/result-set#")
HT = Namespace("http://www.w3.org/2011/http#")
CNT = Namespace("http://www.w3.org/2011/content#")

MANIFESTS = [
    "manifest-sparql11-query.ttl",
    "manifest-sparql11-update.ttl",
    "manifest-sparql11-results.ttl",
    "protocol/manifest.ttl",
    "graph-store-protocol/manifest.ttl",
]
NUMBERS = {XSD.integer, XSD.decimal, XSD.float, XSD.double}


class Node:
    """A resource in a manifest."""

    def __init__(self, graph, term):
        self.graph, self.term = graph, term

    def __str__(self):
        return str(self.term)

    def all(self, predicate):
        return [Node(self.graph, term) for term in self.graph.objects(self.term, predicate)]

    def one(self, predicate):
        return next(iter(self.all(predicate)), None)

    def listed(self, predicate):
        return [Node(self.graph, item) for head in self.all(predicate) for item in self.graph.items(head.term)]

    @property
    def path(self):
        return Path(unquote(urlparse(self.term).path))

    @property
    def text(self):
        return self.path.read_bytes().decode()


def cases(folder):
    """Every test, by its folder and name."""
    found, pending = {}, [folder.resolve() / name for name in MANIFESTS]
    for path in pending:
        graph = Graph().parse(path, format="turtle", publicID=path.as_uri())
        for manifest in (Node(graph, term) for term in graph.subjects(RDF.type, MF.Manifest)):
            pending += [included.path for included in manifest.listed(MF.include)]
            found |= {f"{path.parent.name}/{str(case).split('#')[-1]}": case for case in manifest.listed(MF.entries)}
    return found


def by_value(term):
    """The expected results spell computed numbers in many ways, so those go by datatype and value."""
    if isinstance(term, Literal) and term.datatype in NUMBERS:
        try:
            return Literal(str(Decimal(str(term)).normalize()), datatype=term.datatype)
        except InvalidOperation:
            return term
    if isinstance(term, Literal) and (term.language or term.datatype == XSD.string):
        return Literal(str(term), lang=term.language and term.language.lower())
    return term


def same_graph(actual, expected):
    graphs = Graph(), Graph()
    for graph, triples in zip(graphs, (actual, expected), strict=True):
        for triple in triples:
            graph.add(tuple(map(by_value, triple)))
    return isomorphic(*graphs)


def same_rows(actual, expected, ordered):
    """Rows are equal up to the naming of blank nodes, so they are compared as graphs."""

    def triples(rows):
        for position, row in enumerate(rows):
            solution = BNode()
            yield solution, RS["index"], Literal(position if ordered else 0)
            yield from ((solution, URIRef(f"urn:variable:{name}"), term) for name, term in row.items())

    return same_graph(triples(actual), triples(expected))


def solutions(text, syntax):
    """A boolean, or the variables and the rows."""
    if syntax == "csv":
        reader = csv.DictReader(io.StringIO(text))
        rows = [
            {name: BNode(cell[2:]) if cell[:2] == "_:" else Literal(cell) for name, cell in row.items()}
            for row in reader
        ]
        return set(reader.fieldnames), rows
    if syntax == "tsv":
        names, *lines = (line.split("\t") for line in text.splitlines())
        return set(names), [
            {name: tsv_term(cell) for name, cell in zip(names, line, strict=True) if cell} for line in lines
        ]
    result = Result.parse(io.BytesIO(text.encode()), format=syntax)
    if result.type == "ASK":
        return result.askAnswer
    rows = [{str(name): term for name, term in row.items() if term is not None} for row in result.bindings]
    return set(map(str, result.vars)), rows


def tsv_term(cell):
    if cell.startswith("_:"):
        return BNode(cell[2:])
    return next(Graph().parse(data=f"<urn:s> <urn:p> {cell} .", format="turtle").objects())


def result_set(graph):
    """The same from results that are written in RDF, or None if the graph is a query's own."""
    for results in (Node(graph, term) for term in graph.subjects(RDF.type, RS.ResultSet)):
        rows = [
            {str(binding.one(RS.variable)): binding.one(RS.value).term for binding in solution.all(RS.binding)}
            for solution in results.all(RS.solution)
        ]
        return set(map(str, results.all(RS.resultVariable))), rows
    return None


def is_ordered(query):
    """Whether the outermost query has ORDER BY."""
    return bool(re.search(r"ORDER\s+BY[^{}]*$", query, re.IGNORECASE))
