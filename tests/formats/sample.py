"""Writes one of every kind of record, and notes the steps by which a later version shows that it has them."""

import json
from typing import Any

from relay import relay
from stage import NODES, Stage, eventually

AGES = "730000d"
"""Two thousand years, so that no deadline passes whatever the clock says."""

SPELLED = r'{"z":1.0,"a":[-0.0,1E2,18446744073709551615],"\u00e9":"\ud83d\ude00 é \u0000"}'
PREFIX = "PREFIX : <http://example.org/> PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#> "
WORKER: dict[str, Any] = {
    "as": {"instance": "w1", "app": "farm", "device": "rack", "person": "p1", "group": ["day", "gpu"]}
}

Step = dict[str, Any]


def refusal(code: str) -> object:
    return {"error": {"code": code}}


class Sample:
    """Three spaces: `NAME`, the `NAME-far` that it links to, and its mirror of that."""

    def __init__(self, stage: Stage, name: str, relay_address: str = "") -> None:
        self.stage, self.name, self.relay_address = stage, name, relay_address
        self.far, self.mirror = f"{name}-far", f"{name}-mirror"
        self.listing: list[Step] = []
        self.probes: list[Step] = []
        self.once_linked: list[Step] = []

    @property
    def listed_spaces(self) -> list[str]:
        return [self.name, self.far, self.mirror]

    @property
    def spaces(self) -> list[str]:
        return self.listed_spaces

    def write_all(self, keeps_history: bool) -> None:
        self._entries(keeps_history)
        self._claims()
        self._order()
        self._readers()
        self._request_ids()
        self._graphs()
        self._links()
        self._configuration()

    def fill(self, *, keeps_history: bool) -> None:
        cursor = self.call("follow", type="*")["cursor"]
        self.write_all(keeps_history)
        self._list()
        history: dict[str, Any] = {"type": "*,sys", "after": cursor}
        events = {"events": self.call("follow", **history)["events"]}
        self.listing += [
            self.step("follow", events if keeps_history else refusal("TOOOLD"), only="same", **history),
            self.step("follow", refusal("TOOOLD"), only="new", **history),
        ]

    def call(self, operation: str, space: str = "", **arguments: object) -> Any:
        return self.stage.call(f"{space or self.name}/{operation}", **arguments)

    def write(self, type: str, data: object, space: str = "", **options: Any) -> Any:
        return self.call("write", space, type=type, data=data, **options)

    def step(self, operation: str, gives: object, space: str = "", only: str = "", **arguments: object) -> Step:
        """`only` is "same" or "new", for a step that holds only in that history."""
        step = {"post": f"{space or self.name}/{operation}", "body": json.dumps(arguments), "gives": gives}
        return {**step, "only": only} if only else step

    def probe(self, operation: str, gives: object, space: str = "", only: str = "", **arguments: object) -> None:
        self.probes.append(self.step(operation, gives, space, only, **arguments))

    def until_count(self, space: str, count: int, **template: Any) -> None:
        eventually(f"{count} of {template}", lambda: self.call("count", space, **template) == {"count": count})

    def claimed(self, type: str, **options: Any) -> Any:
        self.write(type, {"n": 1}, **options)
        return self.call("claim", type=type, lease=AGES, **WORKER)

    def _entries(self, keeps_history: bool) -> None:
        self.write("plain", {"n": 1})
        self.write("plain.tuple", ["point", 1, 2])
        self.stage.post(f"{self.name}/write", f'{{"type":"spelled","data":{SPELLED}}}')
        self.probes.append({**self.step("read", {}, type="spelled"), "contains": SPELLED})
        self.write("large", {"text": "more than one part of a row " * 5000})
        labels: dict[str, Any]
        labels = {"key": "k", "lane": "l", "priority": -7, "ttl": AGES, "max_attempts": 3, "to": {"app": "farm"}}
        labelled = self.write("labelled", {"n": 1}, **labels, **WORKER)
        self.call("update", id=labelled["id"], patch={"n": 2})
        self.probe("write", {"id": labelled["id"], "kept": True}, type="labelled", data={}, key="k", on_conflict="keep")
        self.probe("read", None, type="labelled")
        self.probe("read", {"data": {"n": 2}}, type="labelled", pattern={"n": 2}, **WORKER)
        self.write("delayed", {"n": 1}, delay=AGES)
        self.write("imported", {"n": 1}, imported={"version": 9, "written_at": "2001-02-03T04:05:06.007Z"})
        self.call("delete", id=self.write("deleted", {"n": 1})["id"])
        self.write("expired", {"n": 1}, ttl="1ms")
        self.until_count("", 0, type="expired")
        txn = self.call("begin")["txn"]
        self.write("committed", {"n": 1}, txn=txn)
        self.call("commit", txn=txn)
        if keeps_history:
            self.probe("commit", {"ok": True}, only="same", txn=txn)

    def _claims(self) -> None:
        self.call("ack", claim=self.claimed("acked")["claim"])
        self.call("release", claim=self.claimed("released")["claim"])
        self.call("fail", claim=self.claimed("failed")["claim"], error="not yet", delay=AGES)
        self.call("fail", claim=self.claimed("dead")["claim"], error="no such file", retry=False)
        self.probe("retry", {"count": 1}, type="dead")
        held = self.claimed("held")
        self.call("renew", claim=held["claim"])
        self.probe("ack", {"ok": True}, only="same", claim=held["claim"])
        self.probe("ack", refusal("LOST"), only="new", claim=held["claim"])
        self.probes.append({**self.step("claim", {}, type="released"), "fence_above": held["fence"]})

    def _order(self) -> None:
        self.write("queue", {"n": 3}, delay="500ms")
        self.write("queue", {"n": 2})
        self.write("queue", {"n": 1}, priority=1)
        self.until_count("", 3, type="queue", state="ready")
        self.probe("take", [{"data": {"n": n}} for n in (1, 2, 3)], type="queue", limit=9)
        revived = self.claimed("laned", lane="a")
        self.write("laned", {"n": 2}, lane="a")
        self.call("fail", claim=revived["claim"], retry=False)
        self.call("retry", type="laned")
        self.probe("take", {"data": {"n": 2}}, type="laned")

    def _readers(self) -> None:
        for n in range(4):
            self.write("news", {"n": n})
        reading: dict[str, Any] = {"type": "news", "pattern": {"n": {"$gte": 0}}, "reader": "archive"}
        self.call("read", **reading)
        self.call("read", **reading, request_id="owed")
        self.call("read", **reading, request_id="read")
        self.call("cancel", request_id="owed")
        self.probe("read", [{"data": {"n": n}} for n in (1, 3)], **reading, limit=9)
        self.probe("cancel", {"ok": True}, request_id="read")
        self.probe("read", {"data": {"n": 2}}, **reading)

    def _request_ids(self) -> None:
        for n in range(4):
            self.write("repeat", {"n": n}, key=str(n))
        requests: list[tuple[str, dict[str, Any]]] = [
            ("write", {"data": {"n": 4}, "request_id": "~slot.7"}),
            ("write", {"data": {"n": 3}, "key": "3", "request_id": "replaced"}),
            ("take", {"request_id": "one"}),
            ("take", {"request_id": "several", "limit": 2}),
            ("claim", {"request_id": "claim", "lease": AGES}),
        ]
        for operation, arguments in requests:
            self.probe(operation, self.call(operation, type="repeat", **arguments), type="repeat", **arguments)
        self.call("cancel", request_id="barred")
        self.probe("take", None, type="repeat", request_id="barred")
        self.probe("take", refusal("TRYAGAIN"), type="repeat", request_id="~slot.6")
        self.probe("cancel", {"ok": True}, request_id="several")
        self.probe("cancel", {"ok": True}, request_id="claim")
        self.probe("read", [{"data": {"n": n}} for n in (1, 2, 3, 4)], type="repeat", limit=9)

    def _graphs(self) -> None:
        order = ':order a :Order ; :cents 250 ; :line [ :label "thé"@fr ] .'
        self.write("graph", PREFIX + order, format="turtle", graph="http://example.org/order")
        self.write("graph", PREFIX + ":Order rdfs:subClassOf :Document .", format="turtle")
        mapping = "CONSTRUCT { ?s :price ?p } WHERE { ?s :cents ?c BIND(?c / 100 AS ?p) }"
        self.write("sys.mapping", {"construct": PREFIX + mapping}, key="cents")
        derived = PREFIX + 'ASK { ?s a :Document ; :price 2.5 ; :line/:label "thé"@fr }'
        self.probe("query", {"boolean": True}, sparql=derived, mediation=True)
        self.probe("query", {"boolean": False}, sparql=derived)

    def _links(self) -> None:
        self.write("product", {"n": 1}, self.far, key="first")
        self.write("parcel", {"n": 0}, self.far, key="taken")
        link = {
            "url": f"tupled://{self.relay_address}/{self.far}",
            "token": (self.stage.folder / "link.token").read_text(),
            "share": ["parcel", "product"],
            "forward": [{"type": "parcel", "pattern": {"n": {"$gt": 0}}}],
            "mirror": {"into": self.mirror, "type": "product"},
        }
        self.call("delete", id=self.write("sys.link", {"url": link["url"], "token": link["token"]}, key="old")["id"])
        self.write("parcel", {"n": 0}, self.far, key="also taken")
        with relay(self.relay_address) as passage:
            self.write("sys.link", link, key="far")
            self.write("parcel", {"n": 1}, record_ttl=AGES)
            self.write("parcel", {"n": 9}, key="taken")
            self.until_count("", 1, type="parcel", state="dead")
            self.until_count(self.mirror, 1, type="product")
            # One of these is refused and one arrives, but their sender never hears so. Only the far side's ledger
            # keeps the first from being lost and the second from arriving twice.
            passage.passes_replies = False
            refused = {"op": "write", "type": "parcel", "data": {"n": 8}, "key": "also taken"}
            self.call("atomic", steps=[refused, {"op": "write", "type": "parcel", "data": {"n": 2}}])
            self.until_count(self.far, 4, type="parcel")
        self.write("parcel", {"n": 3})
        self.write("product", {"n": 2}, self.far)
        self.until_count("", 2, type="parcel", state="moving")
        self.probe("write", refusal("NOPERM"), self.mirror, type="product", data={})
        neighbour = f"tupled://{NODES[0]}/{self.name}"
        self.probe("count", {"unreachable": [neighbour]}, self.far, "same", type="parcel", scope="all")
        self.probe("links/confirm", {}, only="new")
        self.probe("links/confirm", {}, self.far, only="new")
        copy = self.call("read", self.mirror, type="product")
        self.once_linked += [
            self.step("list", {"entries": [{"data": {"n": n}, "state": "dead"} for n in (9, 8)]}, type="parcel"),
            self.step("list", {"entries": [{"data": {"n": n}} for n in (0, 0, 1, 2, 3)]}, self.far, type="parcel"),
            self.step("list", {"entries": [copy, {"data": {"n": 2}}]}, self.mirror, type="product"),
        ]

    def _configuration(self) -> None:
        self.write("sys.type", {"pattern": {"on": {"$type": "boolean"}}}, key="switch")
        lamp = {"type": "lamp", "data": {"lit": "$.on"}}
        self.write("sys.rule", {"type": "switch", "consume": True, "write": [lamp]}, key="wiring")
        settings = {"default_ttl": AGES, "max_attempts": 5, "max_entries": 1000, "default_graph": "union"}
        self.write("sys.space", {**settings, "mediation": False}, key="settings")
        self.probe("write", refusal("INVALID"), type="switch", data={"on": 1})
        self.probe("write", {"consumed": True}, type="switch", data={"on": True})
        self.probes.append({**self.step("read", {"data": {"lit": True}}, type="lamp"), "contains": '"expires_at"'})

    def _list(self) -> None:
        everything: dict[str, Any] = {"type": "*,sys", "state": "all", "bodies": True, "limit": 1000}
        for space in self.listed_spaces:
            entries = self.call("list", space, **everything)["entries"]
            for history, shown in [("same", entries), ("new", [_given_back(entry) for entry in entries])]:
                self.listing.append(self.step("list", {"entries": shown}, space, history, **everything))


def _given_back(entry: dict[str, Any]) -> dict[str, Any]:
    """As a new history shows an entry, since it ends every claim. Each claim here is a first attempt."""
    if entry["state"] != "claimed":
        return entry
    kept = {name: value for name, value in entry.items() if name not in ("attempts", "holder", "lease_until")}
    return {**kept, "state": "ready"}
