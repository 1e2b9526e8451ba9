//! Random requests give the same results from the engine as from the scanning model.

use std::collections::{BTreeMap, HashMap};

use fastrand::Rng;
use serde_json::{Value, json};
use tupled_model::call::Call;
use tupled_model::limits::Limits;
use tupled_model::operation::Op;
use tupled_model::time::Span;

use crate::model::{Model, Outcome};
use crate::rig::{Reply, Rig};

struct Trial {
    random: Rng,
    rig: Rig,
    model: Model,
    /// The engine's name for each of the model's.
    names: HashMap<String, String>,
    ids: Vec<String>,
    claims: Vec<String>,
    txns: Vec<String>,
    /// Built from `follow` alone.
    copy: BTreeMap<String, Value>,
    cursor: String,
    requests: Vec<Value>,
}

impl Trial {
    fn pick(&mut self, choices: Value) -> Value {
        self.random.choice(choices.as_array().unwrap()).unwrap().clone()
    }

    fn sometimes(&mut self, one_in: u32, choices: Value) -> Value {
        if self.random.u32(..one_in) == 0 { self.pick(choices) } else { Value::Null }
    }

    /// Nothing in a transaction depends on time, since the model has no notion of a staged entry that is due.
    fn write(&mut self, timed: bool) -> Value {
        let times = if timed { json!(["1000ms", "3000ms", "20000ms"]) } else { json!([null]) };
        let (key, ttl) = (self.sometimes(6, json!(["k1", "k2", "k3", "k4"])), self.sometimes(8, times.clone()));
        json!({
            "op": "write",
            "type": self.pick(json!(["a", "a", "a", "a.x", "b"])),
            "data": { "a": self.random.u32(..60), "b": self.random.u32(..100), "c": self.random.u32(..2) },
            "priority": self.sometimes(5, json!([-1, 1, 2])),
            "key": key,
            "on_conflict": if key.is_null() { Value::Null } else { self.sometimes(3, json!(["keep"])) },
            "lane": self.sometimes(5, json!(["l1", "l2", "l3"])),
            "to": self.sometimes(8, json!([{ "app": "p" }, { "app": "q" }])),
            "ttl": ttl,
            "delay": self.sometimes(8, if ttl.is_null() { times } else { json!([(ttl != "1000ms").then_some("1000ms")]) }),
            "max_attempts": self.pick(json!([1, 2, 5])),
        })
    }

    fn template(&mut self, op: Value) -> Value {
        let (a, c) = (self.random.u32(..70), self.random.u32(..2));
        let patterns = json!([{}, { "a": a }, { "a": a }, { "c": c, "a": a }, { "b": { "$gte": 98 } }, { "c": c, "b": { "$gte": 95 } }, { "a": { "$in": [a, 3, 65] } }]);
        let mut template = json!({ "op": op, "type": self.pick(json!(["a", "a", "=a", "a.x,b", "*"])), "pattern": self.pick(patterns) });
        if self.random.u32(..15) == 0 {
            template["key"] = self.pick(json!(["k1", "k2"]));
        }
        template
    }

    fn fetch(&mut self, verbs: Value) -> Value {
        let op = self.pick(verbs);
        let mut request = self.template(op);
        request["order"] = self.sometimes(4, json!(["newest", "data.b", "-data.b"]));
        request["limit"] = self.sometimes(4, json!([2, 5]));
        if !request["limit"].is_null() {
            request["min"] = self.sometimes(2, json!([2]));
        }
        if request["op"] == "claim" {
            request["lease"] = self.pick(json!(["1000ms", "6000ms"]));
        }
        request["as"] = self.sometimes(3, json!([{ "app": "p" }, { "app": "q" }]));
        request
    }

    fn by_id(&mut self) -> Value {
        let id = self.ids[self.ids.len() - 1 - self.random.usize(..self.ids.len().min(80))].clone();
        match self.random.u32(..4) {
            0 => json!({ "op": "delete", "id": id }),
            _ => {
                json!({ "op": "update", "id": id, "patch": { "a": self.random.u32(..70), "b": self.random.u32(90..100) }, "priority": self.sometimes(3, json!([0, 3])) })
            }
        }
    }

    fn request(&mut self) -> Value {
        // Half a second keeps a wait's end apart from every other deadline.
        let wait = self.sometimes(2, json!(["1500ms", "8500ms"]));
        let with = |mut request: Value, name: &str, value: Value| {
            request[name] = value;
            request
        };
        match self.random.u32(..100) {
            0..32 => self.write(true),
            32..57 => with(self.fetch(json!(["read", "take", "claim"])), "wait", wait),
            57..60 => {
                let (name, pattern) =
                    [("r1", json!({ "c": 1 })), ("r2", json!({ "b": { "$gte": 90 } }))][self.random.usize(..2)].clone();
                json!({ "op": "read", "type": "a", "pattern": pattern, "reader": name, "limit": self.sometimes(2, json!([40])), "wait": wait })
            }
            60..68 if !self.claims.is_empty() => {
                let claim =
                    self.claims.swap_remove(self.claims.len() - 1 - self.random.usize(..self.claims.len().min(4)));
                json!({ "op": self.pick(json!(["ack", "fail", "release"])), "claim": claim })
            }
            60..75 => self.by_id(),
            75..81 => {
                let last = if self.random.bool() { self.write(false) } else { self.template("absent".into()) };
                json!({ "op": "atomic", "steps": [self.fetch(json!(["take", "claim"])), self.fetch(json!(["read", "take"])), last], "wait": wait })
            }
            81..86 => {
                let op = self.pick(json!(["count", "list", "retry", "purge"]));
                let state = if op == "count" || op == "list" {
                    json!([null, "ready", "dead"])
                } else {
                    json!(["dead", "delayed", "claimed"])
                };
                let limit = (op == "list").then_some(30);
                with(with(self.template(op), "state", self.pick(state)), "limit", json!(limit))
                    .as_object()
                    .unwrap()
                    .iter()
                    .filter(|(_, value)| !value.is_null())
                    .map(|(name, value)| (name.clone(), value.clone()))
                    .collect()
            }
            _ if self.txns.len() < 2 => {
                json!({ "op": "begin", "lease": "forever", "mode": self.pick(json!(["locking", "optimistic"])) })
            }
            86..90 => {
                json!({ "op": self.pick(json!(["commit", "commit", "abort"])), "txn": self.txns.remove(self.random.usize(..2)) })
            }
            choice => {
                let step = if choice < 94 {
                    self.write(false)
                } else if choice < 98 {
                    self.fetch(json!(["read", "take", "take"]))
                } else {
                    self.by_id()
                };
                with(step, "txn", self.txns[self.random.usize(..2)].clone().into())
            }
        }
    }

    fn translated(&self, value: &Value) -> Value {
        match value {
            Value::String(name) => self.names.get(name).unwrap_or(name).clone().into(),
            Value::Array(values) => values.iter().map(|value| self.translated(value)).collect(),
            Value::Object(members) => {
                members.iter().map(|(name, value)| (name.clone(), self.translated(value))).collect()
            }
            other => other.clone(),
        }
    }

    fn send(&mut self, request: Value) {
        let mut body = self.translated(&request);
        let op =
            Op::from_name(body.as_object_mut().unwrap().remove("op").unwrap().as_str().unwrap().as_bytes()).unwrap();
        let (caller, reply) = self.rig.call(&Call::from_json(op, "main", body.to_string().as_bytes()).unwrap());
        let expected = self.model.call(caller.0, &request);
        self.requests.push(request);
        match (expected, reply) {
            (Some(expected), Some(reply)) => self.compare(expected, reply),
            (expected, reply) => {
                self.insist(expected.is_none() && reply.is_none(), || format!("{expected:?} but {reply:?}"))
            }
        }
        self.compare_waits();
    }

    fn insist(&self, holds: bool, fault: impl Fn() -> String) {
        let recent =
            || self.requests.iter().rev().take(3).rev().map(|request| format!("{request}\n")).collect::<String>();
        assert!(holds, "after {} requests, ending\n{}the model says {}", self.requests.len(), recent(), fault());
    }

    fn compare_waits(&mut self) {
        let (expected, replies) = (std::mem::take(&mut self.model.answered), std::mem::take(&mut self.rig.late));
        self.insist(expected.keys().copied().eq(replies.keys().map(|caller| caller.0)), || {
            format!("{expected:?} but {replies:?}")
        });
        expected.into_values().zip(replies.into_values()).for_each(|(expected, reply)| self.compare(expected, reply));
    }

    fn compare(&mut self, expected: Outcome, reply: Reply) {
        let agree = match (&expected, &reply) {
            (Ok(expected), Ok(Some(text))) => self.unify("", expected, &serde_json::from_str(text).unwrap()),
            (Err(code), Ok(None)) => *code == "nil",
            (Err(code), Err(error)) => *code == error.code.name(),
            _ => false,
        };
        self.insist(agree, || {
            format!(
                "{} but {reply:?}",
                expected.clone().map_or_else(String::from, |value| self.translated(&value).to_string())
            )
        });
    }

    /// Compares the members that the model gives, and learns the engine's names for its tokens.
    fn unify(&mut self, member: &str, expected: &Value, found: &Value) -> bool {
        match (expected, found) {
            (Value::String(ours), Value::String(theirs)) if ours.starts_with('#') && !self.names.contains_key(ours) => {
                self.names.insert(ours.clone(), theirs.clone());
                match member {
                    "id" => self.ids.push(ours.clone()),
                    "claim" => self.claims.push(ours.clone()),
                    _ => self.txns.push(ours.clone()),
                }
                true
            }
            (Value::Object(members), _) => members.iter().all(|(name, value)| self.unify(name, value, &found[name])),
            (Value::Array(ours), Value::Array(theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| self.unify("", a, b))
            }
            _ => self.translated(expected) == *found,
        }
    }

    /// Says whether there may be more.
    fn follow_a_little(&mut self) -> bool {
        let page = self.rig.run(&format!(r#"follow a {{"a":{{"$gte":30}}}} limit 25 {}"#, self.cursor));
        self.cursor = format!("after {}", page["cursor"].as_str().unwrap());
        for event in page["events"].as_array().unwrap().iter().filter(|event| event["event"] != "synced") {
            let id = event["entry"]["id"].to_string();
            if event["matches"] == false
                || ["taken", "acked", "deleted", "expired"].contains(&event["event"].as_str().unwrap())
            {
                self.copy.remove(&id);
            } else {
                self.copy.insert(id, without_lease(&event["entry"]));
            }
        }
        page["events"] != json!([])
    }
}

/// A longer lease is no event.
fn without_lease(entry: &Value) -> Value {
    entry
        .as_object()
        .unwrap()
        .iter()
        .filter(|(name, _)| *name != "lease_until")
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

fn run(seed: u64) {
    println!("seed {seed}");
    let mut trial = Trial {
        random: Rng::with_seed(seed),
        rig: Rig::new(Limits::default()),
        model: Model::default(),
        names: HashMap::new(),
        ids: Vec::new(),
        claims: Vec::new(),
        txns: Vec::new(),
        copy: BTreeMap::new(),
        cursor: "current true".into(),
        requests: Vec::new(),
    };
    // A crowded space needs indexes, views and slices; a sparse one has more waiting.
    for _ in 0..if seed.is_multiple_of(4) { 500 } else { 5 } {
        let write = trial.write(true);
        trial.send(write);
    }
    for _ in 0..600 {
        match trial.random.u32(..200) {
            0 => {
                trial.rig.restart(Span::ZERO, false);
                trial.model.restart();
            }
            1..12 => (0..2).for_each(|_| {
                trial.rig.advance(Span(500));
                trial.model.advance(500);
                trial.compare_waits();
            }),
            12..22 => _ = trial.follow_a_little(),
            _ => {
                let request = trial.request();
                trial.send(request);
            }
        }
    }
    trial.send(json!({ "op": "list", "type": "*", "pattern": {}, "limit": 10_000 }));
    while trial.follow_a_little() {}
    let listed = trial.rig.run(r#"list a {"a":{"$gte":30}} limit 10000"#);
    assert!(
        listed["entries"].as_array().unwrap().iter().map(without_lease).eq(trial.copy.into_values()),
        "the follower's copy differs"
    );
}

/// Set `TUPLED_SEEDS` for a longer run.
#[test]
fn the_engine_agrees_with_a_scanning_model() {
    (0..std::env::var("TUPLED_SEEDS").map_or(12, |seeds| seeds.parse().unwrap())).for_each(run);
}
