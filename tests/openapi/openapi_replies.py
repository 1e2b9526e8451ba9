"""Gets a real result from each route and checks it against /openapi.json.

Generated requests seldom hold a live id, claim or transaction, so they mostly exercise the refusals.
"""

import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, suppress

import schemathesis

schema = schemathesis.openapi.from_url(f"{sys.argv[1]}/openapi.json")
reached = set()


def call(name, body=None, space="walk", status=200, *, media_type="application/json", query=None, url=None, **path):
    operation = schema.find_operation_by_id(name)
    sent = {} if body is None else {"body": body, "media_type": media_type}
    case = operation.Case(path_parameters={"space": space, **path}, query=query, **sent)
    response = case.call(base_url=url, timeout=60)
    assert response.status_code == status, (name, response.text)
    operation.validate_response(response)
    reached.add(name)
    kind = response.headers.get("content-type", [""])[0]
    return response.json() if "json" in kind and "ndjson" not in kind else None


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=60):
        return True
    return False


def free_address(cleanup):
    """It stays bound, so that nobody else is given the port."""
    reservation = cleanup.enter_context(socket.socket())
    reservation.bind(("127.0.0.1", 0))
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return f"127.0.0.1:{reservation.getsockname()[1]}"


def start_node(cleanup, address, members):
    flags = ["--listen", address, "--data", f"node-{len(members)}", "--cluster", ",".join(members)]
    node = cleanup.enter_context(
        subprocess.Popen([os.environ["TUPLED_BIN"], "serve", *flags], stderr=subprocess.DEVNULL)
    )
    cleanup.callback(node.kill)


def claim():
    call("write", {"type": "job", "data": {"n": 1}})
    return {"claim": call("claim", {**job, "as": identity})["claim"]}


job = {"type": "job"}
identity = {"app": "worker", "group": ["a", "b"]}
options = {"ttl": "1h", "priority": -1, "key": "k", "lane": "l", "max_attempts": 3, "to": identity, "as": identity}
entry = {"id": call("create_entry", {"type": "full", "data": [1], **options}, status=201)["id"]}
call("write", {"type": "full", "data": {}, "key": "k", "on_conflict": "keep"})
call("write", {"type": "later", "data": {}, "delay": "1h"})
call("show", entry)
call("get_entry", **entry)
call("update", {**entry, "patch": {"n": 2}})
call("patch_entry", {"n": 3}, **entry)
call("delete_entry", **entry)

held = claim()
call("renew", held)
call("release", held)
call("fail", {**claim(), "error": "no", "retry": False})
call("retry", job)
call("ack", claim())
call("read", job)
call("claim", {**job, "limit": 1})
call("take", {**job, "limit": 2})
call("take", job, status=204)
entry = {"id": call("write", {**job, "data": {}})["id"]}
steps = [{"op": "read", **job}, {"op": "update", **entry, "patch": {}}, {"op": "absent", "type": "none"}]
call("atomic", {"steps": [*steps, {"op": "write", **job, "data": {}}, {"op": "claim", **job, "limit": 2}]})
call("delete", entry)
for ending in ("commit", "abort"):
    txn = call("begin", {})
    call("write", {**job, "data": {}, **txn})
    call("transactions", {})
    call("renew", txn)
    call(ending, txn)
call("cancel", {"request_id": "never-sent"})

lasting = {"data": {}, "record_ttl": "1h", "time_limit": "1m", "backoff": {"first": "1ms"}, "meta": {"trace": 1}}
part = {"op": "write", "name": "part", "type": "part", "body": "AP8=", "content_type": "image/png", **lasting}
whole = {"op": "write", "type": "whole", "needs": [{"step": "part"}], "on_failure": "run", "delay": "1ms", **lasting}
part, whole = ({"id": written["id"]} for written in call("atomic", {"steps": [part, whole]}))
call("get_body", **part)
call("show", whole)
call("outcome", part, status=204)
call("write", {"type": "sys.limit", "key": "one", "data": {"type": "part", "running": 1}})
call("write", {"type": "part", "data": {}, "priority": -1})
held = {"claim": call("claim", {"type": "part"})["claim"]}
call("renew", {**held, "progress": None})
call("explain", {"type": "part,whole"})
call("atomic", {"steps": [{"op": "fail", **held, "error": "no"}]})
call("ack", {"claim": call("claim", {"type": "part", **part, "wait": "60s"})["claim"], "result": [1]})
call("outcome", part)
held = {"claim": call("claim", {"type": "whole", "wait": "60s"})["claim"]}
call("atomic", {"steps": [{"op": "release", **held}]})
call("list", {"type": "part,whole", "state": "all", "bodies": True})

for space in ("walk", "main", "room", "empty"):
    everything = {"type": "*,sys"}
    call("list", {**everything, "limit": 50}, space)
    call("list_entries", space=space)
    call("count", {**everything, "by": "data.n"}, space)
    call("follow", {**everything, "after": "start", "cursors": True}, space)
    call("follow", {**everything, "current": True}, space)
    call("explain", {**everything, "pattern": {"n": 99}}, space)
    call("explain", {"type": "jbo"}, space)
    call("waiters", {}, space)
    call("stats", {}, space)
call("purge", job)
call("drop", {})
for name in ("spaces", "post_spaces", "whoami", "backup", "metrics", "health", "readiness"):
    call(name)

schemathesis.serializer("text/turtle", "application/sparql-update")(lambda _, text: text.encode())
turtle = {"body": "<urn:a> <urn:b> 1 .", "media_type": "text/turtle"}
for noun, naming in [("graph", {"query": {"graph": "urn:plan"}}), ("graph_by_path", {"path": "plan"})]:
    call(f"put_{noun}", status=201, **turtle, **naming)
    call(f"post_{noun}", status=204, **turtle, **naming)
    call(f"get_{noun}", **naming)
    call(f"delete_{noun}", status=204, **naming)
call("post_graph", status=201, **turtle)
call("get_sparql", query={"query": "SELECT * { ?s ?p ?o }"})
call("post_sparql", {"query": "CONSTRUCT WHERE { ?s ?p ?o }"}, media_type="application/x-www-form-urlencoded")
call("post_sparql", "CLEAR ALL", status=204, media_type="application/sparql-update")

action = call("add_action", {"name": "bell", "write": [{"type": "bell", "data": "$"}]})
call("fire_action", {"door": "front"}, code=action["path"].rpartition("/")[2])

call("import", b"n\n1\n", media_type="application/octet-stream", query={"name": "parts.csv", "type": "part"})
call("preview_schedules", [{"every": "1h", "write": [{"type": "tick", "data": {}}]}, {"cron": "never"}])

call("links", space="near")
far = {"url": f"{sys.argv[1].replace('http', 'tupled')}/far"}
call("write", {"type": "sys.link", "key": "far", "data": far}, "near")
until(lambda: [link["state"] for link in call("links", space="near")["links"]] == ["up"])
call("links", space="far")
call("confirm_links", space="near")
call("resolve_link", {"name": "far", "entries": "reclaim"}, "near", status=409)
call("leave_links", {"to": "far"}, "near")

with ExitStack() as cleanup:
    first, second = free_address(cleanup), free_address(cleanup)
    start_node(cleanup, first, [first])
    until(lambda: answers(f"http://{first}/readyz"))
    start_node(cleanup, second, [first, second])
    until(lambda: answers(f"http://{second}/healthz"))
    call("add_node", {"address": second}, url=f"http://{first}")
    call("cluster", url=f"http://{first}")
    call("remove_node", url=f"http://{first}", address=second)

described = {route["operationId"] for path in schema.raw_schema["paths"].values() for route in path.values()}
# A stream of events never ends, and `query` has replies whose form is SPARQL's.
assert described - reached <= {"events", "query"}, described - reached
print(f"{len(reached)} routes gave results that fit the document")
