//! When a schedule ticks. Times here are on the wall clock, in milliseconds since 1970.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use crate::error::{Error, clip, invalid};
use crate::json::Json;
use crate::time::Span;

const SHORTEST: Span = Span(100);
const SECOND: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Debug)]
pub enum Timetable {
    Every(Span),
    Cron { line: Box<Cron>, zone: TimeZone, has_fixed_hour: bool },
}

impl Timetable {
    /// Reads `cron` and `zone`, or `every`, from a schedule's data.
    pub fn parse(data: Json<'_>) -> Result<Timetable, Error> {
        let text = |name: &str| {
            let value = data.field(name).filter(|value| !value.is_null());
            value.map(|value| value.string().ok_or_else(|| invalid!("{name} must be a string"))).transpose()
        };
        match (text("cron")?, text("zone")?, text("every")?) {
            (Some(line), zone, None) => Timetable::cron(line.trim(), zone.as_deref().unwrap_or("UTC")),
            (None, None, Some(every)) => match every.parse().map_err(|error: Error| error.within("every"))? {
                span if span < SHORTEST || span == Span::FOREVER => {
                    Err(invalid!("every: it must be at least {SHORTEST}, and not forever"))
                }
                span => Ok(Timetable::Every(span)),
            },
            (None, Some(_), Some(_)) => Err(invalid!("zone goes with cron, since every counts from the Unix epoch")),
            _ => Err(invalid!(r#"it needs either "cron", such as "0 2 * * *", or "every", such as "5m""#)),
        }
    }

    fn cron(text: &str, zone: &str) -> Result<Timetable, Error> {
        let zone = TimeZone::get(zone).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
            invalid!("zone: {:?} is unknown; use an IANA name, such as Europe/Berlin or UTC", clip(zone))
        })?;
        let parser =
            CronParser::builder().seconds(Seconds::Optional).year(Year::Disallowed).sloppy_ranges(true).build();
        let line = parser.parse(&text[..text.floor_char_boundary(1024)]).map_err(|fault| {
            let mend = r#"write five fields, or six with seconds first, such as "30 2 * * *", or @daily"#;
            invalid!("cron: {:?} is malformed ({fault:.200}); {mend}", clip(text))
        })?;
        if line.find_next_occurrence(&jiff::civil::date(2000, 1, 1).at(0, 0, 0, 0), true).is_err() {
            return Err(invalid!("cron: {:?} never fires; check the day against the month", clip(text)));
        }
        let hour = text.split_whitespace().nth_back(3);
        let has_fixed_hour = hour.map_or(!text.eq_ignore_ascii_case("@hourly"), |hour| !hour.starts_with('*'));
        Ok(Timetable::Cron { line: Box::new(line), zone, has_fixed_hour })
    }

    /// The first tick that is later than `time`.
    pub fn after(&self, time: u64) -> Option<u64> {
        match self {
            Timetable::Every(span) => (time / span.0 + 1).checked_mul(span.0),
            Timetable::Cron { line, zone, has_fixed_hour } => {
                let from = Timestamp::from_second(i64::try_from(time / 1000 + 1).ok()?).ok()?;
                let tick =
                    if *has_fixed_hour { by_the_clock(line, zone, from) } else { by_elapsed_time(line, zone, from) };
                u64::try_from(tick?.as_millisecond()).ok()
            }
        }
    }

    /// The last tick in `first..=until`, given that `first` is one.
    pub fn last_until(&self, mut first: u64, mut until: u64) -> u64 {
        while first < until {
            let middle = first + (until - first) / 2;
            match self.after(middle).filter(|tick| *tick <= until) {
                Some(tick) => first = tick,
                None => until = middle,
            }
        }
        first
    }
}

fn next_local(line: &Cron, from: DateTime) -> Option<DateTime> {
    line.find_next_occurrence(&from, true).ok()
}

/// Each local time fires once: a skipped one when the gap ends, and a repeated one the first time round.
fn by_the_clock(line: &Cron, zone: &TimeZone, from: Timestamp) -> Option<Timestamp> {
    // The offset of a second earlier, so that a gap which ends just then is looked into.
    let mut local = zone.to_offset(from.checked_sub(SECOND).ok()?).to_datetime(from);
    loop {
        local = next_local(line, local)?;
        let candidates = zone.to_ambiguous_timestamp(local);
        let is_skipped = matches!(candidates.offset(), AmbiguousOffset::Gap { .. });
        let earlier = candidates.earlier().ok()?;
        let tick = if is_skipped { zone.following(earlier).next()?.timestamp() } else { earlier };
        if tick >= from {
            return Some(tick);
        }
        local = local.checked_add(SECOND).ok()?;
    }
}

/// Every instant whose local time matches fires.
fn by_elapsed_time(line: &Cron, zone: &TimeZone, mut from: Timestamp) -> Option<Timestamp> {
    loop {
        let offset = zone.to_offset(from);
        let tick = offset.to_timestamp(next_local(line, offset.to_datetime(from))?).ok()?;
        match zone.following(from).next().map(|change| change.timestamp()).filter(|change| *change <= tick) {
            Some(change) => from = change,
            None => return Some(tick),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticks(line: &str, zone: &str, from: &str, count: usize) -> Vec<String> {
        let timetable = Timetable::cron(line, zone).unwrap();
        let from = from.parse::<Timestamp>().unwrap().as_millisecond() as u64;
        let ticks = std::iter::successors(timetable.after(from), |tick| timetable.after(*tick)).take(count);
        ticks.map(|tick| Timestamp::from_millisecond(tick as i64).unwrap().to_string()[5..16].to_owned()).collect()
    }

    #[test]
    fn a_fixed_hour_fires_once_a_day_across_both_changes() {
        let daily = |from| ticks("30 2 * * *", "Europe/Berlin", from, 3);
        assert_eq!(daily("2027-03-27T00:00Z"), ["03-27T01:30", "03-28T01:00", "03-29T00:30"]);
        assert_eq!(daily("2027-03-28T00:59:59.500Z")[0], "03-28T01:00");
        assert_eq!(daily("2027-10-30T00:00Z"), ["10-30T00:30", "10-31T00:30", "11-01T01:30"]);
        assert_eq!(daily("2027-10-31T01:10Z")[0], "11-01T01:30");
        let often = ticks("*/20 2 * * *", "Europe/Berlin", "2027-03-28T00:00Z", 2);
        assert_eq!(often, ["03-28T01:00", "03-29T00:00"]);
    }

    #[test]
    fn other_lines_leave_no_silent_hour() {
        for day in ["03-28", "10-31"] {
            let ticks = ticks("*/30 * * * *", "Europe/Berlin", &format!("2027-{day}T00:00Z"), 4);
            assert_eq!(ticks, ["00:30", "01:00", "01:30", "02:00"].map(|time| format!("{day}T{time}")));
        }
        assert_eq!(ticks("@hourly", "Europe/Berlin", "2027-10-31T00:00Z", 2), ["10-31T01:00", "10-31T02:00"]);
    }

    #[test]
    fn weekdays_nicknames_and_rare_days_are_read_as_cron_reads_them() {
        assert_eq!(ticks("0 9 * * MON-FRI", "UTC", "2027-01-01T10:00Z", 2), ["01-04T09:00", "01-05T09:00"]);
        assert_eq!(ticks("0 0 * * 0", "utc", "2027-01-01T10:00Z", 1), ticks("@weekly", "UTC", "2027-01-01T10:00Z", 1));
        assert_eq!(ticks("0 0 29 2 *", "UTC", "2027-01-01T10:00Z", 1), ["02-29T00:00"]);
        assert!(Timetable::cron("0 0 31 2 *", "UTC").unwrap_err().message.contains("never fires"));
    }

    #[test]
    fn the_last_missed_tick_is_found_without_counting() {
        assert_eq!(Timetable::Every(Span(1000)).last_until(1000, 9_000_000_999), 9_000_000_000);
        assert_eq!(Timetable::Every(Span(1000)).last_until(1000, 1999), 1000);
    }
}
