//! The routes by which the dashboard uses the command line's own importer and schedules.

use serde_json::{Value, json};

use super::paths::route;
use super::requests::space;
use super::shapes::{json_content, list, object, text};

const OPTIONS: &str = "name format type key_field graph text decimal header_line on_conflict ttl delay priority lane \
                       max_attempts record_ttl time_limit";

pub(super) fn paths() -> [(&'static str, Value); 2] {
    let options = OPTIONS.split(' ').map(|name| json!({"name": name, "in": "query", "schema": text()}));
    let lines =
        json!({"description": "Progress, and then the result or an error", "content": {"application/x-ndjson": {}}});
    let mut import = route("import", "entries", "Import a file", [space()].into_iter().chain(options).collect(), lines);
    import["requestBody"] = json!({"content": {"application/octet-stream": {"schema": text()}}});

    let objects = list(json!({"type": "object"}));
    let previews = list(object(json!({"next?": list(text()), "steps?": objects, "error?": text()})));
    let success = json!({"description": "A preview of each", "content": json_content(previews)});
    let mut preview = route("preview_schedules", "entries", "Get schedules' next times", Vec::new(), success);
    preview["requestBody"] = json!({"required": true, "content": json_content(objects)});
    [("/v1/spaces/{space}/import", json!({"post": import})), ("/v1/schedules/preview", json!({"post": preview}))]
}
