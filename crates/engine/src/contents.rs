//! All that a space holds: its live entries, and the records of those that have gone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use tupled_model::entry::{Entry, State};
use tupled_model::state::States;
use tupled_model::time::Time;
use tupled_model::token::Id;

use crate::budget::Budget;
use crate::halt::Stalled;
use crate::search::{Store, Sweep, merge_by, turn_of};
use crate::store::{Consequence, Standing};

#[derive(Debug, Default)]
pub(crate) struct Contents {
    pub live: Store,
    finished: Option<Box<Finished>>,
    /// While this is false, no entry can leave a record.
    pub has_jobs: bool,
    /// Entries that their needs held back for a while, and that have come on offer again without changing.
    pub cleared: Vec<Id>,
}

#[derive(Debug)]
struct Finished {
    records: Store,
    /// The records that may go early, by when they finished.
    evictable: BTreeSet<(Time, Id)>,
    /// A need, then a record that had it, so that a finished flow can be found from any of its parts.
    edges: BTreeSet<(Id, Id)>,
    /// Records that no caller can find, kept because live entries need them.
    inputs: BTreeMap<Id, Entry>,
    input_bytes: usize,
    /// Inputs that may no longer be needed.
    spent: BTreeSet<Id>,
}

fn eviction(record: &Entry) -> Option<(Time, Id)> {
    (!record.job().once).then_some((record.run().finished_at, record.id))
}

impl Finished {
    fn get(&self, id: Id) -> Option<&Entry> {
        self.records.get(id).or_else(|| self.inputs.get(&id))
    }

    fn add(&mut self, record: &Entry) {
        if record.is_shown_record() {
            self.records.put(record);
            self.evictable.extend(eviction(record));
            self.edges.extend(record.job().needs_here().map(|need| (need, record.id)));
        } else {
            self.input_bytes += record.weight();
            self.inputs.insert(record.id, record.clone());
            self.spent.insert(record.id);
        }
    }

    fn remove(&mut self, id: Id) -> Option<Entry> {
        if let Some(record) = self.records.remove(id) {
            eviction(&record).map(|place| self.evictable.remove(&place));
            record.job().needs_here().for_each(|need| _ = self.edges.remove(&(need, id)));
            return Some(record);
        }
        let input = self.inputs.remove(&id)?;
        self.input_bytes -= input.weight();
        self.spent.remove(&id);
        Some(input)
    }
}

impl Contents {
    pub fn set_time(&mut self, now: Time) {
        self.live.set_time(now);
        if let Some(finished) = &mut self.finished {
            finished.records.set_time(now);
        }
    }

    /// The records that callers can find.
    #[inline]
    pub fn records(&self) -> Option<&Store> {
        self.finished.as_ref().map(|finished| &finished.records)
    }

    pub fn record(&self, id: Id) -> Option<&Entry> {
        self.records()?.get(id).filter(|record| !record.is_expired(self.live.now))
    }

    /// The record that `on_conflict once` keeps.
    pub fn done_with_key_of(&self, entry: &Entry) -> Option<&Entry> {
        let mut same = self.records()?.with_key(entry.key()?, Some(entry.type_name()));
        same.rfind(|record| record.state() == State::Done && !record.is_expired(self.live.now))
    }

    /// Whatever has this id, even if no caller can find it.
    #[inline]
    pub fn any(&self, id: Id) -> Option<&Entry> {
        self.live.get(id).or_else(|| self.finished.as_ref()?.get(id))
    }

    pub fn all(&self) -> impl Iterator<Item = &Entry> {
        let finished = self.finished.iter().flat_map(|finished| finished.records.all().chain(finished.inputs.values()));
        self.live.all().chain(finished)
    }

    pub fn is_empty(&self) -> bool {
        self.live.len() == 0 && self.finished.as_ref().is_none_or(|it| it.records.len() == 0 && it.inputs.is_empty())
    }

    pub fn is_needed(&self, id: Id) -> bool {
        self.live.flows().is_some_and(|flows| flows.dependants(id).next().is_some())
    }

    /// The live entries and the records that have this need.
    pub fn dependants(&self, id: Id) -> impl Iterator<Item = Id> {
        let finished = self.finished.iter().flat_map(move |it| it.edges.range((id, Id(0))..=(id, Id(u64::MAX))));
        let live = self.live.flows().into_iter().flat_map(move |flows| flows.dependants(id));
        live.chain(finished.map(|(_, dependant)| *dependant))
    }

    pub fn oldest_evictable(&self) -> Option<&Entry> {
        let finished = self.finished.as_ref()?;
        finished.records.get(finished.evictable.first()?.1)
    }

    #[inline]
    pub fn has_spent_inputs(&self) -> bool {
        self.finished.as_ref().is_some_and(|finished| !finished.spent.is_empty())
    }

    pub fn pop_spent_input(&mut self) -> Option<Id> {
        self.finished.as_mut()?.spent.pop_first()
    }

    /// Gives what had the id before.
    #[inline]
    pub fn set(&mut self, id: Id, entry: Option<&Entry>) -> Option<Entry> {
        match entry {
            _ if self.has_jobs => self.set_among_jobs(id, entry),
            Some(job) if job.labels().job.is_some() || job.state().is_record() => self.set_among_jobs(id, entry),
            Some(entry) => self.live.put(entry),
            None => self.live.remove(id),
        }
    }

    fn set_among_jobs(&mut self, id: Id, entry: Option<&Entry>) -> Option<Entry> {
        self.has_jobs = true;
        // First, since the views must know whether the entry's needs let it go.
        if self.live.flows().is_some() || entry.is_some_and(|entry| entry.job().needs.is_some()) {
            self.follow_flows(id, entry);
        }
        let before = match entry.filter(|entry| !entry.state().is_record()) {
            Some(entry) => self.live.put(entry),
            None => self.live.remove(id),
        };
        let before = before.or_else(|| self.finished.as_mut()?.remove(id));
        if let Some(record) = entry.filter(|entry| entry.state().is_record()) {
            let finished = self.finished.get_or_insert_with(|| {
                let (records, inputs) = (Store::for_records(self.live.now), BTreeMap::new());
                Box::new(Finished {
                    records,
                    evictable: BTreeSet::new(),
                    edges: BTreeSet::new(),
                    inputs,
                    input_bytes: 0,
                    spent: BTreeSet::new(),
                })
            });
            finished.add(record);
        }
        before
    }

    fn follow_flows(&mut self, id: Id, entry: Option<&Entry>) {
        let (mut flows, mut consequences) = (self.live.flows_mut().take().unwrap_or_default(), Vec::new());
        flows.follow(id, (self.any(id), entry), |need| Standing::of(self.any(need)), &mut consequences);
        *self.live.flows_mut() = (!flows.is_empty()).then_some(flows);
        for consequence in consequences {
            match (consequence, &mut self.finished) {
                (Consequence::Unneeded(id), Some(finished)) if finished.inputs.contains_key(&id) => {
                    finished.spent.insert(id);
                }
                // One that nothing needs is free to leave the space.
                (Consequence::Cleared(id) | Consequence::Unneeded(id), _) => {
                    if self.live.get(id).is_some_and(Entry::is_offered) {
                        self.live.offer(id);
                        self.cleared.push(id);
                    }
                }
            }
        }
    }

    /// Shows `visit` the matches beyond `after` in order of id, moving `after` along. `Ok` means
    /// that they ran out or that `visit` had enough; the entry that it broke on is not passed.
    pub fn sweep(
        &mut self,
        sweep: &Sweep<'_>,
        after: &mut Id,
        budget: &mut Budget,
        mut visit: impl FnMut(&Entry, &mut Budget) -> Result<ControlFlow<()>, Stalled>,
    ) -> Result<(), Stalled> {
        let now = self.live.now;
        let wants_live = !matches!(sweep.states, States::Only(state) if state.is_record());
        let records = self.finished.as_mut().filter(|_| !wants_live || sweep.states == States::All);
        let live = wants_live.then(|| self.live.candidates(sweep, *after, budget)).transpose()?;
        let records = records.map(|finished| finished.records.candidates(sweep, *after, budget)).transpose()?;
        let (live, records) = (live.into_iter().flatten(), records.into_iter().flatten());
        for entry in merge_by(live, records, |entry| turn_of(entry.id, sweep.newest_first)) {
            budget.spend(0)?;
            if sweep.wants(entry, now, budget)? && visit(entry, budget)?.is_break() {
                break;
            }
            *after = entry.id;
        }
        Ok(())
    }

    /// Roughly the bytes of memory in use.
    #[inline]
    pub fn weight(&self) -> usize {
        let in_trees = |it: &Finished| it.evictable.len() + it.edges.len() + it.inputs.len();
        let of = |it: &Finished| it.records.weight() + it.input_bytes + 32 * in_trees(it);
        self.live.weight() + self.finished.as_deref().map_or(0, of)
    }

    /// Drops what has gone unused. Says whether there may be more to drop later.
    pub fn tidy(&mut self) -> bool {
        self.finished.take_if(|finished| finished.records.len() == 0 && finished.inputs.is_empty());
        self.has_jobs &= !self.is_empty();
        self.live.tidy() | self.finished.as_mut().is_some_and(|finished| finished.records.tidy())
    }
}
