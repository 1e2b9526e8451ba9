"""The workers live within what the spaces leave of --max-memory."""

import pytest

import tupled
from endpoint import PREFIXES, select, write
from tupled.testing import Server


def test_a_query_may_not_pass_max_memory_though_query_memory_allows_it() -> None:
    with Server("--max-memory", "48MiB") as server, tupled.connect(server.url) as space:
        write(space, "".join(f":s{n} :n {n} . " for n in range(200)))
        wide = f"BIND(CONCAT(STR(?a), STR(?b), '{'x' * 8000}') AS ?text)"
        with pytest.raises(tupled.Limit, match="--max-memory"):
            space.query(f"{PREFIXES} SELECT (COUNT(DISTINCT ?text) AS ?all) {{ ?a :n ?x . ?b :n ?y {wide} }}")
        assert select(space, "SELECT ?s { ?s :n 7 }") == ["s7"]


def test_an_index_that_does_not_fit_is_refused_and_its_graphs_can_be_drained() -> None:
    with Server("--max-memory", "16MiB") as server, tupled.connect(server.url) as space:
        for graph in range(20):
            write(space, f"<a:{graph}> <a:n> " + ", ".join(f"<a:{graph}.{n}>" for n in range(12_000)) + " .")
        with pytest.raises(tupled.Limit, match="--max-memory"):
            space.query("ASK { ?s ?p ?o }")
        assert len(space.take("order", limit=19)) == 19
        assert space.query("ASK { ?s ?p ?o }")["boolean"]
