//! What a search is after, and in which order.

use std::sync::Arc;

use foldhash::HashSet;
use smallvec::SmallVec;
use tupled_model::access::Access;
use tupled_model::entry::{Entry, State};
use tupled_model::identity::Identity;
use tupled_model::json::{Json, text_digest};
use tupled_model::request::Order;
use tupled_model::template::Template;
use tupled_model::token::Id;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::budget::Budget;
use crate::gates::Bearing;
use crate::halt::Stalled;
use crate::ranks::Rank;
use crate::store::Entries;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Read,
    /// As `Read`, but lanes hold entries back.
    Take,
    /// Any ready entry, whoever it is for: what `stats` counts.
    Survey,
    /// Anything but the dead, whoever it is for: what `absent` looks for.
    Live,
}

/// Entries that one caller is not to find, since its transaction has changed them.
#[derive(Debug, Default)]
pub(crate) struct Hidden {
    /// Changes when an entry ceases to be hidden without changing, so that no view relies on its being so.
    pub generation: u64,
    pub ids: HashSet<Id>,
    /// Digests of the keys and IRIs that the transaction has used.
    pub names: HashSet<u64>,
    /// These are in the store as the transaction has them, so they are shown.
    pub laid: HashSet<Id>,
}

impl Hidden {
    pub fn names_of(entry: &Entry) -> impl Iterator<Item = u64> {
        let key = entry.key().map(|key| xxh3_64_with_seed(key.as_bytes(), text_digest(entry.type_name())));
        key.into_iter().chain(entry.iri().map(|iri| text_digest(iri)))
    }

    fn hides(&self, entry: &Entry) -> bool {
        !self.laid.contains(&entry.id)
            && (self.ids.contains(&entry.id) || Hidden::names_of(entry).any(|name| self.names.contains(&name)))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Filter<'a> {
    pub template: &'a Arc<Template>,
    pub purpose: Purpose,
    pub caller: Option<&'a Identity>,
    pub access: &'a Arc<Access>,
    pub hidden: Option<&'a Hidden>,
}

impl Filter<'_> {
    /// For an entry of a type that the template and the caller's token both cover.
    #[inline]
    pub(super) fn admits(&self, entry: &Entry, entries: &Entries, budget: &mut Budget) -> Result<bool, Stalled> {
        Ok(self.is_available(entry, entries)
            && (matches!(self.purpose, Purpose::Live | Purpose::Survey) || entry.reaches(self.caller))
            && budget.matches(self.template, entry)?)
    }

    /// All that can change while an entry stays as it is.
    #[inline]
    pub(super) fn is_available(&self, entry: &Entry, entries: &Entries) -> bool {
        let in_state = match self.purpose {
            Purpose::Read | Purpose::Survey => entry.is_offered(),
            Purpose::Take => {
                entry.is_offered() && entries.lane_lets_through(entry) && self.flow_lets_through(entry, entries)
            }
            Purpose::Live => entry.state() != State::Dead,
        };
        in_state
            && !entry.is_expired(entries.now)
            && entry.is_within_bounds_of(self.access)
            && self.hidden.is_none_or(|hidden| !hidden.hides(entry))
    }

    #[inline]
    fn flow_lets_through(&self, entry: &Entry, entries: &Entries) -> bool {
        let is_to_leave = self.template.narrowing.movable_except.is_some();
        entries
            .flows()
            .is_none_or(|flows| !(flows.is_unsettled(entry.id) || (is_to_leave && entries.is_in_flow(entry.id))))
    }
}

pub(crate) struct Search<'a> {
    pub filter: Filter<'a>,
    pub order: &'a Order,
    pub want: usize,
    /// A fresh random number.
    pub shuffle: u64,
    /// Unless it is `Free`, `want` must be 1.
    pub bearing: Bearing,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Hit {
    pub(super) key: SortKey,
    pub(super) rank: Rank,
    pub id: Id,
}

pub(crate) type Hits = SmallVec<[Hit; 1]>;

impl Search<'_> {
    #[inline]
    pub(super) fn takes_turns(&self) -> bool {
        self.bearing == Bearing::Fair && matches!(self.order, Order::Oldest)
    }

    /// Whether the first matches by rank are the best.
    #[inline]
    pub(super) fn goes_by_rank(&self) -> bool {
        self.bearing != Bearing::Fair && matches!(self.order, Order::Oldest)
    }

    /// `None` if it does not match, or a gate holds it back.
    #[inline]
    pub(super) fn try_entry(
        &self,
        entry: &Entry,
        entries: &Entries,
        budget: &mut Budget,
    ) -> Result<Option<Hit>, Stalled> {
        if !self.filter.admits(entry, entries, budget)? {
            return Ok(None);
        }
        let mut hit = self.hit(entry);
        if let Some(gates) = entries.gates().filter(|_| self.bearing != Bearing::Free) {
            let list = gates.limits.gates_of(entry);
            if gates.turn_away(&list, self.filter.template, entries.now).is_some() {
                return Ok(None);
            } else if self.takes_turns() {
                hit.key = turn_key(hit.rank, gates.turn_of(&list, hit.rank.place));
            }
        }
        Ok(Some(hit))
    }

    #[inline]
    pub(super) fn hit(&self, entry: &Entry) -> Hit {
        Hit { key: sort_key(self.order, entry, self.shuffle), rank: Rank::of(entry), id: entry.id }
    }

    pub(super) fn keep_best(&self, hits: &mut Hits) {
        hits.sort_unstable();
        hits.dedup();
        hits.truncate(self.want);
    }

    /// The bytes of an entry that are read to put it in order.
    #[inline]
    pub(super) fn bytes_to_sort(&self, entry: &Entry) -> usize {
        if let Order::Field { .. } = self.order { entry.data().len() } else { 0 }
    }
}

/// Sorts before the rank does.
pub(super) type SortKey = SmallVec<[u8; 16]>;

/// Strings that agree this far sort by rank, which bounds what a sorted view holds.
const LONGEST_KEY: usize = 512;

/// `shuffle` chooses the permutation that `random` follows.
#[inline]
pub(super) fn sort_key(order: &Order, entry: &Entry, shuffle: u64) -> SortKey {
    match order {
        Order::Oldest => SortKey::new(),
        Order::Newest => SortKey::from_slice(&(!Rank::of(entry).place).to_be_bytes()),
        Order::Random => SortKey::from_slice(&xxh3_64_with_seed(&entry.id.0.to_le_bytes(), shuffle).to_be_bytes()),
        Order::Field { path, descending } => field_key(path.find(Json::new(entry.data())), *descending),
    }
}

/// Priority comes first, then turns.
#[inline]
pub(super) fn turn_key(rank: Rank, turn: u64) -> SortKey {
    let priority = i64::MAX.wrapping_sub(rank.priority.0).cast_unsigned();
    SortKey::from_buf((u128::from(priority) << 64 | u128::from(turn)).to_be_bytes())
}

/// Numbers, then strings, then booleans; entries with none of those come last in either direction.
fn field_key(value: Option<Json<'_>>, descending: bool) -> SortKey {
    let mut key = SortKey::new();
    if let Some(number) = value.and_then(Json::decimal) {
        key.push(1);
        key.extend(number.sort_bytes().take(LONGEST_KEY));
    } else if let Some(text) = value.and_then(Json::string) {
        // UTF-8 has no byte 255, so adding one frees zero to end the string.
        key.push(2);
        key.extend(text.bytes().take(LONGEST_KEY).map(|byte| byte + 1).chain([0]));
    } else if let Some(truth) = value.and_then(Json::boolean) {
        key.extend([3, u8::from(truth)]);
    } else {
        return SortKey::from_slice(&[255]);
    }
    if descending {
        key.iter_mut().for_each(|byte| *byte = !*byte);
    }
    key
}
