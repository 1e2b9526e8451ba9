//! What happens by itself as time passes.

use tupled_model::entry::State;
use tupled_model::event::EventKind;
use tupled_model::time::{Now, Span, Time};
use tupled_model::token::{Id, TxnToken};

use super::parts::Space;
use crate::halt::CallerId;
use crate::operations::claims::{lapse, make_ready};

/// Timers that one tick runs before other callers get a turn.
const TIMERS_A_SLICE: usize = 96;
pub(super) const TIDY_EVERY: Span = Span::seconds(120);

/// In the order that they run when due together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Expiry(Id),
    Alarm(Id),
    Transaction(TxnToken),
    Wait(CallerId),
}

impl Space {
    /// When [`Space::tick`] next has work. It is the present while a long job is under way.
    #[inline]
    pub fn next_deadline(&self) -> Option<Time> {
        if self.waiters.has_stalled() {
            return Some(self.now().time);
        }
        let timer = self.next_timer(true).map_or(Time::NEVER, |(time, _)| time);
        Some(timer.min(self.requests.next_deadline()).min(self.tidy_at)).filter(|time| *time != Time::NEVER)
    }

    /// Does one slice of what is due.
    pub fn tick(&mut self, now: Now) {
        self.set_time(now);
        self.run_timers();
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
            self.run_timers();
        }
        if self.tidy_at == Time::NEVER {
            self.tidy_at = self.now().time.after(TIDY_EVERY);
        }
    }

    /// Whether an entry that was due to be on offer by `time` may not be yet, so that *no match* could be untrue.
    #[inline]
    pub(super) fn is_behind(&self, time: Time) -> bool {
        let (alarm, transaction) = (self.draft.store().next_alarm(), self.transactions.next_deadline());
        alarm.is_some_and(|(due, _)| due <= time) || transaction.is_some_and(|(due, _)| due <= time)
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
        timers.into_iter().flatten().min()
    }

    fn run_timers(&mut self) {
        let began = self.work_done();
        // The second pass keeps leases and waits on time while a mass expiry is worked off.
        for with_expiries in [true, false] {
            for _ in 0..TIMERS_A_SLICE {
                let Some((_, timer)) = self.next_timer(with_expiries).filter(|(time, _)| *time <= self.now().time)
                else {
                    return;
                };
                self.run_timer(timer);
                self.commit();
                self.wake();
                if self.work_done().wrapping_sub(began) > 64 * crate::budget::SLICE {
                    break;
                }
            }
        }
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
