//! What happens by itself as time passes.

use super::Space;
use crate::entry::State;
use crate::history::EventKind;
use crate::time::{Now, Span, Time};
use crate::token::Id;

/// Timers that one tick runs before other callers get a turn.
const TIMERS_A_SLICE: usize = 96;
pub(super) const TIDY_EVERY: Span = Span::seconds(120);

/// In the order that they run when due together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Expiry(Id),
    Alarm(Id),
    Transaction(crate::token::TxnToken),
    Wait(super::CallerId),
}

impl Space {
    /// When [`Space::tick`] next has work. It is the present while a long job is under way.
    #[inline]
    pub fn next_deadline(&self) -> Option<Time> {
        if self.waiters.has_stalled() {
            return Some(self.now.time);
        }
        let timer = self.next_timer(true).map_or(Time::NEVER, |(time, _)| time);
        Some(timer.min(self.repeats.next_deadline()).min(self.tidy_at)).filter(|time| *time != Time::NEVER)
    }

    /// Does one slice of what is due.
    pub fn tick(&mut self, now: Now) {
        self.set_time(now);
        self.run_timers();
        self.forget_old_requests(TIMERS_A_SLICE);
        self.resume_stalled();
        self.wake();
        if self.tidy_at <= self.now.time {
            self.tidy();
        }
    }

    /// Brings the space up to the present before a request, so that results never depend on when ticks come.
    #[inline]
    pub(super) fn catch_up(&mut self, now: Now) {
        if now != self.now {
            self.set_time(now);
            self.run_timers();
        }
        if self.tidy_at == Time::NEVER {
            self.tidy_at = self.now.time.after(TIDY_EVERY);
        }
    }

    pub(super) fn set_time(&mut self, now: Now) {
        self.now = Now { time: now.time.max(self.now.time), ..now };
        self.store.set_time(self.now.time);
    }

    #[inline]
    fn next_timer(&self, with_expiries: bool) -> Option<(Time, Timer)> {
        let timers = [
            self.store.next_expiry().filter(|_| with_expiries).map(|(time, id)| (time, Timer::Expiry(id))),
            self.store.next_alarm().map(|(time, id)| (time, Timer::Alarm(id))),
            self.transactions.next_deadline().map(|(time, txn)| (time, Timer::Transaction(txn))),
            self.waiters.next_deadline().map(|(time, arrival)| (time, Timer::Wait(arrival))),
        ];
        timers.into_iter().flatten().min()
    }

    fn run_timers(&mut self) {
        // The second pass keeps leases and waits on time while a mass expiry is worked off.
        for with_expiries in [true, false] {
            for _ in 0..TIMERS_A_SLICE {
                let Some((_, timer)) = self.next_timer(with_expiries).filter(|(time, _)| *time <= self.now.time) else {
                    return;
                };
                self.run_timer(timer);
                self.commit();
                self.wake();
            }
        }
    }

    fn run_timer(&mut self, timer: Timer) {
        match timer {
            Timer::Expiry(id) => _ = self.remove(EventKind::Expired, id),
            Timer::Alarm(id) => match self.store.get(id).cloned() {
                Some(entry) if entry.is_expired(self.now.time) => _ = self.remove(EventKind::Expired, id),
                Some(entry) if entry.state() == State::Claimed => self.lapse(entry),
                Some(mut entry) => {
                    self.make_ready(entry.status_mut());
                    self.put(EventKind::Ready, entry);
                }
                None => {}
            },
            Timer::Transaction(txn) => self.end_transaction(txn),
            Timer::Wait(arrival) => self.waiters.take(arrival).into_iter().for_each(|waiter| self.time_out(waiter)),
        }
    }

    /// Gives back the memory of whatever has gone unused.
    fn tidy(&mut self) {
        let more_later = self.store.tidy() | self.finished.age();
        self.reader_hints = Default::default();
        self.history.shed(self.limits.history);
        self.shrink_buffers();
        if self.holds_nothing() && self.log.is_stored() {
            self.log.clear();
        }
        self.tidy_at =
            if more_later || !self.repeats.is_empty() { self.now.time.after(TIDY_EVERY) } else { Time::NEVER };
    }

    /// Lets go of what draining a space would not free: large views, and most of the history.
    pub fn shed(&mut self) {
        self.store.shed();
        self.history.shed(self.limits.history / 16);
    }
}
