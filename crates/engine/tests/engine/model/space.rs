//! The model's state, its waiters and its clock.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::Value;

use super::item::{Item, millis, token};
use super::limits::Gates;
use super::repeats::Remembered;

/// An error's code, or `nil`.
pub type Outcome<T = Value> = Result<T, &'static str>;

#[derive(Clone, Debug, Default)]
pub(super) struct Txn {
    pub locking: bool,
    pub seen: BTreeMap<u64, Item>,
    pub staged: Vec<Item>,
}

#[derive(Clone, Debug, Default)]
pub struct Model {
    /// In order of id, with the records.
    pub(super) items: Vec<Item>,
    pub(super) now: u64,
    pub(super) counter: u64,
    pub(super) readers: BTreeMap<String, u64>,
    pub(super) txns: BTreeMap<u64, Txn>,
    pub(super) gates: Gates,
    /// The entries that the running step has read or changed.
    pub(super) touched: Vec<(u64, bool)>,
    /// What the running request has been given.
    pub(super) given: Vec<Item>,
    /// The running request's token.
    pub(super) token: Value,
    pub(super) remembered: BTreeMap<String, Rc<Remembered>>,
    pub(super) rules: BTreeMap<String, Value>,
    /// The entry of each claim that there has been.
    pub(super) claimed_ids: BTreeMap<u64, u64>,
    /// No lease ends sooner than this after a restart.
    pub(super) grace_until: u64,
    /// In order of arrival: the caller, its request and the end of its wait.
    pub(super) waiters: Vec<(u64, Value, u64)>,
    /// The rarer cases that have come up.
    pub cases: BTreeSet<&'static str>,
    pub answered: BTreeMap<u64, Outcome>,
}

impl Model {
    pub(super) fn next(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    pub(super) fn note(&mut self, case: &'static str) {
        self.cases.insert(case);
    }

    pub(super) fn any(&self, id: u64) -> Option<&Item> {
        self.items.binary_search_by_key(&id, |item| item.id).ok().map(|at| &self.items[at])
    }

    /// An entry or a record that callers can find.
    pub(super) fn find(&self, id: u64) -> Outcome<Item> {
        let item = self.any(id).filter(|item| !item.is_over(self.now)).ok_or("NOTFOUND")?;
        self.may_use(item).then(|| item.clone()).ok_or("NOPERM")
    }

    pub(super) fn live(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| !item.is_record())
    }

    pub(super) fn set(&mut self, item: Item) {
        self.touched.push((item.id, true));
        match self.items.binary_search_by_key(&item.id, |item| item.id) {
            Ok(at) => self.items[at] = item,
            Err(at) => self.items.insert(at, item),
        }
    }

    /// `None` if it waits.
    pub fn call(&mut self, caller: u64, request: &Value) -> Option<Outcome> {
        let until = self.now + millis(&request["wait"]).unwrap_or(0);
        self.token = request["token"].clone();
        if let Err(code) = self.permit(request) {
            self.note("a request that its token does not allow");
            return Some(Err(code));
        } else if let Some(outcome) = self.recognise(caller, request, until) {
            return outcome;
        }
        let outcome = self.attempt(request);
        if outcome == Err("nil") && until > self.now {
            self.waiters.push((caller, request.clone(), until));
            return None;
        } else if outcome == Err("NOPERM") {
            self.note("an entry that a token may not use");
        }
        self.wake();
        self.run_timers();
        Some(outcome)
    }

    fn wake(&mut self) {
        loop {
            self.settle();
            let mut line = self.waiters.clone();
            line.sort_by_key(|(_, request, _)| request["op"] != "read" && request["op"] != "outcome");
            let mut tried = line.into_iter().map(|(caller, request, _)| (caller, self.attempt(&request)));
            let Some((caller, outcome)) = tried.find(|(_, outcome)| *outcome != Err("nil")) else { return };
            self.waiters.retain(|(waiting, ..)| *waiting != caller);
            self.answered.insert(caller, outcome);
        }
    }

    fn run_timers(&mut self) {
        let timers = |item: &Item| {
            let alarm = item.claim.map(|(_, until)| until).or((item.state == "delayed").then_some(item.ready_at));
            let expiry = item.expires_at.filter(|_| !item.held());
            [expiry.map(|time| (time, false, item.id)), alarm.map(|time| (time, true, item.id))].into_iter().flatten()
        };
        while let Some((_, is_alarm, id)) = self.live().flat_map(timers).min().filter(|(time, ..)| *time <= self.now) {
            match self.any(id).unwrap().clone() {
                item if !is_alarm => self.set(item.into_record("expired", self.now)),
                item if item.claim.is_some() => self.lapse(item),
                item => self.make_ready(item),
            }
            self.wake();
        }
    }

    pub fn advance(&mut self, millis: u64) {
        self.now += millis;
        self.wake();
        self.run_timers();
        let late = self.waiters.extract_if(.., |(_, _, until)| *until <= self.now);
        self.answered.extend(late.map(|(caller, ..)| (caller, Err("nil"))));
    }

    pub fn restart(&mut self) {
        self.waiters.clear();
        self.txns.clear();
        self.grace_until = self.now + 5000;
        for item in &mut self.items {
            item.locked_by = None;
            item.claim = item.claim.map(|(token, until)| (token, until.max(self.grace_until)));
        }
        self.restart_gates();
        self.wake();
        self.run_timers();
    }

    fn attempt(&mut self, request: &Value) -> Outcome {
        self.touched.clear();
        self.given.clear();
        self.token = request["token"].clone();
        self.perform(request).inspect(|reply| self.remember(request, reply))
    }

    fn perform(&mut self, request: &Value) -> Outcome {
        match request["op"].as_str().unwrap() {
            "commit" | "abort" => self.finish(token(&request["txn"]), request["op"] == "commit"),
            _ if !request["txn"].is_null() => self.in_txn(token(&request["txn"]), request),
            "atomic" => {
                let mut trial = self.clone();
                let steps = request["steps"].as_array().unwrap().iter();
                let results: Outcome<Vec<_>> = steps.map(|step| trial.step(step)).collect();
                results.map(Value::from).inspect(|_| *self = trial)
            }
            _ => self.step(request),
        }
    }
}
