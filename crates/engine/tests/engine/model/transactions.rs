//! Transactions in the model: each step runs on a copy of the whole space.

use serde_json::{Value, json};

use super::item::Item;
use super::space::{Model, Outcome, Txn};

impl Model {
    fn entry(&self, id: u64) -> Option<Item> {
        self.find(id).ok().filter(|item| !item.is_record())
    }

    pub(super) fn in_txn(&mut self, id: u64, request: &Value) -> Outcome {
        let mut txn = self.txns.get(&id).cloned().ok_or("LOST")?;
        let mut view = self.clone();
        view.gates.frozen = Some((self.slots(), txn.locking));
        for item in &txn.staged {
            let is_rival = |other: &&mut Item| !other.is_record() && !item.is_record() && other.shares_key(&item.spec);
            view.items.iter_mut().filter(is_rival).for_each(|rival| (rival.state, rival.kept_until) = ("deleted", 0));
            view.set(Item { locked_by: None, ..item.clone() });
        }
        view.touched.clear();
        let result = view.step(request)?;
        (self.counter, self.gates) = (view.counter, view.gates.clone());
        self.gates.frozen = None;
        for (touched, changed) in view.touched.clone() {
            let position = txn.staged.iter().position(|staged| staged.id == touched);
            if let Some(item) = self.entry(touched).filter(|_| position.is_none()) {
                txn.seen.entry(touched).or_insert(item);
            }
            match (position, view.any(touched).unwrap().clone()) {
                (Some(position), item) if changed => txn.staged[position] = item,
                (None, item) if changed => txn.staged.push(item),
                _ => {}
            }
            let locks = |item: &Item| txn.locking && request["op"] == "take" && item.state == "ready" && !item.held();
            if let Some(item) = self.entry(touched).filter(locks) {
                self.set(Item { locked_by: Some(id), gates: (self.gates.of(&item), None), ..item });
            }
        }
        self.txns.insert(id, txn);
        Ok(result)
    }

    pub(super) fn finish(&mut self, id: u64, commit: bool) -> Outcome {
        let txn = self.txns.remove(&id).ok_or("LOST")?;
        let mut trial = self.clone();
        let outcome = if commit { trial.apply(id, &txn).inspect(|()| *self = trial) } else { Ok(()) };
        self.items.iter_mut().filter(|item| item.locked_by == Some(id)).for_each(|item| item.locked_by = None);
        outcome.map(|()| json!({ "ok": true }))
    }

    fn apply(&mut self, id: u64, txn: &Txn) -> Outcome<()> {
        for seen in txn.seen.values() {
            let now = self.entry(seen.id).ok_or("CONFLICT")?;
            let same_claim = now.claim.is_some() && now.claim.map(|claim| claim.0) == seen.claim.map(|claim| claim.0);
            let rewritten = txn.staged.iter().any(|item| item.id == seen.id && !item.is_record());
            let moved_on = (now.state, now.attempts) != (seen.state, seen.attempts)
                && (rewritten || (now.state == "dead" && seen.state != "dead"));
            if now.version != seen.version || moved_on || (now.held() && !same_claim && now.locked_by != Some(id)) {
                return Err("CONFLICT");
            }
        }
        for item in txn.staged.clone() {
            if item.is_record() { self.remove_staged(item)? } else { self.publish(item, txn)? }
        }
        for item in txn.staged.iter().filter(|item| !item.is_record()) {
            let is_gone = |need| !item.carried.contains(&need) && self.any(need).is_none_or(|need| need.is_dropped);
            if item.needs().any(is_gone) || self.require_no_cycle(item).is_err() {
                return Err("CONFLICT");
            }
        }
        Ok(())
    }

    fn remove_staged(&mut self, record: Item) -> Outcome<()> {
        let Some(current) = self.entry(record.id) else {
            let is_dropped = self.any(record.id).is_some_and(|old| old.is_dropped);
            self.set(Item { kept_until: 0, is_dropped, ..record });
            return Ok(());
        };
        let is_optimistic_take = record.state == "taken" && current.state == "ready" && !current.held();
        if is_optimistic_take && !self.gates.of(&current).iter().all(|gate| self.gates.has_room(gate, &self.slots())) {
            return Err("CONFLICT");
        }
        let state = record.state;
        self.set(if record.kept_until == 0 { record } else { record.into_record(state, self.now) });
        Ok(())
    }

    fn publish(&mut self, mut item: Item, txn: &Txn) -> Outcome<()> {
        let (serial, seen) = (self.next(), txn.seen.get(&item.id));
        let is_done = seen.is_none() && item.spec["on_conflict"] == "once" && self.done_with_key(&item.spec).is_some();
        if is_done || self.live().any(|other| other.id != item.id && other.shares_key(&item.spec)) {
            return Err("CONFLICT");
        }
        let renewed = |now: Option<u64>, before: Option<Option<u64>>| {
            now.map(|old| if Some(now) == before { old } else { serial })
        };
        item.place = renewed(item.place, seen.map(|seen| seen.place));
        item.turn = renewed(item.turn, seen.map(|seen| seen.turn));
        item.lane_place = renewed(Some(item.lane_place), seen.map(|seen| Some(seen.lane_place))).unwrap();
        if let Some(current) = self.entry(item.id).filter(|current| current.claim.is_some()) {
            (item.gates, item.claim) = (self.gates.carried_from(&current, &item), current.claim);
        }
        self.set(Item { locked_by: None, ..item });
        Ok(())
    }
}
