//! Which entries need which, and whose state has yet to follow from that. All of it derives from the entries.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tupled_model::entry::{Entry, State};
use tupled_model::json::Json;
use tupled_model::token::Id;

/// How a need stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Outstanding,
    Done,
    Failed,
}

impl Standing {
    pub fn of(need: Option<&Entry>) -> Standing {
        match need.map(Entry::state) {
            Some(State::Done) => Standing::Done,
            Some(state) if state.is_pending() => Standing::Outstanding,
            _ => Standing::Failed,
        }
    }

    pub fn of_input(input: Json<'_>) -> Standing {
        if input.field("state").is_some_and(|state| state.text() == "\"done\"") {
            Standing::Done
        } else {
            Standing::Failed
        }
    }
}

/// What an entry's needs allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Run,
    Wait,
    Die,
}

impl Fate {
    pub fn of(outstanding: bool, failed: bool, runs_on_failure: bool) -> Fate {
        match (outstanding, failed && !runs_on_failure) {
            (_, true) => Fate::Die,
            (true, _) => Fate::Wait,
            _ => Fate::Run,
        }
    }

    /// The one that the entry's state reflects, unless its needs have no say in that.
    fn shown_by(entry: &Entry) -> Option<Fate> {
        match entry.state() {
            _ if entry.is_held() => None,
            State::Blocked => Some(Fate::Wait),
            State::Dead => entry.run().failed_need.map(|_| Fate::Die),
            _ => Some(Fate::Run),
        }
    }
}

#[derive(Debug)]
struct Tally {
    /// How many of its needs stand in each way.
    counts: [u32; 3],
    runs_on_failure: bool,
    shown: Option<Fate>,
}

impl Tally {
    fn fate(&self) -> Fate {
        let has = |standing| self.counts[standing as usize] > 0;
        Fate::of(has(Standing::Outstanding), has(Standing::Failed), self.runs_on_failure)
    }

    fn is_unsettled(&self) -> bool {
        self.shown.is_some_and(|shown| shown != self.fate())
    }
}

#[derive(Debug, Default)]
pub(crate) struct Flows {
    /// A need, then an entry that has it.
    edges: BTreeSet<(Id, Id)>,
    tallies: BTreeMap<Id, Tally>,
    /// Entries whose state lags behind their needs. They are not handed out.
    unsettled: BTreeSet<Id>,
}

/// What a change to one entry means for others.
pub(crate) enum Consequence {
    /// It was unsettled, and may be handed out after all.
    Cleared(Id),
    /// One entry fewer needs it.
    Unneeded(Id),
}

impl Flows {
    pub fn is_empty(&self) -> bool {
        self.tallies.is_empty()
    }

    pub fn dependants(&self, id: Id) -> impl Iterator<Item = Id> {
        self.edges.range((id, Id(0))..).take_while(move |(need, _)| *need == id).map(|(_, dependant)| *dependant)
    }

    /// Each as often as it is needed.
    pub fn needs(&self) -> impl Iterator<Item = Id> {
        self.edges.iter().map(|(need, _)| *need)
    }

    pub fn fate(&self, id: Id) -> Option<Fate> {
        self.tallies.get(&id).map(Tally::fate)
    }

    pub fn has_outstanding(&self, id: Id) -> bool {
        self.tallies.get(&id).is_some_and(|tally| tally.counts[Standing::Outstanding as usize] > 0)
    }

    #[inline]
    pub fn is_unsettled(&self, id: Id) -> bool {
        self.unsettled.contains(&id)
    }

    pub fn next_unsettled(&self) -> Option<Id> {
        self.unsettled.first().copied()
    }

    pub fn weight(&self) -> usize {
        32 * self.edges.len() + 48 * self.tallies.len()
    }

    /// `old` and `new` may be records. `standing` tells of any other entry.
    pub fn follow(
        &mut self,
        id: Id,
        (old, new): (Option<&Entry>, Option<&Entry>),
        standing: impl Fn(Id) -> Standing,
        consequences: &mut Vec<Consequence>,
    ) {
        let (was, is) = (Standing::of(old), Standing::of(new));
        if was != is {
            self.restate(id, was, is, consequences);
        }
        let is_dependant = |entry: &&Entry| entry.job().needs.is_some() && !entry.state().is_record();
        let (old, new) = (old.filter(is_dependant), new.filter(is_dependant));
        let needs = |entry: Option<&Entry>| entry.and_then(|entry| entry.job().needs.as_ref()).map(Arc::as_ptr);
        if needs(old) != needs(new) {
            self.tallies.remove(&id);
            for need in old.iter().flat_map(|old| old.job().needs_here()) {
                consequences.extend(self.edges.remove(&(need, id)).then_some(Consequence::Unneeded(need)));
            }
            if let Some(job) = new.map(Entry::job) {
                let mut counts = [0; 3];
                // A damaged record can have an entry need itself, and `standing` has yet to see this change.
                let standing = |need| if need == id { is } else { standing(need) };
                let here = job.needs_here().filter(|need| self.edges.insert((*need, id))).map(standing);
                here.chain(job.carried_inputs().map(Standing::of_input)).for_each(|it| counts[it as usize] += 1);
                self.tallies.insert(id, Tally { counts, runs_on_failure: false, shown: None });
            }
        }
        if let Some((new, tally)) = new.and_then(|new| Some((new, self.tallies.get_mut(&id)?))) {
            (tally.runs_on_failure, tally.shown) = (new.job().runs_on_failure, Fate::shown_by(new));
            if tally.is_unsettled() {
                self.unsettled.insert(id);
                return;
            }
        }
        self.unsettled.remove(&id);
    }

    fn restate(&mut self, id: Id, was: Standing, is: Standing, consequences: &mut Vec<Consequence>) {
        for (_, dependant) in self.edges.range((id, Id(0))..).take_while(|(need, _)| *need == id) {
            let Some(tally) = self.tallies.get_mut(dependant) else { continue };
            tally.counts[was as usize] -= 1;
            tally.counts[is as usize] += 1;
            if tally.is_unsettled() {
                self.unsettled.insert(*dependant);
            } else if self.unsettled.remove(dependant) && tally.shown == Some(Fate::Run) {
                consequences.push(Consequence::Cleared(*dependant));
            }
        }
    }
}
