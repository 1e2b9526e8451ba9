//! The server's clock. It starts from the wall clock, then only counts the time that passes.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Instant, SystemTime};

use tupled_model::time::{Now, Time};

/// A smaller difference from the wall clock is drift, and following it would make timestamps jitter.
const SMALLEST_STEP: u64 = 1000;

/// How far a run that lost its last changes may have been past the last stored time.
const LOST_TIME: u64 = 60_000;

/// A wall clock that is further behind than this, 30 days, may never have been set.
const UNSET: i64 = -30 * 86_400_000;

pub(crate) struct Clock {
    started: Instant,
    start: u64,
    skew: AtomicI64,
}

pub(crate) fn wall() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

impl Clock {
    /// Goes on from `last`, counting the time that the wall clock says has passed since.
    pub fn resume(last: Now, wall: u64, lost_changes: bool) -> Clock {
        // A clock that was unset and has caught up has been set since. Counted as downtime, that would expire everything.
        let has_been_set = last.skew < UNSET && wall >= last.time.0;
        let start = match if has_been_set { wall } else { wall.saturating_sub_signed(last.skew) } {
            start if start >= last.time.0 => start,
            // Ids and fences come from the clock, so it must pass every moment that may have issued one.
            _ => last.time.0 + if lost_changes { LOST_TIME } else { 0 },
        };
        Clock { started: Instant::now(), start, skew: (wall.wrapping_sub(start) as i64).into() }
    }

    #[inline]
    pub fn now(&self) -> Now {
        Now { time: Time(self.start + self.started.elapsed().as_millis() as u64), skew: self.skew.load(Relaxed) }
    }

    /// Notices a step of the wall clock either way, so that timestamps and the next start can allow for it.
    pub fn compare(&self, wall: u64) {
        let now = self.now();
        let skew = wall.wrapping_sub(now.time.0) as i64;
        if skew.abs_diff(now.skew) > SMALLEST_STEP {
            self.skew.store(skew, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TODAY: u64 = 1_800_000_000_000;
    const YEAR: u64 = 365 * 86_400_000;
    const HOUR: u64 = 3_600_000;

    fn shown(now: Now) -> u64 {
        now.time.0.saturating_add_signed(now.skew)
    }

    #[test]
    fn timestamps_return_to_a_wall_clock_that_was_once_ahead() {
        let running = Clock::resume(Now::default(), TODAY + 24 * HOUR, false);
        running.compare(TODAY);
        for clock in [running, Clock::resume(Now::at(TODAY + 24 * HOUR), TODAY, false)] {
            let last = clock.now();
            assert!((TODAY..TODAY + HOUR).contains(&shown(last)));
            let downtime = Clock::resume(last, TODAY + 2 * HOUR, false).now().time.since(last.time);
            assert!((HOUR..3 * HOUR).contains(&downtime.0), "{downtime}");
        }
    }

    #[test]
    fn the_years_since_a_boot_in_1970_are_not_downtime() {
        let last = Clock::resume(Now::at(TODAY), 0, false).now();
        assert!(Clock::resume(last, TODAY + HOUR, false).now().time < Time(TODAY + 2 * HOUR));
    }

    #[test]
    fn stepping_the_wall_clock_changes_no_duration() {
        let clock = Clock::resume(Now::default(), TODAY, false);
        for wall in [TODAY + YEAR, TODAY - YEAR] {
            clock.compare(wall);
            assert!((TODAY..TODAY + HOUR).contains(&clock.now().time.0));
        }
    }

    #[test]
    fn timestamps_follow_a_forward_step_and_a_restart_counts_only_the_downtime() {
        let clock = Clock::resume(Now::default(), TODAY, false);
        clock.compare(TODAY + YEAR);
        let last = clock.now();
        assert!(shown(last) >= TODAY + YEAR);
        let downtime = Clock::resume(last, TODAY + YEAR + 2 * HOUR, false).now().time.since(last.time);
        assert!((HOUR..3 * HOUR).contains(&downtime.0), "{downtime}");
    }

    #[test]
    fn booting_in_1970_does_not_turn_time_back() {
        assert!(Clock::resume(Now::at(TODAY), 0, false).now().time >= Time(TODAY));
        assert!(Clock::resume(Now::at(TODAY), 0, true).now().time >= Time(TODAY + LOST_TIME));
    }
}
