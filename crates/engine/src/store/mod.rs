//! A space's entries and everything that finds them. All of it is derived from the entries, so
//! putting an entry back as it was undoes a change completely.

mod filter;
mod index;
mod lanes;
mod ranks;
mod search;
mod shelf;
mod sweep;
mod table;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use arcstr::ArcStr;
use foldhash::HashMap;
use smallvec::SmallVec;

pub(crate) use self::filter::{Filter, Order, Purpose};
use self::lanes::Lanes;
pub(crate) use self::ranks::{Rank, RankSet};
pub(crate) use self::search::Search;
pub(crate) use self::shelf::Shelf;
pub(crate) use self::sweep::Sweep;
use self::table::Table;
use crate::access::Access;
use crate::entry::{Entry, State};
use crate::template::Template;
use crate::time::Time;
use crate::token::Id;
use crate::type_name::{Choice, TypeSet, is_system};

/// The work ran out of budget. Its progress is kept, and it goes on when tried again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stalled;

/// How many more small entries may be examined before other callers get a turn.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Budget(pub usize);

impl Budget {
    #[inline]
    pub fn spend(&mut self, entry: &Entry) -> Result<(), Stalled> {
        if self.0 == 0 {
            return Err(Stalled);
        }
        self.0 = self.0.saturating_sub(1 + entry.data.len() / 256);
        Ok(())
    }
}

/// What a search looks at but does not change, kept apart from the shelves, which it does.
#[derive(Debug, Default)]
struct Stock {
    table: Table,
    /// Entries whose place is not their id.
    placed: HashMap<u64, Id>,
    lanes: Lanes,
    now: Time,
}

impl Stock {
    #[inline]
    fn get(&self, id: Id) -> Option<&Entry> {
        self.table.get(id)
    }

    #[inline]
    fn id_at(&self, rank: Rank) -> Id {
        self.placed.get(&rank.place).copied().unwrap_or(Id(rank.place))
    }

    #[inline]
    fn at(&self, rank: Rank) -> Option<&Entry> {
        self.get(self.id_at(rank))
    }
}

type Shelves = BTreeMap<ArcStr, Shelf>;

/// Looking at this many costs less than searching for a range of them.
const FEW_SHELVES: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct Store {
    stock: Stock,
    shelves: Shelves,
    graphs: HashMap<ArcStr, Id>,
    /// Ends of delays and leases. They have their own queue so that a mass expiry cannot hold them up.
    alarms: BTreeSet<(Time, Id)>,
    expiries: BTreeSet<(Time, Id)>,
    pub len: usize,
    pub bytes: usize,
    /// Roughly what indexes and views take.
    pub aid_bytes: usize,
    pub budget: Budget,
}

impl Store {
    pub fn set_time(&mut self, now: Time) {
        self.stock.now = now;
    }

    /// Also gives an entry that has expired but is not yet removed.
    #[inline]
    pub fn get(&self, id: Id) -> Option<&Entry> {
        self.stock.get(id)
    }

    pub fn by_key(&self, type_name: &str, key: &str) -> Option<&Entry> {
        self.get(*self.shelves.get(type_name)?.keys.get(key)?)
    }

    #[inline]
    pub fn shelf_len(&self, type_name: &str) -> usize {
        self.shelves.get(type_name).map_or(0, Shelf::len)
    }

    pub fn by_graph(&self, iri: &str) -> Option<&Entry> {
        self.get(*self.graphs.get(iri)?)
    }

    /// It may miss an entry that is not of these types.
    pub fn by_turn(&self, turn: u64, types: &TypeSet) -> Option<&Entry> {
        let with_turn = |id| self.get(id).filter(|entry| entry.turn() == Some(turn));
        let issued = || self.shelves_of(types, Access::full()).find_map(|shelf| shelf.turns.get(&turn).copied());
        with_turn(Id(turn)).or_else(|| with_turn(issued()?))
    }

    /// Other entries that have this one's key or graph IRI.
    pub fn rivals(&self, entry: &Entry) -> impl Iterator<Item = &Entry> {
        let by_key = entry.labels().key.as_ref().and_then(|key| self.by_key(&entry.type_name, key));
        let id = entry.id;
        by_key.into_iter().chain(entry.iri().and_then(|iri| self.by_graph(iri))).filter(move |rival| rival.id != id)
    }

    pub fn lane_fronts(&self, lane: &str) -> impl Iterator<Item = &Entry> + use<'_> {
        self.stock.lanes.fronts(lane).filter_map(|id| self.get(id)).filter(|entry| self.lane_lets_through(entry))
    }

    pub fn lane_lets_through(&self, entry: &Entry) -> bool {
        self.stock.lanes.lets_through(entry)
    }

    pub fn shelves(&self) -> impl Iterator<Item = &Shelf> {
        self.shelves.values().filter(|shelf| shelf.len() > 0)
    }

    pub fn shelves_of<'a>(&'a self, types: &'a TypeSet, access: &'a Access) -> impl Iterator<Item = &'a Shelf> {
        shelves_of(&self.shelves, types, access).filter(|shelf| shelf.len() > 0)
    }

    /// In order of id.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        let all = ranks::Union(self.shelves().map(|shelf| ranks::Posting::Many(&shelf.ids)).collect());
        all.walk(None).filter_map(|rank| self.get(Id(rank.place)))
    }

    /// The entry that has been ready for longest, among the first to be delivered and the first written.
    pub fn oldest_ready(&self, shelf: &Shelf) -> Option<&Entry> {
        let next = shelf.offered.walk(None).take(64).filter_map(|rank| self.stock.at(rank));
        let first = shelf.ids.walk(None).take(64).filter_map(|rank| self.get(Id(rank.place)));
        next.chain(first).filter(|entry| entry.is_offered()).min_by_key(|entry| entry.ready_since())
    }

    /// The copy of a type's name that its entries share.
    pub fn shared_name(&self, name: &str) -> ArcStr {
        self.shelves.get(name).map_or_else(|| name.into(), |shelf| shelf.name.clone())
    }

    /// How many entries are not configuration.
    pub fn ordinary_len(&self) -> usize {
        self.len - within(&self.shelves, "sys").filter(|shelf| is_system(&shelf.name)).map(Shelf::len).sum::<usize>()
    }

    /// Adds the entry, or replaces and returns the one with its id. Its key and IRI must be free.
    pub fn put(&mut self, entry: &Entry) -> Option<Entry> {
        let old = self.stock.table.insert(entry.clone());
        self.change(old.as_ref(), Some(entry));
        old
    }

    pub fn remove(&mut self, id: Id) -> Option<Entry> {
        let old = self.stock.table.remove(id)?;
        self.change(Some(&old), None);
        Some(old)
    }

    fn change(&mut self, old: Option<&Entry>, new: Option<&Entry>) {
        let Some(name) = new.or(old).map(|entry| &entry.type_name) else { return };
        if let Some(old) = old.filter(|old| !old.is_plain()) {
            self.stock.lanes.remove(old);
            old.status().place.issued().iter().for_each(|place| _ = self.stock.placed.remove(place));
            old.iri().into_iter().for_each(|iri| _ = self.graphs.remove(iri));
            alarm(old).iter().for_each(|alarm| _ = self.alarms.remove(alarm));
            expiry(old).iter().for_each(|expiry| _ = self.expiries.remove(expiry));
        }
        if let Some(new) = new.filter(|new| !new.is_plain()) {
            self.stock.lanes.add(new);
            self.stock.placed.extend(new.status().place.issued().map(|place| (place, new.id)));
            self.graphs.extend(new.iri().map(|iri| (iri.clone(), new.id)));
            self.alarms.extend(alarm(new));
            self.expiries.extend(expiry(new));
        }
        let shelf = match self.shelves.get_mut(name.as_str()) {
            Some(shelf) => shelf,
            None => self.shelves.entry(name.clone()).or_insert(Shelf::named(name.clone())),
        };
        let bytes_before = shelf.bytes;
        shelf.change(old, new, &self.stock);
        self.bytes = self.bytes + shelf.bytes - bytes_before;
        self.len = self.len + usize::from(new.is_some()) - usize::from(old.is_some());
        for lane in old.into_iter().chain(new).flat_map(Entry::lanes) {
            self.offer_lane_front(lane);
        }
    }

    /// An entry can come to the front of its lane without itself changing.
    fn offer_lane_front(&mut self, lane: &str) {
        for front in self.stock.lanes.fronts(lane).filter_map(|id| self.stock.get(id)) {
            if let Some(shelf) = self.shelves.get_mut(front.type_name.as_str()) {
                shelf.views.iter_mut().for_each(|view| view.offer(front, &self.stock));
            }
        }
    }

    /// The only entries that can match, if the template names them outright.
    fn pinpoint(&self, template: &Template, access: &Access) -> Option<SmallVec<[Id; 2]>> {
        let narrowing = &template.narrowing;
        if let Some(id) = narrowing.id {
            Some(smallvec::smallvec![id])
        } else if let Some(key) = &narrowing.key {
            Some(self.shelves_of(&template.types, access).filter_map(|shelf| shelf.keys.get(key).copied()).collect())
        } else if let Some(iri) = &narrowing.graph {
            Some(self.graphs.get(iri).copied().into_iter().collect())
        } else {
            narrowing.among.as_ref().map(|among| among.iter().map(|(id, _)| *id).collect())
        }
    }

    #[inline]
    pub fn next_alarm(&self) -> Option<(Time, Id)> {
        self.alarms.first().copied()
    }

    #[inline]
    pub fn next_expiry(&self) -> Option<(Time, Id)> {
        self.expiries.first().copied()
    }

    /// The claimed entries whose leases end by `time`.
    pub fn claimed_until(&self, time: Time) -> impl Iterator<Item = &Entry> {
        self.alarms
            .range(..=(time, Id(u64::MAX)))
            .filter_map(|(_, id)| self.get(*id))
            .filter(|entry| entry.state() == State::Claimed)
    }

    /// Lets go of the views that no search is in the middle of, and of the weight of entries that have gone.
    pub fn shed(&mut self) {
        for shelf in self.shelves.values_mut() {
            shelf.views.retain(|view| view.unfinished || view.weight() < 1 << 16);
            shelf.weigh_aids(&mut self.aid_bytes);
        }
    }

    /// Drops idle indexes and views, and empty shelves. Says whether there may be more to drop later.
    pub fn tidy(&mut self) -> bool {
        self.shelves.retain(|_, shelf| {
            shelf.drop_unused(self.stock.now);
            shelf.weigh_aids(&mut self.aid_bytes);
            shelf.len() > 0
        });
        if self.len == 0 {
            *self = Store { stock: Stock { now: self.stock.now, ..Stock::default() }, ..Store::default() };
        }
        self.shelves.values().any(|shelf| !shelf.indexes.is_empty() || !shelf.views.is_empty())
    }
}

fn alarm(entry: &Entry) -> Option<(Time, Id)> {
    let status = entry.status();
    let time = if status.state == State::Delayed { status.ready_at } else { status.claim.as_ref()?.until };
    Some((time, entry.id))
}

fn expiry(entry: &Entry) -> Option<(Time, Id)> {
    let time = entry.status().expires_at;
    (time != Time::NEVER && !entry.is_held()).then_some((time, entry.id))
}

/// The shelves whose names start with `root`.
fn within<'a>(shelves: &'a Shelves, root: &'a str) -> impl Iterator<Item = &'a Shelf> {
    let from = shelves.range::<str, _>((Bound::Included(root), Bound::Unbounded));
    from.map(|(_, shelf)| shelf).take_while(move |shelf| shelf.name.starts_with(root))
}

/// Whether the choice at `position` is the first in the set to select a type, so that each shelf is met once.
fn selects(choices: &[Choice], position: usize, name: &str, access: &Access) -> bool {
    choices.iter().position(|choice| choice.matches(name)) == Some(position) && access.covers_type(name)
}

fn shelves_of<'a>(shelves: &'a Shelves, types: &'a TypeSet, access: &'a Access) -> impl Iterator<Item = &'a Shelf> {
    types.0.iter().enumerate().flat_map(move |(position, choice)| {
        within(shelves, choice.root()).filter(move |shelf| selects(&types.0, position, &shelf.name, access))
    })
}

#[inline]
fn for_each_shelf(
    shelves: &mut Shelves,
    types: &TypeSet,
    access: &Access,
    mut visit: impl FnMut(&mut Shelf) -> Result<(), Stalled>,
) -> Result<(), Stalled> {
    if shelves.len() <= FEW_SHELVES {
        let mut selected =
            shelves.values_mut().filter(|shelf| types.matches(&shelf.name) && access.covers_type(&shelf.name));
        return selected.try_for_each(visit);
    }
    for (position, choice) in types.0.iter().enumerate() {
        let from = shelves.range_mut::<str, _>((Bound::Included(choice.root()), Bound::Unbounded));
        for (name, shelf) in from.take_while(|(name, _)| name.starts_with(choice.root())) {
            if selects(&types.0, position, name, access) {
                visit(shelf)?;
            }
        }
    }
    Ok(())
}
