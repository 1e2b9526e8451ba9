//! What a repeated search has learnt, so that it never walks the same misses twice.
//!
//! A view has examined every entry up to its frontier, and holds those that matched. New entries
//! usually rank beyond the frontier, so a write costs a view one comparison.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::filter::{Filter, Order, Purpose, SortKey};
use super::ranks::{Rank, Union};
use super::search::{Hit, Hits, Search};
use super::{Budget, Stalled, Stock};
use crate::access::Access;
use crate::entry::Entry;
use crate::identity::Identity;
use crate::template::Template;
use crate::time::Time;

#[derive(Debug)]
pub(super) struct View {
    template: Arc<Template>,
    purpose: Purpose,
    /// `None` while no entry of the type is routed, so that all callers share the view.
    caller: Option<Option<Identity>>,
    access: Arc<Access>,
    order: Order,
    frontier: Option<Rank>,
    /// It may also hold entries that a lane or the clock has since ruled out.
    matched: BTreeSet<(SortKey, Rank)>,
    /// The longest key that it has held, for an upper bound on its size.
    longest_key: usize,
    pub used_at: Time,
    /// A stalled search relies on it to make progress, so it must not be evicted.
    pub unfinished: bool,
}

impl View {
    pub fn new(search: &Search<'_>, routed: bool, now: Time) -> View {
        View {
            template: search.filter.template.clone(),
            purpose: search.filter.purpose,
            caller: routed.then(|| search.filter.caller.cloned()),
            access: search.filter.access.clone(),
            order: search.order.clone(),
            frontier: None,
            matched: BTreeSet::new(),
            longest_key: 0,
            used_at: now,
            unfinished: false,
        }
    }

    pub fn serves(&self, search: &Search<'_>, routed: bool) -> bool {
        self.template == *search.filter.template
            && self.purpose == search.filter.purpose
            && self.order == *search.order
            && self.caller.as_ref().map(Option::as_ref) == routed.then_some(search.filter.caller)
            && self.access.graphs == search.filter.access.graphs
    }

    fn admits(&self, entry: &Entry, stock: &Stock) -> bool {
        let caller = self.caller.as_ref().and_then(Option::as_ref);
        let filter = Filter { template: &self.template, purpose: self.purpose, caller, access: &self.access };
        if self.caller.is_some() { filter.admits(entry, stock) } else { filter.admits_for_anyone(entry, stock) }
    }

    /// The entry's rank, if the frontier has passed it.
    fn behind(&self, entry: &Entry) -> Option<Rank> {
        let rank = if self.purpose == Purpose::Live { entry.id.into() } else { Rank::of(entry) };
        (Some(rank) <= self.frontier).then_some(rank)
    }

    /// Called whenever an entry may have come to match.
    pub fn offer(&mut self, entry: &Entry, stock: &Stock) {
        if let Some(rank) = self.behind(entry).filter(|_| self.admits(entry, stock)) {
            self.hold(entry, rank);
        }
    }

    fn hold(&mut self, entry: &Entry, rank: Rank) {
        let key = self.order.key(entry, 0);
        self.longest_key = self.longest_key.max(key.len());
        self.matched.insert((key, rank));
    }

    pub fn weight(&self) -> usize {
        self.matched.len() * 2 * (size_of::<(SortKey, Rank)>() + self.longest_key)
    }

    pub fn withdraw(&mut self, entry: &Entry) {
        if let Some(rank) = self.behind(entry).filter(|_| !self.matched.is_empty()) {
            self.matched.remove(&(self.order.key(entry, 0), rank));
        }
    }

    /// `source` holds at least every entry that could match, in this view's ranks.
    pub fn search(
        &mut self,
        search: &Search<'_>,
        source: &Union<'_>,
        stock: &Stock,
        budget: &mut Budget,
    ) -> Result<Hits, Stalled> {
        self.used_at = stock.now;
        let resumes = std::mem::replace(&mut self.unfinished, true);
        // In the order of ranks, the first matches are the best; in any other, all must be seen.
        let in_rank_order = self.order == Order::Oldest;
        if in_rank_order && resumes {
            self.gather(search.want, source, stock, budget)?;
        }
        let mut hits = if in_rank_order { self.best(search, stock, budget)? } else { Hits::new() };
        let mut ahead = source.walk(self.frontier);
        while hits.len() < search.want
            && let Some(rank) = ahead.next()
        {
            if let Some(entry) = stock.at(rank) {
                if self.admits(entry, stock) {
                    self.hold(entry, rank);
                    hits.extend(in_rank_order.then(|| Hit { key: SortKey::new(), rank, id: entry.id }));
                }
                self.frontier = Some(rank);
                if hits.len() < search.want {
                    budget.spend(entry)?;
                }
            }
        }
        if !in_rank_order {
            hits = self.best(search, stock, budget)?;
        }
        self.unfinished = false;
        Ok(hits)
    }

    /// Walks on until it may hold enough. Checking what it holds at every slice would take quadratic time.
    fn gather(&mut self, want: usize, source: &Union<'_>, stock: &Stock, budget: &mut Budget) -> Result<(), Stalled> {
        let mut ahead = source.walk(self.frontier).filter_map(|rank| Some((rank, stock.at(rank)?)));
        while self.matched.len() < want
            && let Some((rank, entry)) = ahead.next()
        {
            if self.admits(entry, stock) {
                self.hold(entry, rank);
            }
            self.frontier = Some(rank);
            budget.spend(entry)?;
        }
        Ok(())
    }

    fn best(&mut self, search: &Search<'_>, stock: &Stock, budget: &mut Budget) -> Result<Hits, Stalled> {
        let (mut hits, mut stale, mut outcome) = (Hits::new(), Vec::new(), Ok(()));
        // A view has one fixed shuffle, so `random` enters it at a random point.
        let pivot =
            (self.order == Order::Random).then(|| (SortKey::from_slice(&search.shuffle.to_be_bytes()), Rank::plain(0)));
        let from_pivot = pivot.iter().flat_map(|pivot| self.matched.range(pivot..));
        let before_pivot = self.matched.iter().take_while(|item| pivot.as_ref().is_none_or(|pivot| *item < pivot));
        for (key, rank) in from_pivot.chain(before_pivot) {
            match stock.at(*rank) {
                Some(entry) if self.admits(entry, stock) => hits.push(search.hit(entry)),
                entry => {
                    stale.push((key.clone(), *rank));
                    outcome = entry.map_or(Ok(()), |entry| budget.spend(entry));
                }
            }
            if hits.len() == search.want || outcome.is_err() {
                break;
            }
        }
        stale.iter().for_each(|item| _ = self.matched.remove(item));
        outcome.map(|()| hits)
    }
}
