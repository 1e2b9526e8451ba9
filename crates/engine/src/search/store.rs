//! A space's entries together with all that searches them, kept in step at each change.

use std::ops::Deref;
use std::sync::Arc;

use smallvec::SmallVec;
use tupled_model::access::Access;
use tupled_model::entry::Entry;
use tupled_model::request::Order;
use tupled_model::template::Template;
use tupled_model::time::Time;
use tupled_model::token::Id;
use tupled_model::type_name::is_system;
use tupled_model::type_set::{Choice, TypeSet};

use super::collection::Collection;
use super::filter::{Filter, Hits, Purpose, Search};
use super::types::{TypeStore, Types};
use crate::budget::Budget;
use crate::gates::{Bearing, Gates, Limit};
use crate::halt::Stalled;
use crate::ranks::{Posting, Union};
use crate::store::{Entries, Flows};

/// A template that names more entries than this outright is searched for as any other.
const MOST_PINPOINTED: usize = 4096;

#[derive(Debug, Default)]
pub(crate) struct Store {
    pub(super) entries: Entries,
    pub(super) types: Types,
    len: usize,
    system_len: usize,
    bytes: usize,
    /// Records may share keys and IRIs.
    holds_records: bool,
}

impl Deref for Store {
    type Target = Entries;

    #[inline]
    fn deref(&self) -> &Entries {
        &self.entries
    }
}

impl Store {
    pub fn for_records(now: Time) -> Store {
        let mut store = Store { holds_records: true, ..Store::default() };
        store.set_time(now);
        store
    }

    pub fn flows_mut(&mut self) -> &mut Option<Box<Flows>> {
        &mut self.entries.flows
    }

    #[inline]
    pub fn gates_mut(&mut self) -> Option<&mut Gates> {
        self.entries.gates.as_deref_mut()
    }

    pub fn set_limit(&mut self, name: &str, limit: Option<Limit>) {
        self.entries.set_limit(name, limit);
    }

    pub fn freeze_gates(&mut self, is_frozen: bool) {
        self.entries.are_gates_frozen = is_frozen;
    }

    #[inline]
    pub fn bearing_on(&self, types: &TypeSet) -> Bearing {
        self.gates().map_or(Bearing::Free, |gates| gates.limits.bearing_on(types))
    }

    /// For an entry that may have come on offer without changing.
    pub fn offer(&mut self, id: Id) {
        if let Some(entry) = self.entries.get(id) {
            self.types.for_each_holding(entry, |collection| collection.offer(entry, &self.entries));
        }
    }

    /// How many ready entries of a template's one type the limits hold back, and the first of the others.
    pub fn survey(&mut self, template: &Arc<Template>, budget: &mut Budget) -> Result<(usize, Option<Id>), Stalled> {
        let filter = Filter { template, purpose: Purpose::Survey, caller: None, access: Access::full(), hidden: None };
        let search = Search { filter, order: &Order::Oldest, want: 1, shuffle: 0, bearing: Bearing::Gated };
        let selection = self.types.select(&template.types, filter.access, &self.entries, budget)?;
        self.types.with_collection(&selection, 0, |own| own.survey(&search, &self.entries, budget))
    }

    pub fn set_time(&mut self, now: Time) {
        self.entries.now = now;
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// How many entries are not configuration.
    pub fn ordinary_len(&self) -> usize {
        self.len - self.system_len
    }

    pub fn len_of(&self, type_name: &str) -> usize {
        self.types.get(type_name).map_or(0, Collection::len)
    }

    /// Roughly the bytes of memory in use.
    #[inline]
    pub fn weight(&self) -> usize {
        self.bytes + 8 * self.len + self.entries.weight() + self.types.weight()
    }

    pub fn types(&self) -> impl Iterator<Item = &TypeStore> {
        self.types.iter()
    }

    pub fn types_within<'a>(&'a self, types: &'a TypeSet, access: &'a Access) -> impl Iterator<Item = &'a TypeStore> {
        self.types.within(types, access)
    }

    /// In order of id.
    pub fn all(&self) -> impl Iterator<Item = &Entry> {
        let all = Union(self.types().map(|own| Posting::Many(&own.entries.ids)).collect());
        all.walk(None).filter_map(|rank| self.get(Id(rank.place)))
    }

    /// It may miss an entry that is not of these types.
    pub fn at_reader_position(&self, position: u64, types: &TypeSet) -> Option<&Entry> {
        let there = |id| self.get(id).filter(|entry| entry.reader_position() == Some(position));
        let issued =
            || self.types_within(types, Access::full()).find_map(|own| own.entries.reader_positions.get(&position));
        there(Id(position)).or_else(|| there(*issued()?))
    }

    /// The entry that has been ready for longest, among the first to be delivered and the first written.
    pub fn oldest_ready(&self, own: &TypeStore) -> Option<&Entry> {
        let next = own.entries.offered.walk(None).take(64).filter_map(|rank| self.at(rank));
        let first = own.entries.ids.walk(None).take(64).filter_map(|rank| self.get(Id(rank.place)));
        next.chain(first).filter(|entry| entry.is_offered()).min_by_key(|entry| entry.ready_since())
    }

    /// Adds the entry, or replaces and returns the one with its id. Its key and IRI must be free.
    #[inline]
    pub fn put(&mut self, entry: &Entry) -> Option<Entry> {
        let old = self.entries.put(entry);
        self.change(entry, old.as_ref(), Some(entry));
        old
    }

    #[inline]
    pub fn remove(&mut self, id: Id) -> Option<Entry> {
        let old = self.entries.remove(id)?;
        self.change(&old, Some(&old), None);
        Some(old)
    }

    fn change(&mut self, either: &Entry, old: Option<&Entry>, new: Option<&Entry>) {
        let entries = &self.entries;
        self.types.for_each_holding(either, |collection| collection.change(old, new, entries));
        self.bytes = self.bytes + new.map_or(0, Entry::weight) - old.map_or(0, Entry::weight);
        let grown = usize::from(new.is_some()).wrapping_sub(usize::from(old.is_some()));
        self.len = self.len.wrapping_add(grown);
        if is_system(either.type_name()) {
            self.system_len = self.system_len.wrapping_add(grown);
        }
        // An entry can come to the front of its lane without itself changing.
        for front in old.into_iter().chain(new).flat_map(Entry::lanes).flat_map(|lane| entries.lane_fronts(lane)) {
            self.types.for_each_holding(front, |collection| collection.offer(front, entries));
        }
    }

    /// The only entries that can match, if the template names them outright.
    #[inline]
    pub(super) fn pinpoint(&self, template: &Template) -> Option<SmallVec<[Id; 2]>> {
        let narrowing = &template.narrowing;
        if let Some(id) = narrowing.id {
            Some(smallvec::smallvec![id])
        } else if let Some(key) = &narrowing.key {
            let only_type = if let [Choice::Exact(name)] = &template.types.0[..] { Some(name.as_str()) } else { None };
            let ids = self.with_key(key, only_type).map(|entry| entry.id).take(MOST_PINPOINTED + 1);
            Some(ids.collect::<SmallVec<_>>()).filter(|ids| ids.len() <= MOST_PINPOINTED)
        } else if let Some(iri) = narrowing.graph.as_ref().filter(|_| !self.holds_records) {
            Some(self.by_graph(iri).map(|entry| entry.id).into_iter().collect())
        } else {
            narrowing.among.as_ref().map(|among| among.iter().map(|(id, _)| *id).collect())
        }
    }

    /// Up to `want` matches, best first.
    pub fn search(&mut self, search: &Search<'_>, budget: &mut Budget) -> Result<Hits, Stalled> {
        let Filter { template, access, .. } = search.filter;
        if let Some(ids) = self.pinpoint(template) {
            return self.search_among(search, &ids, budget);
        }
        let selection = self.types.select(&template.types, access, &self.entries, budget)?;
        let (mut best, each) = (Hits::new(), budget.left);
        for number in 0..selection.len() {
            // Walks keep no progress, so the first types must not use up what the later ones need.
            budget.left = each;
            let hits =
                self.types.with_collection(&selection, number, |own| own.search(search, &self.entries, budget))?;
            if best.is_empty() {
                best = hits;
            } else {
                best.extend(hits);
                search.keep_best(&mut best);
            }
        }
        Ok(best)
    }

    /// As [`Store::search`], where no other entry can match.
    pub fn search_among(&self, search: &Search<'_>, ids: &[Id], budget: &mut Budget) -> Result<Hits, Stalled> {
        let (Filter { template, access, .. }, mut hits) = (search.filter, Hits::new());
        for entry in ids.iter().filter_map(|id| self.get(*id)) {
            let is_of_type = template.types.matches(entry.type_name()) && access.covers_type(entry.type_name());
            if is_of_type {
                hits.extend(search.try_entry(entry, self, budget)?);
            }
        }
        search.keep_best(&mut hits);
        Ok(hits)
    }

    /// Lets go of large views, and of what entries that have gone leave behind.
    pub fn shed(&mut self) {
        let now = self.now;
        self.thin(|collection| {
            collection.shed(now);
            true
        });
    }

    /// Drops what has gone unused. Says whether there may be more to drop later.
    pub fn tidy(&mut self) -> bool {
        let now = self.now;
        self.entries.gates.take_if(|gates| gates.limits.is_empty());
        self.thin(|collection| collection.drop_unused(now)) | self.gates_mut().is_some_and(|gates| gates.tidy(now))
    }

    fn thin(&mut self, thin: impl FnMut(&mut Collection) -> bool) -> bool {
        let now = self.now;
        if self.len == 0 {
            *self = Store { holds_records: self.holds_records, ..Store::default() };
            self.set_time(now);
        }
        self.types.tidy(now, thin)
    }
}
