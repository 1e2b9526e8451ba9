//! The entries of one exact type, with their indexes and views.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use foldhash::HashMap;

use super::index::{Field, Index};
use super::ranks::{Rank, RankSet, Union};
use super::view::View;
use super::{Budget, Stalled, Stock};
use crate::entry::{Entry, State};
use crate::identity::Identity;
use crate::path::Path;
use crate::template::Template;
use crate::time::{Span, Time};
use crate::token::Id;

const MOST_INDEXES: usize = 16;
const MOST_VIEWS: usize = 64;
/// A type's views may take this much memory, or as much as its entries do.
const SMALLEST_VIEW_ALLOWANCE: usize = 1 << 20;
const INDEX_BYTES_AN_ENTRY: usize = 40;
const INDEX_IDLE: Span = Span::seconds(600);
const VIEW_IDLE: Span = Span::seconds(120);

#[derive(Debug, Default)]
pub(crate) struct Shelf {
    pub name: ArcStr,
    pub by_state: [usize; State::ALL.len()],
    pub bytes: usize,
    pub(super) ids: RankSet,
    pub(super) offered: RankSet,
    /// The ids of those that are not ready, which in a deep queue are few.
    pub(super) unready: RankSet,
    pub(super) keys: HashMap<ArcStr, Id>,
    /// Entries whose turn with readers is not their id.
    pub(super) turns: BTreeMap<u64, Id>,
    /// How many have a `to`.
    pub(super) routed: usize,
    pub(super) indexes: Vec<Index>,
    pub(super) views: Vec<View>,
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

impl Shelf {
    pub(super) fn named(name: ArcStr) -> Shelf {
        Shelf { name, ..Shelf::default() }
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn index_names(&self) -> impl Iterator<Item = String> {
        self.indexes.iter().map(Index::name)
    }

    /// Brings everything here in line with one entry's change. `stock` already shows it.
    pub(super) fn change(&mut self, old: Option<&Entry>, new: Option<&Entry>, stock: &Stock) {
        let same_postings = old.zip(new).is_some_and(|(old, new)| {
            ArcStr::ptr_eq(&old.data, &new.data) && Rank::of(old) == Rank::of(new) && old.labels().to == new.labels().to
        });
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
            if !old.is_plain() {
                self.routed -= usize::from(old.labels().to.is_some());
                old.labels().key.iter().for_each(|key| _ = self.keys.remove(key));
                old.status().turn.issued().iter().for_each(|turn| _ = self.turns.remove(turn));
            }
            self.indexes.iter_mut().filter(|_| !same_postings).for_each(|index| index.remove(old));
            self.views.iter_mut().for_each(|view| view.withdraw(old));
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
            if !new.is_plain() {
                self.routed += usize::from(new.labels().to.is_some());
                self.keys.extend(new.labels().key.clone().map(|key| (key, new.id)));
                self.turns.extend(new.status().turn.issued().map(|turn| (turn, new.id)));
            }
            self.indexes.iter_mut().filter(|_| !same_postings).for_each(|index| index.add(new));
            self.views.iter_mut().for_each(|view| view.offer(new, stock));
        }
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
        stock: &Stock,
        budget: &mut Budget,
    ) -> Result<bool, Stalled> {
        for (field, _) in lookups.iter() {
            let position = match self.indexes.iter().position(|index| index.field() == field) {
                Some(position) if self.indexes[position].is_built() => continue,
                Some(position) => position,
                None if self.indexes.len() == MOST_INDEXES => continue,
                None => {
                    self.indexes.push(Index::new(field, stock.now));
                    self.indexes.len() - 1
                }
            };
            return self.indexes[position].build(&self.ids, stock, budget).map(|()| true);
        }
        Ok(false)
    }

    /// Gives the new view's position.
    pub(super) fn add_view(&mut self, view: View) -> usize {
        let allowance = self.bytes.max(SMALLEST_VIEW_ALLOWANCE);
        while self.views.len() >= MOST_VIEWS || self.views.iter().map(View::weight).sum::<usize>() > allowance {
            let finished = self.views.iter().enumerate().filter(|(_, view)| !view.unfinished);
            let Some((idlest, _)) = finished.min_by_key(|(_, view)| view.used_at) else { break };
            self.views.swap_remove(idlest);
        }
        self.views.push(view);
        self.views.len() - 1
    }

    /// Brings the store's total up to date. Every entry's own weight already allows for one index.
    #[inline]
    pub(super) fn weigh_aids(&mut self, total: &mut usize) {
        let indexes = self.indexes.len().saturating_sub(1) * self.len() * INDEX_BYTES_AN_ENTRY;
        let bytes = indexes + self.views.iter().map(View::weight).sum::<usize>();
        *total = *total + bytes - std::mem::replace(&mut self.aid_bytes, bytes);
    }

    pub(super) fn drop_unused(&mut self, now: Time) {
        self.indexes.retain(|index| now.since(index.used_at) < INDEX_IDLE);
        self.views.retain(|view| now.since(view.used_at) < VIEW_IDLE);
    }
}

/// The shortest list that an index has for these lookups.
pub(super) fn narrowest<'a>(indexes: &'a [Index], lookups: &Lookups<'_>) -> Option<(&'a Index, Union<'a>)> {
    let built = |field| indexes.iter().find(|index| index.is_built() && index.field() == field);
    let postings =
        lookups.iter().filter_map(|(field, digests)| built(field).map(|index| (index, index.lookup(digests))));
    postings.min_by_key(|(_, union)| union.len())
}
