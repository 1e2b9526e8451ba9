//! Rules in the model. Each has one output, whose data is that of the entry that fired it.

use serde_json::{Value, json};

use super::item::Item;
use super::space::{Model, Outcome};

impl Model {
    pub(super) fn set_rule(&mut self, request: &Value) -> Value {
        let name = request["key"].as_str().unwrap();
        match request["op"].as_str() {
            Some("write") => self.rules.insert(name.into(), request["data"].clone()),
            _ => self.rules.remove(name),
        };
        json!({})
    }

    /// In order of key. With no event, those that fire on a write.
    pub(super) fn rules_for(&self, item: &Item, event: Option<&str>) -> Vec<Value> {
        self.rules.values().filter(|rule| rule["on"][0].as_str() == event && item.matches(rule)).cloned().collect()
    }

    /// A rule writes with its own authority, whoever fired it.
    pub(super) fn fire(&mut self, rules: &[Value], cause: &Item) -> Outcome<()> {
        let token = std::mem::take(&mut self.token);
        let outcome = rules.iter().try_for_each(|rule| {
            let mut output = rule["write"][0].clone();
            output["data"] = cause.spec["data"].clone();
            self.note(if rule["on"].is_null() { "a rule fired by a write" } else { "a rule fired by an ack" });
            self.write(&output).map(drop)
        });
        self.token = token;
        outcome
    }
}
