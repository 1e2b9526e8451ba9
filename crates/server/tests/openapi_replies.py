"""Gets a real result from each route and checks it against /openapi.json.

Generated requests seldom hold a live id, claim or transaction, so they mostly exercise the refusals.
"""

import sys

import schemathesis

schema = schemathesis.openapi.from_url(f"{sys.argv[1]}/openapi.json")
reached = set()


def call(name, body=None, space="walk", status=200, **path):
    operation = schema.find_operation_by_id(name)
    sent = {} if body is None else {"body": body, "media_type": "application/json"}
    response = operation.Case(path_parameters={"space": space, **path}, **sent).call(timeout=60)
    assert response.status_code == status, (name, response.text)
    operation.validate_response(response)
    reached.add(name)
    return response.json() if "json" in response.headers.get("content-type", [""])[0] else None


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
    call("renew", txn)
    call(ending, txn)
call("cancel", {"request_id": "never-sent"})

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

described = {route["operationId"] for path in schema.raw_schema["paths"].values() for route in path.values()}
# A stream of events never ends, and `query` has replies whose form is SPARQL's.
assert described - reached <= {"events", "query"}, described - reached
print(f"{len(reached)} routes gave results that fit the document")
