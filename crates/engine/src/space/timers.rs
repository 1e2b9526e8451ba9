//! What happens by itself as time passes.

use tupled_model::entry::State;
use tupled_model::event::EventKind;
use tupled_model::time::{Now, Span, Time};
use tupled_model::token::{Id, TxnToken};

use super::parts::Space;
use crate::halt::CallerId;
use crate::operations::claims::lapse;
use crate::operations::readiness::make_ready;
use crate::operations::schedules;

/// Timers that one tick runs before other callers get a turn.
const TIMERS_A_SLICE: usize = 96;
const FEW_EXPIRIES: usize = 16;
const MOST_EXPIRIES: u64 = 4096;
pub(super) const TIDY_EVERY: Span = Span::seconds(120);

/// In the order that they run when due together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    /// A rate lets entries through again.
    Gate,
    Expiry(Id),
    RecordEnd(Id),
    Alarm(Id),
    Transaction(TxnToken),
    Tick(Id),

    Wait(CallerId),
}

impl Space {
    /// When [`Space::tick`] next has work. It is the present while a long job is under way.
    #[inline]
    pub fn next_deadline(&self) -> Option<Time> {
        if self.waiters.has_stalled() || self.is_settling() {
            return Some(self.now().time);
        }
        let timer = self.next_timer(true).map_or(Time::NEVER, |(time, _)| time);
        Some(timer.min(self.requests.next_deadline()).min(self.tidy_at)).filter(|time| *time != Time::NEVER)
    }

    /// Does one slice of what is due.
    pub fn tick(&mut self, now: Now) {
        self.set_time(now);
        self.run_timers(TIMERS_A_SLICE);
        self.requests.forget_old(self.draft.now().time, TIMERS_A_SLICE, &mut self.log);
        self.resume_stalled();
        self.wake();
        if self.tidy_at <= self.now().time {
            self.tidy();
        }
    }

    /// Brings the space up to the present, as each request does, so that results never depend on when ticks come.
    #[inline]
    pub fn catch_up(&mut self, now: Now) {
        if now != self.now() {
            self.set_time(now);
            // Callers pay for expiry in step with what they change. It then keeps up with any rate of writes, and a mass
            // expiry adds little to a lone caller's commit.
            let changes = self.history.kept().end.saturating_sub(self.timers_ran_at);
            self.run_timers(FEW_EXPIRIES + changes.min(MOST_EXPIRIES) as usize);
        }
        if self.tidy_at == Time::NEVER {
            self.tidy_at = self.now().time.after(TIDY_EVERY);
        }
    }

    /// Whether an entry that was due to be on offer by `time` may not be yet, so that *no match* could be untrue.
    #[inline]
    pub(super) fn is_behind(&self, time: Time) -> bool {
        let (alarm, transaction) = (self.draft.store().next_alarm(), self.transactions.next_deadline());
        alarm.is_some_and(|(due, _)| due <= time)
            || transaction.is_some_and(|(due, _)| due <= time)
            || self.has_unsettled()
    }

    /// Whether some entries have yet to follow their needs, or some inputs to be let go.
    #[inline]
    pub(super) fn is_settling(&self) -> bool {
        self.draft.contents().has_jobs && (self.has_unsettled() || self.draft.contents().has_spent_inputs())
    }

    #[inline]
    fn has_unsettled(&self) -> bool {
        self.draft.store().flows().is_some_and(|flows| flows.next_unsettled().is_some())
    }

    pub(super) fn set_time(&mut self, now: Now) {
        self.draft.set_time(Now { time: now.time.max(self.now().time), ..now });
    }

    #[inline]
    fn next_timer(&self, with_expiries: bool) -> Option<(Time, Timer)> {
        let store = self.draft.store();
        let timers = [
            store.next_expiry().filter(|_| with_expiries).map(|(time, id)| (time, Timer::Expiry(id))),
            store.next_alarm().map(|(time, id)| (time, Timer::Alarm(id))),
            self.transactions.next_deadline().map(|(time, txn)| (time, Timer::Transaction(txn))),
            self.waiters.next_deadline().map(|(time, arrival)| (time, Timer::Wait(arrival))),
        ];
        let (first, records, tick) =
            (timers.into_iter().flatten().min(), self.draft.contents().records(), self.draft.config().next_tick());
        if store.gates.is_none() && records.is_none() && tick.is_none() {
            return first;
        }
        let record = records.and_then(|records| records.next_expiry()).filter(|_| with_expiries);
        let of_jobs = [
            record.map(|(time, id)| (time, Timer::RecordEnd(id))),
            tick.map(|(wall, id)| (Time(wall.saturating_sub_signed(self.now().skew)), Timer::Tick(id))),
            store.gates.as_ref().and_then(|gates| gates.next_reopening()).map(|time| (time, Timer::Gate)),
        ];
        of_jobs.into_iter().flatten().chain(first).min()
    }

    fn run_timers(&mut self, expiries: usize) {
        let began = self.work_done();
        // The second pass keeps leases and waits on time while a mass expiry is worked off.
        'passes: for (with_expiries, most) in [(true, expiries), (false, TIMERS_A_SLICE)] {
            for _ in 0..most {
                let Some((_, timer)) = self.next_timer(with_expiries).filter(|(time, _)| *time <= self.now().time)
                else {
                    break 'passes;
                };
                self.run_timer(timer);
                self.commit();
                self.wake();
                if self.work_done().wrapping_sub(began) > 64 * crate::budget::SLICE {
                    break;
                }
            }
        }
        self.timers_ran_at = self.history.kept().end;
    }

    fn run_timer(&mut self, timer: Timer) {
        let draft = &mut self.draft;
        match timer {
            Timer::Expiry(id) => _ = draft.remove(EventKind::Expired, id),
            Timer::Alarm(id) => match draft.get(id).cloned() {
                None => _ = draft.remove(EventKind::Expired, id),
                Some(entry) if entry.state() == State::Claimed => lapse(draft, entry),
                Some(mut entry) => {
                    make_ready(draft, entry.status_mut());
                    draft.put(EventKind::Ready, entry);
                }
            },
            Timer::RecordEnd(id) => draft.remove_record(id),
            Timer::Tick(id) => schedules::tick(draft, id),
            Timer::Gate => draft.reopen_gates(),
            Timer::Transaction(txn) => self.transactions.end(txn, draft),
            Timer::Wait(arrival) => self.end_wait_of(arrival),
        }
    }

    /// Gives back the memory of whatever has gone unused.
    fn tidy(&mut self) {
        let more_later = self.draft.tidy() | self.finished.age() | !self.requests.is_empty();
        self.reader_hints = Default::default();
        self.history.shed(self.draft.limits.history);
        self.log.shrink();
        if self.holds_nothing() && self.log.is_stored() {
            self.log.clear();
        }
        self.tidy_at = if more_later { self.now().time.after(TIDY_EVERY) } else { Time::NEVER };
    }

    /// Lets go of large views and buffers, which draining a space would not free.
    pub fn shed_views(&mut self) {
        self.draft.shed();
        self.log.shrink();
    }

    /// When the oldest record that may go early finished.
    pub fn oldest_record(&self) -> Option<Time> {
        self.draft.contents().oldest_evictable().map(|record| record.run().finished_at)
    }

    /// Removes one slice of the oldest records, or fewer if they weigh so many bytes. Gives what they weighed.
    pub fn shed_records(&mut self, bytes: usize) -> usize {
        let mut shed = 0;
        for _ in 0..16 * crate::budget::SLICE {
            let Some(record) = self.draft.contents().oldest_evictable().filter(|_| shed < bytes) else { break };
            shed += record.weight();
            self.draft.remove_record(record.id);
            self.records_shed += 1;
        }
        self.commit();
        self.wake();
        shed
    }

    /// Makes a space that holds nothing blank, at the price of its old cursors.
    pub fn forget_if_emptied(&mut self) {
        if self.is_emptied() && !self.is_blank() {
            self.drop_everything();
        }
    }

    pub fn shed_history(&mut self, most_bytes: usize) {
        self.history.shed(most_bytes);
    }
}
