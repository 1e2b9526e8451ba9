//! Turns committed changes into records, and hands them over in chunks.

use tupled_model::codec::{Decoder, put_entry, put_number, put_status};
use tupled_model::entry::Entry;
use tupled_model::event::EventKind;
use tupled_model::log_record::{Action, Damaged, LogRecords, write_record};
use tupled_model::token::Id;

use super::keys::GONE;
use super::notes::{Notes, notes_of};
use super::retained::Retained;
use crate::change::Change;
use crate::draft::Counters;

/// Serials that the stored counter runs ahead, so that a write inside a transaction seldom waits for the disk.
const RESERVE: u64 = 1024;

/// The records made since the last flush.
#[derive(Debug, Default)]
pub(crate) struct Log {
    enabled: bool,
    records: Vec<u8>,
    /// What those records added to the history.
    pub weight: usize,
    /// The counters must be stored even if nothing else is.
    pub counters_due: bool,
    /// Serials up to this are covered by the stored counters.
    pub reserved: u64,
    /// A cursor has been issued, so the history's id must be kept even while the space is empty.
    pub followed: bool,
    /// The history id, the serial and the flag in the counters' last `Put`. Most chunks change none of them.
    last_put: Option<(u64, u64, bool)>,
    retained: Retained,
    /// During replay, notes that have come before their entries.
    pub early_notes: foldhash::HashMap<Id, Notes>,
    /// The highest id that replay has met.
    pub highest_id: u64,
}

impl Log {
    pub fn new(enabled: bool) -> Log {
        Log { enabled, ..Log::default() }
    }

    #[inline]
    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    pub fn is_stored(&self) -> bool {
        self.reserved != 0 || !self.records.is_empty()
    }

    #[inline]
    pub fn record(&mut self, action: Action, key: u64, value: impl FnOnce(&mut Vec<u8>)) {
        if self.enabled {
            write_record(&mut self.records, action, key, value);
        }
    }

    /// Forgets all that has been stored or was about to be.
    pub fn clear(&mut self) {
        *self = Log::new(self.enabled);
        self.record(Action::Clear, 0, |_| {});
    }

    /// With `keeps_taken`, a stored result is about to refer to each entry that is taken.
    #[inline]
    pub fn change(&mut self, change: &Change, keeps_taken: bool, serial: &mut u64) {
        let (Some(code), id) = (change.kind.code().filter(|_| self.enabled), change.id) else { return };
        // Replay shows notes in an entry's event only if they are stored before it, and are removed after it.
        let has_notes = [&change.before, &change.after].into_iter().flatten().any(|entry| entry.status().run.is_some());
        if has_notes && change.after.is_some() {
            self.notes(change);
        }
        match (&change.before, &change.after) {
            (_, None)
                if self.retained.is_referred_to(id) || (keeps_taken && change.kind == EventKind::Taken.into()) =>
            {
                self.retained.mark_gone(id);
                self.record(Action::Patch, id.0, |out| out.push(GONE | code));
            }
            (_, None) => self.record(Action::Delete, id.0, |out| out.push(code)),
            (Some(before), Some(after)) if before.differs_only_in_status(after) => {
                self.record(Action::Patch, id.0, |out| {
                    out.push(code);
                    put_status(out, after, false);
                })
            }
            (before, Some(after)) => {
                match before {
                    Some(before) if self.retained.is_referred_to(id) => self.copy(before, serial),
                    _ => self.retained.mark_back(id),
                }
                self.record(Action::Put, id.0, |out| {
                    out.push(code);
                    put_entry(out, after);
                });
            }
        }
        if has_notes && change.after.is_none() {
            self.notes(change);
        }
    }

    fn notes(&mut self, change: &Change) {
        let (before, after) = (notes_of(change.before.as_ref()), notes_of(change.after.as_ref()));
        for (_, (subject, note)) in before.into_iter().zip(after).filter(|(before, after)| before != after) {
            let (action, bytes) = note.map_or((Action::Delete, &[][..]), |note| (Action::Put, note.as_bytes()));
            self.record(action, subject | change.id.0, |out| out.extend_from_slice(bytes));
        }
    }

    /// Stores an entry's text under a key of its own.
    pub fn copy(&mut self, entry: &Entry, serial: &mut u64) {
        *serial += 1;
        self.retained.add_copy(entry.id, entry.status().version, *serial);
        self.record(Action::Put, *serial, |out| {
            out.push(GONE);
            put_number(out, entry.id.0);
            put_entry(out, entry);
        });
    }

    /// Sees that the journal keeps this entry's text until it is released. `stored` is the entry as it is now, and
    /// `taken` as the same request took it.
    pub fn retain(&mut self, entry: &Entry, stored: Option<&Entry>, taken: Option<&Entry>, serial: &mut u64) {
        let (id, version) = (entry.id, entry.status().version);
        let under_own_key = stored.or(taken.filter(|_| self.retained.is_gone(id)));
        let is_under_own_key = under_own_key.is_some_and(|stored| stored.differs_only_in_status(entry));
        if !is_under_own_key && self.retained.copy_of(id, version).is_none() {
            self.copy(entry, serial);
        }
        self.retained.refer(id, version);
    }

    pub fn release(&mut self, id: Id, version: u64) {
        if let Some(key) = self.retained.release(id, version) {
            self.record(Action::Delete, key, |out| out.push(0));
        }
    }

    /// Calls `store` with the records since the last flush and their weight, if there is anything to store.
    #[inline]
    pub fn flush<T>(&mut self, counters: Counters, next_event: u64, store: impl FnOnce(&[u8], u64) -> T) -> Option<T> {
        if !self.enabled || (self.records.is_empty() && !self.counters_due) {
            return None;
        }
        let mut records = LogRecords(&self.records);
        let is_bare_clear =
            matches!(records.next(), Some(Ok(record)) if record.action == Action::Clear) && records.0.is_empty();
        if std::mem::take(&mut self.counters_due) || !is_bare_clear {
            if counters.serial > self.reserved {
                self.reserved = counters.serial + RESERVE;
            }
            let (serial, followed) = (self.reserved, self.followed);
            if self.last_put.replace((counters.history, serial, followed)) == self.last_put {
                self.record(Action::Patch, 0, |out| {
                    [next_event, counters.fence].into_iter().for_each(|n| put_number(out, n))
                });
            } else {
                self.record(Action::Put, 0, |out| {
                    put_counters(out, Counters { serial, ..counters }, next_event, followed)
                });
            }
        }
        let stored = store(&self.records, std::mem::take(&mut self.weight).max(self.records.len()) as u64);
        self.records.clear();
        self.records.shrink_to(64 << 10);
        Some(stored)
    }

    pub fn buffer_bytes(&self) -> usize {
        self.records.capacity()
    }

    /// Gives back buffers that a burst has grown.
    pub fn shrink(&mut self) {
        self.records.shrink_to_fit();
    }

    pub fn replay_copy(&mut self, key: u64, from: &mut Decoder<'_>) -> Result<(), Damaged> {
        let entry = from.number().and_then(|id| from.entry(Id(id)))?;
        self.retained.add_copy(entry.id, entry.status().version, key);
        self.retained.replayed.insert(key, entry);
        Ok(())
    }

    pub fn replay_gone(&mut self, entry: Entry) {
        self.retained.mark_gone(entry.id);
        self.retained.replayed.insert(entry.id.0, entry);
    }

    /// For a `Put` or `Delete` of a key that may have held only text. Says whether it did.
    #[inline]
    pub fn replay_overwrite(&mut self, key: u64) -> bool {
        let was_retained = !self.retained.replayed.is_empty() && self.retained.replayed.remove(&key).is_some();
        if was_retained {
            self.retained.mark_back(Id(key));
        }
        was_retained
    }

    /// The entry whose text a stored result refers to. `stored` is the one with that id in the store.
    pub fn replay_reference(&mut self, id: Id, version: u64, stored: Option<&Entry>) -> Option<Entry> {
        let copy = self.retained.copy_of(id, version);
        let entry = self.retained.replayed.get(&copy.unwrap_or(id.0)).or(stored).cloned();
        self.retained.refer(id, version);
        entry
    }

    pub fn replay_release(&mut self, id: Id, version: u64) {
        self.retained.release(id, version);
    }

    pub fn end_replay(&mut self) {
        (self.retained.replayed, self.early_notes, self.last_put) = Default::default();
    }
}

pub(crate) fn put_counters(out: &mut Vec<u8>, counters: Counters, next_event: u64, followed: bool) {
    for number in [counters.history, next_event, counters.serial, counters.fence, followed.into()] {
        put_number(out, number);
    }
}
