//! An admin's routes for a space's links.

use serde_json::{Value, json};

use super::paths::route;
use super::requests::space;
use super::shapes::{count, json_content, list, named, object, text};

pub(super) fn paths() -> [(&'static str, Value); 4] {
    let route = |name, summary, result| {
        route(name, "links", summary, vec![space()], json!({"description": "Success", "content": json_content(result)}))
    };
    let command = |name, summary, arguments, result| {
        let mut command = route(name, summary, result);
        command["requestBody"] = json!({"required": true, "content": json_content(object(arguments))});
        json!({"post": command})
    };
    let leave = command(
        "leave_links",
        "Hand every entry to a neighbour, and remove every link",
        json!({"to": text()}),
        object(json!({"moved": count(), "relinked": list(text()), "stranded": list(text())})),
    );
    let resolve = command(
        "resolve_link",
        "Settle the entries on their way to a space that is gone for good",
        json!({"name": text(), "entries": {"enum": ["reclaim", "discard"]}}),
        named("Count"),
    );
    let confirm = route("confirm_links", "Resume links that are paused", named("Ok"));
    [
        ("/v1/spaces/{space}/links", json!({"get": route("links", "Show the links and every known space", report())})),
        ("/v1/spaces/{space}/links/leave", leave),
        ("/v1/spaces/{space}/links/resolve", resolve),
        ("/v1/spaces/{space}/links/confirm", json!({"post": confirm})),
    ]
}

fn report() -> Value {
    let traffic = object(json!({"entries": count(), "messages": count(), "bytes": count()}));
    let link = object(json!({
        "name": text(), "direction": {"enum": ["in", "out"]}, "url?": {"type": ["string", "null"]},
        "state": {"enum": ["up", "down", "connecting", "refused", "paused"]}, "problem?": text(),
        "space?": text(), "round_trip_ms?": {"type": "number"}, "share?": list(text()),
        "sent": traffic, "received": traffic,
    }));
    let space = object(json!({
        "id": text(), "name": text(), "state": {"enum": ["here", "reachable", "unreachable"]}, "hops?": count(),
        "moving": count(), "neighbours": list(object(json!({"id": text(), "up": {"type": "boolean"}}))),
    }));
    object(json!({"id?": text(), "paused": {"type": "boolean"}, "links": list(link), "spaces": list(space)}))
}
