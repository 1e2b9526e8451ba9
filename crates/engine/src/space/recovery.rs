//! A space's life on disk: rebuilding it from records, taking a snapshot, and starting a new history.

use tupled_model::codec::{Decoder, put_entry};
use tupled_model::entry::Entry;
use tupled_model::error::refuse;
use tupled_model::event::EventKind;
use tupled_model::log_record::{Action, Chunk, Damaged, LogRecord, LogRecords};
use tupled_model::operation::Op;
use tupled_model::response::Response;
use tupled_model::time::{Now, Span, Time};
use tupled_model::token::{Id, TxnToken};

use super::parts::{Chore, Space, chronicle};
use super::timers::TIDY_EVERY;
use crate::change::{Change, Kind};
use crate::draft::Counters;
use crate::log::{COMMITS, GONE, METADATA, NOTES, REQUESTS, SUBJECT, notes_of, put_counters, set_notes};
use crate::operations::claims::give_back;
use crate::operations::schedules;
use crate::tap::{Tap, Tapped};
use crate::transactions::Transactions;

/// What each holder gets after a restart to renew its claim.
const GRACE: Span = Span::seconds(5);

/// A space at one instant, without its remembered requests. Taking it is quick, and its records are made after the lock is gone.
pub struct Snapshot {
    counters: Vec<u8>,
    entries: Vec<Entry>,
    metadata: Vec<(u64, Box<[u8]>)>,
}

impl Snapshot {
    /// As a checkpoint holds them.
    pub fn records<E>(&self, mut visit: impl FnMut(LogRecord<'_>) -> Result<(), E>) -> Result<(), E> {
        let mut put = |key, value: &[u8]| visit(LogRecord { action: Action::Put, key, value });
        put(0, &self.counters)?;
        let mut value = Vec::new();
        for entry in &self.entries {
            value.clear();
            value.push(0);
            put_entry(&mut value, entry);
            put(entry.id.0, &value)?;
            for (subject, note) in notes_of(Some(entry)) {
                note.map_or(Ok(()), |note| put(subject | entry.id.0, note.as_bytes()))?;
            }
        }
        self.metadata.iter().try_for_each(|(number, value)| put(METADATA | number, value))
    }
}

impl Space {
    /// Has the next flush make a chunk even if nothing has changed, since a chunk also stores the clock.
    pub fn store_clock(&mut self, now: Now) {
        self.catch_up(now);
        self.log.counters_due = true;
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut counters = Vec::new();
        put_counters(&mut counters, self.draft.counters, self.history.kept().end, self.log.followed);
        Snapshot {
            counters,
            entries: self.draft.contents().all().cloned().collect(),
            metadata: self.metadata.clone().into_iter().collect(),
        }
    }

    /// Applies a record of a checkpoint. After the last record and chunk, call [`Space::resume`].
    pub fn restore(&mut self, record: LogRecord<'_>) -> Result<(), Damaged> {
        self.apply(record, false)
    }

    /// Applies a chunk that this space, or its twin on another node, once flushed.
    pub fn replay(&mut self, chunk: Chunk<'_>) -> Result<(), Damaged> {
        self.draft.set_time(chunk.now);
        LogRecords(chunk.records).try_for_each(|record| self.apply(record?, true))?;
        self.history.trim(self.draft.limits.history);
        // A cluster's follower only ever replays, and must not grow for that.
        if self.tidy_at <= chunk.now.time || self.tidy_at == Time::NEVER {
            self.finished.age();
            self.draft.tidy();
            self.tidy_at = chunk.now.time.after(TIDY_EVERY);
        }
        Ok(())
    }

    fn apply(&mut self, LogRecord { action, key, value }: LogRecord<'_>, with_events: bool) -> Result<(), Damaged> {
        let from = &mut Decoder(value);
        match (action, key & SUBJECT) {
            (Action::Clear, _) => *self = self.emptied(),
            (Action::Put, _) if key == 0 => self.apply_counters(from)?,
            (Action::Patch, _) if key == 0 => self.advance_counters(from.number()?, from.number()?)?,
            (_, 0) => self.apply_to_entry(action, Id(key), from, with_events)?,
            (Action::Put, REQUESTS) => self.requests.replay_put(key, from, &self.draft, &mut self.log)?,
            (Action::Delete, REQUESTS) => self.requests.replay_delete(from, &mut self.log)?,
            (Action::Delete, COMMITS) => {
                self.finished.add_commit(TxnToken { epoch: from.number()?, number: from.number()? })
            }
            (Action::Put, METADATA) => _ = self.apply_metadata(key & !SUBJECT, Some(value)),
            (Action::Delete, METADATA) => _ = self.apply_metadata(key & !SUBJECT, None),
            (Action::Put | Action::Delete, subject) if let Some(which) = NOTES.iter().position(|it| *it == subject) => {
                let note = str::from_utf8(value).map_err(|_| Damaged("a note is not UTF-8"))?;
                self.apply_note(Id(key & !SUBJECT), which, (action == Action::Put).then(|| note.into()));
            }
            _ => return Err(Damaged("a record is of a kind that only a newer version knows")),
        }
        Ok(())
    }

    fn apply_note(&mut self, id: Id, which: usize, note: Option<arcstr::ArcStr>) {
        if let Some(mut entry) = self.draft.contents().any(id).cloned() {
            let mut notes = notes_of(Some(&entry)).map(|(_, note)| note.cloned());
            notes[which] = note;
            set_notes(&mut entry, notes);
            self.draft.apply(id, Some(&entry));
        } else if note.is_some() {
            self.log.early_notes.entry(id).or_default()[which] = note;
        }
    }

    fn apply_counters(&mut self, from: &mut Decoder<'_>) -> Result<(), Damaged> {
        let (history, next_event, serial, fence) = (from.number()?, from.number()?, from.number()?, from.number()?);
        if serial & SUBJECT != 0 {
            return Err(Damaged("a counter is out of range"));
        }
        if self.log.reserved != 0 && history != self.history.id() {
            self.history.shed(0);
        }
        self.history.renumber(history, next_event);
        self.draft.counters = Counters { history, serial, fence };
        (self.log.reserved, self.log.followed) = (serial, from.number()? & 1 == 1);
        self.advance_counters(next_event, fence)
    }

    fn advance_counters(&mut self, next_event: u64, fence: u64) -> Result<(), Damaged> {
        if (next_event | fence) & SUBJECT != 0 {
            return Err(Damaged("a counter is out of range"));
        }
        self.history.renumber(self.history.id(), next_event);
        self.draft.counters.fence = fence;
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
        let code = *from.0.split_off_first().ok_or(Damaged("a change is empty"))?;
        let kind = Kind::from_code(code & !GONE).ok_or(Damaged("a change is of an unknown kind"))?;
        let (is_gone, held_only_text) = (code & GONE != 0, action != Action::Patch && self.log.replay_overwrite(id.0));
        let old = self.draft.contents().any(id);
        let mut after = match action {
            Action::Put if is_gone => return self.log.replay_copy(id.0, from),
            Action::Put => Some(from.entry(id)?),
            Action::Patch if !is_gone => {
                let mut entry = old.ok_or(MISSING)?.clone();
                *entry.status_mut() = from.status(entry.written_at)?;
                Some(entry)
            }
            _ if held_only_text => return Ok(()),
            _ => old.map(|_| None).ok_or(MISSING)?,
        };
        if old.zip(after.as_ref()).is_some_and(|(old, new)| old.type_name() != new.type_name()) {
            return Err(Damaged("an entry changes its type"));
        }
        if let Some(after) = &mut after {
            let notes = self.log.early_notes.remove(&id);
            set_notes(after, notes.unwrap_or_else(|| notes_of(old).map(|(_, note)| note.cloned())));
        }
        self.log.highest_id = self.log.highest_id.max(id.0);
        let before = self.draft.apply(id, after.as_ref());
        if let Some(gone) = before.as_ref().filter(|_| is_gone) {
            self.log.replay_gone(gone.clone());
        }
        if with_events {
            chronicle(
                Change::new(id, kind, before, after),
                self.draft.now().time,
                &mut self.history,
                &mut self.finished,
            );
        }
        Ok(())
    }

    /// Starts serving after recovery or a failover. With `new_history`, acknowledged changes may have
    /// been lost, so old claims and cursors are refused.
    pub fn resume(&mut self, now: Now, seed: u64, new_history: bool) {
        self.log.end_replay();
        self.set_time(now);
        let (now, draft) = (self.draft.now().time, &mut self.draft);
        // Only damage leaves the counter behind an id, and a new entry would then overwrite an old one.
        draft.counters.serial = draft.counters.serial.max(self.log.highest_id);
        draft.random.seed(seed);
        self.transactions = Transactions::new(&mut draft.random);
        self.requests.restart_windows(now);
        (self.history.totals, self.timings) = Default::default();
        self.tidy_at = now.after(TIDY_EVERY);
        let grace = now.after(GRACE);
        draft.grace_until = grace;

        for mut entry in
            draft.store().claimed_until(if new_history { Time::NEVER } else { grace }).cloned().collect::<Vec<_>>()
        {
            if new_history {
                give_back(draft, entry, Span::ZERO, EventKind::Released);
            } else if let Some(claim) = &mut entry.status_mut().claim {
                claim.until = grace;
                draft.put(Kind::Transient, entry);
            }
        }
        self.commit();
        if new_history {
            self.begin_history();
            self.log.counters_due = true;
        }
        self.wake();
    }

    /// After a restore, so that they do not make up for the time since the backup.
    pub fn start_schedules_afresh(&mut self) {
        schedules::start_from_now(&mut self.draft);
        self.commit();
    }

    fn emptied(&mut self) -> Space {
        let old = &mut self.draft;
        let (seed, shares) = (old.random.u64(..), old.config().shares.clone());
        let mut fresh = Space::new(&old.name, old.limits, old.now(), seed, self.log.is_enabled(), shares);
        let counters = &mut fresh.draft.counters;
        (counters.serial, counters.fence) =
            (counters.serial.max(old.counters.serial), counters.fence.max(old.counters.fence));
        fresh
    }

    pub(super) fn drop_everything(&mut self) -> Response {
        for arrival in self.waiters.iter().map(|waiter| waiter.arrival).collect::<Vec<_>>() {
            let Some(waiter) = self.waiters.take(arrival) else { continue };
            let error = match waiter.job.request.op {
                Op::Follow => refuse!(TooOld, "the space {} was dropped; follow again from the start", self.name()),
                _ => refuse!(NotFound, "the space {} was dropped during the wait", self.name()),
            };
            self.refuse_waiter(&waiter, error);
        }
        let emptied = self.emptied();
        let mut old = std::mem::replace(self, emptied);
        std::mem::swap(&mut self.replies, &mut old.replies);
        std::mem::swap(&mut self.requests, &mut old.requests);
        std::mem::swap(&mut self.chores, &mut old.chores);
        (self.draft.shortage, self.tidy_at) = (old.draft.shortage.take(), old.tidy_at);
        self.tap = old.tap.take().map(|tap| Tap { changes: vec![Tapped::Dropped], ..tap });
        self.log.clear();
        self.requests.store_afresh(&mut self.draft, &mut self.log);
        if old.weight() > 1 << 20 {
            self.chores.push(Chore::Free(Box::new(old)));
        }
        Response::Ok
    }
}
