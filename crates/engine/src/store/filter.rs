//! What a search is after, and in which order.

use std::sync::Arc;

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Stock;
use super::ranks::Rank;
use crate::access::Access;
use crate::entry::{Entry, State};
use crate::identity::Identity;
use crate::json::Json;
use crate::path::Path;
use crate::template::Template;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Read,
    /// As `Read`, but lanes hold entries back.
    Take,
    /// Anything but the dead, whoever it is for: what `absent` looks for.
    Live,
}

#[derive(Clone, Copy)]
pub(crate) struct Filter<'a> {
    pub template: &'a Arc<Template>,
    pub purpose: Purpose,
    pub caller: Option<&'a Identity>,
    pub access: &'a Arc<Access>,
}

impl Filter<'_> {
    /// For an entry of a type that the template and the caller's token both cover.
    #[inline]
    pub(super) fn admits(&self, entry: &Entry, stock: &Stock) -> bool {
        self.admits_for_anyone(entry, stock)
            && (self.purpose == Purpose::Live || entry.labels().to.as_ref().is_none_or(|to| to.reaches(self.caller)))
    }

    #[inline]
    pub(super) fn admits_for_anyone(&self, entry: &Entry, stock: &Stock) -> bool {
        let in_state = match self.purpose {
            Purpose::Read => entry.is_offered(),
            Purpose::Take => entry.is_offered() && stock.lanes.lets_through(entry),
            Purpose::Live => entry.state() != State::Dead,
        };
        in_state
            && !entry.is_expired(stock.now)
            && entry.iri().is_none_or(|iri| self.access.covers_graph(iri))
            && self.template.matches_apart_from_type(entry)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// By priority, then place.
    Oldest,
    Newest,
    Random,
    Field {
        path: Path,
        descending: bool,
    },
}

/// Sorts before the rank does.
pub(super) type SortKey = SmallVec<[u8; 16]>;

/// Strings that agree this far sort by rank, which bounds what a sorted view holds.
const LONGEST_KEY: usize = 512;

impl Order {
    /// `shuffle` chooses the permutation that `random` follows.
    #[inline]
    pub(super) fn key(&self, entry: &Entry, shuffle: u64) -> SortKey {
        match self {
            Order::Oldest => SortKey::new(),
            Order::Newest => SortKey::from_slice(&(!Rank::of(entry).place).to_be_bytes()),
            Order::Random => SortKey::from_slice(&xxh3_64_with_seed(&entry.id.0.to_le_bytes(), shuffle).to_be_bytes()),
            Order::Field { path, descending } => field_key(path.find(Json::new(&entry.data)), *descending),
        }
    }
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
