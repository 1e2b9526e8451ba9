//! The routes that make and fire actions.

use serde_json::{Value, json};

use super::paths::route;
use super::requests::{idempotency_key, space};
use super::shapes::{json_content, list, named, object, text};

pub(super) fn paths() -> [(&'static str, Value); 2] {
    let success = |content| json!({"description": "Success", "content": content});
    let made = success(json_content(object(json!({"url": text(), "path": text()}))));
    let mut add = route("add_action", "actions", "Make an action, and get its URL", vec![space()], made);
    let settings = object(json!({
        "name": text(), "write": list(json!({"type": "object"})), "label?": text(), "rate?": text(),
        "get?": {"type": "boolean"}, "replace?": {"type": "boolean", "default": true},
    }));
    add["requestBody"] = json!({"required": true, "content": json_content(settings)});

    let code = json!({"name": "code", "in": "path", "required": true, "schema": text()});
    let fired = success(json_content(named("Ok")));
    let mut fire = route("fire_action", "actions", "Fire an action", vec![space(), code, idempotency_key()], fired);
    let fields = json!({"schema": {"type": "object"}});
    fire["requestBody"] = json!({"content": {"application/json": fields, "application/x-www-form-urlencoded": fields}});
    fire["security"] = json!([]);
    [("/v1/spaces/{space}/actions", json!({"post": add})), ("/a/{space}/{code}", json!({"post": fire}))]
}
