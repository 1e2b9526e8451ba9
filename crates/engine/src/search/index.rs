//! An index of one type's entries by one field, made the first time that a search needs it.

use foldhash::HashMap;
use smallvec::SmallVec;
use tupled_model::entry::Entry;
use tupled_model::identity::Identity;
use tupled_model::json::Json;
use tupled_model::path::Path;
use tupled_model::time::Time;
use tupled_model::token::Id;

use crate::budget::Budget;
use crate::halt::Stalled;
use crate::ranks::{Posting, Rank, RankSet, Union};
use crate::store::Entries;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field<P> {
    Data(P),
    /// Whom the entry is for.
    Route,
}

/// It covers every state, so that a claim does not disturb it. It holds digests, not values: a
/// search tests whatever it finds, so a collision costs only time.
#[derive(Debug)]
pub(super) struct Index {
    field: Field<Path>,
    /// Split so that growing one table stalls nobody for long.
    shards: Vec<HashMap<u32, Slot>>,
    sets: Vec<RankSet>,
    vacant: Vec<usize>,
    /// Entries up to this id are covered.
    built_to: Id,
    pub used_at: Time,
}

const SHARDS: usize = 64;
const WHOLE: Id = Id(u64::MAX);

/// The place of a lone entry with no priority, which is the common case for a selective field; or
/// with the top bit set, a position in `sets`.
#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed(4))]
struct Slot(u64);

impl Slot {
    const SET: u64 = 1 << 63;

    fn set(self) -> Option<usize> {
        (self.0 & Slot::SET != 0).then_some((self.0 & !Slot::SET) as usize)
    }
}

/// A digest's shard, and its key there.
///
/// The last shard gets twice the share of the first. So they double at different times, and the index grows evenly.
fn locate(digest: u64) -> (usize, u32) {
    let fraction = digest >> 48;
    let bent = fraction * ((4 << 16) - fraction) / 3;
    (((bent * SHARDS as u64) >> 32) as usize, digest as u32)
}

impl Index {
    pub fn new(field: Field<&Path>, now: Time) -> Index {
        let field = if let Field::Data(path) = field { Field::Data(path.clone()) } else { Field::Route };
        let shards = (0..SHARDS).map(|_| HashMap::default()).collect();
        Index { field, shards, sets: Vec::new(), vacant: Vec::new(), built_to: Id(0), used_at: now }
    }

    pub fn field(&self) -> Field<&Path> {
        if let Field::Data(path) = &self.field { Field::Data(path) } else { Field::Route }
    }

    pub fn name(&self) -> String {
        if let Field::Data(path) = &self.field { path.to_string() } else { "to".into() }
    }

    /// Roughly the bytes of memory that it takes, for so many entries.
    pub fn weight(&self, entries: usize) -> usize {
        4096 + 32 * entries + self.sets.capacity() * size_of::<RankSet>()
    }

    pub fn is_built(&self) -> bool {
        self.built_to == WHOLE
    }

    pub fn build(&mut self, ids: &RankSet, entries: &Entries, budget: &mut Budget) -> Result<(), Stalled> {
        for entry in ids.walk(Some(self.built_to.into())).filter_map(|rank| entries.get(Id(rank.place))) {
            budget.spend(entry.data().len())?;
            self.built_to = entry.id;
            self.add(entry);
        }
        self.built_to = WHOLE;
        Ok(())
    }

    fn locate(&self, entry: &Entry) -> Option<(usize, u32)> {
        match &self.field {
            _ if entry.id > self.built_to => None,
            Field::Data(path) => path.find(Json::new(entry.data())).map(Json::digest).map(locate),
            Field::Route => Some(locate(Identity::route(entry.labels().to.as_ref()))),
        }
    }

    pub fn add(&mut self, entry: &Entry) {
        let Some((shard, key)) = self.locate(entry) else { return };
        let rank = Rank::of(entry);
        let mut new_set = |first: Option<Rank>| {
            let position = self.vacant.pop().unwrap_or_else(|| {
                self.sets.push(RankSet::default());
                self.sets.len() - 1
            });
            first.into_iter().chain([rank]).for_each(|rank| self.sets[position].insert(rank));
            Slot(Slot::SET | position as u64)
        };
        use std::collections::hash_map::Entry::{Occupied, Vacant};
        match self.shards[shard].entry(key) {
            Vacant(slot) => {
                _ = slot.insert(if rank == Rank::plain(rank.place) { Slot(rank.place) } else { new_set(None) })
            }
            Occupied(mut slot) => match slot.get().set() {
                Some(position) => self.sets[position].insert(rank),
                None => _ = slot.insert(new_set(Some(Rank::plain(slot.get().0)))),
            },
        }
    }

    pub fn remove(&mut self, entry: &Entry) {
        let Some((shard, key)) = self.locate(entry) else { return };
        let std::collections::hash_map::Entry::Occupied(slot) = self.shards[shard].entry(key) else { return };
        if let Some(position) = slot.get().set() {
            self.sets[position].remove(Rank::of(entry));
            if self.sets[position].len() > 0 {
                return;
            }
            self.sets[position] = RankSet::default();
            self.vacant.push(position);
        }
        slot.remove();
    }

    /// The entries that may have one of these values.
    pub fn lookup(&self, digests: &[u64]) -> Union<'_> {
        let mut places: SmallVec<[_; 4]> = digests.iter().copied().map(locate).collect();
        // Two values may share a slot, and its entries must not be found twice.
        places.sort_unstable();
        places.dedup();
        let slots = places.iter().filter_map(|(shard, key)| self.shards[*shard].get(key));
        let posting = |slot: &Slot| {
            slot.set().map_or(Posting::One(Rank::plain(slot.0)), |position| Posting::Many(&self.sets[position]))
        };
        Union(slots.map(posting).collect())
    }
}
