//! Which stored entries the stored results of requests refer to.
//!
//! A result names an entry by id and version, so that taking or claiming it never logs its text again. While a result does, a
//! removal leaves the text under the entry's key, and a change of text first copies the old to a key of its own.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tupled_model::entry::Entry;
use tupled_model::token::Id;

#[derive(Debug, Default)]
pub(super) struct Retained {
    /// References to the text under an entry's own key.
    current: HashMap<Id, Current>,
    /// By id and the last version that had the text: its key, and how many references it has.
    copies: BTreeMap<(Id, u64), (u64, u32)>,
    /// During replay, the text under each key that no entry in the store has.
    pub replayed: HashMap<u64, Entry>,
}

#[derive(Debug, Default)]
struct Current {
    references: u32,
    is_gone: bool,
}

impl Retained {
    #[inline]
    pub fn is_referred_to(&self, id: Id) -> bool {
        self.current.contains_key(&id)
    }

    pub fn is_gone(&self, id: Id) -> bool {
        self.current.get(&id).is_some_and(|current| current.is_gone)
    }

    pub fn mark_gone(&mut self, id: Id) {
        self.current.entry(id).or_default().is_gone = true;
    }

    /// For an entry that a cancelled take has put back.
    #[inline]
    pub fn mark_back(&mut self, id: Id) {
        if let Some(current) = self.current.get_mut(&id) {
            current.is_gone = false;
        }
    }

    /// The key of the copy that has this version's text.
    pub fn copy_of(&self, id: Id, version: u64) -> Option<u64> {
        self.copies.range((id, version)..=(id, u64::MAX)).next().map(|(_, (key, _))| *key)
    }

    /// The copy takes over every reference to the entry's own key, unless the entry has gone and so keeps its text there.
    pub fn add_copy(&mut self, id: Id, version: u64, key: u64) {
        let moved = if self.is_gone(id) { None } else { self.current.remove(&id) };
        self.copies.entry((id, version)).or_insert((key, 0)).1 += moved.map_or(0, |current| current.references);
    }

    pub fn refer(&mut self, id: Id, version: u64) {
        match self.copies.range_mut((id, version)..=(id, u64::MAX)).next() {
            Some((_, (_, references))) => *references += 1,
            None => self.current.entry(id).or_default().references += 1,
        }
    }

    /// Gives the key to delete, if that was the last use of it.
    pub fn release(&mut self, id: Id, version: u64) -> Option<u64> {
        if let Some((&place, (_, references))) = self.copies.range_mut((id, version)..=(id, u64::MAX)).next() {
            *references = references.saturating_sub(1);
            return if *references == 0 { self.copies.remove(&place).map(|(key, _)| key) } else { None };
        }
        let current = self.current.get_mut(&id)?;
        current.references = current.references.saturating_sub(1);
        (current.references == 0 && self.current.remove(&id)?.is_gone).then_some(id.0)
    }
}
