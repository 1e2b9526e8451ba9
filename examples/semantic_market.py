"""A buyer and a seller who share no schema trade through a Triple Space."""

import tupled
from tupled import Space
from tupled.testing import Server

PREFIXES = """
PREFIX buy: <https://buyer.example/terms#>
PREFIX s: <https://schema.org/>
PREFIX shop: <https://shop.example/>
PREFIX owl: <http://www.w3.org/2002/07/owl#>
PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>
"""
CATALOGUE = "shop:lamp s:price 40 . shop:desk s:price 250 . shop:chair s:price 120 ."
BRIDGE = "buy:Purchase rdfs:subClassOf s:Order . buy:wants owl:equivalentProperty s:orderedItem ."
# The buyer counts in dozens, which no equivalence can express.
DOZENS = "CONSTRUCT { ?order s:orderQuantity ?n } WHERE { ?order buy:dozens ?dozens BIND(?dozens * 12 AS ?n) }"
PRICED = """
    ?order a s:Order ; s:orderedItem ?item ; s:orderQuantity ?quantity .
    GRAPH shop:catalogue { ?item s:price ?price }
"""
DEAR = f"{PREFIXES} {{ {PRICED} FILTER(?price > 100) }}"


def buy(space: Space, item: str, dozens: int) -> None:
    purchase = f"shop:{item}-order a buy:Purchase ; buy:wants shop:{item} ; buy:dozens {dozens} ."
    space.write("order", PREFIXES + purchase, format="turtle")


def invoice_one(space: Space) -> None:
    """Takes an order for a dear item and writes its invoice, unless the order or the catalogue changes meanwhile."""
    with space.transaction(mode="optimistic") as txn:
        txn.read("catalogue")
        order = txn.take("order", where=DEAR)
        template = "[] a s:Invoice ; s:referencesOrder ?order ; s:totalPaymentDue ?total"
        pattern = f"GRAPH <{order.graph}> {{ ?order s:orderedItem ?item ; s:orderQuantity ?quantity }}"
        pattern += " GRAPH shop:catalogue { ?item s:price ?price } BIND(?price * ?quantity AS ?total)"
        invoice = space.query(f"{PREFIXES} CONSTRUCT {{ {template} }} WHERE {{ {pattern} }}")["rdf"]
        txn.write("invoice", invoice, format="ntriples")


def totals(space: Space) -> dict[str, int]:
    rows = space.query(PREFIXES + "SELECT * { [] s:referencesOrder ?order ; s:totalPaymentDue ?total }")
    return {row["order"]["value"].split("/")[-1]: int(row["total"]["value"]) for row in rows["results"]["bindings"]}


def trade(market: Space) -> None:
    market.write("catalogue", PREFIXES + CATALOGUE, format="turtle", graph="https://shop.example/catalogue")
    buy(market, "lamp", 2)
    buy(market, "desk", 1)
    assert market.count("order", where=DEAR) == 0
    print("The buyer has placed 2 orders, and the seller understands neither")

    market.write("vocabulary", PREFIXES + BRIDGE, format="turtle")
    market.write("sys.mapping", {"construct": PREFIXES + DOZENS}, key="dozens")
    market.write("sys.space", {"mediation": True}, key="settings")
    print(f"With a vocabulary and a mapping, {market.count('order', where=DEAR)} is for an item that costs over 100")

    invoice_one(market)
    assert (totals(market), market.count("order")) == ({"desk-order": 3000}, 1)
    print(f"The seller took that one and invoiced it: {totals(market)}")


def travel(server: Server, market: Space) -> None:
    """The buyer's laptop has a server of its own, which mirrors the catalogue and forwards orders."""
    with (
        Server(durable=True) as laptop,
        tupled.connect(f"{laptop.url}/outbox") as outbox,
        tupled.connect(f"{laptop.url}/copy") as copy,
    ):
        link = {"url": server.url, "mirror": {"into": "copy", "type": "catalogue"}, "forward": [{"type": "order"}]}
        outbox.write("sys.link", link, key="market")
        copy.read("catalogue")

        server.stop()
        found = copy.query(PREFIXES + "SELECT ?item { ?item s:price ?price FILTER(?price > 100 && ?price < 200) }")
        item = found["results"]["bindings"][0]["item"]["value"].split("/")[-1]
        buy(outbox, item, 3)
        assert outbox.count("order") == 1
        print(f"With the market out of reach, the laptop finds the {item} in its own copy, and queues an order")

        server.start()
        market.read("order", where=DEAR)
        invoice_one(market)
        assert totals(market) == {"desk-order": 3000, "chair-order": 4320}
        print("The market is back, and the order has reached the seller")


if __name__ == "__main__":
    with Server(durable=True) as server, tupled.connect(server.url) as market:
        trade(market)
        travel(server, market)
        print(f"OK: every dear order has its invoice: {totals(market)}")
