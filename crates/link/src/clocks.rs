//! Carries an entry's times from one server's clock to another's, which may say anything.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tupled_model::entry::Entry;
use tupled_model::time::{Now, Time};

/// Clocks this close agree. What is left of the difference is mostly the message's time on the way.
const AGREEMENT: Duration = Duration::from_secs(5);
/// But a difference may take no more than one part in this many of an entry's remaining life.
const PARTS: u64 = 10;

/// What a wall clock said, in milliseconds of Unix time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Reading(pub u64);

impl Reading {
    pub fn of(now: Now) -> Reading {
        Reading(now.time.0.saturating_add_signed(now.skew))
    }
}

/// The sender's clock as it sent a message, and the receiver's as it came.
#[derive(Clone, Copy)]
pub struct Clocks {
    pub theirs: Reading,
    pub ours: Reading,
}

impl Clocks {
    /// Moves an entry's wall-clock times so that it has as long to wait and to live as it had when sent.
    pub fn align(self, entry: &mut Entry) {
        let life = entry.expires_at().0.saturating_sub(self.theirs.0);
        if self.ours.0.abs_diff(self.theirs.0) > (life / PARTS).min(AGREEMENT.as_millis() as u64) {
            shift_times(entry, self.ours.0.wrapping_sub(self.theirs.0) as i64);
        }
    }
}

/// An earlier time by the sender's clock, and what that clock said as it was sent.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Since {
    pub then: Reading,
    pub sent: Reading,
}

impl Since {
    /// By our clock. A difference that could be the time on the way is taken for that, which errs towards too early.
    pub fn time(self, now: Now) -> Time {
        let ahead = Reading::of(now).0.wrapping_sub(self.sent.0) as i64;
        let shift = if (0..=AGREEMENT.as_millis() as i64).contains(&ahead) { 0 } else { ahead };
        Time(self.then.0.saturating_add_signed(shift.saturating_sub(now.skew)))
    }
}

/// Moves every instant in an entry by so many milliseconds.
pub fn shift_times(entry: &mut Entry, by: i64) {
    if by == 0 {
        return;
    }
    let shifted = |time: Time| match time {
        Time(0) | Time::NEVER => time,
        Time(time) => Time(time.saturating_add_signed(by).max(1)),
    };
    let expires_at = shifted(entry.expires_at());
    entry.written_at = shifted(entry.written_at);
    if !entry.is_plain() {
        entry.expire_at(expires_at);
        let status = entry.status_mut();
        if status.run.is_some() {
            status.run_mut().started_at = shifted(status.run().started_at);
        }
        let lease = status.claim.as_mut().map(|claim| &mut claim.until);
        for time in [&mut status.ready_at, &mut status.ready_since].into_iter().chain(lease) {
            *time = shifted(*time);
        }
    }
}

#[cfg(test)]
mod tests {
    use tupled_model::token::Id;

    use super::*;

    const NOON: u64 = 1_767_614_400_000;
    const HOUR: u64 = 3_600_000;

    /// When an entry with so long to live expires by a clock that is so far ahead.
    fn expiry(life: u64, ahead: i64) -> u64 {
        let mut entry = Entry::plain(Id(1), "job", "{}", Time(NOON));
        entry.expire_at(Time(NOON + life));
        Clocks { theirs: Reading(NOON), ours: Reading(NOON.saturating_add_signed(ahead)) }.align(&mut entry);
        assert_eq!(entry.status().ready_at, Time(0));
        entry.expires_at().0
    }

    #[test]
    fn an_earlier_time_is_not_made_later_by_the_way_or_by_a_wrong_clock() {
        let since = Since { then: Reading(NOON - 100), sent: Reading(NOON) };
        let times = [NOON + 900, NOON + HOUR, NOON - 900].map(|ours| since.time(Now::at(ours)).0);
        assert_eq!(times, [NOON - 100, NOON + HOUR - 100, NOON - 1000]);
    }

    #[test]
    fn a_deadline_is_kept_to_the_millisecond_between_clocks_that_agree() {
        assert_eq!([expiry(HOUR, 900), expiry(HOUR, -900)], [NOON + HOUR; 2]);
    }

    #[test]
    fn no_difference_of_clocks_ends_or_stretches_a_life() {
        assert_eq!(expiry(12 * HOUR, 24 * HOUR as i64), NOON + 36 * HOUR);
        assert_eq!(expiry(HOUR, -(NOON as i64)), HOUR);
        assert_eq!(expiry(500, 900), NOON + 1400);
        assert_eq!(expiry(0, -900), NOON - 900, "one that ran out before it was sent stays expired");
    }
}
