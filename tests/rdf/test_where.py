"""`where` templates, and the query that waits."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

import tupled
from endpoint import PREFIXES, add_token, eventually, select, write
from tupled.testing import Server


def over(price):
    return f"{PREFIXES}{{ ?order :price ?price FILTER(?price > {price}) }}"


@pytest.fixture
def waiting(space):
    """Starts a call, and returns its future once the server holds it."""
    with ThreadPoolExecutor() as pool:

        def start(call, *arguments, **options):
            future = pool.submit(call, *arguments, **{"wait": "2m", **options})
            eventually(lambda: future.done() or space.waiters())
            return future

        yield start


def test_sixteen_takers_with_overlapping_templates_get_each_of_1000_graphs_once(space, tupled_url):
    def orders(numbers):
        step = {"op": "write", "type": "order", "format": "turtle"}
        return [{**step, "graph": f"urn:order:{n}", "data": f"{PREFIXES} [] :shelf {n % 16} ."} for n in numbers]

    def take_all(taker):
        shelves = [(taker + offset) % 16 for offset in range(4)]
        where = f"{PREFIXES}{{ ?order :shelf ?shelf FILTER(?shelf IN ({', '.join(map(str, shelves))})) }}"
        taken = []
        with tupled.connect(tupled_url) as own:
            while True:
                finished = own.count("finished") > 0
                if entry := own.take("order", where=where, wait="0" if finished else "200ms"):
                    taken.append(int(entry.graph.removeprefix("urn:order:")))
                    assert taken[-1] % 16 in shelves
                elif finished:
                    return taken

    space.atomic(orders(range(500)))
    with ThreadPoolExecutor(16) as pool:
        takers = [pool.submit(take_all, taker) for taker in range(16)]
        try:
            for first in range(500, 1000, 10):
                space.atomic(orders(range(first, first + 10)))
        finally:
            space.write("finished", {})
        assert sorted(n for taker in takers for n in taker.result()) == list(range(1000))


def test_the_index_agrees_with_a_scan_as_graphs_come_change_and_go(space):
    chance, model = random.Random(9), {}
    conditions = {
        "{ ?s :n 1 }": lambda numbers: 1 in numbers,
        "{ ?s :n 1, 2 }": lambda numbers: {1, 2} <= numbers,
        "{ { ?s :n 0 } UNION { ?s :n 3 } }": lambda numbers: bool({0, 3} & numbers),
        "{ ?s :n ?n FILTER(?n > 2) MINUS { ?s :n 0 } }": lambda numbers: bool({3, 4} & numbers) and 0 not in numbers,
        "{ FILTER NOT EXISTS { ?s :n 4 } }": lambda numbers: 4 not in numbers,
        "{ { SELECT (COUNT(*) AS ?all) { ?s :n ?n } } FILTER(?all < 2) }": lambda numbers: len(numbers) < 2,
        "{ ?s :n+ 2 OPTIONAL { ?s :absent 9 } }": lambda numbers: 2 in numbers,
    }
    for _ in range(200):
        iri, numbers = f"urn:g:{chance.randrange(30)}", set(chance.sample(range(5), chance.randrange(4)))
        write(space, "".join(f":a :n {n} . " for n in numbers), graph=iri)
        model[iri] = numbers
        where, holds = chance.choice(list(conditions.items()))
        expected = [iri for iri, numbers in model.items() if holds(numbers)]
        assert space.count("order", where=PREFIXES + where) == len(expected), where
        if chance.random() < 0.3 and expected:
            assert space.take("order", where=PREFIXES + where, wait=0).graph == expected[0], where
            del model[expected[0]]


def test_the_rest_of_the_template_and_the_order_of_delivery_still_hold(space):
    step = {"op": "write", "type": "quote", "format": "turtle", "data": f"{PREFIXES} :a :price 200 ."}
    space.atomic([step] * 100)
    space.write("order", {})
    old, new = (write(space, ":a :price 200 .") for _ in range(2))
    urgent = write(space, ":a :price 300 .", priority=1)
    assert space.read("order", where=over(100), order="newest").id == urgent.id
    assert [entry.id for entry in space.read("order", where=over(100), limit=9)] == [urgent.id, old.id, new.id]
    assert [space.take("order", where=over(100)).id for _ in range(3)] == [urgent.id, old.id, new.id]
    assert space.take("order", where=over(100), wait=0) is None
    assert space.purge("quote", where=over(100)) == 100


def test_a_take_waits_for_a_graph_that_satisfies_it(space, waiting):
    taking = waiting(space.take, "order", where=over(100))
    write(space, ":a :price 5 .")
    dear = write(space, ":b :price 500 .")
    assert taking.result().id == dear.id
    assert space.take("order", where=over(100), wait="100ms") is None
    assert space.count("order") == 1


def test_graph_reaches_other_graphs_and_a_change_to_those_wakes_the_wait(space, waiting):
    order = write(space, ":order :item :lamp .")
    write(space, ":lamp :price 5 .", type="catalogue", graph="urn:catalogue")
    where = PREFIXES + "{ ?order :item ?item GRAPH <urn:catalogue> { ?item :price ?price } FILTER(?price > 100) }"
    assert space.take("order", where=where, wait=0) is None
    taking = waiting(space.take, "order", where=where)
    write(space, ":lamp :price 500 .", type="catalogue", graph="urn:catalogue")
    assert taking.result().id == order.id


def test_a_graph_that_a_transaction_gives_back_reaches_those_who_wait(space, waiting):
    order = write(space, ":a :price 500 .")
    txn = space.begin(lease="5m")
    assert txn.take("order", where=over(100)).id == order.id
    reading = waiting(space.read, "order", where=over(100))
    asking = waiting(space.query, "ASK { ?s ?p 500 }")
    eventually(lambda: len(space.waiters()) == 2)
    txn.abort()
    assert reading.result().id == order.id
    assert asking.result()["boolean"]


def test_cancel_ends_a_wait_and_undoes_a_take(space, waiting):
    for name, call in {
        "take": lambda **o: space.take("order", where=over(1), **o),
        "ask": lambda **o: space.query("ASK { ?s ?p ?o }", **o),
    }.items():
        future = waiting(call, request_id=name)
        space.cancel(name)
        assert future.result() is None
    order = write(space, ":a :price 5 .")
    for _ in range(2):
        assert space.take("order", where=over(1), request_id="twice").id == order.id
    space.cancel("twice")
    assert space.take("order", where=over(1), wait=0).id == order.id


@pytest.mark.parametrize("options", [{"where": over(1)}, {"scope": "all"}, {"where": over(1), "scope": "all"}])
def test_waiters_shows_the_where_of_a_wait_and_when_it_ends(spaces, options):
    space, _ = spaces.line(2)

    def is_shown(waiter):
        since, until = (datetime.fromisoformat(waiter.get(name, waiter["since"])) for name in ("since", "until"))
        return abs((until - since).total_seconds() - 600) < 10 and waiter.get("where") == options.get("where")

    with ThreadPoolExecutor() as pool:
        # The client would cut a long wait into short ones.
        body = json.dumps({"type": "order", "wait": "10m", **options})
        taking = pool.submit(spaces.endpoint(space).send, "POST", "/take", body, {"content-type": "application/json"})
        try:
            eventually(lambda: any(map(is_shown, space.waiters())))
        finally:
            write(space, ":a :price 2 .")
        assert taking.result().status == 200


def test_a_token_that_is_bound_to_graphs_sees_no_waiters_where(tmp_path):
    tokens = tmp_path / "tokens"
    admin, shop = add_token(tokens, "admin", "admin"), add_token(tokens, "shop", "read", "--graph", "urn:shop:")
    with (
        Server("--auth", str(tokens)) as server,
        tupled.connect(server.url, token=admin) as space,
        tupled.connect(server.url, token=shop) as bound,
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(space.read, "order", where="{ GRAPH <urn:secret> { ?s ?p 7 } }", wait="2m", request_id="r")
        try:
            eventually(lambda: any("where" in waiter for waiter in space.waiters()))
            assert not any("where" in waiter for waiter in bound.waiters())
        finally:
            space.cancel("r")


def test_a_reader_gets_each_satisfying_graph_once(space):
    ids = [write(space, f":a :price {price} .").id for price in (500, 5, 600)]
    got = [space.read("order", where=over(100), reader="auditor", wait=0) for _ in range(3)]
    assert [entry and entry.id for entry in got] == [ids[0], ids[2], None]


def test_a_reader_that_was_stored_with_no_where_is_bound_by_its_next_use(space):
    space.write("sys.reader", {"type": "order", "pattern": {}}, key="auditor")
    assert space.read("order", where=over(100), reader="auditor", wait=0) is None
    with pytest.raises(tupled.Conflict, match="another template"):
        space.read("order", where=over(550), reader="auditor", wait=0)


def test_a_readers_name_is_bound_to_its_first_where_that_parses(space):
    ids = [write(space, f":a :price {price} .").id for price in (500, 5, 600)]
    with pytest.raises(tupled.Invalid):
        space.read("order", where="{ junk", reader="auditor", wait=0)
    assert space.read("order", where=over(100), reader="auditor", wait=0).id == ids[0]
    assert space.read("order", reader="clerk", wait=0).id == ids[0]
    for reader, where in (("auditor", {"where": over(550)}), ("auditor", {}), ("clerk", {"where": over(100)})):
        with pytest.raises(tupled.Conflict, match="another template"):
            space.read("order", reader=reader, wait=0, **where)
    assert space.read("order", where=over(100).replace(" ", "\n  "), reader="auditor", wait=0).id == ids[2]


def test_a_wait_ends_when_time_alone_makes_its_pattern_true(space):
    due = datetime.now(UTC) + timedelta(seconds=2)
    write(space, f':a :due "{due.isoformat()}"^^xsd:dateTime .')
    pattern = "{ ?order :due ?due FILTER(?due < NOW()) }"
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(select, space, "SELECT ?order " + pattern, wait="1m")
        assert space.read("order", where=PREFIXES + pattern, wait="1m")
        assert asking.result() == ["a"]


def test_follow_tries_each_event_as_it_was(space):
    events = space.follow("order", where=over(100), wait="2m")
    write(space, ":a :price 5 .")
    write(space, ":a :price 500 .", graph="urn:g")
    write(space, ":a :price 50 .", graph="urn:g")
    write(space, ":a :price 600 .", graph="urn:h")
    space.take("order", graph="urn:h")
    seen = [(event.event, event.entry.graph, event.matches) for event, _ in zip(events, range(3), strict=False)]
    assert seen == [("written", "urn:g", True), ("updated", "urn:g", False), ("written", "urn:h", True)]


def test_a_query_waits_for_a_solution_only_when_told_to(space, waiting):
    joined = "SELECT ?who { ?order :by ?who . ?payment :settles ?order }"
    assert select(space, joined) == []
    assert space.query(PREFIXES + joined, wait="100ms") is None
    asking = waiting(select, space, joined)
    write(space, ":order :by :ada .")
    write(space, ":payment :settles :order .")
    assert asking.result() == ["ada"]
