//! A space's life on disk: rebuilding it from records, taking a snapshot, and starting a new history.
//!
//! The top four bits of a record's key say what it is about:
//!
//! | Key | Value |
//! |---|---|
//! | 0 | the counters: history id, next event, serial, fence, flags |
//! | an entry's id | the kind of event, then the entry (`Put`), its status (`Patch`) or nothing (`Delete`) |
//! | `1 << 60` and a serial | a remembered request; its name in a `Delete` |
//! | `2 << 60` | only ever a `Delete`, which names a transaction that committed |
//! | `3 << 60` and a number | a layer's note |

use super::commit::Kind;
use super::timers::TIDY_EVERY;
use super::transactions::Transactions;
use super::{Attempt, OK, Space};
use crate::codec::{Decoder, put_entry, put_number};
use crate::entry::Entry;
use crate::error::refuse;
use crate::operation::Op;
use crate::record::{Action, Chunk, Damaged, Record, Records};
use crate::time::{Now, Span, Time};
use crate::token::{Id, TxnToken};

const SUBJECT: u64 = 0xF << 60;
pub(super) const MEMO_KEYS: u64 = 1 << 60;
pub(super) const COMMITS_KEY: u64 = 2 << 60;
const NOTE_KEYS: u64 = 3 << 60;

/// Serials that the stored counter runs ahead, so that a write inside a transaction seldom waits for the disk.
const RESERVE: u64 = 1024;

/// What each holder gets after a restart to renew its claim.
const GRACE: Span = Span::seconds(5);

/// A space at one instant. Taking it is quick, and its records are made after the lock is gone.
pub struct Snapshot {
    counters: Vec<u8>,
    entries: Vec<Entry>,
    others: Vec<(u64, Vec<u8>)>,
}

impl Snapshot {
    /// As a checkpoint holds them.
    pub fn records<E>(&self, mut visit: impl FnMut(Record<'_>) -> Result<(), E>) -> Result<(), E> {
        let mut put = |key, value: &[u8]| visit(Record { action: Action::Put, key, value });
        put(0, &self.counters)?;
        let mut value = Vec::new();
        for entry in &self.entries {
            value.clear();
            value.push(0);
            put_entry(&mut value, entry);
            put(entry.id.0, &value)?;
        }
        self.others.iter().try_for_each(|(key, value)| put(*key, value))
    }
}

impl Space {
    /// Ids and fences start from the clock, which never goes back and runs faster than they are
    /// issued. So they stay above all earlier ones even when the record of those is gone.
    pub(super) fn begin_history(&mut self) {
        // A later time than the year 3000 would not fit in an id.
        let now = self.now.time.0.clamp(1, 1 << 45);
        self.history.id = self.random.u64(1..1 << 40);
        self.history.shed(0);
        self.serial = self.serial.max((now << 14) + self.random.u64(..1 << 13));
        // Below 2^53 for two centuries, so that every language reads a fence exactly.
        self.fence = self.fence.max(now * 1000);
    }

    fn counters(&self, serial: u64) -> Vec<u8> {
        let mut out = Vec::with_capacity(40);
        [self.history.id, self.history.next, serial, self.fence, self.log.followed.into()]
            .into_iter()
            .for_each(|number| put_number(&mut out, number));
        out
    }

    pub(super) fn record_counters(&mut self) {
        if self.serial > self.log.reserved {
            self.log.reserved = self.serial + RESERVE;
        }
        self.log.counters_due = false;
        let counters = self.counters(self.log.reserved);
        self.log.record(Action::Put, 0, |out| out.extend_from_slice(&counters));
    }

    /// Has the next flush make a chunk even if nothing has changed, since a chunk also stores the clock.
    pub fn store_clock(&mut self, now: Now) {
        self.catch_up(now);
        self.log.counters_due = true;
    }

    pub fn snapshot(&self) -> Snapshot {
        let notes = self.notes.iter().map(|(number, note)| (NOTE_KEYS | number, note.to_vec()));
        let mut others: Vec<_> = self.repeats.records().chain(notes).collect();
        others.sort_unstable();
        Snapshot { counters: self.counters(self.serial), entries: self.store.entries().cloned().collect(), others }
    }

    /// Applies a record of a checkpoint. After the last record and chunk, call [`Space::resume`].
    pub fn restore(&mut self, record: Record<'_>) -> Result<(), Damaged> {
        self.apply(record, false)
    }

    /// Applies a chunk that this space, or its twin on another node, once flushed.
    pub fn replay(&mut self, chunk: Chunk<'_>) -> Result<(), Damaged> {
        self.now = chunk.now;
        Records(chunk.records).try_for_each(|record| self.apply(record?, true))?;
        self.history.trim(self.limits.history);
        // A cluster's follower only ever replays, and must not grow for that.
        if self.tidy_at <= self.now.time || self.tidy_at == Time::NEVER {
            self.finished.age();
            self.store.tidy();
            self.tidy_at = self.now.time.after(TIDY_EVERY);
        }
        Ok(())
    }

    fn apply(&mut self, Record { action, key, value }: Record<'_>, with_events: bool) -> Result<(), Damaged> {
        let mut from = Decoder(value);
        match (action, key & SUBJECT) {
            (Action::Clear, _) => *self = self.emptied(),
            (Action::Put, _) if key == 0 => self.apply_counters(&mut from)?,
            (_, 0) => self.apply_to_entry(action, Id(key), &mut from, with_events)?,
            (Action::Put, MEMO_KEYS) => self.repeats.restore(key, value, self.now.time)?,
            (Action::Delete, MEMO_KEYS) => _ = self.repeats.remove(&from.text()?.into()),
            (Action::Delete, COMMITS_KEY) => {
                self.finished.add_commit(TxnToken { epoch: from.number()?, number: from.number()? })
            }
            (Action::Put, NOTE_KEYS) => _ = self.notes.insert(key & !SUBJECT, value.into()),
            (Action::Delete, NOTE_KEYS) => _ = self.notes.remove(&(key & !SUBJECT)),
            _ => return Err(Damaged("a record is of a kind that only a newer version knows")),
        }
        Ok(())
    }

    fn apply_counters(&mut self, from: &mut Decoder<'_>) -> Result<(), Damaged> {
        let id = from.number()?;
        if self.log.reserved != 0 && id != self.history.id {
            self.history.shed(0);
        }
        (self.history.id, self.history.next, self.serial, self.fence) =
            (id, from.number()?, from.number()?, from.number()?);
        if self.serial & SUBJECT != 0 || self.fence & SUBJECT != 0 || self.history.next & SUBJECT != 0 {
            return Err(Damaged("a counter is out of range"));
        }
        (self.log.reserved, self.log.followed) = (self.serial, from.number()? & 1 == 1);
        Ok(())
    }

    fn apply_to_entry(
        &mut self,
        action: Action,
        id: Id,
        from: &mut Decoder<'_>,
        with_events: bool,
    ) -> Result<(), Damaged> {
        const MISSING: Damaged = Damaged("a change names an entry that is not there");
        let kind = Kind::from_code(from.number()?).ok_or(Damaged("a change is of an unknown kind"))?;
        let after = match action {
            Action::Put => Some(from.entry(id, |name| self.store.shared_name(name))?),
            Action::Patch => {
                let entry = self.store.get(id).ok_or(MISSING)?;
                Some(entry.clone().with(from.status()?, entry.labels().clone()))
            }
            Action::Delete | Action::Clear => None,
        };
        let before = match &after {
            Some(after) if self.store.get(id).is_some_and(|old| old.type_name != after.type_name) => {
                return Err(Damaged("an entry changes its type"));
            }
            Some(after) => self.store.put(after),
            None => Some(self.store.remove(id).ok_or(MISSING)?),
        };
        self.config.follow(before.as_ref(), after.as_ref());
        if with_events {
            self.chronicle(kind, before, after);
        }
        Ok(())
    }

    /// Starts serving after recovery or a failover. With `new_history`, acknowledged changes may have
    /// been lost, so old claims and cursors are refused.
    pub fn resume(&mut self, now: Now, seed: u64, new_history: bool) {
        self.random.seed(seed);
        self.transactions = Transactions::new(&mut self.random);
        self.set_time(now);
        self.repeats.restart_windows(self.now.time);
        self.history.totals = Default::default();
        self.tidy_at = self.now.time.after(TIDY_EVERY);
        let grace = self.now.time.after(GRACE);
        let claimed: Vec<Entry> =
            self.store.claimed_until(if new_history { Time::NEVER } else { grace }).cloned().collect();
        for mut entry in claimed {
            if new_history {
                self.give_back(entry, Span::ZERO);
            } else {
                entry.status_mut().claim.iter_mut().for_each(|claim| claim.until = grace);
                self.put(Kind::Transient, entry);
            }
        }
        self.commit();
        if new_history {
            self.begin_history();
            self.log.counters_due = true;
        }
        self.wake();
    }

    fn emptied(&mut self) -> Space {
        let mut fresh = Space::new(&self.name, self.limits, self.now, self.random.u64(..), self.log.is_enabled());
        (fresh.serial, fresh.fence) = (fresh.serial.max(self.serial), fresh.fence.max(self.fence));
        fresh.sharing(self.config.shares.clone())
    }

    pub(super) fn drop_everything(&mut self, out: &mut Vec<u8>) -> Attempt {
        for arrival in self.waiters.iter().map(|waiter| waiter.arrival).collect::<Vec<_>>() {
            let Some(waiter) = self.waiters.take(arrival) else { continue };
            let error = match waiter.request.op {
                Op::Follow => refuse!(TooOld, "the space {} was dropped; follow again from the start", self.name),
                _ => refuse!(NotFound, "the space {} was dropped during the wait", self.name),
            };
            self.refuse_waiter(&waiter, error);
        }
        let emptied = self.emptied();
        let old = std::mem::replace(self, emptied);
        // A request from before the drop must still not happen twice, but what it took cannot come back.
        (self.replies, self.repeats, self.shortage, self.tidy_at) =
            (old.replies, old.repeats, old.shortage, old.tidy_at);
        self.repeats.discard_undos(self.now);
        self.log.clear();
        self.repeats
            .records()
            .for_each(|(key, value)| self.log.record(Action::Put, key, |out| out.extend_from_slice(&value)));
        out.extend_from_slice(OK);
        Ok(())
    }

    /// Values that a layer has stored beside the entries, by number.
    pub fn notes(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.notes.iter().map(|(number, note)| (*number, &**note))
    }

    pub fn note(&self, number: u64) -> Option<&[u8]> {
        self.notes.get(&number).map(|note| &**note)
    }

    /// Stores or removes a note, durably with whatever else changes before the next flush. Its number is below 2^60.
    pub fn set_note(&mut self, number: u64, note: Option<&[u8]>) {
        assert!(number & SUBJECT == 0, "a note's number is too high");
        if let Some(note) = note {
            self.notes.insert(number, note.into());
            self.log.record(Action::Put, NOTE_KEYS | number, |out| out.extend_from_slice(note));
        } else if self.notes.remove(&number).is_some() {
            self.log.record(Action::Delete, NOTE_KEYS | number, |_| {});
        }
    }
}
