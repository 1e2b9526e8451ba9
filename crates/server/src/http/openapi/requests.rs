//! Schemas of what is sent.

use serde_json::{Map, Value, json};
use tupled_model::operation::{Op, Operation};
use tupled_model::parameter::{Kind, Param};

use super::shapes::{json_content, list, named, object, text, time};

const STEPS: [&str; 10] = ["read", "take", "claim", "ack", "release", "fail", "write", "update", "delete", "absent"];

pub(super) fn schema_of(param: Param) -> Value {
    let mut schema = match (param, param.kind()) {
        (Param::Data, _) => json!({"type": ["object", "array", "string"]}),
        (Param::Patch, _) => json!({"type": ["object", "array"]}),
        (Param::As | Param::To, _) => named("Identity"),
        (Param::Imported | Param::Meta, _) => json!({"type": "object"}),
        (Param::Backoff, _) => named("Backoff"),
        (Param::Ids, _) => list(text()),
        (Param::Needs, _) => list(json!({"anyOf": [text(), object(json!({"step": text()}))]})),
        (Param::ReadyAt | Param::ExpiresAt, _) => time(),
        (Param::Steps, _) => json!({
            "type": "array",
            "items": {"type": "object", "required": ["op"], "properties": {
                "op": {"enum": STEPS},
                "name": {"type": "string", "description": "Of a `write`, so that the `needs` of later steps can name it"},
            }},
        }),
        (Param::Type, _) => json!({"type": "string", "pattern": "^[A-Za-z0-9_.,=* -]+$"}),
        (Param::Limit | Param::Min | Param::IfVersion, _) => json!({"type": "integer", "minimum": 1}),
        (Param::MaxAttempts, _) => json!({"type": "integer", "minimum": 0}),
        (_, Kind::Json) => json!({}),
        (_, Kind::Bytes) => json!({"type": "string", "contentEncoding": "base64"}),
        (_, Kind::Text) => json!({"type": "string"}),
        (_, Kind::Duration) => json!({"type": ["string", "integer"]}),
        (_, Kind::Integer) => json!({"type": "integer"}),
        (_, Kind::Boolean) => json!({"type": "boolean"}),
        (_, Kind::Choice(choices)) => json!({"type": "string", "enum": choices}),
    };
    let spelling = match param.kind() {
        Kind::Duration => ". A duration such as `250ms`, `30s` or `1h30m`, or `0` or `forever`",
        _ => "",
    };
    schema["description"] = json!(format!("{}{spelling}", param.help()));
    schema
}

/// The object of an operation's arguments and options.
pub(super) fn body(operation: &Operation) -> Value {
    let params = operation.arguments.iter().copied().chain(operation.options());
    let properties: Map<_, _> = params.map(|param| (param.name().into(), schema_of(param))).collect();
    // `renew` takes a transaction in place of its claim.
    let is_required = |param: &&Param| **param != Param::Pattern && operation.op != Op::Renew;
    let required: Vec<_> = operation.arguments.iter().filter(is_required).map(|param| param.name()).collect();
    let schema =
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
    let mut content = json_content(schema);
    content["application/json"]["example"] = example(operation);
    json!({"required": !required.is_empty(), "content": content})
}

fn example(operation: &Operation) -> Value {
    let (arguments, options) = operation.example.split_at(operation.arguments.len());
    let option = |pair: &[&'static str]| Some((operation.options().find(|param| param.name() == pair[0])?, pair[1]));
    let values = operation.arguments.iter().copied().zip(arguments.iter().copied());
    let member = |(param, text): (Param, &str)| match param.kind() {
        Kind::Json | Kind::Integer | Kind::Boolean => (param.name(), serde_json::from_str(text).unwrap_or_default()),
        _ => (param.name(), json!(text)),
    };
    values.chain(options.chunks_exact(2).filter_map(option)).map(member).collect()
}

/// An operation's arguments and options as a query string, but for those that the route gives in other ways.
pub(super) fn query(op: Op, given: &[Param]) -> Vec<Value> {
    let operation = op.describe();
    let params = operation.arguments.iter().copied().chain(operation.options());
    let parameter = |param: Param| {
        let mut parameter = json!({"name": param.name(), "in": "query", "description": param.help()});
        match param.kind() {
            Kind::Json => parameter["content"] = json_content(schema_of(param)),
            _ => parameter["schema"] = schema_of(param),
        }
        parameter
    };
    params.filter(|param| !given.contains(param) && *param != Param::RequestId).map(parameter).collect()
}

pub(super) fn space() -> Value {
    let schema = json!({"type": "string", "pattern": "^[A-Za-z0-9_-]{1,64}$"});
    json!({"name": "space", "in": "path", "required": true, "schema": schema, "example": "main"})
}

pub(super) fn id() -> Value {
    json!({"name": "id", "in": "path", "required": true, "schema": {"type": "string", "pattern": "^[A-Za-z][A-Za-z0-9_-]*$"}})
}

pub(super) fn header(name: &str, description: &str) -> Value {
    json!({"name": name, "in": "header", "description": description, "schema": {"type": "string"}})
}

pub(super) fn preconditions() -> [Value; 2] {
    [
        header("If-Match", "An `ETag` that it must have, or `*`"),
        header("If-None-Match", "An `ETag` that it must not have, or `*`"),
    ]
}

pub(super) fn idempotency_key() -> Value {
    header("Idempotency-Key", "The same as `request_id`")
}
