//! The one way that entries change.
//!
//! A change is made in the store at once, so that later steps see it, and is noted in the draft.
//! The draft is then rolled back, or committed: logged, added to the history, and shown to waiters.

use arcstr::ArcStr;

use super::Space;
use crate::codec::{put_entry, put_status};
use crate::entry::Entry;
use crate::error::{Error, Exceeded};
use crate::history::{Event, EventKind};
use crate::record::{Action, Chunk, write_record};
use crate::token::Id;
use crate::type_name::is_system;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Event(EventKind),
    /// The ack of an entry that was replaced during its claim. Followers see `released`.
    AckedAgain,
    /// Logged, but no event: a renewal.
    Quiet,
    /// Not even logged: what a restart undoes anyway.
    Transient,
}

impl Kind {
    /// The number that is stored for it.
    fn code(self) -> Option<u8> {
        match self {
            Kind::Quiet => Some(0),
            Kind::Event(kind) => Some(kind as u8),
            Kind::AckedAgain => Some(127),
            Kind::Transient => None,
        }
    }

    pub fn from_code(code: u64) -> Option<Kind> {
        let mut kinds = EventKind::ALL.into_iter().map(Kind::Event).chain([Kind::Quiet, Kind::AckedAgain]);
        kinds.find(|kind| kind.code().map(u64::from) == Some(code))
    }

    pub fn is_ack(self) -> bool {
        matches!(self, Kind::Event(EventKind::Acked) | Kind::AckedAgain)
    }
}

impl From<EventKind> for Kind {
    fn from(kind: EventKind) -> Kind {
        Kind::Event(kind)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Change {
    pub id: Id,
    pub kind: Kind,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

/// The records made since the last flush.
#[derive(Debug)]
pub(super) struct Log {
    enabled: bool,
    records: Vec<u8>,
    /// What those records added to the history.
    weight: usize,
    /// The counters must be stored even if nothing else is.
    pub counters_due: bool,
    /// Serials up to this are covered by the stored counters.
    pub reserved: u64,
    /// A cursor has been issued, so the history's id must be kept even while the space is empty.
    pub followed: bool,
}

impl Log {
    pub fn new(enabled: bool) -> Log {
        Log { enabled, records: Vec::new(), weight: 0, counters_due: false, reserved: 0, followed: false }
    }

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

    fn is_bare_clear(&self) -> bool {
        let mut records = crate::record::Records(&self.records);
        matches!(records.next(), Some(Ok(record)) if record.action == Action::Clear) && records.0.is_empty()
    }

    fn change(&mut self, change: &Change) {
        let Some(event) = change.kind.code() else { return };
        let only_status = |before: &Entry, after: &Entry| {
            ArcStr::ptr_eq(&before.data, &after.data)
                && before.written_at == after.written_at
                && before.labels() == after.labels()
        };
        match (&change.before, &change.after) {
            (_, None) => self.record(Action::Delete, change.id.0, |out| out.push(event)),
            (Some(before), Some(after)) if only_status(before, after) => {
                self.record(Action::Patch, change.id.0, |out| {
                    out.push(event);
                    put_status(out, after.status());
                })
            }
            (_, Some(after)) => self.record(Action::Put, change.id.0, |out| {
                out.push(event);
                put_entry(out, after);
            }),
        }
    }
}

impl Space {
    #[inline]
    pub(super) fn put(&mut self, kind: impl Into<Kind>, entry: Entry) {
        let before = self.store.put(&entry);
        self.config.follow(before.as_ref(), Some(&entry));
        self.draft.push(Change { id: entry.id, kind: kind.into(), before, after: Some(entry) });
    }

    /// Gives the entry as it was.
    #[inline]
    pub(super) fn remove(&mut self, kind: impl Into<Kind>, id: Id) -> Option<&Entry> {
        let before = Some(self.store.remove(id)?);
        self.config.follow(before.as_ref(), None);
        self.draft.push(Change { id, kind: kind.into(), before, after: None });
        self.draft.last()?.before.as_ref()
    }

    /// Undoes all but the first `keep` changes of the draft.
    pub(super) fn roll_back(&mut self, keep: usize) {
        for change in self.draft.drain(keep..).rev() {
            self.config.follow(change.after.as_ref(), change.before.as_ref());
            match change.before {
                Some(before) => self.store.put(&before),
                None => self.store.remove(change.id),
            };
        }
    }

    /// Refuses the draft from `start` on if it makes the space grow while it may not. One that removes
    /// as many entries as it adds is let through, so that a full space can be drained.
    #[inline]
    pub(super) fn admit(&self, start: usize) -> Result<(), Error> {
        let most = self.config.settings.max_entries.filter(|most| *most > 0);
        if self.shortage.is_none() && most.is_none() {
            return Ok(());
        }
        let (mut added, mut removed, mut grown) = (0, 0, false);
        for change in &self.draft[start..] {
            match (&change.before, &change.after) {
                (_, Some(entry)) | (Some(entry), _)
                    if is_system(&entry.type_name) || change.kind == EventKind::Expired.into() => {}
                (None, _) => added += 1,
                (_, None) => removed += 1,
                (Some(before), Some(after)) => {
                    grown |= change.kind == EventKind::Updated.into() && after.content_len() > before.content_len()
                }
            }
        }
        if let Some(shortage) = self.shortage.as_ref().filter(|_| added > removed || (grown && removed == 0)) {
            return Err(shortage.clone());
        }
        match most.filter(|most| added > removed && self.store.ordinary_len() > *most) {
            Some(most) => Err(Error::limit(
                Exceeded::Storage,
                format!("the space already holds its max_entries of {most}; remove some, or raise that setting"),
            )),
            None => Ok(()),
        }
    }

    #[inline]
    pub(super) fn commit(&mut self) {
        let mut draft = std::mem::take(&mut self.draft);
        for change in draft.drain(..) {
            if self.log.enabled {
                self.log.change(&change);
            }
            self.waiters.groups.notice(&change, &self.store);
            self.log.weight += self.chronicle(change.kind, change.before, change.after);
        }
        self.draft = draft;
    }

    /// Commits the draft that had this outcome, or rolls it back.
    pub(super) fn conclude<T>(&mut self, outcome: Result<T, Error>) -> Result<T, Error> {
        match outcome {
            Ok(_) => self.commit(),
            Err(_) => self.roll_back(0),
        }
        outcome
    }

    /// Adds an event to the history, and gives its weight.
    #[inline]
    pub(super) fn chronicle(&mut self, kind: Kind, before: Option<Entry>, after: Option<Entry>) -> usize {
        if let Some(claim) = before.as_ref().filter(|_| kind.is_ack()).and_then(|entry| entry.status().claim.as_ref()) {
            self.finished.add_ack(claim);
        }
        let kind = match kind {
            Kind::Event(kind) => kind,
            Kind::AckedAgain => EventKind::Released,
            Kind::Quiet | Kind::Transient => return 0,
        };
        let (entry, before) = match (after, before) {
            (Some(after), before) => (after, before.filter(|_| kind == EventKind::Updated).map(Box::new)),
            (None, Some(before)) => (before, None),
            (None, None) => return 0,
        };
        self.history.push(Event { kind, at: self.now.time, entry, before })
    }

    /// Hands over the records made since the last flush, if there are any. They must be stored whole, and in order.
    #[inline]
    pub fn flush<T>(&mut self, store: impl FnOnce(Chunk<'_>) -> T) -> Option<T> {
        if !self.log.enabled || (self.log.records.is_empty() && !self.log.counters_due) {
            return None;
        }
        if self.log.counters_due || !self.log.is_bare_clear() {
            self.record_counters();
        }
        let weight = std::mem::take(&mut self.log.weight).max(self.log.records.len()) as u64;
        let stored = store(Chunk { space: &self.name, now: self.now, weight, records: &self.log.records });
        self.log.records.clear();
        self.log.records.shrink_to(1 << 20);
        Some(stored)
    }

    /// Gives back buffers that a burst has grown.
    pub(super) fn shrink_buffers(&mut self) {
        self.draft.shrink_to_fit();
        self.log.records.shrink_to_fit();
    }
}
