//! Some of a space's entries in each order that they are searched in, with their indexes and views.

use std::collections::BTreeMap;

use tupled_model::entry::{Entry, State};
use tupled_model::identity::Identity;
use tupled_model::path::Path;
use tupled_model::request::Order;
use tupled_model::template::Template;
use tupled_model::time::{Span, Time};
use tupled_model::token::Id;

use super::filter::{Hits, Purpose, Search};
use super::index::{Field, Index};
use super::view::View;
use crate::budget::Budget;
use crate::halt::Stalled;
use crate::ranks::{Posting, Rank, RankSet, Union};
use crate::store::Entries;

/// Misses that a plain walk may meet.
const PATIENCE: usize = 48;
const MOST_INDEXES: usize = 16;
const MOST_VIEWS: usize = 64;
/// Its views may take this much memory, or as much as its entries do.
const SMALLEST_VIEW_ALLOWANCE: usize = 1 << 20;

pub(super) const INDEX_IDLE: Span = Span::seconds(600);
const VIEW_IDLE: Span = Span::seconds(120);

#[derive(Debug, Default)]
pub(crate) struct Collection {
    pub by_state: [usize; State::ALL.len()],
    pub bytes: usize,
    pub(super) ids: RankSet,
    pub(super) offered: RankSet,
    /// The ids of those that are not ready, which in a deep queue are few.
    pub(super) unready: RankSet,
    /// Entries whose position with readers is not their id.
    pub(super) reader_positions: BTreeMap<u64, Id>,
    /// How many have a `to`.
    routed: usize,
    indexes: Vec<Index>,
    views: Vec<View>,
    /// What its indexes and views weighed at the last search.
    aid_bytes: usize,
}

/// The fields that a search could look up, with the digests that it would look for.
pub(super) struct Lookups<'a> {
    template: &'a Template,
    routes: Option<smallvec::SmallVec<[u64; 4]>>,
}

impl<'a> Lookups<'a> {
    /// `caller` is `None` where routing plays no part.
    pub fn new(template: &'a Template, caller: Option<Option<&Identity>>) -> Lookups<'a> {
        Lookups { template, routes: caller.map(Identity::routes) }
    }

    fn iter(&self) -> impl Iterator<Item = (Field<&Path>, &[u64])> {
        let fields =
            self.template.equalities.iter().map(|equality| (Field::Data(&equality.path), &equality.digests[..]));
        fields.chain(self.routes.iter().map(|routes| (Field::Route, &routes[..])))
    }
}

impl Collection {
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn index_names(&self) -> impl Iterator<Item = String> {
        self.indexes.iter().map(Index::name)
    }

    /// Brings everything here in line with one entry's change. `entries` already shows it.
    pub(super) fn change(&mut self, old: Option<&Entry>, new: Option<&Entry>, entries: &Entries) {
        let is_reindexed = !self.indexes.is_empty()
            && old.zip(new).is_none_or(|(old, new)| !old.differs_only_in_status(new) || Rank::of(old) != Rank::of(new));
        if let Some(old) = old {
            self.by_state[old.state() as usize] -= 1;
            self.bytes -= old.weight();
            if new.is_none() {
                self.ids.remove(old.id.into());
            }
            if old.is_offered() {
                self.offered.remove(Rank::of(old));
            } else if old.state() != State::Ready {
                self.unready.remove(old.id.into());
            }
            self.routed -= usize::from(old.labels().to.is_some());
            if let Some(position) = old.status().reader_position.issued() {
                self.reader_positions.remove(&position);
            }
            self.indexes.iter_mut().filter(|_| is_reindexed).for_each(|index| index.remove(old));
            self.views.iter_mut().for_each(|view| view.withdraw(old, entries));
        }
        if let Some(new) = new {
            self.by_state[new.state() as usize] += 1;
            self.bytes += new.weight();
            if old.is_none() {
                self.ids.insert(new.id.into());
            }
            if new.is_offered() {
                self.offered.insert(Rank::of(new));
            } else if new.state() != State::Ready {
                self.unready.insert(new.id.into());
            }
            self.routed += usize::from(new.labels().to.is_some());
            if let Some(position) = new.status().reader_position.issued() {
                self.reader_positions.insert(position, new.id);
            }
            self.indexes.iter_mut().filter(|_| is_reindexed).for_each(|index| index.add(new));
            self.offer(new, entries);
        }
    }

    /// For an entry that may have come to match.
    #[inline]
    pub(super) fn offer(&mut self, entry: &Entry, entries: &Entries) {
        self.views.iter_mut().for_each(|view| view.offer(entry, entries));
    }

    pub(super) fn search(
        &mut self,
        search: &Search<'_>,
        entries: &Entries,
        budget: &mut Budget,
    ) -> Result<Hits, Stalled> {
        let live = search.filter.purpose == Purpose::Live;
        if (if live { &self.ids } else { &self.offered }).len() == 0 {
            return Ok(Hits::new());
        }
        let is_plain_queue = !live && self.indexes.is_empty() && self.views.is_empty() && search.goes_by_rank();
        if is_plain_queue
            && let Some(hits) = first_matches(search, self.offered.walk(None), search.want, entries, budget)
        {
            return Ok(hits);
        }
        let routed = self.routed > 0 && !live;
        let lookups = Lookups::new(search.filter.template, routed.then_some(search.filter.caller));
        self.touch_indexes(&lookups, entries.now);
        self.views.retain(|view| view.is_current(entries));
        let mut view = self.views.iter().position(|view| view.serves(search, routed));
        loop {
            let everything = Union::of(if live { &self.ids } else { &self.offered });
            // A view of live entries goes by id, which posting lists do not.
            let posting = narrowest(&self.indexes, &lookups).filter(|_| !live || view.is_none());
            let source =
                posting.map(|(_, union)| union).filter(|union| union.len() < everything.len()).unwrap_or(everything);
            if let Some(view) = view {
                let mut hits = self.views[view].search(search, &source, entries, budget)?;
                hits.sort_unstable();
                return Ok(hits);
            }
            let before = budget.left;
            if let Some(hits) = walk(search, &source, entries, budget) {
                return Ok(hits);
            }
            // A walk keeps nothing, so what follows must have something to spend, or it would never get further.
            budget.start(budget.left.max(before / 2).max(1));
            drop(source);
            if !self.grow_index(&lookups, entries, budget)? {
                view = Some(self.add_view(View::new(search, routed, entries)));
            }
        }
    }

    /// How many of a search's matches are held back by limits, and the best of the others.
    pub(super) fn survey(
        &mut self,
        search: &Search<'_>,
        entries: &Entries,
        budget: &mut Budget,
    ) -> Result<(usize, Option<Id>), Stalled> {
        self.views.retain(|view| view.is_current(entries));
        let view = self.views.iter().position(|view| view.serves(search, false));
        let view = view.unwrap_or_else(|| self.add_view(View::new(search, false, entries)));
        self.views[view].survey(search, &Union::of(&self.offered), entries, budget)
    }

    /// The shortest list that an index has for these lookups, with the index's name.
    pub(super) fn narrowest(&self, lookups: &Lookups<'_>) -> Option<(&Index, Union<'_>)> {
        narrowest(&self.indexes, lookups)
    }

    /// Notes that the indexes which suit these lookups are still wanted.
    pub(super) fn touch_indexes(&mut self, lookups: &Lookups<'_>, now: Time) {
        for index in &mut self.indexes {
            if lookups.iter().any(|(field, _)| field == index.field()) {
                index.used_at = now;
            }
        }
    }

    /// Adds an index for the first lookup that has none, or goes on building it. Says whether there was one to add.
    pub(super) fn grow_index(
        &mut self,
        lookups: &Lookups<'_>,
        entries: &Entries,
        budget: &mut Budget,
    ) -> Result<bool, Stalled> {
        for (field, _) in lookups.iter() {
            let position = match self.indexes.iter().position(|index| index.field() == field) {
                Some(position) if self.indexes[position].is_built() => continue,
                Some(position) => position,
                None if self.indexes.len() == MOST_INDEXES => continue,
                None => {
                    self.indexes.push(Index::new(field, entries.now));
                    self.indexes.len() - 1
                }
            };
            return self.indexes[position].build(&self.ids, entries, budget).map(|()| true);
        }
        Ok(false)
    }

    /// Gives the new view's position.
    fn add_view(&mut self, view: View) -> usize {
        // Under limits a view often holds every entry, and workers and `stats` must not evict each other's.
        let allowance = self.bytes.max(SMALLEST_VIEW_ALLOWANCE) * if view.has_classes() { 4 } else { 1 };
        while self.views.len() >= MOST_VIEWS || self.views.iter().map(View::weight).sum::<usize>() > allowance {
            let finished = self.views.iter().enumerate().filter(|(_, view)| !view.unfinished);
            let Some((idlest, _)) = finished.min_by_key(|(_, view)| view.used_at) else { break };
            self.views.swap_remove(idlest);
        }
        self.views.push(view);
        self.views.len() - 1
    }

    /// Brings a total for indexes and views up to date.
    #[inline]
    pub(super) fn weigh_aids(&mut self, total: &mut usize) {
        let indexes: usize = self.indexes.iter().map(|index| index.weight(self.len())).sum();
        let bytes = indexes + self.views.iter().map(View::weight).sum::<usize>();
        *total = *total + bytes - std::mem::replace(&mut self.aid_bytes, bytes);
    }

    pub(super) fn aid_bytes(&self) -> usize {
        self.aid_bytes
    }

    /// Says whether there may be more to drop later.
    pub(super) fn drop_unused(&mut self, now: Time) -> bool {
        self.indexes.retain(|index| now.since(index.used_at) < INDEX_IDLE);
        self.views.retain(|view| now.since(view.used_at) < VIEW_IDLE);
        !self.indexes.is_empty() || !self.views.is_empty()
    }

    /// Drops the large views that no search is in the middle of.
    pub(super) fn shed(&mut self, now: Time) {
        let is_in_use = |view: &View| view.unfinished && now.since(view.used_at) < Span::seconds(10);
        self.views.retain(|view| is_in_use(view) || view.weight() < 1 << 16);
    }
}

fn narrowest<'a>(indexes: &'a [Index], lookups: &Lookups<'_>) -> Option<(&'a Index, Union<'a>)> {
    let built = |field| indexes.iter().find(|index| index.is_built() && index.field() == field);
    let postings =
        lookups.iter().filter_map(|(field, digests)| built(field).map(|index| (index, index.lookup(digests))));
    postings.min_by_key(|(_, union)| union.len())
}

/// `None` if it would take too long.
fn walk(search: &Search<'_>, source: &Union<'_>, entries: &Entries, budget: &mut Budget) -> Option<Hits> {
    match (search.order, &source.0[..]) {
        _ if search.goes_by_rank() => first_matches(search, source.walk(None), search.want, entries, budget),
        _ if source.len() <= PATIENCE => {
            let mut hits = first_matches(search, source.walk(None), usize::MAX, entries, budget)?;
            search.keep_best(&mut hits);
            Some(hits)
        }
        (Order::Newest, [Posting::Many(set)]) => {
            first_matches(search, set.newest_first()?, search.want, entries, budget)
        }
        _ => None,
    }
}

#[inline]
fn first_matches(
    search: &Search<'_>,
    ranks: impl Iterator<Item = Rank>,
    want: usize,
    entries: &Entries,
    budget: &mut Budget,
) -> Option<Hits> {
    let (mut hits, mut misses) = (Hits::new(), 0);
    for entry in ranks.filter_map(|rank| entries.at(rank)) {
        if budget.is_spent() {
            return None;
        }
        budget.charge(search.bytes_to_sort(entry) / 1024);
        if let Some(hit) = search.try_entry(entry, entries, budget).ok()? {
            hits.push(hit);
            if hits.len() == want {
                break;
            }
        } else if misses == PATIENCE {
            return None;
        } else {
            misses += 1;
            budget.charge(1);
        }
    }
    Some(hits)
}
