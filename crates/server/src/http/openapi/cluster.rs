//! A cluster's routes. A single server answers them with 404.

use serde_json::{Value, json};

use super::paths::route;
use super::shapes::{count, json_content, list, object, text};

pub(super) fn paths() -> [(&'static str, Value); 3] {
    let node = object(json!({
        "address": text(), "id": text(), "role": {"enum": ["leader", "follower", "learner"]},
        "up?": {"type": "boolean"}, "lag?": count(), "problem?": text(),
    }));
    let status = object(json!({
        "leader": {"type": ["string", "null"]}, "nodes": list(node), "term?": count(), "position?": count(),
        "last_entry?": object(json!({"term": count(), "position": count()})), "problem?": text(),
    }));
    let success = json!({"description": "The leader and the nodes", "content": json_content(status)});
    let route = |name, summary, parameters| route(name, "cluster", summary, parameters, success.clone());

    let address = json!({"type": "string", "description": "The node's `HOST:PORT`"});
    let mut add = route("add_node", "Add a node, once it has caught up", Vec::new());
    add["requestBody"] = json!({"required": true, "content": json_content(object(json!({"address": address})))});
    let address = json!({"name": "address", "in": "path", "required": true, "schema": address});
    [
        ("/v1/cluster", json!({"get": route("cluster", "Show the leader and the nodes", Vec::new())})),
        ("/v1/cluster/nodes", json!({"post": add})),
        ("/v1/cluster/nodes/{address}", json!({"delete": route("remove_node", "Remove a node", vec![address])})),
    ]
}
