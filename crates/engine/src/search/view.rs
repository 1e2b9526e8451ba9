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
use tupled_model::token::Id;

use super::classes::Classes;
use super::filter::{Filter, Hit, Hits, Purpose, Search, SortKey, sort_key};
use crate::budget::Budget;
use crate::gates::Bearing;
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
    bearing: Bearing,
    /// Under limits, this takes the place of `matched`.
    classes: Option<Box<Classes>>,
    /// The longest key that it has held, for an upper bound on its size.
    longest_key: usize,
    pub used_at: Time,
    /// A stalled search relies on it to make progress, so it must not be evicted.
    pub unfinished: bool,
}

impl View {
    pub fn new(search: &Search<'_>, routed: bool, entries: &Entries) -> View {
        let gates = entries.gates().filter(|_| search.bearing != Bearing::Free);
        View {
            bearing: search.bearing,
            classes: gates.map(|gates| Box::new(Classes::new(gates, search.takes_turns()))),
            template: search.filter.template.clone(),
            purpose: search.filter.purpose,
            caller: routed.then(|| search.filter.caller.cloned()),
            access: search.filter.access.clone(),
            hidden: search.filter.hidden.map(|hidden| hidden.generation),
            order: search.order.clone(),
            frontier: None,
            matched: BTreeMap::new(),
            longest_key: 0,
            used_at: entries.now,
            unfinished: false,
        }
    }

    pub fn serves(&self, search: &Search<'_>, routed: bool) -> bool {
        self.template == *search.filter.template
            && self.purpose == search.filter.purpose
            && self.order == *search.order
            && self.bearing == search.bearing
            && self.caller.as_ref().map(Option::as_ref) == routed.then_some(search.filter.caller)
            && self.access.graphs == search.filter.access.graphs
            && self.access.topics == search.filter.access.topics
            && self.hidden == search.filter.hidden.map(|hidden| hidden.generation)
    }

    pub fn has_classes(&self) -> bool {
        self.classes.is_some()
    }

    /// False once the limits have changed under it.
    pub fn is_current(&self, entries: &Entries) -> bool {
        self.classes.as_ref().is_none_or(|classes| classes.current(entries).is_some())
    }

    fn len(&self) -> usize {
        self.classes.as_ref().map_or(self.matched.len(), |classes| classes.len())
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
                self.set(entry, rank, Some(matches.is_some()), entries);
            }
        }
    }

    /// With `None`, it takes the entry out.
    fn set(&mut self, entry: &Entry, rank: Rank, is_known: Option<bool>, entries: &Entries) {
        let key = sort_key(&self.order, entry, 0);
        self.longest_key = self.longest_key.max(key.len());
        match (&mut self.classes, is_known) {
            (Some(classes), _) => classes.set(entry, (key, rank), is_known, entries),
            (None, Some(is_known)) => _ = self.matched.insert((key, rank), is_known),
            (None, None) => _ = self.matched.remove(&(key, rank)),
        }
    }

    pub fn weight(&self) -> usize {
        let classes = self.classes.as_ref().map_or(0, |classes| classes.weight());
        self.template.weight() + classes + self.len() * 2 * (size_of::<(SortKey, Rank)>() + self.longest_key)
    }

    pub fn withdraw(&mut self, entry: &Entry, entries: &Entries) {
        let may_hold = self.len() > 0 && (self.purpose == Purpose::Live || entry.is_offered());
        if let Some(rank) = self.behind(entry).filter(|_| may_hold) {
            self.set(entry, rank, None, entries);
        }
    }

    /// How many matches the limits hold back, and the best of the others.
    pub fn survey(
        &mut self,
        search: &Search<'_>,
        source: &Union<'_>,
        entries: &Entries,
        budget: &mut Budget,
    ) -> Result<(usize, Option<Id>), Stalled> {
        (self.used_at, self.unfinished) = (entries.now, true);
        self.gather(usize::MAX, search, source, entries, budget)?;
        let best = self.best(search, entries, budget)?.first().map(|hit| hit.id);
        self.unfinished = false;
        let classes = self.classes.as_ref().zip(entries.gates());
        Ok((classes.map_or(0, |(classes, gates)| classes.held_back(gates, entries.now)), best))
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
        let mut enough = if search.goes_by_rank() { search.want } else { usize::MAX };
        loop {
            let is_complete = self.gather(enough, search, source, entries, budget)?;
            let hits = self.best(search, entries, budget)?;
            if is_complete || hits.len() == search.want {
                self.unfinished = false;
                return Ok(hits);
            } else if self.has_classes() {
                // All that it holds is held back.
                enough = self.len() + 16;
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
        if self.len() >= enough {
            return Ok(false);
        }
        for (rank, entry) in source.walk(self.frontier).filter_map(|rank| Some((rank, entries.at(rank)?))) {
            budget.spend(search.bytes_to_sort(entry))?;
            if search.filter.admits(entry, entries, budget)? {
                self.set(entry, rank, Some(true), entries);
            }
            self.frontier = Some(rank);
            if self.len() >= enough {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn best(&mut self, search: &Search<'_>, entries: &Entries, budget: &mut Budget) -> Result<Hits, Stalled> {
        if let Some(classes) = &mut self.classes {
            return Ok(classes.first(search, entries, budget)?.into_iter().collect());
        }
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
