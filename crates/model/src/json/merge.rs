//! JSON Merge Patch (RFC 7396), keeping the order and spelling of all that it leaves alone.

use super::view::Json;

pub fn merge_patch(target: Json<'_>, patch: Json<'_>, out: &mut String) {
    if !patch.is_object() {
        return out.push_str(patch.text());
    }
    let mut unused: foldhash::HashMap<_, _> = patch.members().map(|(key, value)| (key.string(), value)).collect();
    let start = out.len();
    let mut member = |key: Json<'_>, old: Json<'_>, change: Option<Json<'_>>| {
        if change.is_some_and(Json::is_null) {
            return;
        }
        out.push(if out.len() == start { '{' } else { ',' });
        out.push_str(key.text());
        out.push(':');
        match change {
            Some(change) => merge_patch(old, change, out),
            None => out.push_str(old.text()),
        }
    };
    for (key, old) in target.members() {
        member(key, old, unused.remove(&key.string()));
    }
    for (key, new) in patch.members().filter(|(key, _)| unused.contains_key(&key.string())) {
        member(key, Json::new("null"), Some(new));
    }
    out.push_str(if out.len() == start { "{}" } else { "}" });
}
