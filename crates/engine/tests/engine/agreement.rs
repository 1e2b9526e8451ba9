//! Random requests give the same results from the engine as from the scanning model.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::limits::Limits;
use tupled_model::operation::Op;
use tupled_model::time::Span;

use crate::generator::Generator;
use crate::model::{Model, Outcome};
use crate::rig::{Reply, Rig};

/// How many rarer cases the model notes.
const CASES: usize = 14;

struct Trial {
    generator: Generator,
    rig: Rig,
    model: Model,
    /// The engine's name for each of the model's.
    names: HashMap<String, String>,
    /// Built from `follow` alone.
    copy: BTreeMap<String, Value>,
    cursor: String,
    requests: Vec<Value>,
}

impl Trial {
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
        if let Some(token) = body.as_object_mut().unwrap().remove("token").filter(Value::is_object) {
            self.rig.access = Arc::new(serde_json::from_value(token).unwrap());
        }
        let (caller, reply) = self.rig.call(&Call::from_json(op, "main", body.to_string().as_bytes()).unwrap());
        self.rig.access = Access::full().clone();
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
                    "id" => self.generator.ids.push(ours.clone()),
                    "claim" => self.generator.claims.push(ours.clone()),
                    _ => self.generator.txns.push(ours.clone()),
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

/// Gives the rarer cases that came up.
fn run(seed: u64) -> BTreeSet<&'static str> {
    println!("seed {seed}");
    let mut trial = Trial {
        generator: Generator {
            random: Rng::with_seed(seed),
            has_jobs: !seed.is_multiple_of(3),
            has_rules: seed % 5 < 3,
            has_tokens: seed % 7 < 4,
            has_repeats: seed % 11 < 7,
            repeatable: Vec::new(),
            ids: Vec::new(),
            claims: Vec::new(),
            txns: Vec::new(),
            last_request_id: 0,
        },
        rig: Rig::new(Limits::default()),
        model: Model::default(),
        names: HashMap::new(),
        copy: BTreeMap::new(),
        cursor: "current true".into(),
        requests: Vec::new(),
    };
    // A crowded space needs indexes, views and slices; a sparse one has more waiting.
    for _ in 0..if seed.is_multiple_of(4) { 500 } else { 5 } {
        let write = trial.generator.write(true);
        trial.send(write);
    }
    for _ in 0..600 {
        match trial.generator.random.u32(..200) {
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
                let request = trial.generator.request();
                trial.send(request);
            }
        }
    }
    trial.send(json!({ "op": "list", "type": "*", "pattern": {}, "state": "all", "limit": 10_000 }));
    while trial.follow_a_little() {}
    let listed = trial.rig.run(r#"list a {"a":{"$gte":30}} limit 10000"#);
    assert!(
        listed["entries"].as_array().unwrap().iter().map(without_lease).eq(trial.copy.into_values()),
        "the follower's copy differs"
    );
    trial.model.cases
}

/// Set `TUPLED_SEEDS` to the first seed and the last, such as `100-200`, for another run.
#[test]
fn the_engine_agrees_with_a_scanning_model() {
    let chosen = std::env::var("TUPLED_SEEDS").ok();
    let (first, last) = chosen.as_deref().unwrap_or("1-15").split_once('-').unwrap();
    let cases: BTreeSet<_> = (first.parse().unwrap()..=last.parse().unwrap()).flat_map(run).collect();
    assert!(chosen.is_some() || cases.len() == CASES, "the seeds reach only {cases:#?}");
}
