//! Carries an entry's times from one server's clock to another's, which may say anything.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tupled_model::entry::Entry;
use tupled_model::json::Json;
use tupled_model::time::{Now, Time};

/// Clocks this close agree. What is left of the difference is mostly the message's time on the way.
const AGREEMENT: Duration = Duration::from_secs(5);
/// But a difference may take no more than one part in this many of an entry's remaining life.
const PARTS: u64 = 10;

const SHOWN_TIMES: [&str; 3] = [r#""written_at""#, r#""ready_at""#, r#""expires_at""#];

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
        if self.differ_for(entry.status().expires_at) {
            entry.written_at = self.shifted(entry.written_at);
            let status = entry.status_mut();
            (status.ready_at, status.expires_at) = (self.shifted(status.ready_at), self.shifted(status.expires_at));
        }
    }

    /// The same for an entry as a reply shows it. `None` if it can stay as it is.
    pub fn align_shown(self, entry: Json<'_>) -> Option<String> {
        let wall = Now::default();
        let time = |value: Json<'_>| wall.parse_timestamp(&value.string()?).ok();
        if !self.differ_for(entry.field("expires_at").and_then(time).unwrap_or(Time::NEVER)) {
            return None;
        }
        let members = entry.members().map(|(name, value)| {
            let mut stamp = Vec::new();
            match SHOWN_TIMES.contains(&name.text()).then(|| time(value)).flatten() {
                Some(time) => wall.write_timestamp(self.shifted(time), &mut stamp),
                None => stamp.extend_from_slice(value.text().as_bytes()),
            }
            format!("{}:{}", name.text(), String::from_utf8_lossy(&stamp))
        });
        Some(format!("{{{}}}", members.collect::<Vec<_>>().join(",")))
    }

    fn differ_for(self, expires_at: Time) -> bool {
        let life = expires_at.0.saturating_sub(self.theirs.0);
        self.ours.0.abs_diff(self.theirs.0) > (life / PARTS).min(AGREEMENT.as_millis() as u64)
    }

    fn shifted(self, time: Time) -> Time {
        if time == Time(0) || time == Time::NEVER {
            return time;
        }
        Time(time.0.saturating_add(self.ours.0).saturating_sub(self.theirs.0).max(1))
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
        let mut entry = Entry::plain(Id(1), "job".into(), "{}".into(), Time(NOON));
        entry.status_mut().expires_at = Time(NOON + life);
        Clocks { theirs: Reading(NOON), ours: Reading(NOON.saturating_add_signed(ahead)) }.align(&mut entry);
        assert_eq!(entry.status().ready_at, Time(0));
        entry.status().expires_at.0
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
