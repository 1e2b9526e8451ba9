//! Request ids in the model. No trial lasts long enough for one to be forgotten.

use serde_json::{Value, json};

use super::item::Item;
use super::space::{Model, Outcome};

#[derive(Clone, Debug)]
pub enum Remembered {
    Done { request: Value, reply: Value, given: Vec<Item> },
    Cancelled,
}

/// Each token has ids of its own.
fn name(request: &Value) -> String {
    format!("{} {}", request["token"]["name"], request["request_id"])
}

impl Model {
    fn waiter_with_id_of(&self, request: &Value) -> Option<usize> {
        self.waiters.iter().position(|(_, waiting, _)| name(waiting) == name(request))
    }

    /// Deals with a request whose id is known. The inner `None` is a wait.
    pub(super) fn recognise(&mut self, caller: u64, request: &Value, until: u64) -> Option<Option<Outcome>> {
        if request["request_id"].is_null() || request["op"] == "cancel" {
            return None;
        }
        if let Some(at) = self.waiter_with_id_of(request) {
            if self.waiters[at].1 != *request {
                return Some(Some(Err("INVALID")));
            }
            let (replaced, ..) = std::mem::replace(&mut self.waiters[at], (caller, request.clone(), until));
            self.answered.insert(replaced, Err("TRYAGAIN"));
            self.note("a repeat of a wait");
            return Some(None);
        }
        let (case, outcome) = match &**self.remembered.get(&name(request))? {
            Remembered::Cancelled if request["op"] == "take" || request["op"] == "claim" => {
                ("a cancelled search", Err("nil"))
            }
            Remembered::Cancelled => ("a cancelled change", Err("CONFLICT")),
            Remembered::Done { request: first, reply, .. } if first == request => ("a repeat", Ok(reply.clone())),
            Remembered::Done { .. } => ("an id used for another request", Err("INVALID")),
        };
        self.note(case);
        Some(Some(outcome))
    }

    pub(super) fn remember(&mut self, request: &Value, reply: &Value) {
        let given = std::mem::take(&mut self.given);
        if !request["request_id"].is_null() && request["op"] != "cancel" {
            let done = Remembered::Done { request: request.clone(), reply: reply.clone(), given };
            self.remembered.insert(name(request), done.into());
        }
    }

    pub(super) fn cancel(&mut self, request: &Value) -> Value {
        if let Some(at) = self.waiter_with_id_of(request) {
            let (caller, ..) = self.waiters.remove(at);
            self.answered.insert(caller, Err("nil"));
            self.note("a cancel of a wait");
        }
        if let Some(Remembered::Done { given, .. }) = self.remembered.get(&name(request)).cloned().as_deref() {
            if given.is_empty() {
                return json!({ "ok": true });
            }
            given.iter().for_each(|item| self.take_back(item.clone()));
            self.note("a cancel of what was given");
        }
        self.remembered.insert(name(request), Remembered::Cancelled.into());
        json!({ "ok": true })
    }
}
