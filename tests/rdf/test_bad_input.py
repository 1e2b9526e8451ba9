"""No document or query can crash, stall or exhaust the server, or make it fetch anything."""

import json
import os
import select as io
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import tupled
from endpoint import PREFIXES, Endpoint, eventually, select, write
from tupled.testing import Server

NUMBERS = "".join(f":s{n} :n {n} . " for n in range(300))
PRODUCT = "?a ?b ?c . ?d ?e ?f . ?g ?h ?i . ?j ?k ?l . ?m ?n ?o"
RDF_XML = '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:e="urn:e:">{}</rdf:RDF>'
LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))


@pytest.fixture(scope="module")
def strict():
    flags = ["--query-timeout", "5s", "--query-memory", "128MiB", "--max-request", "8MiB"]
    with Server(*flags) as server, tupled.connect(server.url) as space:
        write(space, NUMBERS, type="numbers")
        yield space


def workers(server):
    """The state of each child process, by its id."""
    listing = subprocess.run(["ps", "-A", "-o", "ppid=,pid=,stat="], capture_output=True, text=True, check=True)
    rows = (line.split() for line in listing.stdout.splitlines())
    return {int(pid): state for parent, pid, state in rows if int(parent) == server._process.pid and state[0] != "Z"}


def processor_time(server):
    """Changes for as long as a worker is busy."""
    times = []
    for pid in workers(server):
        with open(f"/proc/{pid}/stat") as stat:
            times.append(sum(map(int, stat.read().split()[13:15])))
    return sum(times)


@pytest.mark.parametrize(
    ("format", "text", "place"),
    [
        ("turtle", "<urn:a> <urn:b> 1 .\n<urn:a> oops 2 .", "line 2, column 9"),
        ("ntriples", '<urn:a> <urn:b> "1" .\n<urn:a> <urn:b> 2 .', "line 2, column 17"),
        ("rdfxml", RDF_XML.format("\n<e:A></e:B>"), "line 2, column"),
        ("jsonld", '{"@id":"urn:a",\n"urn:b": }', "line 2, column 10"),
    ],
)
def test_a_syntax_error_gives_its_place_and_stores_nothing(space, format, text, place):
    with pytest.raises(tupled.Invalid, match=place):
        space.write("order", text, format=format)
    assert space.count() == 0


def test_bad_sparql_gives_its_place_at_once_even_when_waiting(space, endpoint):
    with pytest.raises(tupled.Invalid, match="line 2, column"):
        space.query("SELECT *\n{ ?s ?p }", wait="1h")
    with pytest.raises(tupled.Invalid, match="where: line 1, column 8"):
        space.take("order", where="{ ?s ?p", wait="1h")
    with pytest.raises(tupled.Invalid, match="line 2, column 6: shop: is not declared"):
        space.take("order", where=PREFIXES + "\n{ :é shop:price :b } # no line end")
    with pytest.raises(tupled.Invalid, match="braces"):
        space.take("order", where="?s ?p ?o")
    with pytest.raises(tupled.Invalid, match="IRI"):
        write(space, ":a :n 1 .", graph="not an iri")
    assert "line 2, column" in endpoint.update("INSERT DATA { <urn:a> <urn:b> 1 } ;\nINSERT oops").text
    assert (space.count(), space.waiters()) == (0, [])


@pytest.mark.parametrize(
    "query",
    [
        pytest.param("ASK " + "{" * 200_000 + "}" * 200_000, id="nested braces"),
        pytest.param("ASK { FILTER(" + "!(" * 60 + "true" + ")" * 60 + " oops) }", id="nested negations"),
        pytest.param("ASK { " + " UNION ".join(["{ ?s ?p 0.5 }"] * 200_000) + " }", id="unions"),
        pytest.param(f"SELECT * {{ {PRODUCT} }}", id="cross product"),
        pytest.param(f"SELECT (COUNT(*) AS ?all) {{ {PRODUCT} }}", id="counted cross product"),
        pytest.param("SELECT * { ?a ?b ?c . ?d ?e ?f }", id="large result"),
    ],
)
def test_a_costly_query_meets_a_limit_while_takes_and_renewals_go_on(strict, query):
    strict.write("lock", {})
    with ThreadPoolExecutor() as pool, strict.claim("lock", lease="1m") as claim:
        running = pool.submit(strict.query, query)
        while not running.done():
            strict.write("job", {})
            assert strict.take("job", wait=0)
            strict.renew(claim)
            io.select([], [], [], 0.05)
    with pytest.raises((tupled.Limit, tupled.Invalid), match=r"--query-|--max-request|nests too deeply|line 1"):
        running.result()
    assert select(strict, "SELECT ?s { ?s :n 7 }") == ["s7"]


@pytest.mark.parametrize(
    ("format", "text"),
    [
        pytest.param(
            "rdfxml", f'<!DOCTYPE r [<!ENTITY e0 "ha">{LAUGHS}]>' + RDF_XML.format('<e:A e:b="&e12;"/>'), id="entities"
        ),
        pytest.param(
            "turtle",
            f"PREFIX : <urn:{'x' * 100_000}> " + ":a :b " + ", ".join(map(str, range(9999))) + " .",
            id="prefixes",
        ),
        pytest.param("turtle", "<urn:a> <urn:b> " + "[ <urn:b> " * 500_000, id="nested turtle"),
        pytest.param("jsonld", '{"urn:b":' * 200_000 + "1" + "}" * 200_000, id="nested json"),
    ],
)
def test_a_document_that_swells_or_nests_is_refused(strict, format, text):
    with pytest.raises((tupled.Limit, tupled.Invalid)):
        strict.write("order", text, format=format)
    assert strict.count("order") == 0
    assert write(strict, ":a :b :c .", type="sound").graph


def test_nothing_fetches_a_url_or_a_file(space, endpoint, tmp_path):
    (file := tmp_path / "data.nt").write_text('<urn:secret> <urn:is> "out" .\n')
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for url in (f"http://127.0.0.1:{listener.getsockname()[1]}/", file.as_uri()):
            with pytest.raises(tupled.Invalid, match="SERVICE"):
                space.query(f"SELECT * {{ SERVICE <{url}> {{ ?s ?p ?o }} }}")
            with pytest.raises(tupled.Invalid, match="@context"):
                space.write("order", json.dumps({"@context": url, "name": "x"}), format="jsonld")
            external = f'<!DOCTYPE r [<!ENTITY x SYSTEM "{url}">]>' + RDF_XML.format("<e:A><e:b>&x;</e:b></e:A>")
            with pytest.raises(tupled.Invalid):
                space.write("order", external, format="rdfxml")
            assert endpoint.update(f"LOAD <{url}>").status == 400
            assert endpoint.update(f"LOAD SILENT <{url}>").status == 204
            assert select(space, f"SELECT ?s FROM <{url}> {{ ?s ?p ?o }}") == []
        assert io.select([listener], [], [], 0)[0] == []
    assert space.count() == 0


@pytest.mark.skipif(not os.path.exists("/proc/self/stat"), reason="it watches the workers through /proc")
def test_a_huge_join_holds_up_nobody_and_stops_when_its_caller_hangs_up():
    with Server("--query-timeout", "1h") as server, tupled.connect(server.url) as space:
        write(space, "".join(f":s{n} :n {n} . " for n in range(2000)))
        assert select(space, "SELECT ?s { ?s :n 7 }") == ["s7"]
        query = (
            "SELECT (COUNT(*) AS ?all) { ?a ?b ?c FILTER NOT EXISTS { ?d ?e ?f . ?g ?h ?i FILTER(?c + ?f + ?i < 0) } }"
        )
        with socket.create_connection((server.host, server.port)) as caller:
            caller.sendall(f"*3\r\n$5\r\nQUERY\r\n$4\r\nmain\r\n${len(query)}\r\n{query}\r\n".encode())
            before = processor_time(server)
            eventually(lambda: processor_time(server) > before + 20)
            write(space, ":a :price 1 .")
            assert space.take("order", where=PREFIXES + "{ ?s :price 1 }", wait=0)
            assert [waiter["op"] for waiter in space.waiters()] == ["query"]

        def idle():
            before = processor_time(server)
            io.select([], [], [], 1)
            return processor_time(server) <= before + 1

        eventually(idle)
        assert space.waiters() == []


def test_workers_start_only_for_rdf_are_replaced_if_killed_and_end_with_the_server():
    with Server() as server, tupled.connect(server.url) as space:
        space.write("job", {"format": "png"})
        space.atomic([{"op": "take", "type": "job"}, {"op": "write", "type": "done", "data": {"format": "png"}}])
        assert workers(server) == {}
        write(space, ":a :n 1 .")
        assert Endpoint(server).column("SELECT ?n { :a :n ?n }") == ["1"]
        for pid in workers(server):
            os.kill(pid, signal.SIGKILL)
        eventually(lambda: not workers(server))
        assert select(space, "SELECT ?n { :a :n ?n }") == ["1"]
        (pid,) = workers(server)
        server.stop()
        state = ["ps", "-o", "stat=", "-p", str(pid)]
        eventually(lambda: subprocess.run(state, capture_output=True, text=True, check=False).stdout[:1] in ("", "Z"))


def test_steps_that_swell_together_are_refused(strict):
    text = f"PREFIX : <urn:{'x' * 8000}> :a :b " + ", ".join(map(str, range(300))) + " ."
    with pytest.raises(tupled.Limit, match="size of the steps"):
        strict.atomic([{"op": "write", "type": "order", "format": "turtle", "data": text}] * 100)
