"""SPARQL's expressions give the standard's values, whatever the size or spelling of a number."""

import random
from fractions import Fraction

import pytest

import tupled
from endpoint import PREFIXES, Endpoint, select, write

BIG = 2**64
FINE = "0.0012345678901234567891"
VALUES = {
    "10/3*1.5": "5",
    "2/3*0.7": "0.466666666666666666",
    "0.0000000001 * 0.0000000001": "0.00000000000000000001",
    "9223372036854775807 + 1": "9223372036854775808",
    "-9223372036854775808 - 1": "-9223372036854775809",
    "4294967296 * 4294967296": str(BIG),
    f"{BIG}000 / 1000": str(BIG),
    f"1 / {10**30}": "0." + "0" * 29 + "1",
    f"STRLEN('ab') * {BIG}": str(2 * BIG),
    f"DATATYPE({BIG} + 1)": "http://www.w3.org/2001/XMLSchema#integer",
    f"ABS(-{BIG})": str(BIG),
    f"ROUND(-{BIG}00.5)": f"-{BIG}00",
    f"CEIL({FINE})": "1",
    f"FLOOR({FINE})": "0",
    f"{BIG} + 1 > {BIG}": "true",
    f"{BIG} = {BIG}.0": "true",
    f"{BIG} != 'text'": "true",
    f"{BIG} < 2e19": "true",
    f"{BIG} IN (1/0, 0{BIG})": "true",
    f"{BIG} NOT IN (1, 2)": "true",
    f"isNumeric({BIG})": "true",
    f"IF({BIG}, 'yes', 'no')": "yes",
    f"xsd:integer('{BIG}')": str(BIG),
    "xsd:integer(1e25)": str(10**25),
    f"xsd:integer({BIG}000.9)": f"{BIG}000",
    f"xsd:double({FINE}) > 0": "true",
    "COALESCE(1/0, 'none')": "none",
    f"COALESCE({BIG}/0, {BIG} + 'a', '1e30'^^xsd:integer + 1, 'none')": "none",
    "YEAR(COALESCE('2020-12-31T00:00:00Z'^^xsd:dateTime)) + 0.5e0": "2020.5",
    f"SAMPLE(EXISTS {{ FILTER({BIG} > 1) }})": "true",
    "STR(19.90)": "19.90",
    "STRDT('19.90', xsd:decimal)": "19.90",
    "IF(TRUE && !False, 1.50, 1 + 1)": "1.50",
    "CONCAT('TRUE', STR(tRuE))": "TRUEtrue",
}


def test_each_expression_has_its_value(space: tupled.Space) -> None:
    def value(expression: str) -> object:
        rows = space.query(f"{PREFIXES} SELECT ({expression} AS ?v) {{}}")["results"]["bindings"]
        return rows[0].get("v", {}).get("value")

    assert {expression: value(expression) for expression in VALUES} == VALUES


def test_an_update_that_computes_a_price_keeps_it(space: tupled.Space, endpoint: Endpoint) -> None:
    write(space, ":a :price 10 .", graph="urn:g")
    change = "WITH <urn:g> DELETE { ?s :price ?p } INSERT { ?s :price ?q } WHERE { ?s :price ?p BIND(?p/3*1.5 AS ?q) }"
    assert endpoint.update(PREFIXES + change).status == 204
    assert select(space, "SELECT ?p { :a :price ?p }") == ["5"]


def test_stored_numbers_of_any_size_agree_with_exact_fractions(space: tupled.Space) -> None:
    chance = random.Random(7)
    wholes = [0, 1, 2**63 - 1, BIG, 10**20, 10**30, 10**30 + 1, 10**400]
    ends = ["", ".5", ".000000000000000001", ".0000000000000000011", ".0000000000000000012"]
    texts = [f"{sign}{whole}{end}" for sign in ("", "-") for whole in wholes for end in ends]
    texts.remove("-0")
    chance.shuffle(texts)
    numbers = [Fraction(text) for text in texts]
    write(space, f":a :n {', '.join(texts)} .")

    def rows(query: str) -> list[list[Fraction]]:
        results = space.query(PREFIXES + query)
        names = results["head"]["vars"]
        return [[Fraction(row[name]["value"]) for name in names] for row in results["results"]["bindings"]]

    assert rows("SELECT ?n { :a :n ?n } ORDER BY ?n") == [[number] for number in sorted(numbers)]
    assert rows("SELECT ?n { :a :n ?n } ORDER BY DESC(?n) LIMIT 1") == [[max(numbers)]]
    positive = [number for number in numbers if number > 0]
    [[total, least, greatest, mean]] = rows(
        "SELECT (SUM(?n) AS ?s) (MIN(?n) AS ?l) (MAX(?n) AS ?g) (AVG(?n) AS ?m) { :a :n ?n FILTER(?n > 0) }"
    )
    assert (total, least, greatest) == (sum(positive), min(positive), max(positive))
    assert abs(mean - total / len(positive)) < Fraction(1, 10**18)
    pairs = rows("SELECT ?x ?y (?x - ?y AS ?d) (?x * ?y AS ?p) (?x / ?y AS ?q) { :a :n ?x, ?y FILTER(?x < ?y && ?y) }")
    assert len(pairs) == sum(x < y != 0 for x in numbers for y in numbers)
    for x, y, difference, product, quotient in pairs:
        assert difference == x - y
        assert abs(product - x * y) <= min(abs(x * y) / 10**17, Fraction(1, 10**18))
        assert abs(quotient - x / y) < Fraction(1, 10**18)


@pytest.mark.parametrize(
    "source",
    [
        f"VALUES ?v {{ {BIG}0 {2 * BIG} 3 }}",
        "VALUES ?n { 10 2 0 } BIND(IF(?n = 0, 3, ?n * 4294967296 * 4294967296) AS ?v)",
        f"VALUES ?text {{ '{BIG}0' '{2 * BIG}' '3' }} BIND(STRDT(?text, xsd:integer) AS ?v)",
        f"{{ {BIG}0 :p* ?v }} UNION {{ {2 * BIG} :p* ?v }} UNION {{ 3 :p* ?v }}",
        "SELECT (SUM(?n) AS ?v) { { VALUES (?group ?times) { (1 40) (2 8) } ?s :step ?step FILTER(?step <= ?times)"
        " ?s :n ?n } UNION { VALUES (?group ?n) { (3 3) } } } GROUP BY ?group",
    ],
)
def test_a_query_can_make_large_numbers_in_a_space_that_has_none(space: tupled.Space, source: str) -> None:
    write(space, "".join(f":s{step} :step {step} ; :n {2**62} . " for step in range(1, 41)))
    rows = space.query(f"{PREFIXES} SELECT ?v {{ {{ {source} }} FILTER(?v > 2) }} ORDER BY ?v")["results"]["bindings"]
    assert [int(row["v"]["value"]) for row in rows] == [3, 2 * BIG, 10 * BIG]


def test_a_sum_that_overflows_is_exact_even_where_only_having_sees_it(space: tupled.Space) -> None:
    write(space, f":a :n {2**63 - 1}, {2**63 - 2} . :b :n 1, 2 . :c :n 1, 'text' .")
    assert select(space, "SELECT ?s { ?s :n ?n } GROUP BY ?s HAVING (SUM(?n) > 5)") == ["a"]
    assert select(space, "SELECT (AVG(?n) AS ?v) { :a :n ?n }") == [f"{2**63 - 2}.5"]
    assert select(space, "SELECT (AVG(?n) AS ?v) { :b :n ?n }") == ["1.5"]


def test_min_and_max_go_by_value_and_keep_the_spelling(space: tupled.Space) -> None:
    write(space, f":a :n 9.50, 010, 2e0, 1.000000000000000002, 1.000000000000000001 ; :big {2**53}, {2**53 + 1} .")
    write(space, ':a :at "2020-01-01T01:00:00+05:00"^^xsd:dateTime, "2019-12-31T23:00:00.0Z"^^xsd:dateTime .')
    assert select(space, "SELECT (MAX(?n) AS ?v) { :a :n ?n }") == ["010"]
    assert select(space, "SELECT (MIN(?n) AS ?v) { :a :n ?n }") == ["1.000000000000000001"]
    assert select(space, "SELECT (MAX(?n) AS ?v) { :a :big ?n }") == [str(2**53 + 1)]
    assert select(space, "SELECT (MAX(?n) AS ?v) { :a :at ?n }") == ["2019-12-31T23:00:00.0Z"]


def test_where_finds_a_number_past_64_bits(space: tupled.Space) -> None:
    write(space, ":a :serial 5 .")
    wanted = write(space, f":b :serial {BIG} .")
    assert space.take("order", where=PREFIXES + "{ ?s :serial ?n FILTER(?n > 100) }").graph == wanted.graph


def test_a_stored_literal_keeps_its_spelling_in_expressions(space: tupled.Space) -> None:
    write(space, ':a :price 19.90, 5 ; :size "+1"^^xsd:int ; :at "2020-01-01T00:00:00.000Z"^^xsd:dateTime .')
    assert select(space, "SELECT (STR(?o) AS ?v) { :a ?p ?o }") == ["+1", "19.90", "2020-01-01T00:00:00.000Z", "5"]
    assert select(space, "SELECT ?o { :a ?p ?o FILTER(DATATYPE(?o) = xsd:int) }") == ["+1"]
    assert select(space, "SELECT ?s { { SELECT (MAX(?p) AS ?top) { ?any :price ?p } } ?s :price ?top }") == ["a"]
    assert select(space, "SELECT (CONCAT(GROUP_CONCAT(?n), STR(SAMPLE(?n))) AS ?v) { :a :size ?n }") == ["+1+1"]
    assert select(space, "SELECT (CONCAT(COALESCE(STR(?none), ''), STR(?n + 1)) AS ?v) { :a :size ?n }") == ["2"]


def test_true_and_false_are_keywords_in_any_case(space: tupled.Space, endpoint: Endpoint) -> None:
    insert = "PREFIX TRUE: <urn:t:> INSERT DATA { TRUE:a :paid TRUE. TRUE:a :note 'TRUE' ; :late False }"
    assert endpoint.update(PREFIXES + insert).status == 204
    assert select(space, "SELECT ?TRUE { <urn:t:a> ?p ?TRUE ; :paid TRUE }") == ["TRUE", "false", "true"]
    assert space.count("graph", where=PREFIXES + "{ ?s :late FALSE }") == 1


@pytest.mark.parametrize(
    ("inside", "expected"),
    [
        ("?s :n ?n FILTER(BOUND(?g))", []),
        ("?s :n ?n FILTER(!BOUND(?g))", ["one", "two"]),
        ("?s :n ?n BIND(?g AS ?copy) FILTER(!BOUND(?copy))", ["one", "two"]),
        ("?s :n ?n OPTIONAL { ?s :in ?g }", ["one"]),
        ("?s :n ?n MINUS { ?s :in ?g }", []),
        ("?s :n ?n FILTER NOT EXISTS { ?s :in ?g }", []),
        ("?s :n ?n BIND(:two AS ?g)", ["two"]),
        ("?s :in ?g", ["one"]),
    ],
)
def test_the_variable_of_graph_is_not_in_scope_inside(space: tupled.Space, inside: str, expected: list[str]) -> None:
    for name in ("one", "two"):
        write(space, ":a :n 1 ; :in :one .", graph=f"http://example.org/{name}")
    assert select(space, f"SELECT ?g {{ GRAPH ?g {{ {inside} }} }}") == expected
    assert select(space, f"SELECT ?g {{ VALUES ?g {{ :one :two }} GRAPH ?g {{ {inside} }} }}") == expected


def test_a_named_blank_node_is_one_node_in_a_solution_and_another_in_the_next(space: tupled.Space) -> None:
    query = """SELECT ?a ?b (BNODE("x y") AS ?c) {
        VALUES ?n { 1 1 } BIND(BNODE("x y") AS ?a) BIND(BNODE("z") AS ?b) FILTER(?b = BNODE("z"))
    }"""
    rows = [[row[name]["value"] for name in "abc"] for row in space.query(query)["results"]["bindings"]]
    assert [a == c for a, _, c in rows] == [True, True]
    assert len({label for row in rows for label in row}) == 4
