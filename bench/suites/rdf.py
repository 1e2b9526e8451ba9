"""Triple Space: `where` among many graphs, queries beside pyoxigraph and across links, and memory as graphs go."""

import http.client
import json
import os
import random
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import pyoxigraph
from harness import Bench, Connection, Figures, Part, Result, Row, Side, Table, Tupled, parts

from .links import await_reach, link

PREFIX = "PREFIX : <http://example.org/> "
TRIPLES_AN_ORDER = 5
QUERIES = {
    "group every order by status": "SELECT ?status (COUNT(*) AS ?n) { ?order :status ?status } GROUP BY ?status",
    "filter by price": "SELECT ?order ?price { ?order :price ?price FILTER(?price > 990) }",
    "join, sum and rank": "SELECT ?buyer (SUM(?price) AS ?spent) { ?order :buyer ?buyer ; :price ?price }"
    " GROUP BY ?buyer ORDER BY DESC(?spent) ?buyer LIMIT 10",
    "one status in full": "SELECT * { ?order :status :s3 ; :number ?number ; :buyer ?buyer ; :price ?price }",
    "who else paid a buyer's prices": "SELECT DISTINCT ?other { ?a :buyer :b7 ; :price ?price ."
    " ?b :price ?price ; :buyer ?other }",
}
# Formatted with a buyer, who has some 120 of the orders.
SELECTIVE = "SELECT * {{ ?order :buyer :b{} ; :status ?status ; :number ?number ; :price ?price }}"


def run(bench: Bench) -> Iterator[Result]:
    few, many = bench.size(1000, 50), bench.size(100_000, 200)
    large, small = partial(take_among, bench, many), partial(take_among, bench, few)
    yield Row(f"selective `where` take among {many:,} graphs", f"among {few:,}", large, small, "p50", at_most=2)
    yield from queries(bench)
    yield across_links(bench)
    yield memory(bench)


def order(n: int) -> str:
    return f":o{n} a :Order ; :number {n} ; :status :s{n % 7} ; :buyer :b{n % 4999} ; :price {n * 31 % 997} .\n"


def write_each(server: Tupled, graphs: Iterable[str]) -> None:
    graphs = iter(graphs)
    while batch := list(islice(graphs, 500)):
        steps = [{"op": "write", "type": "order", "format": "turtle", "data": PREFIX + graph} for graph in batch]
        server.call("ATOMIC", "main", json.dumps(steps))


def microseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    if not work():
        raise RuntimeError("a timed call found nothing")
    return (time.perf_counter() - began) * 1e6


def take_among(bench: Bench, size: int) -> Figures:
    """Each take has a `where` of its own, so no kept outcome helps it. Its graph is then written back."""
    with Tupled(bench, durable=False) as server:
        write_each(server, map(order, range(size)))
        connection, times = Connection(server.port), []
        connection.call("QUERY", "main", "ASK {}")
        for n in random.Random(size).sample(range(size), bench.size(1000, 20)):
            where = f"{PREFIX}{{ ?order a :Order ; :status :s{n % 7} ; :number {n} }}"
            times.append(microseconds(partial(connection.call, "TAKE", "main", "order", "{}", "where", where)))
            connection.call("WRITE", "main", "order", PREFIX + order(n), "format", "turtle")
        server.expect(size, "order")
        return {"p50": statistics.median(times)}


Ask = Callable[[str], bytes]


def queries(bench: Bench) -> Iterator[Row]:
    orders = bench.size(200_000, 1000)

    def seconds(side: int, query: str) -> Figures:
        ask = bench.shared(both_stores, orders)[side]
        return {"seconds": statistics.median(microseconds(partial(ask, query)) for _ in range(3)) / 1e6}

    def timing(side: int) -> Side:
        return lambda: parts(**{name: seconds(side, PREFIX + text) for name, text in QUERIES.items()})

    ours, theirs = timing(0), timing(1)
    for name in QUERIES:
        work = f"{name}, {orders * TRIPLES_AN_ORDER:,} triples"
        yield Row(work, "pyoxigraph in memory", Part(ours, name), Part(theirs, name), "seconds", at_most=1.5)


@contextmanager
def both_stores(bench: Bench, orders: int) -> Iterator[tuple[Ask, Ask]]:
    """Both sides give SPARQL JSON: tupled over HTTP, and pyoxigraph within this process."""
    graphs = ["".join(map(order, range(first, first + 1000))) for first in range(0, orders, 1000)]
    store = pyoxigraph.Store()
    store.load(PREFIX + "".join(graphs), pyoxigraph.RdfFormat.TURTLE)

    def theirs(query: str) -> bytes:
        solutions = store.query(query)
        assert isinstance(solutions, pyoxigraph.QuerySolutions)
        return solutions.serialize(format=pyoxigraph.QueryResultsFormat.JSON) or b""

    with Tupled(bench, durable=False) as server:
        for graph in graphs:
            write_each(server, [graph])

        def ours(query: str) -> bytes:
            connection = http.client.HTTPConnection("127.0.0.1", server.port)
            connection.request("POST", "/v1/spaces/main/sparql", query, {"content-type": "application/sparql-query"})
            reply = connection.getresponse()
            if reply.status != 200:
                raise RuntimeError(f"{query} gave {reply.read()!r}")
            return reply.read()

        for text in QUERIES.values():
            query = PREFIX + text
            if rows_of(ours(query)) != rows_of(theirs(query)):
                raise RuntimeError(f"tupled and pyoxigraph disagree on {query}")
        yield ours, theirs


def across_links(bench: Bench) -> Row:
    orders = bench.size(200_000, 1000)

    def latency(side: int) -> Figures:
        ask = bench.shared(split_and_whole, orders)[side]
        buyers = random.sample(range(3000), bench.size(200, 10))
        return {"p50": statistics.median(microseconds(partial(ask, PREFIX + SELECTIVE.format(n))) for n in buyers)}

    work = f"a buyer's orders with `scope all`, from three servers of {orders * TRIPLES_AN_ORDER:,} triples each"
    return Row(work, "one space with them all", partial(latency, 0), partial(latency, 1), "p50", at_most=3)


@contextmanager
def split_and_whole(bench: Bench, orders: int) -> Iterator[tuple[Ask, Ask]]:
    """The three are a ring, and each has a third of every buyer's orders."""
    with ExitStack() as stack:
        whole, *ring = (stack.enter_context(Tupled(bench, durable=False)) for _ in range(4))
        for position, server in enumerate(ring):
            link(server, "main", ring[position - 1], "main")
        for first in range(0, 3 * orders, 1000):
            graph = "".join(map(order, range(first, first + 1000)))
            for server in (whole, ring[first // 1000 % 3]):
                write_each(server, [graph])
        await_reach(ring[0], "main", 2)
        for server in ring:
            server.call("QUERY", "main", "ASK {}")

        def asking(server: Tupled, scope: str) -> Ask:
            connection = stack.enter_context(closing(Connection(server.port)))
            return lambda query: str(connection.call("QUERY", "main", query, "scope", scope)).encode()

        split, one, query = asking(ring[0], "all"), asking(whole, "local"), PREFIX + SELECTIVE.format(2007)
        if not rows_of(one(query)) or rows_of(split(query)) != rows_of(one(query)):
            raise RuntimeError(f"the three spaces and the one disagree on {query}")
        yield split, one


def rows_of(results: bytes) -> list[str]:
    return sorted(json.dumps(row, sort_keys=True) for row in json.loads(results)["results"]["bindings"])


def memory(bench: Bench) -> Table:
    total, at_once = bench.size(1_000_000, 1000), bench.size(10_000, 500)
    return Table(
        "Resident megabytes of the server and its workers as graphs come and go, with `--history 8MiB`:",
        ["Graphs", "Start", "Peak", "Afterwards"],
        [partial(coming_and_going, bench, total, at_once)],
        lambda runs: [[f"{total:,}, {at_once:,} at a time", *runs[0].values()]],
    )


def coming_and_going(bench: Bench, total: int, at_once: int) -> Figures:
    """The history is kept small, since `follow` would otherwise rightly hold the last 64 MiB of the graphs."""
    with Tupled(bench, "--history", "8MiB", durable=False) as server:
        write_each(server, [order(-1)])
        server.call("QUERY", "main", "ASK {}")
        start = peak = megabytes(server)
        for first in range(0, total, at_once):
            write_each(server, map(order, range(first, first + at_once)))
            where = PREFIX + "{ ?order :number ?number FILTER(?number >= 0) }"
            if json.loads(server.call("PURGE", "main", "order", "{}", "where", where))["count"] != at_once:
                raise RuntimeError("a purge missed some graphs")
            peak = max(peak, megabytes(server))
        time.sleep(bench.size(10, 0))
        server.call("QUERY", "main", "ASK {}")
        return {"start": start, "peak": peak, "afterwards": megabytes(server)}


def megabytes(server: Tupled) -> float:
    pages = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = stat.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        pages += int(fields[21]) if int(fields[1]) == server.process.pid else 0
    return server.megabytes() + pages * os.sysconf("SC_PAGE_SIZE") / 1e6
