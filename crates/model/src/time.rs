//! Instants and durations, in milliseconds.

use std::fmt;

use crate::error::{Error, invalid};

/// An instant on the server's clock, which never steps: milliseconds, starting from Unix time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

impl Time {
    pub const NEVER: Time = Time(u64::MAX);

    #[must_use]
    pub fn after(self, span: Span) -> Time {
        Time(self.0.saturating_add(span.0))
    }

    /// The span that [`Time::after`] turns into `later`.
    pub fn until(self, later: Time) -> Span {
        if later == Time::NEVER { Span::FOREVER } else { later.since(self) }
    }

    pub fn since(self, earlier: Time) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

/// The present, as the engine is told it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    pub time: Time,
    /// How many milliseconds the wall clock is ahead of `time`, or behind it. Only what is shown adds it.
    pub skew: i64,
}

impl Now {
    pub fn at(milliseconds: u64) -> Now {
        Now { time: Time(milliseconds), skew: 0 }
    }

    /// What the wall clock shows, in milliseconds since 1970.
    pub fn wall(self) -> u64 {
        self.time.0.saturating_add_signed(self.skew)
    }

    pub fn timestamp(self, time: Time) -> String {
        let mut text = Vec::new();
        self.write_timestamp(time, &mut text);
        String::from_utf8_lossy(&text[1..text.len() - 1]).into()
    }

    /// Appends an instant as a JSON string in RFC 3339 form. [`Time::NEVER`] is the end of year 9999.
    pub fn write_timestamp(self, time: Time, out: &mut Vec<u8>) {
        const LAST: u64 = 253_402_300_799_999;
        const DAY: u64 = 86_400_000;
        let shown = time.0.saturating_add_signed(self.skew).min(LAST);
        let (year, month, day) = civil_date((shown / DAY) as u32);
        let (seconds, millis) = ((shown % DAY) as u32 / 1000, (shown % 1000) as u32);
        // Every reply holds a timestamp, and a general formatter would cost as much as the operation.
        let mut text = *b"\"0000-00-00T00:00:00.000Z\"";
        let mut put = |at: usize, pair: u32| text[at..at + 2].copy_from_slice(&PAIRS[pair as usize]);
        put(1, year / 100);
        put(3, year % 100);
        put(6, month);
        put(9, day);
        put(12, seconds / 3600);
        put(15, seconds / 60 % 60);
        put(18, seconds % 60);
        put(21, millis / 10);
        text[23] += (millis % 10) as u8;
        out.extend_from_slice(&text);
    }

    /// The reverse of [`Now::write_timestamp`], given the text without its quotes.
    pub fn parse_timestamp(self, text: &str) -> Result<Time, Error> {
        if text.starts_with("9999-12-31") {
            return Ok(Time::NEVER);
        }
        let stamp: jiff::Timestamp = text
            .parse()
            .map_err(|_| invalid!("{text:.64} is not a timestamp with an offset; write one like 2026-01-05T10:00:00Z or 2026-01-05T11:00:00+01:00"))?;
        Ok(Time(u64::try_from(stamp.as_millisecond()).unwrap_or(0).saturating_sub_signed(self.skew)))
    }
}

/// 00 to 99.
const PAIRS: [[u8; 2]; 100] = {
    let (mut pairs, mut value) = ([[0; 2]; 100], 0);
    while value < 100 {
        pairs[value as usize] = [b'0' + value / 10, b'0' + value % 10];
        value += 1;
    }
    pairs
};

/// The Gregorian year, month and day of a count of days since 1970, with years starting in March.
fn civil_date(days: u32) -> (u32, u32, u32) {
    let days = days + 719_468;
    let in_era = days % 146_097;
    let year = (in_era - in_era / 1460 + in_era / 36_524 - in_era / 146_096) / 365;
    let in_year = in_era - (365 * year + year / 4 - year / 100);
    let from_march = (5 * in_year + 2) / 153;
    let month = (from_march + 2) % 12 + 1;
    (days / 146_097 * 400 + year + u32::from(month <= 2), month, in_year - (153 * from_march + 2) / 5 + 1)
}

/// A time that a caller names, by a duration or by the wall clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    After(Span),
    Wall(Time),
}

impl Moment {
    #[inline]
    pub fn from(self, now: Now) -> Span {
        match self {
            Moment::After(span) => span,
            Moment::Wall(time) => Time(now.wall()).until(time),
        }
    }
}

/// A duration in milliseconds, or forever.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(pub u64);

const UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

impl Span {
    pub const ZERO: Span = Span(0);
    pub const FOREVER: Span = Span(u64::MAX);

    pub const fn seconds(seconds: u64) -> Span {
        Span(seconds * 1000)
    }

    /// `None` for forever.
    pub fn to_duration(self) -> Option<std::time::Duration> {
        (self != Span::FOREVER).then(|| std::time::Duration::from_millis(self.0))
    }
}

impl From<std::time::Duration> for Span {
    /// Rounds up, so that a short wait does not become none.
    fn from(duration: std::time::Duration) -> Span {
        Span(u64::try_from(duration.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX))
    }
}

impl std::str::FromStr for Span {
    type Err = Error;

    fn from_str(text: &str) -> Result<Span, Error> {
        match text {
            "0" => Ok(Span::ZERO),
            "forever" => Ok(Span::FOREVER),
            _ if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) => {
                Err(invalid!("the duration {text:.32} has no unit; write {text:.32}s or {text:.32}ms"))
            }
            _ => sum_of_parts(text).ok_or_else(|| {
                invalid!(
                    "{:?} is not a duration; write one like 250ms, 30s, 5m, 1h30m, 7d, 0 or forever",
                    crate::error::clip(text)
                )
            }),
        }
    }
}

fn sum_of_parts(text: &str) -> Option<Span> {
    let (mut total, mut rest) = (0u64, text.as_bytes());
    loop {
        let (whole, _) = leading_number(&mut rest)?;
        let (fraction, digits) = match rest.strip_prefix(b".") {
            Some(after) => {
                rest = after;
                leading_number(&mut rest)?
            }
            None => (0, 0),
        };
        let unit = rest.split_off(..rest.iter().take_while(|byte| !byte.is_ascii_digit()).count())?;
        let scale = UNITS.iter().find(|(name, _)| name.as_bytes() == unit)?.1;
        let part = fraction.checked_mul(scale)?.div_ceil(10u64.checked_pow(digits)?);
        total = total.checked_add(whole.checked_mul(scale)?)?.checked_add(part)?;
        if rest.is_empty() {
            return Some(Span(total));
        }
    }
}

/// Takes one or more digits off the front, and gives their value and how many they were.
#[inline]
fn leading_number(rest: &mut &[u8]) -> Option<(u64, u32)> {
    let digits = rest.split_off(..rest.iter().take_while(|byte| byte.is_ascii_digit()).count().max(1))?;
    let add = |sum: u64, digit: &u8| sum.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into());
    Some((digits.iter().try_fold(0, add)?, u32::try_from(digits.len()).ok()?))
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Span::ZERO => f.write_str("0"),
            Span::FOREVER => f.write_str("forever"),
            Span(mut left) => UNITS.iter().try_for_each(|(unit, scale)| {
                let count = left / scale;
                left %= scale;
                if count > 0 { write!(f, "{count}{unit}") } else { Ok(()) }
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_back_as_shown() {
        for text in ["250ms", "30s", "1h30m", "7d", "0", "forever", "1d1h1m1s1ms"] {
            assert_eq!(text.parse::<Span>().unwrap().to_string(), text);
        }
        assert_eq!("1.5s".parse(), Ok(Span(1500)));
    }

    #[test]
    fn a_malformed_duration_is_refused() {
        for text in ["", "5", "s", "-1s", "1 s", "1x", "1.s", "1..2s", "5s3", "99999999999999999999d", "é"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn timestamps_agree_with_a_calendar_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let time = Time(random.u64(..250_000_000_000_000));
            let mut text = Vec::new();
            Now::default().write_timestamp(time, &mut text);
            let text = String::from_utf8(text).unwrap();
            assert_eq!(Now::default().parse_timestamp(text.trim_matches('"')), Ok(time));
        }
    }
}
