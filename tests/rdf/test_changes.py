"""Updates and the Graph Store: repeats, preconditions, expiry, other writers and proxies."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import tupled
from endpoint import PREFIXES, Endpoint, Response, eventually, select, write
from tupled.testing import Server

GRAPH = "/graphs?graph=urn:g"
FORM = "application/x-www-form-urlencoded"
ADD_ONE = "WITH <urn:g> DELETE { :a :n ?n } INSERT { :a :n ?m } WHERE { :a :n ?n BIND(?n + 1 AS ?m) }"


def send(endpoint: Endpoint, method: str, path: str = GRAPH, body: str = "", **headers: str) -> Response:
    given = {name.replace("_", "-"): value for name, value in headers.items()}
    media_type = "application/sparql-update" if path.startswith("/sparql") else "text/turtle"
    return endpoint.send(method, path, body and PREFIXES + body, {"content-type": media_type, **given})


def numbers(space: tupled.Space) -> object:
    return select(space, "SELECT ?n { ?s :n ?n }")


def test_an_update_sent_many_times_under_one_key_is_applied_once(space: tupled.Space, endpoint: Endpoint) -> None:
    write(space, ":a :n 0 .", graph="urn:g")
    with ThreadPoolExecutor(8) as pool:
        repeats = pool.map(lambda _: send(endpoint, "POST", "/sparql", ADD_ONE, idempotency_key="k"), range(8))
        assert {response.status for response in repeats} == {204}
    assert "different request" in send(endpoint, "POST", "/sparql", "DROP ALL", idempotency_key="k").text
    assert numbers(space) == ["1"]
    for _ in range(2):
        assert send(endpoint, "POST", "/sparql", "CREATE GRAPH <urn:new>", idempotency_key="create").status == 204


def test_a_repeat_gets_its_first_reply_from_the_graph_store_after_a_restart() -> None:
    def requests(endpoint: Endpoint) -> list[tuple[int, str | None]]:
        responses = [
            send(endpoint, "POST", "/graphs", "[] :n 1 .", idempotency_key="make"),
            send(endpoint, "POST", GRAPH, "[] :n 2 .", idempotency_key="merge"),
            send(endpoint, "PUT", "/graphs?graph=urn:brief", ":a :n 3 .", idempotency_key="put"),
            send(endpoint, "DELETE", "/graphs?graph=urn:brief", idempotency_key='"delete"'),
        ]
        return [(response.status, response.headers["location"]) for response in responses]

    with Server(durable=True) as server:
        first = requests(Endpoint(server))
        assert [status for status, _ in first] == [201, 201, 201, 204]
        server.restart()
        assert requests(Endpoint(server)) == first
        with tupled.connect(server.url) as space:
            assert numbers(space) == ["1", "2"]


@pytest.mark.parametrize("method", ["PUT", "POST", "DELETE"])
def test_a_change_is_made_only_if_its_preconditions_hold(space: tupled.Space, endpoint: Endpoint, method: str) -> None:
    assert send(endpoint, "PUT", body=":a :n 0 .", if_match="*").status == 412
    assert send(endpoint, "PUT", body=":a :n 0 .", if_none_match="*").status == 201
    stale = send(endpoint, "GET").headers["etag"]
    assert (send(endpoint, "DELETE").status, send(endpoint, "PUT", body=":a :n 1 .").status) == (204, 201)
    tag = send(endpoint, "GET", accept="application/rdf+xml").headers["etag"]
    for failing in ({"if_match": stale}, {"if_none_match": "*"}, {"if_none_match": tag}):
        assert send(endpoint, method, GRAPH, ":a :n 2 .", **failing).status == 412
    assert numbers(space) == ["1"]
    assert send(endpoint, method, body=":a :n 2 .", if_match=f"{stale}, W/{tag}").status == 204


def test_of_writers_who_saw_one_version_only_one_succeeds(endpoint: Endpoint) -> None:
    send(endpoint, "PUT", body=":a :n 0 .")
    tag = send(endpoint, "HEAD").headers["etag"]
    with ThreadPoolExecutor(8) as pool:
        statuses = pool.map(lambda n: send(endpoint, "PUT", body=f":a :n {n} .", if_match=tag).status, range(8))
        assert sorted(statuses) == [204] + [412] * 7


def test_a_graph_is_not_sent_again_while_its_text_is_the_same(endpoint: Endpoint) -> None:
    send(endpoint, "PUT", body=":a :n 0 .")
    tag = send(endpoint, "GET").headers["etag"]
    assert send(endpoint, "GET", if_none_match=tag).status == 304
    assert send(endpoint, "GET", if_none_match=tag, accept="application/ld+json").status == 200
    assert send(endpoint, "GET", GRAPH + "&mediation=true", if_none_match=tag).status == 200
    send(endpoint, "POST", body=":a :n 1 .")
    assert send(endpoint, "GET", if_none_match=tag).status == 200
    assert send(endpoint, "GET", if_match=tag).status == 412


def test_ttl_ends_a_new_graph_or_an_old_one(space: tupled.Space, endpoint: Endpoint) -> None:
    assert send(endpoint, "PUT", GRAPH + "&ttl=1h", ":a :n 0 .").status == 201
    assert space.read("graph").expires_at is not None
    assert send(endpoint, "POST", GRAPH + "&ttl=50ms", ":a :n 1 .").status == 204
    eventually(lambda: space.count() == 0)
    for slip in ("ttl=soon", "ttl=", "tll=1h"):
        assert send(endpoint, "PUT", f"{GRAPH}&{slip}", ":a :n 0 .").status == 400


@pytest.mark.parametrize("slip", ["using-graph-uri=", "using-named-graph-uri=", "default-graph-uri=urn:other"])
def test_a_slip_in_naming_graphs_never_widens_a_removal(space: tupled.Space, endpoint: Endpoint, slip: str) -> None:
    write(space, ":a :n 1 .")
    assert send(endpoint, "POST", f"/sparql?{slip}", "DELETE WHERE { ?s ?p ?o }").status == 400
    assert send(endpoint, "DELETE", "/graphs?graph=").status == 400
    assert numbers(space) == ["1"]


def test_a_form_that_is_not_utf_8_stores_nothing(space: tupled.Space, endpoint: Endpoint) -> None:
    form = "update=INSERT+DATA+{<urn:a><urn:b>'Zo%EB'}"
    assert endpoint.send("POST", "/sparql", form, {"content-type": FORM}).status == 400
    assert endpoint.send("POST", "/sparql", form, {"content-type": f"{FORM}; charset=ISO-8859-1"}).status == 415
    assert send(endpoint, "PUT", "/graphs?graph=urn:Zo%EB", ":a :n 1 .").status == 400
    assert space.count() == 0


def test_graphs_are_named_under_the_public_url() -> None:
    with Server("--public-url", "https://example.org/queue") as server, tupled.connect(server.url) as space:
        endpoint, graphs = Endpoint(server), "https://example.org/queue/v1/spaces/main/graphs/"
        send(endpoint, "PUT", "/graphs/plan", "<#room> :n 1 .")
        assert space.take("graph", graph=f"{graphs}plan").rdf.startswith(f"<{graphs}plan#room>")
        location = send(endpoint, "POST", "/graphs", ":a :n 2 .").headers["location"]
        assert location.startswith(graphs)
        assert send(endpoint, "GET", "/graphs/" + location.removeprefix(graphs)).status == 200


@contextmanager
def steadily(act: Callable[[], object]) -> Iterator[None]:
    started, over = threading.Event(), threading.Event()

    def repeat() -> None:
        while not over.is_set():
            act()
            started.set()

    with ThreadPoolExecutor(2) as pool:
        actors = [pool.submit(repeat) for _ in range(2)]
        try:
            assert started.wait(60)
            yield
        finally:
            over.set()
    for actor in actors:
        actor.result()


SLOW = "INSERT { GRAPH <urn:total> { :all :count ?c } } WHERE { SELECT (COUNT(*) AS ?c) { ?a :n ?x . ?b :n ?y } }"
MANY = f":a :n {', '.join(map(str, range(300)))} ."


def test_an_update_gets_its_turn_among_writers_of_what_it_reads(space: tupled.Space, endpoint: Endpoint) -> None:
    write(space, MANY)
    with steadily(lambda: write(space, f":b :n {threading.get_ident()}, [] .", graph="urn:busy")):
        assert send(endpoint, "POST", "/sparql", SLOW).status == 204
    assert select(space, "SELECT ?c { :all :count ?c }") == [str(302**2)]


def test_an_update_is_not_upset_by_takes_of_graphs_that_it_cannot_match(
    space: tupled.Space, endpoint: Endpoint
) -> None:
    write(space, MANY)
    write(space, ":b :other 1 .", type="busy")

    def borrow() -> None:
        if job := space.claim("busy", wait=0):
            job.release()

    with steadily(borrow):
        assert send(endpoint, "POST", "/sparql", SLOW).status == 204


def test_an_update_notices_a_new_graph_that_it_would_have_matched(space: tupled.Space, endpoint: Endpoint) -> None:
    def book(guest: int) -> int:
        insert = f"INSERT {{ GRAPH <urn:booking:{guest}> {{ :seat :n {guest} }} }}"
        return int(send(endpoint, "POST", "/sparql", insert + " WHERE { FILTER NOT EXISTS { :seat :n ?any } }").status)

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(book, range(8))) == {204}
    assert space.count() == 1
