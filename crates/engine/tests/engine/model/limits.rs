//! Limits in the model. A gate is the JSON of a limit's name, its `by` and a value.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::item::{Item, millis};
use super::space::Model;

#[derive(Clone, Debug, Default)]
pub struct Gates {
    limits: BTreeMap<String, Value>,
    handed_out: Vec<(String, u64)>,
    turns: BTreeMap<String, usize>,
    /// The model's counter at each turn.
    turns_taken_at: Vec<u64>,
    /// In a transaction: the slots that were filled outside it, and whether its takes fill more.
    pub frozen: Option<(Vec<String>, bool)>,
}

impl Gates {
    pub fn are_in_force(&self) -> bool {
        !self.limits.is_empty()
    }

    fn of_limit(name: &str, limit: &Value, item: &Item) -> Vec<String> {
        let value = match limit["by"].as_str() {
            Some("type") => &item.spec["type"],
            by => &item.spec["data"][by.unwrap_or("").trim_start_matches("data.")],
        };
        let values = value.as_array().cloned().unwrap_or(vec![value.clone()]);
        let mut live = item.clone();
        live.state = "ready";
        values
            .iter()
            .filter(|_| live.matches(limit))
            .map(|value| json!([name, limit["by"], value]).to_string())
            .collect()
    }

    /// What an entry counts under once it has been written over.
    pub fn carried_from(&self, old: &Item, new: &Item) -> (Vec<String>, Option<Vec<String>>) {
        let freezes = old.claim.is_some() && old.spec["data"] != new.spec["data"] && self.are_in_force();
        (old.gates.0.clone(), freezes.then(|| old.gates.0.clone()).or(old.gates.1.clone()))
    }

    pub fn of(&self, item: &Item) -> Vec<String> {
        self.limits.iter().flat_map(|(name, limit)| Gates::of_limit(name, limit, item)).collect()
    }

    fn term(&self, gate: &str, name: &str) -> &Value {
        let gate: Value = serde_json::from_str(gate).unwrap();
        let limit = &self.limits[gate[0].as_str().unwrap()];
        let own = &limit["overrides"][0];
        if own["value"] == gate[2] && !own[name].is_null() { &own[name] } else { &limit[name] }
    }

    pub fn has_room(&self, gate: &str, slots: &[String]) -> bool {
        let running = slots.iter().filter(|slot| *slot == gate).count() as u64;
        self.term(gate, "paused") != true && self.term(gate, "running").as_u64().is_none_or(|most| running < most)
    }

    fn is_within_rate(&self, gate: &str, now: u64) -> bool {
        self.term(gate, "rate").as_str().and_then(|rate| rate.split_once('/')).is_none_or(|(most, period)| {
            let counts = |(other, at): &&(String, u64)| other == gate && at + millis(&period.into()).unwrap() > now;
            self.handed_out.iter().filter(counts).count() < most.parse().unwrap()
        })
    }

    fn turn_takers(&self, item: &Item) -> Vec<String> {
        let fair = self.limits.iter().filter(|(_, limit)| limit["fair"] == true);
        let mut gates = fair.map(|(name, limit)| Gates::of_limit(name, limit, item));
        gates.find(|gates| !gates.is_empty()).unwrap_or(vec![String::new()])
    }

    /// Its value's last turn, or if that is later, the eighth before it became ready.
    fn turn_of(&self, item: &Item) -> usize {
        let arrival = self.turns_taken_at.iter().filter(|at| Some(**at) < item.place).count().saturating_sub(8);
        self.turn_takers(item).iter().filter_map(|gate| self.turns.get(gate).copied()).fold(arrival, usize::max)
    }

    /// Chooses up to `limit` from matches that are in order, and charges for them.
    pub fn let_through(
        &mut self,
        mut found: Vec<Item>,
        limit: usize,
        request: &Value,
        mut slots: Vec<String>,
        (now, counter): (u64, u64),
    ) -> Vec<Item> {
        if !self.are_in_force() {
            return found;
        }
        let (is_fair, mut chosen) = (self.limits.values().any(|limit| limit["fair"] == true), Vec::new());
        while chosen.len() < limit {
            if is_fair && request["order"].is_null() {
                found.sort_by_cached_key(|item| {
                    (-item.spec["priority"].as_i64().unwrap_or(0), self.turn_of(item), item.place)
                });
            }
            let is_open = |gate: &String| self.has_room(gate, &slots) && self.is_within_rate(gate, now);
            let Some(position) = found.iter().position(|item| self.of(item).iter().all(is_open)) else { break };
            let item = found.remove(position);
            for gate in self.of(&item) {
                if request["op"] == "claim" || self.frozen.as_ref().is_some_and(|(_, locking)| *locking) {
                    slots.push(gate.clone());
                }
                if !self.term(&gate, "rate").is_null() {
                    self.handed_out.push((gate, now));
                }
            }
            self.turns_taken_at.extend(is_fair.then_some(counter));
            let takers = self.turn_takers(&item).into_iter().filter(|_| is_fair);
            self.turns.extend(takers.map(|gate| (gate, self.turns_taken_at.len())));
            chosen.push(item);
        }
        chosen
    }
}

impl Model {
    /// The gates of all that are held.
    pub(super) fn slots(&self) -> Vec<String> {
        let held = self.live().filter(|item| item.held()).flat_map(|item| item.gates.0.clone());
        self.gates.frozen.clone().map_or_else(|| held.collect(), |(slots, _)| slots)
    }

    pub(super) fn set_limit(&mut self, request: &Value) -> Value {
        let (name, limits) = (request["key"].as_str().unwrap(), &mut self.gates.limits);
        let old = if request["op"] == "write" {
            limits.insert(name.into(), request["data"].clone())
        } else {
            limits.remove(name)
        };
        if ["type", "pattern", "by", "fair"]
            .iter()
            .any(|part| old.as_ref().unwrap_or(&Value::Null)[part] != request["data"][part])
        {
            self.recount();
        }
        json!({})
    }

    fn recount(&mut self) {
        for item in self.items.iter_mut().filter(|item| item.held()) {
            let (began_under, limit) =
                (item.gates.1.clone().unwrap_or_default(), |gate: &str| gate[..gate.rfind(',').unwrap()].to_owned());
            let others =
                self.gates.of(item).into_iter().filter(|gate| began_under.iter().all(|old| limit(old) != limit(gate)));
            item.gates.0 = others.chain(began_under.clone()).collect();
        }
    }

    pub(super) fn restart_gates(&mut self) {
        self.gates = Gates { limits: std::mem::take(&mut self.gates.limits), ..Gates::default() };
        self.recount();
    }
}
