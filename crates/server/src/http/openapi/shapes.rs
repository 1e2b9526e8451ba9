//! Short ways to write JSON Schema.

use serde_json::{Map, Value, json};

pub(super) fn named(schema: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{schema}")})
}

pub(super) fn json_content(schema: Value) -> Value {
    json!({"application/json": {"schema": schema}})
}

/// An object with these members, each required unless its name ends in `?`.
pub(super) fn object(members: Value) -> Value {
    let members = members.as_object().into_iter().flatten();
    let required: Vec<_> = members.clone().map(|(name, _)| name).filter(|name| !name.ends_with('?')).collect();
    let properties: Map<_, _> = members.map(|(name, schema)| (name.replace('?', ""), schema.clone())).collect();
    json!({"type": "object", "required": required, "properties": properties})
}

pub(super) fn list(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

pub(super) fn text() -> Value {
    json!({"type": "string"})
}

pub(super) fn time() -> Value {
    json!({"type": "string", "format": "date-time"})
}

pub(super) fn count() -> Value {
    json!({"type": "integer", "minimum": 0})
}
