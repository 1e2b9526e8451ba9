//! All that is here is derived from the entries, so putting one back as it was undoes a change completely.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::HashMap;
use tupled_model::entry::{Entry, State};
use tupled_model::time::Time;
use tupled_model::token::Id;

use super::deadlines::Deadlines;
use super::flows::Flows;
use super::lanes::Lanes;
use super::table::Table;
use crate::gates::{Gates, Limit};
use crate::ranks::Rank;

#[derive(Debug, Default)]
pub(crate) struct Entries {
    pub now: Time,
    table: Table,
    /// Entries whose place is not their id.
    placed: HashMap<u64, Id>,
    /// By a digest of the key and then one of the type. A tree, since growing a large table would stall the space.
    keys: BTreeSet<(u32, u32, Id)>,
    hasher: foldhash::fast::RandomState,
    /// By a digest of the IRI. While a checkpoint is read, an entry that has gone may share its key or IRI with a live one.
    graphs: BTreeSet<(u32, Id)>,
    lanes: Lanes,
    /// The ends of delays and leases have their own queues, so that a mass expiry cannot hold them up.
    delays: Deadlines,
    leases: Deadlines,
    expiries: Deadlines,
    locked: BTreeSet<Id>,
    pub flows: Option<Box<Flows>>,
    /// It stays for a while after the last limit has gone.
    pub gates: Option<Box<Gates>>,
    /// Set while a transaction's changes are laid over the entries, since they free no slot before its commit.
    pub are_gates_frozen: bool,
}

impl Entries {
    #[inline]
    pub fn flows(&self) -> Option<&Flows> {
        self.flows.as_deref()
    }

    /// `None` unless there is a limit.
    #[inline]
    pub fn gates(&self) -> Option<&Gates> {
        self.gates.as_deref().filter(|gates| !gates.limits.is_empty())
    }

    pub fn set_limit(&mut self, name: &str, limit: Option<Limit>) {
        if !self.are_gates_frozen {
            let held = self.leases.iter().map(|(_, id)| id).chain(self.locked.iter().copied());
            let held = held.filter_map(|id| self.table.get(id));
            self.gates.get_or_insert_default().set_limit(name, limit, held);
        }
    }

    /// Whether it has outstanding needs or dependants, which keep it in this space.
    pub fn is_in_flow(&self, id: Id) -> bool {
        self.flows().is_some_and(|flows| flows.has_outstanding(id) || flows.dependants(id).next().is_some())
    }

    pub fn lane_heads(&self, lane: &str) -> impl Iterator<Item = &Entry> + use<'_> {
        self.lanes.heads(lane).filter_map(|id| self.get(id))
    }

    /// Also gives an entry that has expired but is not yet removed.
    #[inline]
    pub fn get(&self, id: Id) -> Option<&Entry> {
        self.table.get(id)
    }

    #[inline]
    pub fn id_at(&self, rank: Rank) -> Id {
        self.placed.get(&rank.place).copied().unwrap_or(Id(rank.place))
    }

    #[inline]
    pub fn at(&self, rank: Rank) -> Option<&Entry> {
        self.get(self.id_at(rank))
    }

    fn digest(&self, text: &str) -> u32 {
        (self.hasher.hash_one(text) >> 32) as u32
    }

    /// Those with this key, of one type or of any.
    pub fn with_key<'a>(&'a self, key: &str, type_name: Option<&str>) -> impl DoubleEndedIterator<Item = &'a Entry> {
        let (digest, of_type) = (self.digest(key), type_name.map(|name| self.digest(name)));
        let range = (digest, of_type.unwrap_or(0), Id(0))..=(digest, of_type.unwrap_or(u32::MAX), Id(u64::MAX));
        let found = self.keys.range(range).filter_map(|(_, _, id)| self.get(*id));
        found.filter(move |entry| entry.key() == Some(key) && type_name.is_none_or(|name| entry.type_name() == name))
    }

    pub fn by_key(&self, type_name: &str, key: &str) -> Option<&Entry> {
        self.with_key(key, Some(type_name)).next()
    }

    pub fn by_graph(&self, iri: &str) -> Option<&Entry> {
        let digest = self.digest(iri);
        let found = self.graphs.range((digest, Id(0))..=(digest, Id(u64::MAX))).filter_map(|(_, id)| self.get(*id));
        found.into_iter().find(|entry| entry.iri().is_some_and(|own| own == iri))
    }

    /// Other entries that have this one's key or graph IRI.
    pub fn rivals(&self, entry: &Entry) -> smallvec::SmallVec<[Id; 2]> {
        let by_key = entry.key().and_then(|key| self.by_key(entry.type_name(), key));
        let by_graph = entry
            .iri()
            .and_then(|iri| self.by_graph(iri))
            .filter(|rival| by_key.is_none_or(|other| other.id != rival.id));
        by_key.into_iter().chain(by_graph).map(|rival| rival.id).filter(|id| *id != entry.id).collect()
    }

    /// The members that may go next.
    pub fn lane_fronts(&self, lane: &str) -> impl Iterator<Item = &Entry> + use<'_> {
        self.lanes.fronts(lane).filter_map(|id| self.get(id)).filter(|entry| self.lane_lets_through(entry))
    }

    #[inline]
    pub fn lane_lets_through(&self, entry: &Entry) -> bool {
        self.lanes.lets_through(entry)
    }

    /// Adds the entry, or replaces and returns the one with its id. Its key and IRI must be free.
    #[inline]
    pub fn put(&mut self, entry: &Entry) -> Option<Entry> {
        let old = self.table.insert(entry.clone());
        self.change(old.as_ref(), Some(entry));
        old
    }

    #[inline]
    pub fn remove(&mut self, id: Id) -> Option<Entry> {
        let old = self.table.remove(id)?;
        self.change(Some(&old), None);
        Some(old)
    }

    fn change(&mut self, old: Option<&Entry>, new: Option<&Entry>) {
        let rekeyed = old.and_then(Entry::key) != new.and_then(Entry::key);
        let key = |entry: &Entry| {
            entry.key().filter(|_| rekeyed).map(|key| (self.digest(key), self.digest(entry.type_name()), entry.id))
        };
        let (old_key, new_key) = (old.and_then(key), new.and_then(key));
        if let Some(old) = old.filter(|old| !old.is_plain()) {
            self.lanes.remove(old);
            old.status().place.issued().map(|place| self.placed.remove(&place));
            old_key.map(|key| self.keys.remove(&key));
            old.iri().map(|iri| self.graphs.remove(&(self.digest(iri), old.id)));
            _ = self.alarms_of(old).map(|(alarms, time)| alarms.remove(time, old.id));
            old.status().locked.then(|| self.locked.remove(&old.id));
            _ = expiry(old).map(|time| self.expiries.remove(time, old.id));
        }
        if let Some(new) = new.filter(|new| !new.is_plain()) {
            self.lanes.add(new);
            self.placed.extend(new.status().place.issued().map(|place| (place, new.id)));
            self.keys.extend(new_key);
            new.iri().map(|iri| self.graphs.insert((self.digest(iri), new.id)));
            _ = self.alarms_of(new).map(|(alarms, time)| alarms.insert(time, new.id));
            self.locked.extend(new.status().locked.then_some(new.id));
            _ = expiry(new).map(|time| self.expiries.insert(time, new.id));
        }
        if let Some(gates) = self.gates.as_mut().filter(|_| !self.are_gates_frozen) {
            gates.follow(old, new);
        }
    }

    fn alarms_of(&mut self, entry: &Entry) -> Option<(&mut Deadlines, Time)> {
        match entry.status() {
            status if status.state == State::Delayed => Some((&mut self.delays, status.ready_at)),
            status => Some((&mut self.leases, status.claim.as_ref()?.until)),
        }
    }

    #[inline]
    pub fn next_alarm(&self) -> Option<(Time, Id)> {
        match (self.delays.iter().next(), self.leases.iter().next()) {
            (Some(delay), Some(lease)) => Some(delay.min(lease)),
            (delay, lease) => delay.or(lease),
        }
    }

    #[inline]
    pub fn next_expiry(&self) -> Option<(Time, Id)> {
        self.expiries.iter().next()
    }

    /// The claimed entries whose leases end by `time`.
    pub fn claimed_until(&self, time: Time) -> impl Iterator<Item = &Entry> {
        self.leases.iter().take_while(move |(until, _)| *until <= time).filter_map(|(_, id)| self.get(id))
    }

    /// Roughly the bytes of what finds entries here.
    pub fn weight(&self) -> usize {
        let of_times = self.delays.weight() + self.leases.weight() + self.expiries.weight();
        let of_jobs = self.flows().map_or(0, Flows::weight) + self.gates.as_deref().map_or(0, Gates::weight);
        32 * (self.keys.len() + self.placed.len() + self.graphs.len()) + of_times + self.lanes.weight() + of_jobs
    }
}

fn expiry(entry: &Entry) -> Option<Time> {
    Some(entry.ends_at()).filter(|time| *time != Time::NEVER && !entry.is_held())
}
