//! Finds the best matches for `read`, `take`, `claim` and `absent`.
//!
//! A search first simply walks the likeliest list. Only when that meets many misses does it pay for
//! an index, and if misses remain, for a view.

use smallvec::SmallVec;

use super::filter::{Filter, Order, Purpose, SortKey};
use super::ranks::{Posting, Rank, Union};
use super::shelf::{Lookups, Shelf, narrowest};
use super::view::View;
use super::{Budget, Stalled, Stock, Store, for_each_shelf};
use crate::entry::Entry;
use crate::token::Id;

/// Misses that a plain walk may meet.
const PATIENCE: usize = 48;

pub(crate) struct Search<'a> {
    pub filter: Filter<'a>,
    pub order: &'a Order,
    pub want: usize,
    /// A fresh random number.
    pub shuffle: u64,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Hit {
    pub(super) key: SortKey,
    pub(super) rank: Rank,
    pub id: Id,
}

pub(crate) type Hits = SmallVec<[Hit; 1]>;

impl Search<'_> {
    pub(super) fn hit(&self, entry: &Entry) -> Hit {
        Hit { key: self.order.key(entry, self.shuffle), rank: Rank::of(entry), id: entry.id }
    }

    fn keep_best(&self, hits: &mut Hits) {
        hits.sort_unstable();
        hits.truncate(self.want);
    }
}

impl Store {
    /// Up to `want` matches, best first.
    pub fn search(&mut self, search: &Search<'_>) -> Result<Hits, Stalled> {
        let Filter { template, access, .. } = search.filter;
        if let Some(ids) = self.pinpoint(template, access) {
            return Ok(self.search_among(search, &ids));
        }
        let (mut best, mut is_merged) = (Hits::new(), false);
        for_each_shelf(&mut self.shelves, &template.types, access, |shelf| {
            let hits = shelf.search(search, &self.stock, &mut self.budget);
            shelf.weigh_aids(&mut self.aid_bytes);
            let hits = hits?;
            if best.is_empty() {
                best = hits;
            } else {
                best.extend(hits);
                is_merged = true;
                // Sorting after each of thousands of types would take quadratic time.
                if best.len() / 2 >= search.want {
                    search.keep_best(&mut best);
                }
            }
            Ok(())
        })?;
        if is_merged {
            search.keep_best(&mut best);
        }
        Ok(best)
    }

    /// As [`Store::search`], where no other entry can match.
    pub fn search_among(&self, search: &Search<'_>, ids: &[Id]) -> Hits {
        let Filter { template, access, .. } = search.filter;
        let entries = ids.iter().filter_map(|id| self.stock.get(*id));
        let typed =
            entries.filter(|entry| template.types.matches(&entry.type_name) && access.covers_type(&entry.type_name));
        let mut hits: Hits =
            typed.filter(|entry| search.filter.admits(entry, &self.stock)).map(|entry| search.hit(entry)).collect();
        hits.sort_unstable();
        hits.dedup();
        hits.truncate(search.want);
        hits
    }
}

impl Shelf {
    fn search(&mut self, search: &Search<'_>, stock: &Stock, budget: &mut Budget) -> Result<Hits, Stalled> {
        let live = search.filter.purpose == Purpose::Live;
        if (if live { &self.ids } else { &self.offered }).len() == 0 {
            return Ok(Hits::new());
        }
        let plain_queue =
            !live && self.indexes.is_empty() && self.views.is_empty() && matches!(search.order, Order::Oldest);
        if let Some(hits) =
            plain_queue.then(|| first_matches(search, self.offered.walk(None), search.want, stock)).flatten()
        {
            return Ok(hits);
        }
        let routed = self.routed > 0 && !live;
        let lookups = Lookups::new(search.filter.template, routed.then_some(search.filter.caller));
        self.touch_indexes(&lookups, stock.now);
        let mut view = self.views.iter().position(|view| view.serves(search, routed));
        loop {
            let everything = Union::of(if live { &self.ids } else { &self.offered });
            // A view of live entries goes by id, which posting lists do not.
            let posting = narrowest(&self.indexes, &lookups).filter(|_| !live || view.is_none());
            let source =
                posting.map(|(_, union)| union).filter(|union| union.len() < everything.len()).unwrap_or(everything);
            if let Some(view) = view {
                let mut hits = self.views[view].search(search, &source, stock, budget)?;
                hits.sort_unstable();
                return Ok(hits);
            }
            if let Some(hits) = walk(search, &source, stock) {
                return Ok(hits);
            }
            drop(source);
            if !self.grow_index(&lookups, stock, budget)? {
                view = Some(self.add_view(View::new(search, routed, stock.now)));
            }
        }
    }
}

/// `None` if it would take too long.
fn walk(search: &Search<'_>, source: &Union<'_>, stock: &Stock) -> Option<Hits> {
    match (search.order, &source.0[..]) {
        (Order::Oldest, _) => first_matches(search, source.walk(None), search.want, stock),
        _ if source.len() <= PATIENCE => {
            let mut hits = first_matches(search, source.walk(None), usize::MAX, stock)?;
            search.keep_best(&mut hits);
            Some(hits)
        }
        (Order::Newest, [Posting::Many(set)]) => first_matches(search, set.newest_first()?, search.want, stock),
        _ => None,
    }
}

#[inline]
fn first_matches(search: &Search<'_>, ranks: impl Iterator<Item = Rank>, want: usize, stock: &Stock) -> Option<Hits> {
    let (mut hits, mut misses) = (Hits::new(), 0);
    for entry in ranks.filter_map(|rank| stock.at(rank)) {
        if search.filter.admits(entry, stock) {
            hits.push(search.hit(entry));
            if hits.len() == want {
                break;
            }
        } else if misses == PATIENCE {
            return None;
        } else {
            misses += 1;
        }
    }
    Some(hits)
}
