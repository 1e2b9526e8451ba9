//! What each operation does in the model.

use serde_json::{Value, json};

use super::flows::Fate;
use super::item::{Item, millis, token};
use super::space::{Model, Outcome, Txn};

impl Model {
    fn covered(&self, request: &Value) -> Vec<Item> {
        let is_covered = |item: &&Item| !item.is_over(self.now) && item.matches(request) && self.may_use(item);
        self.items.iter().filter(is_covered).cloned().collect()
    }

    pub(super) fn step(&mut self, request: &Value) -> Outcome {
        let ok = json!({ "ok": true });
        match request["op"].as_str().unwrap() {
            _ if request["type"] == "sys.limit" => Ok(self.set_limit(request)),
            _ if request["type"] == "sys.rule" => Ok(self.set_rule(request)),
            "write" => self.write(request),
            "read" | "take" | "claim" => self.fetch(request),
            "absent" => self.covered(request).iter().all(|item| item.state == "dead").then_some(ok).ok_or("nil"),
            "count" => Ok(json!({ "count": self.covered(request).len() })),
            "list" => {
                let listed = self.covered(request).into_iter().take(request["limit"].as_u64().unwrap() as usize);
                Ok(json!({ "entries": listed.map(|item| item.show()).collect::<Vec<_>>() }))
            }
            "purge" => {
                let covered = self.covered(request);
                covered.iter().for_each(|item| self.delete(item.clone()));
                Ok(json!({ "count": covered.len() }))
            }
            "retry" => {
                Ok(json!({ "count": self.covered(request).into_iter().filter(|it| self.revive(it.clone())).count() }))
            }
            "delete" => self.find(token(&request["id"])).map(|item| self.delete(item)).map(|()| ok),
            "update" => self.update(request),
            "outcome" => self.outcome(token(&request["id"])),
            "cancel" => Ok(self.cancel(request)),
            "renew" => self.renew(request),
            "begin" => {
                let id = self.next();
                self.txns.insert(id, Txn { locking: request["mode"] == "locking", ..Txn::default() });
                Ok(json!({ "txn": format!("#{id}") }))
            }
            _ => self.end_claim(request),
        }
    }

    fn delete(&mut self, item: Item) {
        self.set(if item.is_record() { Item { kept_until: 0, ..item } } else { item.into_record("deleted", self.now) });
    }

    fn outcome(&self, id: u64) -> Outcome {
        match self
            .any(id)
            .filter(|item| !item.is_record() && self.may_use(item))
            .cloned()
            .map_or_else(|| self.find(id), Ok)?
        {
            item if item.spec["record_ttl"].is_null() => Err("INVALID"),
            item if item.is_pending() => Err("nil"),
            item => Ok(item.show()),
        }
    }

    fn claimed(&self, claim: u64) -> Outcome<Item> {
        match self.any(self.claimed_ids[&claim]).filter(|item| !item.is_record()).ok_or("LOST")? {
            item if !self.may_use(item) => Err("NOPERM"),
            item => item.claim.filter(|(own, _)| *own == claim).map(|_| item.clone()).ok_or("LOST"),
        }
    }

    fn renew(&mut self, request: &Value) -> Outcome {
        let claim = token(&request["claim"]);
        let (item, asked) = (self.claimed(claim)?, self.now + millis(&request["lease"]).unwrap());
        let until = item.overtime_at.map_or(asked, |limit| asked.min(limit.max(self.grace_until)));
        self.note(if until < asked { "a renewal up to the time limit" } else { "a renewal" });
        self.set(Item { claim: Some((claim, until)), ..item });
        Ok(json!({}))
    }

    fn end_claim(&mut self, request: &Value) -> Outcome {
        let mut item = self.claimed(token(&request["claim"]))?;
        match request["op"].as_str().unwrap() {
            "ack" if item.again.is_some() => {
                self.put_back(item, 0);
                return Ok(json!({ "ok": true, "again": true }));
            }
            "ack" => {
                self.set(Item { result: request["result"].clone(), ..item.clone().into_record("done", self.now) });
                self.fire(&self.rules_for(&item, Some("acked")), &item)?;
            }
            "fail" => return Ok(json!({ "state": self.end_attempt(item.clone(), pause(&item)) })),
            _ => {
                if !request["needs"].is_null() && item.again.is_none() {
                    self.set_needs(&mut item, &request["needs"])?;
                    item.version += 1;
                }
                self.put_back(Item { attempts: item.attempts - 1, ..item }, 0);
            }
        }
        Ok(json!({ "ok": true }))
    }

    pub(super) fn write(&mut self, spec: &Value) -> Outcome {
        let (id, delay) = (self.next(), millis(&spec["delay"]).unwrap_or(0));
        let expires_at = millis(&spec["ttl"]).map(|ttl| self.now + ttl);
        let mut item = Item { id, spec: spec.clone(), version: 1, lane_place: id, expires_at, ..Item::default() };
        self.set_needs(&mut item, &spec["needs"])?;
        match self.fate(&item) {
            Fate::Run if delay == 0 => (item.state, item.place, item.turn) = ("ready", Some(id), Some(id)),
            Fate::Run => (item.state, item.ready_at) = ("delayed", self.now + delay),
            _ => (item.state, item.held_delay) = ("blocked", delay),
        }
        let rival = self.live().find(|old| old.shares_key(spec)).cloned();
        if let Some(expired) = rival.clone().filter(|old| old.is_over(self.now)) {
            self.set(expired.into_record("expired", self.now));
        }
        let rival = rival.filter(|old| !old.is_over(self.now));
        let kept = match spec["on_conflict"].as_str() {
            Some("once") => rival.clone().or(self.done_with_key(spec).cloned()),
            keep => rival.clone().filter(|_| keep.is_some()),
        };
        if let Some(old) = kept {
            self.touched.push((old.id, false));
            return Ok(json!({ "id": format!("#{}", old.id), "version": old.version, "kept": true }));
        } else if let Some(old) = rival {
            if expires_at.is_some_and(|new| old.expires_at.is_none_or(|old| new < old)) && !self.may("take") {
                return Err("NOPERM");
            }
            item = self.replacement(old, item);
            self.require_no_cycle(&item)?;
        }
        let rules = self.rules_for(&item, None);
        let result = if rules.iter().any(|rule| rule["consume"] == true) {
            self.note("a write that a rule consumed");
            json!({ "consumed": true })
        } else {
            self.set(item.clone());
            json!({ "id": format!("#{}", item.id), "version": item.version, "kept": null, "consumed": null })
        };
        self.fire(&rules, &item).map(|()| result)
    }

    pub(super) fn done_with_key(&self, spec: &Value) -> Option<&Item> {
        self.items.iter().rfind(|old| old.state == "done" && !old.is_over(self.now) && old.shares_key(spec))
    }

    fn replacement(&self, old: Item, new: Item) -> Item {
        let (alive, has_same_data) = (old.state != "dead", old.spec["data"] == new.spec["data"]);
        let gates = self.gates.carried_from(&old, &new);
        let mut item = Item {
            id: old.id,
            version: old.version + 1,
            place: old.place.or(new.place),
            locked_by: old.locked_by,
            gates,
            ..new
        };
        if alive && old.spec["lane"] == item.spec["lane"] {
            item.lane_place = old.lane_place;
        }
        if old.claim.is_some() || (alive && has_same_data) {
            item.again = old.claim.and(old.again.filter(|lane| !lane.is_null()).or(Some(old.spec["lane"].clone())));
            (item.attempts, item.claim, item.overtime_at) = (old.attempts, old.claim, old.overtime_at);
            item.state = if old.claim.is_some() { "claimed" } else { item.state };
        }
        item
    }

    fn update(&mut self, request: &Value) -> Outcome {
        let mut item = Some(self.find(token(&request["id"]))?).filter(|item| !item.is_record()).ok_or("NOTFOUND")?;
        if item.claim.is_some() || (item.held() && !request["needs"].is_null()) {
            return Err("CONFLICT");
        }
        item.version += 1;
        request["patch"].as_object().unwrap().iter().for_each(|(name, value)| item.spec["data"][name] = value.clone());
        if !request["priority"].is_null() {
            item.spec["priority"] = request["priority"].clone();
        }
        if !request["needs"].is_null() {
            self.set_needs(&mut item, &request["needs"])?;
            match self.fate(&item) {
                _ if item.state == "dead" && !item.died_of_need => {}
                Fate::Die if item.state != "dead" => item = self.conform(item, Fate::Wait),
                fate => item = self.conform(item, fate),
            }
        }
        item.turn = (item.state != "delayed" && item.state != "blocked").then(|| self.next());
        self.set(item.clone());
        Ok(if self.may("read") { item.show() } else { json!({ "data": null, "version": item.version }) })
    }

    fn lane_allows(&self, item: &Item) -> bool {
        let name = &item.spec["lane"];
        let is_member =
            |other: &&Item| (other.spec["lane"] == *name || other.again.as_ref() == Some(name)) && other.is_pending();
        name.is_null()
            || self.live().filter(is_member).all(|other| !other.held() && other.lane_place >= item.lane_place)
    }

    fn fetch(&mut self, request: &Value) -> Outcome {
        let (reader, is_read) = (request["reader"].as_str(), request["op"] == "read");
        let position = reader.map(|name| self.readers.get(name).copied().unwrap_or(0));
        let available = |item: &Item| match position {
            Some(position) => item.turn > Some(position),
            None => {
                item.state == "ready"
                    && !item.held()
                    && (is_read || (self.lane_allows(item) && self.fate(item) == Fate::Run))
            }
        };
        let routed = |item: &Item| item.spec["to"].is_null() || item.spec["to"] == request["as"];
        let mut found: Vec<Item> = self.covered(request).into_iter().filter(routed).filter(available).collect();
        found.sort_by_key(|item| (-item.spec["priority"].as_i64().unwrap_or(0), item.place));
        match request["order"].as_str() {
            _ if reader.is_some() => found.sort_by_key(|item| item.turn),
            Some("newest") => found.sort_by_key(|item| std::cmp::Reverse(item.place)),
            Some("data.b") => found.sort_by_key(|item| item.spec["data"]["b"].as_i64()),
            Some(_) => found.sort_by_key(|item| std::cmp::Reverse(item.spec["data"]["b"].as_i64())),
            None => {}
        }
        let (limit, mut gates) = (request["limit"].as_u64().unwrap_or(1) as usize, self.gates.clone());
        if !is_read {
            found = gates.let_through(found, limit, request, self.slots(), (self.now, self.counter));
        }
        found.truncate(limit);
        if found.len() < request["min"].as_u64().unwrap_or(1) as usize {
            return Err("nil");
        }
        self.gates = gates;
        self.readers.extend(reader.map(|name| (name.into(), found.last().unwrap().turn.unwrap())));
        let mut results: Vec<_> = found.into_iter().map(|item| self.hand_out(item, request)).collect();
        Ok(if request["limit"].is_null() { results.remove(0) } else { results.into() })
    }

    fn hand_out(&mut self, mut item: Item, request: &Value) -> Value {
        if request["op"] == "read" {
            self.touched.push((item.id, false));
            return item.show();
        } else if request["op"] == "take" {
            self.set(item.clone().into_record("taken", self.now));
        } else {
            let lease = millis(&request["lease"]).unwrap().min(millis(&item.spec["time_limit"]).unwrap_or(u64::MAX));
            (item.state, item.attempts, item.gates) = ("claimed", item.attempts + 1, (self.gates.of(&item), None));
            let claim = self.next();
            self.claimed_ids.insert(claim, item.id);
            item.claim = Some((claim, self.now + lease));
            item.overtime_at = millis(&item.spec["time_limit"]).map(|most| self.now + most);
            self.set(item.clone());
        }
        self.given.push(item.clone());
        let mut shown = item.show();
        (shown["claim"], shown["inputs"]) =
            (json!(item.claim.map(|(token, _)| format!("#{token}"))), self.inputs(&item));
        shown
    }

    pub(super) fn take_back(&mut self, mut item: Item) {
        if let Some((claim, _)) = item.claim {
            if let Ok(item) = self.claimed(claim) {
                self.put_back(Item { attempts: item.attempts - 1, ..item }, 0);
            }
            return;
        }
        let dropped: Vec<u64> = item.needs().filter(|need| self.any(*need).unwrap().is_dropped).collect();
        let is_displaced = self.live().any(|other| other.shares_key(&item.spec));
        item.version += u64::from(is_displaced || dropped.iter().any(|need| !item.carried.contains(need)));
        item.carried = dropped;
        if is_displaced {
            (item.spec["key"], item.state) = (Value::Null, "dead");
        }
        self.set(item);
    }

    pub(super) fn lapse(&mut self, item: Item) {
        let is_overtime = item.overtime_at.is_some_and(|time| time <= self.now);
        self.end_attempt(item.clone(), if is_overtime { pause(&item) } else { 0 });
    }

    fn end_attempt(&mut self, item: Item, delay: u64) -> &'static str {
        let id = item.id;
        if item.again.is_none() && item.attempts >= item.spec["max_attempts"].as_u64().unwrap() {
            self.set(Item { state: "dead", claim: None, ready_at: 0, ..item });
        } else {
            self.put_back(item, delay);
        }
        self.any(id).unwrap().state
    }

    fn put_back(&mut self, mut item: Item, mut delay: u64) {
        if item.again.take().is_some() {
            (item.attempts, delay) = (0, 0);
        }
        (item.claim, item.state, item.ready_at) = (None, "delayed", item.ready_at.max(self.now + delay));
        if item.needs().next().is_some() {
            (item.state, item.held_delay) = ("blocked", item.held_delay.max(item.ready_at - self.now));
            let fate = if self.fate(&item) == Fate::Run { Fate::Run } else { Fate::Wait };
            item = self.conform(item, fate);
        } else if item.ready_at <= self.now {
            item = self.readied(item);
        }
        self.set(item);
    }

    pub(super) fn readied(&mut self, item: Item) -> Item {
        let (place, turn) = (item.place.or_else(|| Some(self.next())), item.turn.or_else(|| Some(self.next())));
        Item { state: "ready", claim: None, again: None, ready_at: 0, place, turn, ..item }
    }

    pub(super) fn make_ready(&mut self, item: Item) {
        let item = self.readied(item);
        self.set(item);
    }

    fn revive(&mut self, item: Item) -> bool {
        match (self.fate(&item), Item { attempts: 0, ..item }) {
            (Fate::Die, item) if item.state == "dead" => return false,
            (fate, item) if item.state == "dead" => {
                let item = Item { place: None, lane_place: self.next(), ..item };
                let item = if item.needs().next().is_some() { self.conform(item, fate) } else { self.readied(item) };
                self.set(item);
            }
            (_, item) => self.make_ready(item),
        }
        true
    }
}

fn pause(item: &Item) -> u64 {
    1000 << (item.attempts - 1)
}
