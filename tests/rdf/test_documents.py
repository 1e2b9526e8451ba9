"""Documents as editors save them and downloads leave them, by each way that they can arrive."""

import json
from collections.abc import Callable
from pathlib import Path

import pytest
import rdflib

import tupled
from endpoint import Endpoint

NAMESPACES = 'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:e="urn:e:"'
GRAPH = "http://example.org/plans/first"
FORMATS = {"rdfxml": ("application/rdf+xml", ".rdf"), "jsonld": ("application/ld+json", ".jsonld")}

Store = Callable[[bytes, str], str]


def xml(content: str, prolog: str = "", attributes: str = "") -> str:
    return f"{prolog}<rdf:RDF {NAMESPACES} {attributes}>\n{content}\n</rdf:RDF>\n"


def named(name: str, about: str = "urn:a") -> str:
    return f'<rdf:Description rdf:about="{about}"><e:name>{name}</e:name></rdf:Description>'


def triple(name: str, about: str = "urn:a") -> str:
    return f'<{about}> <urn:e:name> "{name}" .\n'


@pytest.fixture(params=["write", "put", "form", "import"])
def store(request: pytest.FixtureRequest, endpoint: Endpoint, tmp_path: Path) -> Store:
    """Sends a document, and gives the refusal, or an empty text."""

    def send(document: bytes, format: str) -> str:
        media_type, extension = FORMATS[format]
        (file := tmp_path / f"document{extension}").write_bytes(document)
        if request.param == "write":
            return refusal("write", "graph", f"@{file}", "--format", format)
        if request.param == "import":
            return refusal("import", str(file))
        if request.param == "form":
            head = f'--cut\r\nContent-Disposition: form-data; name="file"; filename="{file.name}"\r\n\r\n'
            document, media_type = head.encode() + document + b"\r\n--cut--\r\n", "multipart/form-data; boundary=cut"
        response = endpoint.graph("PUT", GRAPH, document, media_type)
        assert response.status in (201, 400)
        return str(json.loads(response.text)["error"]["message"]) if response.status == 400 else ""

    def refusal(*words: str) -> str:
        result = endpoint.run(*words, "--graph", GRAPH)
        assert result.returncode in (0, 2)
        return str(result.stderr) if result.returncode else ""

    return send


@pytest.mark.parametrize(
    ("name", "declared", "saved"),
    [("Zoë", "ISO-8859-1", "latin-1"), ("5 €", "windows-1252", "cp1252"), ("東京", "Shift_JIS", "sjis")]
    + [("Zoë", "UTF-16", saved) for saved in ("utf-16", "utf-8")],
)
def test_xml_is_read_in_its_encoding(space: tupled.Space, store: Store, name: str, declared: str, saved: str) -> None:
    assert store(xml(named(name), f'<?xml version="1.0" encoding="{declared}"?>').encode(saved), "rdfxml") == ""
    assert space.read("graph").rdf == triple(name)


ENTITIES = "<!DOCTYPE rdf:RDF [<!ENTITY lab 'urn:lab:'> <!-- <!ENTITY lab \"no\"> --> <!ENTITY a '&room;1'>"
ENTITIES += ' <!ENTITY room "&lab;room"> <!ENTITY lab "ignored">]>'
XML_CASES = {
    "entities": (xml(named("&lab; &amp; co", "&a;"), ENTITIES), triple("urn:lab: & co", "urn:lab:room1")),
    "line ends": (xml(named("North\nwing&#13;")).replace("\n", "\r\n"), triple(r"North\nwing\r")),
    "split text": (xml(named("a<!-- note -->b<![CDATA[<c>]]> d")), triple("ab<c> d")),
    "attribute": (xml('<rdf:Description rdf:about="urn:a" e:name="North\r\nwing"/>'), triple("North wing")),
    "empty base": (xml(named("x", "#a"), attributes='xml:base=""'), triple("x", f"{GRAPH}#a")),
    "nested bases": (
        xml(named("x", "a").replace(" ", ' xml:base="in/" ') + named("y", "b"), attributes='xml:base="../out/"'),
        triple("x", "http://example.org/out/in/a") + triple("y", "http://example.org/out/b"),
    ),
    "blank first line": (xml(named("x"), '\n<?xml version="1.0"?>'), triple("x")),
}


@pytest.mark.parametrize("case", XML_CASES)
def test_xml_means_what_its_standard_says(space: tupled.Space, store: Store, case: str) -> None:
    document, expected = XML_CASES[case]
    assert store(document.encode(), "rdfxml") == ""
    assert space.read("graph").rdf == expected


def linked(**members: object) -> bytes:
    return json.dumps({"@context": {"@vocab": "urn:e:"}, "@id": "urn:a", "name": "x", **members}).encode()


REFUSED = {
    "unclosed": (xml(named("x")).removesuffix("</rdf:RDF>\n").encode(), "rdfxml", "ends too soon"),
    "two roots": (xml(named("x")).encode() * 2, "rdfxml", "line 4, column 1"),
    "undeclared encoding": (xml(named("Zoë")).encode("latin-1"), "rdfxml", "line 2 is not UTF-8"),
    "not RDF": (xml(named("x") + "\n\n  <e:A>stray</e:A>", "\n").encode(), "rdfxml", "line 5, column 8"),
    "bad id": (linked(next={"@id": "urn:room 2"}), "jsonld", "urn:room 2"),
    "bad relative id": (linked(next={"@id": "room 2"}), "jsonld", "room 2"),
    "bad type": (linked(**{"@type": "Meeting Room"}), "jsonld", "urn:e:Meeting Room"),
    "bad property": (linked(**{"floor area": 12}), "jsonld", "urn:e:floor area"),
    "bad language": (linked(title={"@value": "x", "@language": "en_GB"}), "jsonld", "en_GB"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_faulty_document_is_refused_whole_with_its_cause(space: tupled.Space, store: Store, case: str) -> None:
    document, format, cause = REFUSED[case]
    assert cause in store(document, format)
    assert space.count() == 0


@pytest.mark.parametrize(("format", "whole"), [("rdfxml", xml(named("x &amp; y"))), ("jsonld", linked().decode())])
def test_a_document_cut_anywhere_is_refused(space: tupled.Space, format: str, whole: str) -> None:
    for length in range(1, len(whole.rstrip())):
        with pytest.raises(tupled.Invalid):
            space.write("graph", whole[:length], format=format)
    assert space.count() == 0


def test_a_long_entity_used_many_times_is_refused_by_import(endpoint: Endpoint, tmp_path: Path) -> None:
    prolog = f'<!DOCTYPE r [<!ENTITY long "{"x" * 10_000}">]>'
    (file := tmp_path / "swollen.rdf").write_text(xml(named("&long;" * 1000), prolog))
    assert "entities make it" in endpoint.run("import", str(file)).stderr


def test_json_ld_keeps_blank_nodes_of_any_name_and_lowers_language_tags(space: tupled.Space) -> None:
    document = linked(next={"@id": "_:room 2"}, title={"@value": "x", "@language": "en-GB"})
    space.write("graph", document.decode(), format="jsonld")
    assert space.read("graph").rdf.count("\n") == 3
    assert '"x"@en-gb' in space.read("graph").rdf


def test_a_charset_from_http_outranks_the_declaration(space: tupled.Space, endpoint: Endpoint) -> None:
    document = xml(named("Zoë"), '<?xml version="1.0" encoding="UTF-8"?>').encode("latin-1")
    assert endpoint.graph("PUT", GRAPH, document, "application/rdf+xml; charset=iso-8859-1").status == 201
    assert space.read("graph").rdf == triple("Zoë")
    assert endpoint.graph("PUT", GRAPH, triple("x"), "text/turtle; charset=runes").status == 415


def test_a_carriage_return_survives_being_written_as_xml(space: tupled.Space, endpoint: Endpoint) -> None:
    space.write("graph", triple(r"a\r\nb"), format="ntriples")
    graph = rdflib.Graph().parse(data=space.read("graph", format="rdfxml").rdf, format="xml")
    assert [str(name) for name in graph.objects()] == ["a\r\nb"]
    assert "a&#13;\nb" in endpoint.query("SELECT ?o { ?s ?p ?o }", "application/sparql-results+xml").text


def test_an_xml_literal_keeps_its_markup(space: tupled.Space) -> None:
    markup = '<e:name rdf:parseType="Literal">a <h:b xmlns:h="urn:h" id="1">&lt;b</h:b></e:name>'
    space.write("graph", xml(f'<rdf:Description rdf:about="urn:a">{markup}</rdf:Description>'), format="rdfxml")
    assert r'"a <h:b xmlns:h=\"urn:h\" id=\"1\"' in space.read("graph").rdf
    assert ">&lt;b</h:b>" in space.read("graph").rdf
