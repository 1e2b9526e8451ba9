//! A slow and obvious space that scans a vector: the oracle for the real one.
//!
//! Requests are JSON objects, as in `atomic`. Durations are whole milliseconds. Ids, claims and
//! transactions are `#` and a number.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// An error's code, or `nil`.
pub type Outcome<T = Value> = Result<T, &'static str>;

#[derive(Clone, Debug, Default)]
pub struct Item {
    id: u64,
    /// The write's options, and the entry's current data and priority.
    spec: Value,
    state: &'static str,
    version: u64,
    place: Option<u64>,
    turn: Option<u64>,
    lane_place: u64,
    ready_at: u64,
    expires_at: Option<u64>,
    attempts: u64,
    /// Its token and its end.
    claim: Option<(u64, u64)>,
    /// If it was replaced during its claim, the lane that it was claimed in.
    again: Option<Value>,
    locked_by: Option<u64>,
}

#[derive(Clone, Debug, Default)]
struct Txn {
    locking: bool,
    seen: BTreeMap<u64, Item>,
    staged: Vec<(u64, Option<Item>)>,
}

#[derive(Clone, Debug, Default)]
pub struct Model {
    items: Vec<Item>,
    pub now: u64,
    counter: u64,
    readers: BTreeMap<String, u64>,
    txns: BTreeMap<u64, Txn>,
    /// The entries that the running step has read or changed.
    touched: Vec<(u64, bool)>,
    waiters: Vec<(u64, Value, u64)>,
    pub answered: BTreeMap<u64, Outcome>,
}

fn token(value: &Value) -> u64 {
    value.as_str().unwrap()[1..].parse().unwrap()
}

fn millis(value: &Value) -> Option<u64> {
    value.as_str().map(|text| text.trim_end_matches("ms").parse().unwrap())
}

fn fits(pattern: &Value, value: &Value) -> bool {
    let Some(tests) = pattern.as_object() else { return pattern == value };
    tests.iter().all(|(name, test)| match name.as_str() {
        "$gte" => value.as_i64().is_some_and(|number| Some(number) >= test.as_i64()),
        "$in" => test.as_array().unwrap().contains(value),
        _ => value.get(name).is_some_and(|field| fits(test, field)),
    })
}

impl Item {
    fn matches(&self, request: &Value) -> bool {
        let own = self.spec["type"].as_str().unwrap();
        let typed = |choice: &str| {
            choice == "*"
                || choice
                    .strip_prefix('=')
                    .map_or(own == choice || own.starts_with(&format!("{choice}.")), |exact| own == exact)
        };
        request["type"].as_str().unwrap().split(',').any(typed)
            && fits(&request["pattern"], &self.spec["data"])
            && (request["key"].is_null() || request["key"] == self.spec["key"])
            && (request["state"].is_null() || request["state"] == self.state)
    }

    fn held(&self) -> bool {
        self.claim.is_some() || self.locked_by.is_some()
    }

    fn expired(&self, now: u64) -> bool {
        !self.held() && self.expires_at.is_some_and(|time| time <= now)
    }

    fn shares_key(&self, spec: &Value) -> bool {
        !spec["key"].is_null() && (&self.spec["key"], &self.spec["type"]) == (&spec["key"], &spec["type"])
    }

    fn show(&self) -> Value {
        let attempts = (self.attempts > 0).then_some(self.attempts);
        json!({ "id": format!("#{}", self.id), "data": self.spec["data"], "state": self.state, "version": self.version, "attempts": attempts })
    }
}

impl Model {
    fn next(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    fn get(&self, id: u64) -> Option<Item> {
        self.items.iter().find(|item| item.id == id).cloned()
    }

    fn set(&mut self, id: u64, item: Option<Item>) {
        self.touched.push((id, true));
        match (self.items.binary_search_by_key(&id, |item| item.id), item) {
            (Ok(at), Some(item)) => self.items[at] = item,
            (Ok(at), None) => _ = self.items.remove(at),
            (Err(at), Some(item)) => self.items.insert(at, item),
            (Err(_), None) => {}
        }
    }

    /// `None` if it waits.
    pub fn call(&mut self, caller: u64, request: &Value) -> Option<Outcome> {
        let outcome = self.attempt(request);
        if let (Err("nil"), Some(wait)) = (&outcome, millis(&request["wait"])) {
            self.waiters.push((caller, request.clone(), self.now + wait));
            return None;
        }
        self.wake();
        Some(outcome)
    }

    fn wake(&mut self) {
        self.expire_unheld();
        loop {
            let mut line = self.waiters.clone();
            line.sort_by_key(|(caller, request, _)| (request["op"] != "read", *caller));
            let served = line
                .into_iter()
                .map(|(caller, request, _)| (caller, self.attempt(&request)))
                .find(|(_, outcome)| *outcome != Err("nil"));
            let Some((caller, outcome)) = served else { return };
            self.waiters.retain(|(waiting, ..)| *waiting != caller);
            self.answered.insert(caller, outcome);
        }
    }

    fn expire_unheld(&mut self) {
        let now = self.now;
        self.items.retain(|item| !item.expired(now));
    }

    pub fn advance(&mut self, millis: u64) {
        self.now += millis;
        self.wake();
        let alarm =
            |item: &Item| item.claim.map(|(_, until)| until).or((item.state == "delayed").then_some(item.ready_at));
        while let Some(item) = self.items.iter().find(|item| alarm(item).is_some_and(|time| time <= self.now)).cloned()
        {
            if item.claim.is_some() {
                _ = self.end_attempt(item, 0)
            } else {
                self.put_back(item, 0)
            }
            self.wake();
        }
        let late = self.waiters.extract_if(.., |(_, _, until)| *until <= self.now);
        self.answered.extend(late.map(|(caller, ..)| (caller, Err("nil"))));
    }

    pub fn restart(&mut self) {
        self.waiters.clear();
        self.txns.clear();
        for item in &mut self.items {
            item.locked_by = None;
            item.claim = item.claim.map(|(token, until)| (token, until.max(self.now + 5000)));
        }
        self.expire_unheld();
    }

    fn attempt(&mut self, request: &Value) -> Outcome {
        self.touched.clear();
        match request["op"].as_str().unwrap() {
            "commit" | "abort" => self.finish(token(&request["txn"]), request["op"] == "commit"),
            _ if !request["txn"].is_null() => self.in_txn(token(&request["txn"]), request),
            "atomic" => {
                let mut trial = self.clone();
                let results: Outcome<Vec<_>> =
                    request["steps"].as_array().unwrap().iter().map(|step| trial.step(step)).collect();
                results.map(Value::from).inspect(|_| *self = trial)
            }
            _ => self.step(request),
        }
    }

    fn step(&mut self, request: &Value) -> Outcome {
        let covered =
            |model: &Model| model.items.iter().filter(|item| item.matches(request)).cloned().collect::<Vec<_>>();
        let ok = json!({ "ok": true });
        match request["op"].as_str().unwrap() {
            "write" => self.write(request),
            "read" | "take" | "claim" => self.fetch(request),
            "absent" => covered(self).iter().all(|item| item.state == "dead").then_some(ok).ok_or("nil"),
            "count" => Ok(json!({ "count": covered(self).len() })),
            "list" => Ok(
                json!({ "entries": covered(self).iter().take(request["limit"].as_u64().unwrap() as usize).map(Item::show).collect::<Vec<_>>() }),
            ),
            "purge" => Ok(
                json!({ "count": covered(self).into_iter().map(|item| self.set(item.id, None)).collect::<Vec<()>>().len() }),
            ),
            "retry" => Ok(
                json!({ "count": covered(self).into_iter().map(|item| self.revive(item)).collect::<Vec<()>>().len() }),
            ),
            "delete" => {
                self.get(token(&request["id"])).map(|item| self.set(item.id, None)).map(|()| ok).ok_or("NOTFOUND")
            }
            "update" => self.update(request),
            "begin" => {
                let id = self.next();
                self.txns.insert(id, Txn { locking: request["mode"] == "locking", ..Txn::default() });
                Ok(json!({ "txn": format!("#{id}") }))
            }
            op => {
                let claim = token(&request["claim"]);
                let mut item = self
                    .items
                    .iter()
                    .find(|item| item.claim.is_some_and(|(own, _)| own == claim))
                    .cloned()
                    .ok_or("LOST")?;
                match op {
                    "ack" if item.again.is_some() => {
                        self.put_back(item, 0);
                        return Ok(json!({ "ok": true, "again": true }));
                    }
                    "ack" => self.set(item.id, None),
                    "fail" => {
                        return Ok(json!({ "state": self.end_attempt(item.clone(), 1000 << (item.attempts - 1)) }));
                    }
                    _ => {
                        item.attempts -= 1;
                        self.put_back(item, 0);
                    }
                }
                Ok(ok)
            }
        }
    }

    fn write(&mut self, spec: &Value) -> Outcome {
        let (id, delay) = (self.next(), millis(&spec["delay"]));
        let visible = delay.is_none().then_some(id);
        let mut item = Item {
            id,
            spec: spec.clone(),
            state: if delay.is_some() { "delayed" } else { "ready" },
            version: 1,
            place: visible,
            turn: visible,
            lane_place: id,
            ready_at: self.now + delay.unwrap_or(0),
            expires_at: millis(&spec["ttl"]).map(|ttl| self.now + ttl),
            ..Item::default()
        };
        if let Some(old) = self.items.iter().find(|old| old.shares_key(spec)).cloned() {
            let alive = old.state != "dead";
            if spec["on_conflict"] == "keep" {
                self.touched.push((old.id, false));
                return Ok(json!({ "id": format!("#{}", old.id), "version": old.version, "kept": true }));
            }
            item = Item {
                id: old.id,
                version: old.version + 1,
                place: old.place.or(visible),
                locked_by: old.locked_by,
                ..item
            };
            if alive && old.spec["lane"] == spec["lane"] {
                item.lane_place = old.lane_place;
            }
            if old.claim.is_some() || (alive && old.spec["data"] == spec["data"]) {
                item.again = old.claim.and(old.again.filter(|lane| !lane.is_null()).or(Some(old.spec["lane"].clone())));
                (item.attempts, item.claim) = (old.attempts, old.claim);
                item.state = if old.claim.is_some() { "claimed" } else { item.state };
            }
        }
        let result = json!({ "id": format!("#{}", item.id), "version": item.version, "kept": null });
        self.set(item.id, Some(item));
        Ok(result)
    }

    fn update(&mut self, request: &Value) -> Outcome {
        let mut item = self.get(token(&request["id"])).ok_or("NOTFOUND")?;
        if item.claim.is_some() {
            return Err("CONFLICT");
        }
        item.version += 1;
        request["patch"].as_object().unwrap().iter().for_each(|(name, value)| item.spec["data"][name] = value.clone());
        if !request["priority"].is_null() {
            item.spec["priority"] = request["priority"].clone();
        }
        item.turn = (item.state != "delayed").then(|| self.next());
        self.set(item.id, Some(item.clone()));
        Ok(item.show())
    }

    fn lane_allows(&self, item: &Item) -> bool {
        let name = &item.spec["lane"];
        let mut lane = self.items.iter().filter(|other| {
            (other.spec["lane"] == *name || other.again.as_ref() == Some(name)) && other.state != "dead"
        });
        item.spec["lane"].is_null() || lane.all(|other| !other.held() && other.lane_place >= item.lane_place)
    }

    fn fetch(&mut self, request: &Value) -> Outcome {
        let reader = request["reader"].as_str();
        let position = reader.map(|name| self.readers.get(name).copied().unwrap_or(0));
        let available = |item: &&Item| match position {
            Some(position) => item.turn > Some(position),
            None => {
                item.state == "ready" && item.locked_by.is_none() && (request["op"] == "read" || self.lane_allows(item))
            }
        };
        let routed = |item: &&Item| item.spec["to"].is_null() || item.spec["to"] == request["as"];
        let mut found: Vec<Item> =
            self.items.iter().filter(|item| item.matches(request)).filter(routed).filter(available).cloned().collect();
        found.sort_by_key(|item| (-item.spec["priority"].as_i64().unwrap_or(0), item.place));
        match request["order"].as_str() {
            _ if reader.is_some() => found.sort_by_key(|item| item.turn),
            Some("newest") => found.sort_by_key(|item| std::cmp::Reverse(item.place)),
            Some("data.b") => found.sort_by_key(|item| item.spec["data"]["b"].as_i64()),
            Some(_) => found.sort_by_key(|item| std::cmp::Reverse(item.spec["data"]["b"].as_i64())),
            None => {}
        }
        found.truncate(request["limit"].as_u64().unwrap_or(1) as usize);
        if found.len() < request["min"].as_u64().unwrap_or(1) as usize {
            return Err("nil");
        }
        self.readers.extend(reader.map(|name| (name.into(), found.last().unwrap().turn.unwrap())));
        let mut results: Vec<_> = found.into_iter().map(|item| self.hand_out(item, request)).collect();
        Ok(if request["limit"].is_null() { results.remove(0) } else { results.into() })
    }

    fn hand_out(&mut self, mut item: Item, request: &Value) -> Value {
        match request["op"].as_str().unwrap() {
            "read" => self.touched.push((item.id, false)),
            "take" => self.set(item.id, None),
            _ => {
                (item.state, item.attempts) = ("claimed", item.attempts + 1);
                item.claim = Some((self.next(), self.now + millis(&request["lease"]).unwrap()));
                self.set(item.id, Some(item.clone()));
                let mut shown = item.show();
                shown["claim"] = format!("#{}", self.counter).into();
                return shown;
            }
        }
        item.show()
    }

    fn end_attempt(&mut self, item: Item, delay: u64) -> &'static str {
        let id = item.id;
        if item.again.is_none() && item.attempts >= item.spec["max_attempts"].as_u64().unwrap() {
            self.set(id, Some(Item { state: "dead", claim: None, ready_at: 0, ..item }));
        } else {
            self.put_back(item, delay);
        }
        self.get(id).unwrap().state
    }

    fn put_back(&mut self, mut item: Item, mut delay: u64) {
        if item.again.take().is_some() {
            (item.attempts, delay) = (0, 0);
        }
        (item.claim, item.ready_at) = (None, item.ready_at.max(self.now + delay));
        item.state = if item.ready_at > self.now { "delayed" } else { "ready" };
        if item.state == "ready" {
            (item.place, item.turn) =
                (item.place.or_else(|| Some(self.next())), item.turn.or_else(|| Some(self.next())));
        }
        self.set(item.id, Some(item));
    }

    fn revive(&mut self, mut item: Item) {
        if item.state == "dead" {
            (item.place, item.lane_place) = (None, self.next());
        }
        self.put_back(Item { attempts: 0, ready_at: 0, ..item }, 0);
    }

    fn in_txn(&mut self, id: u64, request: &Value) -> Outcome {
        let mut txn = self.txns.get(&id).cloned().ok_or("LOST")?;
        let mut view = self.clone();
        for (id, item) in &txn.staged {
            view.items
                .retain(|other| other.id == *id || item.as_ref().is_none_or(|item| !other.shares_key(&item.spec)));
            view.set(*id, item.clone());
        }
        view.touched.clear();
        let result = view.step(request)?;
        self.counter = view.counter;
        for (touched, changed) in view.touched.clone() {
            let position = txn.staged.iter().position(|(staged, _)| *staged == touched);
            if let Some(item) = self.get(touched).filter(|_| position.is_none()) {
                txn.seen.entry(touched).or_insert(item);
            }
            match position {
                Some(position) if changed => txn.staged[position].1 = view.get(touched),
                None if changed => txn.staged.push((touched, view.get(touched))),
                _ => {}
            }
            if let Some(item) = self
                .get(touched)
                .filter(|item| txn.locking && request["op"] == "take" && item.state == "ready" && !item.held())
            {
                self.set(touched, Some(Item { locked_by: Some(id), ..item }));
            }
        }
        self.txns.insert(id, txn);
        Ok(result)
    }

    fn finish(&mut self, id: u64, commit: bool) -> Outcome {
        let txn = self.txns.remove(&id).ok_or("LOST")?;
        let mut trial = self.clone();
        let outcome = if commit { trial.apply(id, &txn).inspect(|()| *self = trial) } else { Ok(()) };
        self.items.iter_mut().filter(|item| item.locked_by == Some(id)).for_each(|item| item.locked_by = None);
        outcome.map(|()| json!({ "ok": true }))
    }

    fn apply(&mut self, id: u64, txn: &Txn) -> Outcome<()> {
        for seen in txn.seen.values() {
            let now = self.get(seen.id).ok_or("CONFLICT")?;
            let same_claim = now.claim.is_some() && now.claim.map(|claim| claim.0) == seen.claim.map(|claim| claim.0);
            let rewritten = txn.staged.iter().any(|(id, item)| *id == seen.id && item.is_some());
            let moved_on = (now.state, now.attempts) != (seen.state, seen.attempts)
                && (rewritten || (now.state == "dead" && seen.state != "dead"));
            if now.version != seen.version || moved_on || (now.held() && !same_claim && now.locked_by != Some(id)) {
                return Err("CONFLICT");
            }
        }
        for (id, item) in txn.staged.clone() {
            let Some(mut item) = item else {
                self.set(id, None);
                continue;
            };
            if self.items.iter().any(|other| other.id != id && other.shares_key(&item.spec) && !other.expired(self.now))
            {
                return Err("CONFLICT");
            }
            let (serial, seen) = (self.next(), txn.seen.get(&id));
            let renewed = |now: Option<u64>, before: Option<Option<u64>>| {
                now.map(|old| if Some(now) == before { old } else { serial })
            };
            item.place = renewed(item.place, seen.map(|seen| seen.place));
            item.turn = renewed(item.turn, seen.map(|seen| seen.turn));
            item.lane_place = renewed(Some(item.lane_place), seen.map(|seen| Some(seen.lane_place))).unwrap();
            self.set(id, Some(Item { locked_by: None, ..item }));
        }
        Ok(())
    }
}
