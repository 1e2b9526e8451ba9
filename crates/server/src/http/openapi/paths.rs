//! The routes.

use serde_json::{Map, Value, json};
use tupled_model::operation::{OPERATIONS, Op, Operation};
use tupled_model::parameter::Param;

use super::replies::{REFUSALS, result_of};
use super::requests::{body, header, id, idempotency_key, preconditions, query, schema_of, space};
use super::shapes::{json_content, named};

pub(super) fn all() -> Map<String, Value> {
    let operations = OPERATIONS.iter().filter(|operation| operation.op.has_space());
    let paths = operations.map(|operation| (format!("/v1/spaces/{{space}}/{}", operation.name), post(operation)));
    paths.chain(resources().into_iter().chain(server()).map(|(path, item)| (path.into(), item))).collect()
}

/// A route that may refuse in any of the usual ways.
pub(super) fn route(name: &str, tag: &str, summary: &str, parameters: Vec<Value>, success: Value) -> Value {
    let refusal = |&(status, name, _)| (status, json!({"$ref": format!("#/components/responses/{name}")}));
    let mut responses: Value = REFUSALS.iter().map(refusal).collect();
    responses["200"] = success;
    json!({"operationId": name, "tags": [tag], "summary": summary, "parameters": parameters, "responses": responses})
}

fn result(op: Op) -> Value {
    json!({"description": op.describe().result, "content": json_content(result_of(op))})
}

fn post(operation: &Operation) -> Value {
    let parameters = vec![space(), idempotency_key()];
    let mut route = route(operation.name, "operations", operation.summary, parameters, result(operation.op));
    route["requestBody"] = body(operation);
    if operation.op.may_not_match() {
        route["responses"]["204"] = json!({"description": "No match"});
    }
    json!({"post": route})
}

fn resources() -> [(&'static str, Value); 4] {
    let resource = |name, op: Op, parameters: &[Value], options: Vec<Value>| {
        let mut success = result(op);
        if matches!(op, Op::Write | Op::Show | Op::Update) {
            success["headers"] = json!({"ETag": {"description": "The version, and a hash of what can change without it", "schema": {"type": "string"}}});
        }
        route(name, "entries", op.describe().summary, [&[space()], parameters, &options].concat(), success)
    };
    let mut create = resource("create_entry", Op::Write, &[idempotency_key()], Vec::new());
    create["requestBody"] = body(Op::Write.describe());
    let mut created = create["responses"]["200"].clone();
    created["headers"]["Location"] =
        json!({"description": "The entry's path, or its URL with --public-url", "schema": {"type": "string"}});
    let link =
        |name| json!({"operationId": name, "parameters": {"space": "$request.path.space", "id": "$response.body#/id"}});
    created["links"] =
        ["get_entry", "patch_entry", "delete_entry"].into_iter().map(|name| (name, link(name))).collect();
    create["responses"]["201"] = created;

    let of_entry = [&[id()][..], &preconditions(), &[idempotency_key()]].concat();
    let mut get = resource("get_entry", Op::Show, &of_entry[..3], query(Op::Show, &[Param::Id]));
    get["responses"]["304"] = json!({"description": "The entry has the `ETag` in `If-None-Match`"});
    let mut patch = resource("patch_entry", Op::Update, &of_entry, query(Op::Update, &[Param::Id, Param::Patch]));
    let merge_patch = json!({"schema": schema_of(Param::Patch)});
    patch["requestBody"] = json!({"required": true, "content": {"application/merge-patch+json": merge_patch, "application/json": merge_patch}});

    let bytes = json!({
        "description": "The bytes, as the entry's `content_type` or else as `application/octet-stream`",
        "content": {"*/*": {}},
    });

    let resume = header("Last-Event-ID", "The cursor to resume after; it overrides `after`");
    let follow = [vec![space(), resume], query(Op::Follow, &[Param::Wait, Param::Cursors])].concat();
    let stream = json!({
        "description": "An endless stream. Each message's `data` is an `Event`, and its `id` a cursor",
        "content": {"text/event-stream": {"schema": {"type": "string"}}},
    });
    [
        (
            "/v1/spaces/{space}/entries",
            json!({"post": create, "get": resource("list_entries", Op::List, &[], query(Op::List, &[]))}),
        ),
        (
            "/v1/spaces/{space}/entries/{id}",
            json!({
                "get": get,
                "patch": patch,
                "delete": resource("delete_entry", Op::Delete, &of_entry, query(Op::Delete, &[Param::Id])),
            }),
        ),
        (
            "/v1/spaces/{space}/entries/{id}/body",
            json!({"get": route("get_body", "entries", "Get the bytes of an entry's body", vec![space(), id()], bytes)}),
        ),
        (
            "/v1/spaces/{space}/events",
            json!({"get": route("events", "entries", "Follow changes as server-sent events", follow, stream)}),
        ),
    ]
}

fn server() -> [(&'static str, Value); 6] {
    let get = |name, summary, content: Value| json!({"get": route(name, "server", summary, Vec::new(), json!({"description": "Success", "content": content}))});
    let open = |name, summary| {
        let mut item = get(name, summary, json_content(named("Ok")));
        item["get"]["security"] = json!([]);
        item
    };
    let mut spaces = get("spaces", Op::Spaces.describe().summary, json_content(result_of(Op::Spaces)));
    spaces["post"] = route("post_spaces", "operations", Op::Spaces.describe().summary, Vec::new(), result(Op::Spaces));
    let metrics = json!({"application/openmetrics-text": {"schema": {"type": "string"}}});
    [
        ("/v1/spaces", spaces),
        ("/v1/whoami", get("whoami", "Show the token's name and permissions", json_content(named("Caller")))),
        ("/v1/backup", get("backup", "Download a backup of every space", json!({"application/octet-stream": {}}))),
        ("/metrics", get("metrics", "Get figures for Prometheus", metrics)),
        ("/healthz", open("health", "Check that the process answers")),
        ("/readyz", open("readiness", "Check that requests can be served")),
    ]
}
