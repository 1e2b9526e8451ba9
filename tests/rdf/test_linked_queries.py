"""`query` with a scope: what crosses links, what is counted once, and what a failure costs."""

import itertools
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import urlencode

import pytest

import tupled
from endpoint import PREFIXES, add_token, column, eventually, select, write
from tupled.testing import Server

NUMBERS = "SELECT ?n { ?s :n ?n }"


def orders(numbers):
    return "".join(f":o{n} :buyer :b{n % 1000} ; :price {n} ." for n in numbers)


def test_a_selective_query_fetches_only_what_can_matter(spaces):
    here, there = spaces.line(2)
    write(here, ':b7 :name "Ada" .')
    write(there, orders(range(10_000)) + ":price rdfs:subPropertyOf :cost .")
    before = spaces.traffic(here)
    for predicate, mediation in ((":price", False), (":cost", True)):
        query = f'SELECT ?paid {{ ?buyer :name "Ada" . ?order :buyer ?buyer ; {predicate} ?paid }}'
        assert select(here, query, scope="all", mediation=mediation) == sorted(map(str, range(7, 10_000, 1000)))
    assert spaces.traffic(here) - before < 20_000


def test_a_vocabulary_crosses_a_link_once(spaces):
    here, there = spaces.line(2)
    write(there, ":a :m0 1 ." + "".join(f":m{n} rdfs:subPropertyOf :n ." for n in range(500)))
    for most in (500_000, 5000):
        before = spaces.traffic(here)
        assert select(here, NUMBERS, scope="all", mediation=True) == ["1"]
        assert spaces.traffic(here) - before < most


def test_what_comes_back_is_bounded_and_a_limit_needs_little(spaces):
    with Server("--max-request", "1MiB") as small:
        here, there = spaces.new(small), spaces.new()
        spaces.link(here, there)
        spaces.until_reaching(here, 1)
        write(there, orders(range(20_000)))
        count = "SELECT (COUNT(*) AS ?n) { ?s ?p ?o }"
        with pytest.raises(tupled.Limit, match="linked space"):
            select(here, count, scope="all")
        assert len(select(here, "SELECT ?s { ?s ?p ?o } LIMIT 10", scope="all")) == 10
        assert len(select(here, "SELECT ?s { ?s :buyer ?buyer ; :price ?price } LIMIT 10", scope="all")) == 10
        assert select(here, count, scope=there.name) == ["40000"]


def test_wide_joins_and_long_paths_are_complete(spaces):
    here, there = spaces.line(2)
    write(here, "".join(f":o{n} :n {n} ." for n in range(18_000)))
    write(there, "".join(f":o{n} :m {n} ." for n in range(0, 18_000, 3)))
    assert select(
        here, "SELECT (COUNT(*) AS ?all) { ?s :n ?n OPTIONAL { ?s :m ?m } FILTER(?m = ?n) }", scope="all"
    ) == ["6000"]
    assert select(here, "SELECT (COUNT(*) AS ?all) { ?s :m ?m }", scope="all") == ["6000"]
    for side, space in enumerate((here, there)):
        write(space, "".join(f":step{n} :next :step{n + 1} ." for n in range(side, 1000, 2)))
    assert select(here, "SELECT (COUNT(*) AS ?all) { :step0 :next+ ?step }", scope="all") == ["1000"]


def test_blank_nodes_of_different_graphs_stay_apart_and_join_within_their_own(spaces):
    line = spaces.line(3)
    for n, space in enumerate(line):
        write(space, f"_:b :kind :same ; :n {n} .")
    assert select(line[0], "SELECT (COUNT(DISTINCT ?s) AS ?all) { ?s :kind :same }", scope="all") == ["3"]
    assert select(line[0], "SELECT ?n { ?s :n 2 ; :kind :same ; :n ?n }", scope="all") == ["2"]


def test_a_graph_that_is_reached_twice_counts_once(spaces):
    ring = spaces.line(3, ring=True)
    for space in ring:
        write(space, "[] :n 1 .", graph="urn:copied")
    write(ring[1], "[] :n 2 .")
    ring[0].write("sys.mapping", {"construct": PREFIXES + "CONSTRUCT { [] :m ?n } { ?s :n ?n }"}, key="m")
    for query in (NUMBERS, "SELECT ?n { GRAPH ?g { ?s :n ?n } }", "SELECT ?n { ?s :m ?n }"):
        assert select(ring[0], query, scope="all", mediation=True) == ["1", "2"]


def test_graphs_that_are_moving_count_once(spaces):
    line = [spaces.new() for _ in range(3)]
    for space, other in itertools.pairwise(line):
        spaces.link(space, other, forward=[{"type": "order"}])
    for space in line:
        spaces.until_reaching(space, 2)
    with ThreadPoolExecutor() as pool:
        for batch in range(12):
            turtles = (f"{PREFIXES} [] :n {batch * 10 + n} ; :is :here ." for n in range(10))
            line[0].atomic([{"op": "write", "type": "order", "format": "turtle", "data": data} for data in turtles])
            ask = partial(select, text="SELECT (COUNT(*) AS ?all) { ?s :is :here ; :n ?n }", scope="all")
            assert list(pool.map(ask, line)) == [[str(batch * 10 + 10)]] * 3
    eventually(lambda: line[2].count("order") == 120)


def test_a_name_means_that_space_alone_and_an_unknown_one_lists_the_known(spaces):
    line = spaces.line(3)
    for n, space in enumerate(line):
        write(space, f":a :n {n} .")
    assert select(line[0], NUMBERS, scope=line[1].name) == ["1"]
    assert select(line[0], NUMBERS, scope="local") == ["0"]
    assert "unreachable" not in line[0].query("ASK {}")
    with pytest.raises(tupled.Invalid, match=line[1].name):
        line[0].query("ASK {}", scope="nowhere")
    with pytest.raises(tupled.Invalid, match="line 1"):
        line[0].query("ASK {", scope=line[1].name)
    assert spaces.new().query("ASK { ?s ?p ?o }", scope="all") == {"head": {}, "boolean": False, "unreachable": []}


def test_a_query_waits_for_a_join_that_another_space_completes(spaces):
    here, _, there = spaces.line(3)
    write(here, ":a :likes :b .")
    query = "SELECT ?n { :a :likes ?b . ?b :n ?n }"
    assert here.query(PREFIXES + query, scope="all", wait="50ms") is None
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(select, here, query, scope="all", wait="1m")
        eventually(here.waiters)
        write(there, ":b :n 1 .")
        assert waiting.result() == ["1"]


def test_a_slow_or_dead_space_is_named_on_every_interface(spaces):
    with Server("--query-timeout", "4s") as hasty, Server() as frail:
        here, sound, lost = spaces.new(hasty), spaces.new(hasty), spaces.new(frail)
        for n, space in enumerate((sound, lost)):
            write(space, f":a :n {n} .")
            spaces.link(here, space)
        spaces.until_reaching(here, 2)
        eventually(lambda: select(here, NUMBERS, scope="all") == ["0", "1"])
        frail._process.send_signal(signal.SIGSTOP)
        result = here.query(PREFIXES + NUMBERS, scope="all")
        assert (column(result), result["unreachable"]) == (["0"], [lost.name])
        frail.stop()
        result = here.query(PREFIXES + NUMBERS, scope=lost.name)
        assert (column(result), result["unreachable"]) == ([], [lost.name])
        assert here.query("CONSTRUCT WHERE { ?s ?p ?o }", scope="all")["unreachable"] == [lost.name]

        endpoint, path = spaces.endpoint(here), "/sparql?" + urlencode({"query": PREFIXES + NUMBERS, "scope": "all"})
        assert json.loads(endpoint.send("GET", path).text)["unreachable"] == [lost.name]
        table = endpoint.send("GET", path, headers={"accept": "text/csv"})
        assert (table.text.split(), json.loads(table.headers["tupled-unreachable"])) == (["n", "0"], [lost.name])
        printed = endpoint.run("query", PREFIXES + NUMBERS, "--scope", "all")
        result = json.loads(printed.stdout)
        assert (printed.returncode, column(result), result["unreachable"]) == (0, ["0"], [lost.name])
        assert lost.name in printed.stderr


def test_a_graph_is_not_taken_for_lack_of_what_a_silent_space_holds(spaces):
    with Server() as frail:
        here, lost = spaces.new(), spaces.new(frail)
        spaces.link(here, lost)
        spaces.until_reaching(here, 1)
        write(here, ":a :cost 1 .")
        write(lost, ":a :is :paid .", type="facts")
        unpaid = {"where": PREFIXES + "{ ?o :cost ?c FILTER NOT EXISTS { GRAPH ?g { ?o :is :paid } } }", "scope": "all"}
        assert here.take("order", wait=0, **unpaid) is None
        frail.stop()
        assert here.take("order", wait=0, **unpaid) is None
        assert here.count("order") == 1


def test_only_a_query_may_have_a_scope_in_the_protocols(space, endpoint):
    form = {"content-type": "application/x-www-form-urlencoded"}
    update = urlencode({"update": "INSERT DATA { <a:a> <a:b> 1 }", "scope": "all"})
    assert endpoint.send("POST", "/sparql", update, form).status == 400
    assert endpoint.send("GET", "/graphs?default&scope=all").status == 400
    assert space.count("*") == 0


def test_no_hop_shows_more_than_it_shares(spaces):
    here, middle, far = (spaces.new() for _ in range(3))
    spaces.link(here, middle, share=["order", "note"])
    spaces.link(middle, far, share=["order", "books"])
    spaces.until_reaching(here, 2)
    for n, (space, type_name) in enumerate(
        (space, name) for space in (middle, far) for name in ("order", "note", "books")
    ):
        write(space, f":a :n {n} . :n rdfs:subPropertyOf :by{n} .", type=type_name, graph=f"urn:{n}")
    far.write("sys.mapping", {"construct": PREFIXES + "CONSTRUCT { :a :secret 1 } { :a :by1 1 , 0 }"}, key="m")
    write(here, ":a :n 0 , 1 .")
    assert select(here, NUMBERS, scope="all") == ["0", "1", "3"]
    assert select(here, NUMBERS, scope=f"{spaces.server.url}/{far.name}") == ["3"]
    assert select(here, "SELECT ?g { GRAPH ?g {} FILTER(STRLEN(STR(?g)) = 5) }", scope="all") == [
        "urn:0",
        "urn:1",
        "urn:3",
    ]
    assert select(here, "SELECT DISTINCT ?p { :a ?p ?o }", scope="all", mediation=True) == ["by0", "by1", "by3", "n"]


def test_a_query_joins_what_two_routes_to_a_space_share(spaces):
    here, left, right, far = (spaces.new() for _ in range(4))
    for middle, share in ((left, ["order", "ontology"]), (right, ["books"])):
        spaces.link(here, middle)
        spaces.link(middle, far, share=share)
    write(far, ":order :item :tea , :gin .")
    write(far, ":tea :price 3 .", type="books")
    write(far, ":gin :price 9 .", type="secret")
    write(far, ":item rdfs:subPropertyOf :has .", type="ontology")
    joined = "SELECT ?price {{ :order {} ?item . ?item :price ?price }}".format
    eventually(lambda: select(here, joined(":item"), scope="all") == ["3"])
    for scope in ("all", f"{spaces.server.url}/{far.name}"):
        result = here.query(PREFIXES + joined(":has"), scope=scope, mediation=True)
        assert (column(result), result["unreachable"]) == (["3"], [])
    write(here, ":order :item :tea , :own . :own :price 1 .")
    assert select(here, joined(":item"), scope=f"{spaces.server.url}/{far.name}") == ["3"]


def test_no_hop_shows_more_than_its_token_and_the_callers_allow(spaces, tmp_path):
    token = partial(add_token, tmp_path / "tokens")
    admin, shop, near = (
        token("admin", "admin"),
        token("shop", "read,remote", "--graph", "urn:shop:"),
        token("near", "read"),
    )
    with Server("--auth", str(tmp_path / "tokens")) as guarded:
        middle, far = spaces.new(guarded, admin), spaces.new(guarded, admin)
        by_graph, without_remote = spaces.new(), spaces.new()
        spaces.link(middle, far, token=admin)
        spaces.link(by_graph, middle, token=shop)
        spaces.link(without_remote, middle, token=near)
        for n, (space, iri) in enumerate((space, iri) for space in (middle, far) for iri in ("urn:shop:", "urn:bank:")):
            write(space, f":a :n {n} .", graph=f"{iri}{n}")
        eventually(lambda: select(by_graph, NUMBERS, scope="all") == ["0", "2"])
        assert select(without_remote, NUMBERS, scope="all") == ["0", "1"]
        # Nor can a where have the middle space look further on its asker's behalf.
        for space, n, count in ((by_graph, 2, 1), (by_graph, 3, 0), (without_remote, 1, 1), (without_remote, 2, 0)):
            assert space.count("order", where=f"{PREFIXES}{{ :a :n 0 GRAPH ?g {{ :a :n {n} }} }}", scope="all") == count
        with tupled.connect(f"{guarded.url}/{middle.name}", token=shop) as bound:
            assert select(bound, NUMBERS, scope="all") == ["0", "2"]
        with tupled.connect(f"{guarded.url}/{middle.name}", token=near) as local, pytest.raises(tupled.NoPerm):
            local.query("ASK {}", scope="all")
        spaces.endpoint(middle).token = near
        assert spaces.endpoint(middle).send("GET", "/sparql?query=ASK%7B%7D&scope=all").status == 403


@pytest.mark.parametrize(
    ("pattern", "mediation"),
    [
        ("{ ?order :price 250 }", True),
        ("{ ?order :euros 2.5 }", True),
        ("{ ?o :cost ?c GRAPH ?g { ?o :is :paid } }", False),
    ],
)
def test_a_graph_that_matched_through_another_space_matches_again_after_a_lapse(spaces, pattern, mediation):
    source, first, second = spaces.line(3)
    write(source, ":cost rdfs:subPropertyOf :price . :a :is :paid .", type="facts")
    cents = "CONSTRUCT { ?s :euros ?e } { ?s :cost ?c BIND(?c / 100 AS ?e) }"
    source.write("sys.mapping", {"construct": PREFIXES + cents}, key="cents")
    write(source, ":b :cost 1 .")
    write(source, ":a :cost 250 .", graph="urn:a")
    search = {"where": PREFIXES + pattern, "mediation": mediation, "scope": "all"}
    for attempt, space in enumerate((first, first, second), 1):
        step = {"type": "order", "lease": "50ms", "wait": "20s", **search}
        claimed = spaces.endpoint(space).send("POST", "/claim", json.dumps(step), {"content-type": "application/json"})
        assert claimed.status == 200, attempt
        assert [json.loads(claimed.text)[member] for member in ("graph", "attempts")] == ["urn:a", attempt]
        eventually(lambda space=space: space.count("order", state="ready") == 1)
    assert source.count("order", **search) == 1
    source.purge("facts")
    source.purge("sys.mapping")
    assert second.count("order", **search) == 0
