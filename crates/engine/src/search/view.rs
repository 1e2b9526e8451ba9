//! What a repeated search has learnt, so that it never walks the same misses twice.
//!
//! A view has examined every entry up to its frontier, and holds those that matched. New entries
//! usually rank beyond the frontier, so a write costs a view one comparison.

use std::collections::BTreeMap;
use std::sync::Arc;

use tupled_model::access::Access;
use tupled_model::entry::Entry;
use tupled_model::identity::Identity;
use tupled_model::request::Order;
use tupled_model::template::Template;
use tupled_model::time::Time;

use super::filter::{Filter, Hit, Hits, Purpose, Search, SortKey, sort_key};
use crate::budget::Budget;
use crate::halt::Stalled;
use crate::ranks::{Rank, Union};
use crate::store::Entries;

#[derive(Debug)]
pub(super) struct View {
    template: Arc<Template>,
    purpose: Purpose,
    /// `None` while no entry of the type is routed, so that all callers share the view.
    caller: Option<Option<Identity>>,
    access: Arc<Access>,
    hidden: Option<u64>,
    order: Order,
    frontier: Option<Rank>,
    /// With whether it is known to match, since a write cannot stop for a slow test. It may also hold entries that a lane,
    /// the clock or a transaction has since ruled out.
    matched: BTreeMap<(SortKey, Rank), bool>,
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
            hidden: search.filter.hidden.map(|hidden| hidden.generation),
            order: search.order.clone(),
            frontier: None,
            matched: BTreeMap::new(),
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
            && self.hidden == search.filter.hidden.map(|hidden| hidden.generation)
    }

    /// The entry's rank, if the frontier has passed it.
    fn behind(&self, entry: &Entry) -> Option<Rank> {
        let rank = if self.purpose == Purpose::Live { entry.id.into() } else { Rank::of(entry) };
        (Some(rank) <= self.frontier).then_some(rank)
    }

    /// Called whenever an entry may have come to match.
    pub fn offer(&mut self, entry: &Entry, entries: &Entries) {
        let Some(rank) = self.behind(entry) else { return };
        let View { template, purpose, access, .. } = self;
        let filter = Filter { template, purpose: *purpose, caller: None, access, hidden: None };
        if filter.is_available(entry, entries)
            && self.caller.as_ref().is_none_or(|caller| entry.reaches(caller.as_ref()))
        {
            let matches = Budget::guess_quickly(template, entry);
            if matches != Some(false) {
                self.hold(entry, rank, matches.is_some());
            }
        }
    }

    fn hold(&mut self, entry: &Entry, rank: Rank, is_known: bool) {
        let key = sort_key(&self.order, entry, 0);
        self.longest_key = self.longest_key.max(key.len());
        self.matched.insert((key, rank), is_known);
    }

    pub fn weight(&self) -> usize {
        self.template.weight() + self.matched.len() * 2 * (size_of::<(SortKey, Rank)>() + self.longest_key)
    }

    pub fn withdraw(&mut self, entry: &Entry) {
        if let Some(rank) = self.behind(entry).filter(|_| !self.matched.is_empty()) {
            self.matched.remove(&(sort_key(&self.order, entry, 0), rank));
        }
    }

    /// `source` holds at least every entry that could match, in this view's ranks.
    pub fn search(
        &mut self,
        search: &Search<'_>,
        source: &Union<'_>,
        entries: &Entries,
        budget: &mut Budget,
    ) -> Result<Hits, Stalled> {
        (self.used_at, self.unfinished) = (entries.now, true);
        // In the order of ranks, the first matches are the best; in any other, all must be seen.
        let enough = if self.order == Order::Oldest { search.want } else { usize::MAX };
        loop {
            let is_complete = self.gather(enough, search, source, entries, budget)?;
            let hits = self.best(search, entries, budget)?;
            if is_complete || hits.len() == search.want {
                self.unfinished = false;
                return Ok(hits);
            }
        }
    }

    /// Walks on until it may hold enough. Says whether there is nothing further.
    fn gather(
        &mut self,
        enough: usize,
        search: &Search<'_>,
        source: &Union<'_>,
        entries: &Entries,
        budget: &mut Budget,
    ) -> Result<bool, Stalled> {
        if self.matched.len() >= enough {
            return Ok(false);
        }
        for (rank, entry) in source.walk(self.frontier).filter_map(|rank| Some((rank, entries.at(rank)?))) {
            budget.spend(search.bytes_to_sort(entry))?;
            if search.filter.admits(entry, entries, budget)? {
                self.hold(entry, rank, true);
            }
            self.frontier = Some(rank);
            if self.matched.len() >= enough {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn best(&mut self, search: &Search<'_>, entries: &Entries, budget: &mut Budget) -> Result<Hits, Stalled> {
        let (mut hits, mut stale) = (Hits::new(), Vec::new());
        let mut look = |(key, rank): &(SortKey, Rank), is_known: &mut bool| {
            let entry = entries.at(*rank).filter(|entry| search.filter.is_available(entry, entries));
            if let Some(entry) = entry.filter(|_| !*is_known) {
                budget.spend(0)?;
                *is_known = budget.matches(search.filter.template, entry)?;
            }
            match entry.filter(|_| *is_known) {
                Some(entry) if self.order == Order::Random => hits.push(search.hit(entry)),
                Some(entry) => hits.push(Hit { key: key.clone(), rank: Rank::of(entry), id: entry.id }),
                None => {
                    stale.push((key.clone(), *rank));
                    budget.spend(0)?;
                }
            }
            Ok(hits.len() < search.want)
        };
        let outcome = if self.order == Order::Random {
            // A view has one fixed shuffle, so it is entered at a random point.
            let pivot = (SortKey::from_slice(&search.shuffle.to_be_bytes()), Rank::plain(0));
            match until_done(self.matched.range_mut(&pivot..), &mut look) {
                Ok(true) => until_done(self.matched.range_mut(..&pivot), &mut look),
                outcome => outcome,
            }
        } else {
            until_done(self.matched.iter_mut(), &mut look)
        };
        stale.iter().for_each(|item| _ = self.matched.remove(item));
        outcome.map(|_| hits)
    }
}

/// Says whether `look` still wanted more when the items ran out.
fn until_done<'a, K: 'a>(
    items: impl Iterator<Item = (&'a K, &'a mut bool)>,
    look: &mut impl FnMut(&K, &mut bool) -> Result<bool, Stalled>,
) -> Result<bool, Stalled> {
    for (key, value) in items {
        if !look(key, value)? {
            return Ok(false);
        }
    }
    Ok(true)
}
