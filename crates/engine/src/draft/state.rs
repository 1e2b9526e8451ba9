//! A draft's parts, and what looks at its entries.

use std::ops::ControlFlow;
use std::sync::Arc;

use arcstr::ArcStr;
use smallvec::SmallVec;
use tupled_model::entry::Entry;
use tupled_model::error::{Error, refuse};
use tupled_model::event::EventKind;
use tupled_model::limits::Limits;
use tupled_model::request::Order;
use tupled_model::template::Template;
use tupled_model::time::{Now, Time};
use tupled_model::token::Id;

use crate::budget::Budget;
use crate::change::Change;
use crate::config::{Config, Rule};
use crate::contents::Contents;
use crate::gates::Bearing;
use crate::halt::{Attempt, Halt, Stalled};
use crate::search::{Filter, Hidden, Search, Store, Sweep};
use crate::shares::Shares;

/// A space's entries, with the changes to them that are not yet committed.
#[derive(Debug)]
pub struct Draft {
    pub(crate) name: ArcStr,
    pub(crate) limits: Limits,
    pub(crate) counters: Counters,
    pub(crate) random: fastrand::Rng,
    pub(crate) budget: Budget,
    /// What requests that add data get while memory or disk is short.
    pub(crate) shortage: Option<Error>,
    /// Set while a step runs in a transaction.
    pub(crate) isolation: Option<Box<Isolation>>,
    /// No time limit ends a claim before this, so that its holder has time to come back after a restart.
    pub(crate) grace_until: Time,
    now: Now,
    pub(super) contents: Contents,
    pub(super) config: Config,
    pub(super) changes: Vec<Change>,
    /// What came before this stands even if the request fails.
    pub(super) kept: Savepoint,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Savepoint {
    pub(super) changes: usize,
    pub(super) cleared: usize,
    pub(super) gates: (usize, usize),
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counters {
    pub history: u64,
    /// The last id or place issued.
    pub serial: u64,
    /// The last fence issued.
    pub fence: u64,
}

/// What a step in a transaction must not see, and what it has relied on.
#[derive(Debug, Default)]
pub(crate) struct Isolation {
    pub hidden: Hidden,
    pub is_locking: bool,
    pub read: Vec<Id>,
    pub absent: Vec<Arc<Template>>,
}

impl Draft {
    pub(crate) fn new(name: ArcStr, limits: Limits, now: Now, seed: u64, shares: Shares) -> Draft {
        let mut draft = Draft {
            name,
            limits,
            counters: Counters::default(),
            random: fastrand::Rng::with_seed(seed),
            budget: Budget::new(seed),
            shortage: None,
            isolation: None,
            now,
            grace_until: Time(0),
            contents: Contents::default(),
            config: Config::sharing(shares),
            changes: Vec::new(),
            kept: Savepoint::default(),
        };
        draft.set_time(now);
        draft
    }

    #[inline]
    pub fn now(&self) -> Now {
        self.now
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub(crate) fn set_time(&mut self, now: Now) {
        self.now = now;
        self.contents.set_time(now.time);
    }

    #[inline]
    pub(crate) fn store(&self) -> &Store {
        &self.contents.live
    }

    #[inline]
    pub(crate) fn contents(&self) -> &Contents {
        &self.contents
    }

    #[inline]
    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    /// An entry that has not expired.
    #[inline]
    pub fn get(&self, id: Id) -> Option<&Entry> {
        self.store().get(id).filter(|entry| !entry.is_expired(self.now.time))
    }

    /// The entry that holds an IRI, in any state.
    pub fn graph(&self, iri: &str) -> Option<&Entry> {
        self.get(self.store().by_graph(iri)?.id)
    }

    /// Other entries that have this one's key or IRI, even if they have expired.
    pub fn rivals(&self, entry: &Entry) -> SmallVec<[Id; 2]> {
        self.store().rivals(entry)
    }

    /// A number above all earlier ones, even those that a restore has forgotten.
    #[inline]
    pub fn next_serial(&mut self) -> u64 {
        self.counters.serial += 1;
        self.counters.serial
    }

    /// Up to `want` matches, best first. If `among` is given, no other entry can match.
    #[inline]
    pub(crate) fn search(
        &mut self,
        filter: Filter<'_>,
        order: &Order,
        want: usize,
        among: Option<&[Id]>,
        bearing: Bearing,
    ) -> Result<SmallVec<[Id; 2]>, Stalled> {
        let filter = Filter { hidden: self.isolation.as_ref().map(|isolation| &isolation.hidden), ..filter };
        let search = Search { filter, order, want, shuffle: self.random.u64(..), bearing };
        let (store, budget) = (&mut self.contents.live, &mut self.budget);
        let hits = match among {
            Some(ids) if ids.len() <= 32 => store.search_among(&search, ids, budget),
            // Sorting many candidates afresh for each of many waiters would take quadratic time.
            Some(ids) => store.search(&search, budget).or_else(|_| store.search_among(&search, ids, budget)),
            None => store.search(&search, budget),
        };
        Ok(hits?.iter().map(|hit| hit.id).collect())
    }

    pub(crate) fn sweep(
        &mut self,
        sweep: &Sweep<'_>,
        after: &mut Id,
        visit: impl FnMut(&Entry, &mut Budget) -> Result<ControlFlow<()>, Stalled>,
    ) -> Result<(), Stalled> {
        self.contents.sweep(sweep, after, &mut self.budget, visit)
    }

    pub(crate) fn survey(&mut self, template: &Arc<Template>) -> Result<(usize, Option<Id>), Stalled> {
        self.contents.live.survey(template, &mut self.budget)
    }

    pub(crate) fn sweep_for_reader(
        &mut self,
        filter: Filter<'_>,
        after: &mut u64,
        visit: impl FnMut(&Entry) -> ControlFlow<()>,
    ) -> Result<(), Stalled> {
        self.contents.live.sweep_for_reader(filter.template, filter.access, after, &mut self.budget, visit)
    }

    /// Refuses malformed configuration, and data that breaks a declared type.
    #[inline]
    pub(crate) fn check(&mut self, entry: &Entry) -> Attempt {
        self.config.check(entry, &self.contents.live, &self.limits, &mut self.budget)
    }

    pub(crate) fn rules_for(&mut self, entry: &Entry, event: Option<EventKind>) -> Result<Vec<Arc<Rule>>, Stalled> {
        self.config.rules_for(entry, event, &mut self.budget)
    }

    #[inline]
    pub(crate) fn observe_read(&mut self, id: Id) {
        if let Some(isolation) = &mut self.isolation {
            isolation.read.push(id);
        }
    }

    pub(crate) fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// Gives back the memory of whatever has gone unused. Says whether there may be more later.
    pub(crate) fn tidy(&mut self) -> bool {
        self.changes.shrink_to_fit();
        self.budget.forget();
        self.contents.tidy()
    }

    pub(crate) fn shed(&mut self) {
        self.changes.shrink_to_fit();
        self.contents.live.shed();
    }
}

/// For work with an unlimited budget and no search, which can only succeed or be refused.
pub(crate) fn refusal(halt: Halt) -> Error {
    if let Halt::Refused(error) = halt { error } else { refuse!(TryAgain, "the space is busy; try again") }
}
