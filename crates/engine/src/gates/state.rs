//! Which gates are open.
//!
//! Running counts derive from the entries. Rates and turns do not, so they are charged here and undone with the draft.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use tupled_model::entry::Entry;
use tupled_model::template::Template;
use tupled_model::time::{Span, Time};
use tupled_model::token::Id;

use super::limit::{Gate, GateList, Limit};
use super::limit_set::LimitSet;
use super::refusals::{Refusals, Templates};
use super::turns::Turns;

#[derive(Debug, Default)]
pub(crate) struct Gates {
    pub limits: LimitSet,
    held: HashMap<Id, GateList>,
    running: HashMap<Gate, u32>,
    /// When each entry was handed out, for as long as a rate counts it.
    windows: HashMap<Gate, VecDeque<Time>>,
    in_windows: usize,
    turns: Turns,
    /// The last turn that was committed, and how many have ever been undone.
    pub turn_marks: (u64, u64),
    charges: Vec<Charge>,
    /// Gates that have made room since the last commit, and have turned someone away.
    freed: Vec<Gate>,
    /// The limits have changed, so an entry may no longer be behind a gate that is still closed.
    frees_all: bool,
    /// A search only reads the entries, but leaves word here.
    refusals: RefCell<Refusals>,
}

#[derive(Debug)]
enum Charge {
    Rate(Gate),
    Turn,
    /// With the turn that it had before.
    TurnTaker(Gate, u64),
    /// For a take in a locking transaction, until the entry itself is locked.
    Slot(Gate),
}

/// Why a gate is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Closure {
    Paused,
    Running,
    RateUntil(Time),
}

impl Gates {
    /// `held` gives the entries that are claimed or locked.
    pub fn set_limit<'a>(&mut self, name: &str, limit: Option<Limit>, held: impl Iterator<Item = &'a Entry>) {
        let shape = self.limits.shape;
        self.limits.set(name, limit);
        if self.limits.shape != shape {
            self.held.clear();
            self.running.clear();
            held.for_each(|entry| self.hold(entry));
        }
        self.free_all();
    }

    fn free_all(&mut self) {
        let refusals = self.refusals.get_mut();
        refusals.forget_openings();
        self.freed.extend(refusals.by_gate.keys());
        self.frees_all = true;
    }

    #[inline]
    pub fn follow(&mut self, old: Option<&Entry>, new: Option<&Entry>) {
        match (old.filter(|old| old.fills_slot()), new.filter(|new| new.fills_slot())) {
            (None, Some(new)) => self.hold(new),
            (Some(old), None) => self.held.remove(&old.id).into_iter().flatten().for_each(|gate| self.vacate(gate)),
            _ => {}
        }
    }

    fn hold(&mut self, entry: &Entry) {
        let mut gates = self.limits.gates_of(entry);
        if let Some(began_under) = &entry.run().gates {
            // A limit that has come since can only go by the data as it is.
            gates.retain(|gate| began_under.iter().all(|[limit, _]| *limit != gate.limit));
            gates.extend(began_under.iter().map(|&[limit, value]| Gate { limit, value }));
        }
        if !gates.is_empty() {
            gates.iter().for_each(|gate| *self.running.entry(*gate).or_default() += 1);
            self.held.insert(entry.id, gates);
        }
    }

    fn vacate(&mut self, gate: Gate) {
        if let std::collections::hash_map::Entry::Occupied(mut running) = self.running.entry(gate) {
            *running.get_mut() -= 1;
            if *running.get() == 0 {
                running.remove();
            }
        }
        self.free(gate);
    }

    fn free(&mut self, gate: Gate) {
        self.freed.extend(self.refusals.get_mut().note_opening(gate).then_some(gate));
    }

    /// The gates that a held entry counts under.
    pub fn held_under(&self, id: Id) -> &[Gate] {
        self.held.get(&id).map_or(&[], |gates| gates)
    }

    pub fn holders(&self, gate: Gate) -> impl Iterator<Item = Id> {
        self.held.iter().filter(move |(_, gates)| gates.contains(&gate)).map(|(id, _)| *id)
    }

    /// For each limit that is in use, by name: the most that any one value of its `by` has running, and has been handed
    /// within its rate's time.
    pub fn use_by_limit(&self, now: Time) -> BTreeMap<&str, (usize, usize)> {
        let mut uses = BTreeMap::<&str, (usize, usize)>::new();
        for (gate, running) in &self.running {
            if let Some(limit) = self.limits.of(*gate) {
                let (most, _) = uses.entry(&limit.name).or_default();
                *most = (*running as usize).max(*most);
            }
        }
        for (gate, window) in &self.windows {
            if let Some(limit) = self.limits.of(*gate)
                && let Some((_, period)) = limit.terms(gate.value).rate
            {
                let (_, most) = uses.entry(&limit.name).or_default();
                *most = (window.len() - window.partition_point(|time| time.after(period) <= now)).max(*most);
            }
        }
        uses
    }

    #[inline]
    pub fn closure(&self, gate: Gate, now: Time) -> Option<Closure> {
        let terms = self.limits.of(gate)?.terms(gate.value);
        if terms.paused {
            return Some(Closure::Paused);
        } else if terms.running.is_some_and(|most| self.running.get(&gate).copied().unwrap_or(0) >= most) {
            return Some(Closure::Running);
        }
        let ((most, period), window) = (terms.rate?, self.windows.get(&gate)?);
        let opens_at = window[window.len().checked_sub(most as usize)?].after(period);
        (opens_at > now).then_some(Closure::RateUntil(opens_at))
    }

    /// The first of these that is closed, which then remembers the template.
    #[inline]
    pub fn turn_away(&self, gates: &[Gate], template: &Arc<Template>, now: Time) -> Option<Gate> {
        let (gate, closure) = gates.iter().find_map(|gate| Some((*gate, self.closure(*gate, now)?)))?;
        let mut refusals = self.refusals.borrow_mut();
        refusals.add(gate, template);
        if let Closure::RateUntil(time) = closure {
            refusals.reopenings.insert((time, gate));
        }
        Some(gate)
    }

    /// For an entry behind these gates, with this place among the ready ones. Lower goes first.
    #[inline]
    pub fn turn_of(&self, gates: &[Gate], place: u64) -> u64 {
        self.turns.position(self.limits.turn_takers(gates), place)
    }

    /// For an entry that is being handed out. `turn_at` is the space's serial, if it takes a turn.
    pub fn charge(&mut self, entry: &Entry, now: Time, turn_at: Option<u64>, takes_slot: bool) {
        let gates = self.limits.gates_of(entry);
        for &gate in &gates {
            if let Some((_, period)) = self.limits.of(gate).and_then(|limit| limit.terms(gate.value).rate) {
                let window = self.windows.entry(gate).or_default();
                self.in_windows = self.in_windows + 1 - age(window, period, now);
                window.push_back(now);
                self.charges.push(Charge::Rate(gate));
            }
            if takes_slot {
                *self.running.entry(gate).or_default() += 1;
                self.charges.push(Charge::Slot(gate));
            }
        }
        if let Some(serial) = turn_at {
            self.turns.begin(serial);
            self.charges.push(Charge::Turn);
            for &gate in self.limits.turn_takers(&gates) {
                self.charges.push(Charge::TurnTaker(gate, self.turns.set(gate, self.turns.last)));
            }
        }
    }

    /// What [`Gates::undo`] and [`Gates::forget_freed`] go back to.
    pub fn mark(&self) -> (usize, usize) {
        (self.charges.len(), self.freed.len())
    }

    /// With `only_slots`, rates and turns stay charged.
    pub fn undo(&mut self, charges: usize, only_slots: bool) {
        for charge in self.charges.split_off(charges).into_iter().rev() {
            match charge {
                Charge::Slot(gate) => self.vacate(gate),
                _ if only_slots => {}
                Charge::Rate(gate) => {
                    self.in_windows -= self.windows.get_mut(&gate).and_then(VecDeque::pop_back).map_or(0, |_| 1);
                    self.free(gate);
                }
                Charge::TurnTaker(gate, before) => _ = self.turns.set(gate, before),
                Charge::Turn => {
                    self.turns.undo_begin();
                    self.turn_marks.1 += 1;
                }
            }
        }
    }

    /// Undoing a request makes no room that was not there before, so it must wake nobody, least of all that request.
    pub fn forget_freed(&mut self, freed: usize) {
        self.freed.truncate(freed);
    }

    /// Makes the charges stand, and shows `wake` each gate that has made room, with whom it had turned away.
    pub fn commit(&mut self, mut wake: impl FnMut(Gate, Templates)) {
        self.charges.clear();
        self.turn_marks.0 = self.turns.last;
        if self.refusals.get_mut().is_overgrown() {
            self.free_all();
        }
        let always_open = std::mem::take(&mut self.frees_all).then(Gate::default);
        self.freed.drain(..).for_each(|gate| wake(always_open.unwrap_or(gate), self.refusals.get_mut().take(gate)));
    }

    pub fn next_reopening(&self) -> Option<Time> {
        self.refusals.borrow().reopenings.first().map(|(time, _)| *time)
    }

    /// Many at once, so that waiters are served in their order and not in that of the gates.
    pub fn reopen_due(&mut self, now: Time) {
        for _ in 0..4096 {
            if self.next_reopening().is_none_or(|time| time > now) {
                break;
            } else if let Some((_, gate)) = self.refusals.get_mut().reopenings.pop_first() {
                self.free(gate);
            }
        }
    }

    /// Shows `visit` the gates that have opened since `seen`, and moves that on. False if any gate may have.
    #[inline]
    pub fn visit_openings(&self, seen: &mut u64, visit: impl FnMut(Gate)) -> bool {
        let refusals = self.refusals.borrow();
        let since = std::mem::replace(seen, refusals.opening_count);
        refusals.openings_since(since).map(|openings| openings.for_each(visit)).is_some()
    }

    pub fn weight(&self) -> usize {
        let in_tables = self.held.len() + self.running.len() + 2 * self.windows.len();
        64 * in_tables + 8 * self.in_windows + self.turns.weight() + self.refusals.borrow().bytes
    }

    /// Says whether there may be more to drop later.
    pub fn tidy(&mut self, now: Time) -> bool {
        self.windows.retain(|gate, window| {
            let rate = self.limits.of(*gate).and_then(|limit| limit.terms(gate.value).rate);
            self.in_windows -= age(window, rate.map_or(Span::ZERO, |(_, period)| period), now);
            !window.is_empty()
        });
        self.turns.tidy();
        self.refusals.get_mut().tidy();
        !self.windows.is_empty()
    }
}

/// Drops what no longer counts, and says how many.
fn age(window: &mut VecDeque<Time>, period: Span, now: Time) -> usize {
    window.drain(..window.partition_point(|time| time.after(period) <= now)).count()
}
