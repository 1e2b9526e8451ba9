//! The one way that entries change.
//!
//! A change is made in the store at once, so that later steps see it, and is noted here. The notes are then rolled back, or
//! committed: logged, added to the history, and shown to waiters.

use std::ops::ControlFlow;
use std::sync::Arc;

use arcstr::ArcStr;
use smallvec::SmallVec;
use tupled_model::entry::Entry;
use tupled_model::error::{Error, Exceeded, refuse};
use tupled_model::event::EventKind;
use tupled_model::limits::Limits;
use tupled_model::request::Order;
use tupled_model::template::Template;
use tupled_model::time::Now;
use tupled_model::token::Id;
use tupled_model::type_name::is_system;

use crate::budget::Budget;
use crate::change::{Change, Kind};
use crate::config::{Config, Rule};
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
    now: Now,
    store: Store,
    config: Config,
    changes: Vec<Change>,
    /// So many of the first changes stand even if the request fails.
    kept: usize,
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
            store: Store::default(),
            config: Config::sharing(shares),
            changes: Vec::new(),
            kept: 0,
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
        self.store.set_time(now.time);
    }

    #[inline]
    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    #[inline]
    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    /// An entry that has not expired.
    #[inline]
    pub fn get(&self, id: Id) -> Option<&Entry> {
        self.store.get(id).filter(|entry| !entry.is_expired(self.now.time))
    }

    /// The entry that holds an IRI, in any state.
    pub fn graph(&self, iri: &str) -> Option<&Entry> {
        self.get(self.store.by_graph(iri)?.id)
    }

    /// Other entries that have this one's key or IRI, even if they have expired.
    pub fn rivals(&self, entry: &Entry) -> SmallVec<[Id; 2]> {
        self.store.rivals(entry)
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
    ) -> Result<SmallVec<[Id; 2]>, Stalled> {
        let filter = Filter { hidden: self.isolation.as_ref().map(|isolation| &isolation.hidden), ..filter };
        let search = Search { filter, order, want, shuffle: self.random.u64(..) };
        let hits = match among {
            Some(ids) if ids.len() <= 32 => self.store.search_among(&search, ids, &mut self.budget),
            // Sorting many candidates afresh for each of many waiters would take quadratic time.
            Some(ids) => self
                .store
                .search(&search, &mut self.budget)
                .or_else(|_| self.store.search_among(&search, ids, &mut self.budget)),
            None => self.store.search(&search, &mut self.budget),
        };
        Ok(hits?.iter().map(|hit| hit.id).collect())
    }

    pub(crate) fn sweep(
        &mut self,
        sweep: &Sweep<'_>,
        after: &mut Id,
        visit: impl FnMut(&Entry, &mut Budget) -> Result<ControlFlow<()>, Stalled>,
    ) -> Result<(), Stalled> {
        self.store.sweep(sweep, after, &mut self.budget, visit)
    }

    pub(crate) fn sweep_for_reader(
        &mut self,
        filter: Filter<'_>,
        after: &mut u64,
        visit: impl FnMut(&Entry) -> ControlFlow<()>,
    ) -> Result<(), Stalled> {
        self.store.sweep_for_reader(filter.template, filter.access, after, &mut self.budget, visit)
    }

    /// Refuses malformed configuration, and data that breaks a declared type.
    #[inline]
    pub(crate) fn check(&mut self, entry: &Entry) -> Attempt {
        self.config.check(entry, &self.limits, &mut self.budget)
    }

    pub(crate) fn rules_for(&mut self, entry: &Entry) -> Result<Vec<Arc<Rule>>, Stalled> {
        self.config.rules_for(entry, &mut self.budget)
    }

    #[inline]
    pub(crate) fn observe_read(&mut self, id: Id) {
        if let Some(isolation) = &mut self.isolation {
            isolation.read.push(id);
        }
    }

    #[inline]
    pub(crate) fn put(&mut self, kind: impl Into<Kind>, entry: Entry) {
        let before = self.apply(entry.id, Some(&entry));
        self.changes.push(Change { id: entry.id, kind: kind.into(), before, after: Some(entry) });
    }

    /// Gives the entry as it was.
    #[inline]
    pub(crate) fn remove(&mut self, kind: impl Into<Kind>, id: Id) -> Option<&Entry> {
        let before = Some(self.apply(id, None)?);
        self.changes.push(Change { id, kind: kind.into(), before, after: None });
        self.changes.last()?.before.as_ref()
    }

    /// Changes the store with no note of it, as replay does. Gives the entry as it was.
    #[inline]
    pub(crate) fn apply(&mut self, id: Id, entry: Option<&Entry>) -> Option<Entry> {
        let before = match entry {
            Some(entry) => self.store.put(entry),
            None => self.store.remove(id),
        };
        self.config.follow(before.as_ref(), entry);
        before
    }

    pub(crate) fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// Makes the changes so far stand, whatever becomes of the request.
    pub(crate) fn keep(&mut self) {
        self.kept = self.changes.len();
    }

    pub(crate) fn roll_back(&mut self) {
        while self.changes.len() > self.kept
            && let Some(change) = self.changes.pop()
        {
            self.apply(change.id, change.before.as_ref());
        }
    }

    /// Hands over the changes, which can then no longer be rolled back.
    #[inline]
    pub(crate) fn commit(&mut self, mut visit: impl FnMut(Change, &Store, &mut Budget, &mut Counters)) {
        self.kept = 0;
        self.changes.drain(..).for_each(|change| visit(change, &self.store, &mut self.budget, &mut self.counters));
    }

    /// Refuses the changes from `start` on if they make the space grow while it may not. Those that remove
    /// as many entries as they add are let through, so that a full space can be drained.
    #[inline]
    pub(crate) fn admit(&self, start: usize) -> Result<(), Error> {
        let most = self.config.settings.max_entries.filter(|most| *most > 0);
        if self.shortage.is_none() && most.is_none() {
            return Ok(());
        }
        let (mut added, mut removed, mut grown) = (0, 0, false);
        for change in &self.changes[start..] {
            match (&change.before, &change.after) {
                (_, Some(entry)) | (Some(entry), _)
                    if is_system(entry.type_name()) || change.kind == EventKind::Expired.into() => {}
                (None, _) => added += 1,
                (_, None) => removed += 1,
                (Some(before), Some(after)) => {
                    grown |= change.kind == EventKind::Updated.into() && after.content_len() > before.content_len()
                }
            }
        }
        if let Some(shortage) = self.shortage.as_ref().filter(|_| added > removed || (grown && removed == 0)) {
            return Err(shortage.clone());
        }
        match most.filter(|most| added > removed && self.store.ordinary_len() > *most) {
            Some(most) => Err(Error::limit(
                Exceeded::Storage,
                format!("the space already holds its max_entries of {most}; remove some, or raise that setting"),
            )),
            None => Ok(()),
        }
    }

    /// Gives back the memory of whatever has gone unused. Says whether there may be more later.
    pub(crate) fn tidy(&mut self) -> bool {
        self.changes.shrink_to_fit();
        self.budget.forget();
        self.store.tidy()
    }

    pub(crate) fn shed(&mut self) {
        self.changes.shrink_to_fit();
        self.store.shed();
    }
}

/// For work with an unlimited budget and no search, which can only succeed or be refused.
pub(crate) fn refusal(halt: Halt) -> Error {
    if let Halt::Refused(error) = halt { error } else { refuse!(TryAgain, "the space is busy; try again") }
}
