"""Graphs cross a link between two clusters, under tokens and TLS, while leaders are lost."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from graphs import PREFIXES, numbers, write
from sites import eventually

import tupled

ORDERS = 60
VOCABULARY = ":kilos rdfs:subPropertyOf :weight ."
HEAVY = {"where": PREFIXES + "{ ?s :weight ?w FILTER(?w > 10) }", "mediation": True, "scope": "all"}


@pytest.fixture
def pair(new_site):
    shop, depot = new_site("shop", 3), new_site("depot", 3)
    bounds = ["--type", "order", "--type", "product", "--type", "parcel", "--graph", "urn:shared:"]
    token = depot.token("shop", "--allow", "read,write,take", *bounds)
    return shop.start(), depot.start(), depot.link_settings(token)


def test_forwarded_and_mirrored_graphs_arrive_once_though_both_leaders_die(pair):
    shop, depot, settings = pair
    here, there, catalogue = shop.connect(), depot.connect(), shop.connect("catalogue")
    settings |= {"forward": [{"type": "order"}], "mirror": {"into": "catalogue", "type": "product"}}
    here.write("sys.link", settings, key="depot")
    write(there, "product", ":unshared :price -1 .", graph="urn:private:product")
    arrivals = there.follow("order", wait="90s")

    for n in range(ORDERS):
        write(here, "order", f"[] :number {n} .", graph=f"urn:shared:order{n}")
        write(there, "product", f"[] :price {n} .", graph=f"urn:shared:product{n % 5}")
        if site := {ORDERS // 3: depot, 2 * ORDERS // 3: shop}.get(n):
            # The link is known to be carrying entries, and the last may be on its way.
            assert there.read("order", graph=f"urn:shared:order{n - 1}", wait="90s")
            site.leader().kill()
    there.take("product", graph="urn:shared:product4")

    eventually(lambda: here.count("order") == 0)
    assert numbers(there, "?s :number ?n") == list(range(ORDERS))
    assert numbers(here, "?s :number ?n") == []
    there.write("order", {}, key="end")
    events = [next(arrivals) for _ in range(ORDERS + 1)]
    assert [event.entry.graph for event in events] == [*(f"urn:shared:order{n}" for n in range(ORDERS)), None]
    assert {event.event for event in events} == {"written"}
    eventually(lambda: numbers(catalogue, "?s :price ?n") == list(range(ORDERS - 5, ORDERS - 1)))
    with pytest.raises(tupled.NoPerm):
        catalogue.purge("product")
    for node in shop.nodes + depot.nodes:
        assert settings["token"] not in node.log.read_text()
    assert settings["token"] not in shop.run("export")


def test_a_search_by_meaning_waits_across_the_link_through_the_loss_of_both_leaders(pair):
    shop, depot, settings = pair
    here, there = shop.connect(), depot.connect()
    here.write("sys.link", settings, key="depot")
    for space in here, there:
        write(space, "product", VOCABULARY, graph="urn:shared:vocabulary")
    write(there, "parcel", "[] :kilos 1 .", graph="urn:shared:light")
    write(there, "parcel", "[] :kilos 90 .", graph="urn:private:heavy")
    write(there, "invoice", "[] :kilos 91 .", graph="urn:shared:invoice")
    eventually(lambda: shop.link_state() == "up")

    with ThreadPoolExecutor() as pool:
        claiming = pool.submit(here.claim, "*", wait="90s", lease="10m", **HEAVY)
        for site in depot, shop:
            eventually(there.waiters)
            site.leader().kill()
        written = write(there, "parcel", "[] :kilos 40 .", graph="urn:shared:heavy", priority=3)
        claim = claiming.result()

    assert (claim.graph, claim.origin, claim.priority) == ("urn:shared:heavy", written.id, 3)
    eventually(lambda: numbers(there, "?s :kilos ?n") == [1, 90, 91])
    claim.release()
    assert numbers(here, "?s :kilos ?n") == [40]
    eventually(lambda: here.count("parcel,invoice", scope="all") == 2)


@pytest.fixture
def linked(tupled_url, tupled_space):
    """Two spaces of one server."""
    with tupled.connect(f"{tupled_url}-far") as there:
        tupled_space.write("sys.link", {"url": f"{tupled_url}-far"}, key="far")
        for n in range(3):
            write(there, "parcel", "[] :kilos 40 .", graph=f"urn:parcel{n}")
        eventually(lambda: tupled_space.count("parcel", scope="all") == 3)
        yield tupled_space, there


def test_a_graph_that_matches_only_where_it_was_is_given_to_its_taker(linked):
    here, there = linked
    write(there, "product", VOCABULARY)
    taken = here.take("parcel", wait="20s", **HEAVY)
    assert (taken and taken.graph, here.count("parcel")) == ("urn:parcel0", 0)
    eventually(lambda: there.count("parcel") == 2)


def test_a_graph_that_is_held_up_in_a_lane_here_does_not_stop_the_search(linked):
    here, _ = linked
    for _ in range(2):
        write(here, "parcel", "[] :kilos 1 .", lane="busy")
    here.claim("parcel", lease="10m")
    taken = here.take("parcel", scope="all", format="turtle", wait="20s")
    assert (taken and taken.graph) == "urn:parcel0"


def test_a_graph_that_its_own_transaction_took_does_not_stop_the_search(linked):
    here, _ = linked
    txn = here.begin(mode="optimistic", lease="10m")
    taken = [txn.take("parcel", scope="all", where="{ ?s ?p 40 }", wait="20s") for _ in range(2)]
    assert [entry and entry.graph for entry in taken] == ["urn:parcel0", "urn:parcel1"]
