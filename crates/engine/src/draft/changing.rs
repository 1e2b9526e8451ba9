//! Putting and removing entries.

use arcstr::ArcStr;
use tupled_model::entry::{Entry, Serial};
use tupled_model::event::EventKind;
use tupled_model::identity::Identity;
use tupled_model::time::{Span, Time};
use tupled_model::token::Id;

use super::state::Draft;
use crate::change::{Change, Kind};
use crate::config::{SCHEDULE, Schedule};

impl Draft {
    #[inline]
    pub(crate) fn put(&mut self, kind: impl Into<Kind>, mut entry: Entry) {
        let kind = kind.into();
        if !entry.is_plain() && kind.event().is_some() {
            self.carry_over(&mut entry);
        }
        let before = self.apply(entry.id, Some(&entry));
        self.changes.push(Change::new(entry.id, kind, before, Some(entry)));
    }

    /// What an entry must keep of its last version, whichever operation changes it.
    #[inline]
    fn carry_over(&self, entry: &mut Entry) {
        if entry.type_name() == SCHEDULE {
            Schedule::carry_position(self.store().get(entry.id), entry, self.now());
        }
        if let Some(gates) = self.store().gates().filter(|_| entry.fence().is_some())
            && self.store().get(entry.id).is_some_and(|old| old.fence() == entry.fence() && old.data() != entry.data())
        {
            let began_under = gates.held_under(entry.id).iter().map(|gate| [gate.limit, gate.value]);
            entry.run_mut().gates = Some(began_under.collect());
        }
    }

    /// As [`Draft::put`], firing no rules.
    pub(crate) fn put_unheard(&mut self, kind: impl Into<Kind>, entry: Entry) {
        self.put(kind, entry);
        self.changes.last_mut().expect("it was just made").is_heard = true;
    }

    /// The event and the entry of a change, the first time that they are asked for.
    pub(crate) fn take_unheard(&mut self, position: usize) -> Option<(EventKind, Entry)> {
        let change = self.changes.get_mut(position)?;
        let is_new = !std::mem::replace(&mut change.is_heard, true);
        Some((change.kind.event().filter(|_| is_new)?, change.after.as_ref().or(change.before.as_ref())?.clone()))
    }

    /// Ends an entry, leaving a record if one is wanted. Gives the entry as it was.
    #[inline]
    pub(crate) fn remove(&mut self, event: EventKind, id: Id) -> Option<&Entry> {
        self.remove_noting(event, id, None)
    }

    /// `note` is the result of an ack, or where the entry has moved to.
    #[inline]
    pub(crate) fn remove_noting(&mut self, event: EventKind, id: Id, note: Option<&ArcStr>) -> Option<&Entry> {
        // A commit, or a rule, may yet have a use for what is otherwise not kept.
        let is_wanted = self.isolation.is_some() || self.config.has_event_rules();
        if is_wanted || self.contents.has_jobs {
            let entry = self.store().get(id)?;
            if is_wanted || entry.job().leaves_record() || self.contents.is_needed(id) {
                self.put(event, record_of(entry.clone(), event, note, self.now().time));
                return self.changes.last()?.before.as_ref();
            }
        }
        self.discard(event.into(), id)
    }

    /// As [`Draft::remove`] for a take, leaving a record by which the taker can find the entry again.
    pub(crate) fn take_on_record(&mut self, id: Id, taker: Option<&Identity>, ttl: Span) -> Option<&Entry> {
        let now = self.now().time;
        let mut record = record_of(self.store().get(id)?.clone(), EventKind::Taken, None, now);
        record.status_mut().holder = taker.cloned();
        if record.job().record_ttl.is_none() && ttl != Span::ZERO {
            record.run_mut().kept_until = now.after(ttl);
        }
        self.put(EventKind::Taken, record);
        self.changes.last()?.before.as_ref()
    }

    /// Removes a record, unless an entry needs it. Then it is only hidden.
    pub(crate) fn remove_record(&mut self, id: Id) {
        match self.contents.any(id).filter(|_| self.contents.is_needed(id)).cloned() {
            Some(mut record) => {
                record.run_mut().kept_until = Time(0);
                self.put(Kind::Quiet, record);
            }
            None => _ = self.discard(Kind::Quiet, id),
        }
    }

    /// Removes whatever has the id, and leaves nothing.
    #[inline]
    pub(crate) fn discard(&mut self, kind: Kind, id: Id) -> Option<&Entry> {
        let before = Some(self.apply(id, None)?);
        self.changes.push(Change::new(id, kind, before, None));
        self.changes.last()?.before.as_ref()
    }

    /// Changes the store with no note of it, as replay does. Gives the entry as it was.
    #[inline]
    pub(crate) fn apply(&mut self, id: Id, entry: Option<&Entry>) -> Option<Entry> {
        let before = self.contents.set(id, entry);
        self.config.follow(before.as_ref(), entry, &mut self.contents.live);
        before
    }

    /// For an entry that is being handed out.
    pub(crate) fn charge_gates(&mut self, id: Id, takes_turn: bool) {
        let (now, takes_slot) = (self.now().time, self.isolation.as_ref().is_some_and(|it| it.is_locking));
        if !(takes_turn || takes_slot || self.store().gates().is_some_and(|gates| gates.limits.has_rates)) {
            return;
        }
        if let Some((entry, gates)) = self.store().get(id).cloned().zip(self.contents.live.gates_mut()) {
            gates.charge(&entry, now, takes_turn.then_some(self.counters.serial), takes_slot);
        }
    }

    pub(crate) fn freeze_gates(&mut self, is_frozen: bool) {
        self.contents.live.freeze_gates(is_frozen);
    }

    pub(crate) fn reopen_gates(&mut self) {
        let now = self.now().time;
        self.contents.live.gates_mut().into_iter().for_each(|gates| gates.reopen_due(now));
    }

    pub(crate) fn pop_spent_input(&mut self) -> Option<Id> {
        self.contents.pop_spent_input()
    }
}

fn record_of(mut entry: Entry, event: EventKind, note: Option<&ArcStr>, now: Time) -> Entry {
    let kept_until = entry.job().record_end(now);
    let status = entry.status_mut();
    (status.state, status.claim) = (event.record_state().expect("the event ends an entry"), None);
    (status.locked, status.attachment, status.ready_at) = (false, None, Time(0));
    (status.place, status.reader_position, status.lane_place) = (Serial::OWN, Serial::OWN, Serial::OWN);
    if event == EventKind::Acked {
        status.error = None;
    } else if event == EventKind::Taken {
        // An earlier holder would pass for the taker.
        status.holder = None;
    }
    let run = status.run_mut();
    (run.finished_at, run.kept_until, run.gates, run.failed_need) = (now, kept_until, None, None);
    *(if event == EventKind::Moved { &mut run.moved_to } else { &mut run.result }) = note.cloned();
    entry
}
