//! Needs in the model, worked out afresh each time.

use serde_json::{Value, json};

use super::item::Item;
use super::space::{Model, Outcome};

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Run,
    Wait,
    Die,
}

impl Model {
    pub(super) fn set_needs(&self, item: &mut Item, needs: &Value) -> Outcome<()> {
        (item.spec["needs"], item.carried) = (needs.clone(), Vec::new());
        for need in item.needs() {
            if !item.spec["lane"].is_null() || self.find(need)?.spec["record_ttl"].is_null() {
                return Err("INVALID");
            }
        }
        self.require_no_cycle(item)
    }

    pub(super) fn require_no_cycle(&self, item: &Item) -> Outcome<()> {
        let (mut reached, mut next): (Vec<u64>, _) = (item.needs().collect(), 0);
        while let Some(need) = reached.get(next) {
            let further = self.any(*need).filter(|need| !need.is_record()).into_iter().flat_map(Item::needs);
            let new: Vec<u64> = further.filter(|id| !reached.contains(id)).collect();
            reached.extend(new);
            next += 1;
        }
        if reached.contains(&item.id) { Err("INVALID") } else { Ok(()) }
    }

    pub(super) fn fate(&self, item: &Item) -> Fate {
        let needs = || item.needs().map(|need| self.any(need).unwrap());
        if item.spec["on_failure"] != "run" && needs().any(|need| !need.is_pending() && need.state != "done") {
            Fate::Die
        } else if needs().any(Item::is_pending) {
            Fate::Wait
        } else {
            Fate::Run
        }
    }

    pub(super) fn inputs(&self, item: &Item) -> Value {
        let input = |need: &Item| {
            let result = (self.may("read") && self.may_use(need)).then_some(&need.result);
            json!({ "id": format!("#{}", need.id), "state": need.state, "result": result })
        };
        let inputs: Vec<_> = item.needs().map(|need| input(self.any(need).unwrap())).collect();
        json!((!inputs.is_empty()).then_some(inputs))
    }

    pub(super) fn conform(&mut self, item: Item, fate: Fate) -> Item {
        let held_delay = if item.state == "delayed" { item.ready_at.saturating_sub(self.now) } else { item.held_delay };
        let waiting = Item { held_delay, ready_at: 0, died_of_need: fate == Fate::Die, ..item.clone() };
        match fate {
            Fate::Die => Item { state: "dead", ..waiting },
            Fate::Wait => Item { state: "blocked", ..waiting },
            _ if item.state != "blocked" && item.state != "dead" => item,
            _ if held_delay > 0 => Item { state: "delayed", ready_at: self.now + held_delay, held_delay: 0, ..waiting },
            _ => self.readied(waiting),
        }
    }

    pub(super) fn settle(&mut self) {
        let shown = |item: &Item| match item.state {
            _ if item.held() || item.needs().next().is_none() => None,
            "blocked" => Some(Fate::Wait),
            "dead" => item.died_of_need.then_some(Fate::Die),
            _ => Some(Fate::Run),
        };
        loop {
            let lagging = self.live().find(|item| shown(item).is_some_and(|shown| shown != self.fate(item))).cloned();
            let Some(item) = lagging else { break };
            let item = self.conform(item.clone(), self.fate(&item));
            self.set(item);
        }
        let needed: Vec<u64> = self.live().flat_map(Item::needs).collect();
        for record in self.items.iter_mut().filter(|item| item.is_record() && item.is_over(self.now)) {
            record.is_dropped |= !needed.contains(&record.id);
        }
    }
}
