//! What a token may do in the model. A request names its token in `token`, and one that names none may do anything.

use serde_json::{Value, json};

use super::item::Item;
use super::space::{Model, Outcome};

/// Each as the engine's `Access`.
pub fn tokens() -> Value {
    let token = |name: &str, rights: &[&str], types: &[&str]| json!({ "name": name, "rights": rights, "types": types, "spaces": [], "graphs": [], "topics": [] });
    json!([
        token("looker", &["read"], &[]),
        token("writer", &["write"], &[]),
        token("worker", &["take"], &[]),
        token("narrow", &["read", "write", "take"], &["a"]),
    ])
}

impl Model {
    pub(super) fn may(&self, right: &str) -> bool {
        self.token["rights"].as_array().is_none_or(|rights| rights.contains(&right.into()))
    }

    /// The same holds of a write and of the entry that it makes.
    fn may_use_type_of(&self, spec: &Value) -> bool {
        let bound = &self.token["types"][0];
        bound.is_null() || *bound == spec["type"].as_str().unwrap().split('.').next().unwrap()
    }

    pub(super) fn may_use(&self, item: &Item) -> bool {
        self.may_use_type_of(&item.spec)
    }

    /// The refusals that do not depend on what the space holds.
    pub(super) fn permit(&self, request: &Value) -> Outcome<()> {
        let is_allowed = match request["op"].as_str().unwrap() {
            "cancel" => true,
            "read" | "list" | "count" | "outcome" => self.may("read"),
            "write" => self.may("write") && self.may_use_type_of(request),
            "update" => self.may("write"),
            _ => self.may("take"),
        };
        if is_allowed && (request["needs"][0].is_null() || self.may("read")) { Ok(()) } else { Err("NOPERM") }
    }
}
