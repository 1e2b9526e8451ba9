//! Durations going out, and instants coming back.

use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use tupled_model::time::{Now, Span, Time};

/// A [`Duration`], or text such as `"250ms"`, `"1h30m"`, `"0"` or `"forever"`.
pub trait IntoDuration {
    /// The duration as the space spells it.
    fn into_text(self) -> String;
}

impl IntoDuration for Duration {
    fn into_text(self) -> String {
        Span::from(self).to_string()
    }
}

impl IntoDuration for &str {
    fn into_text(self) -> String {
        self.to_owned()
    }
}

impl IntoDuration for &String {
    fn into_text(self) -> String {
        self.clone()
    }
}

impl IntoDuration for String {
    fn into_text(self) -> String {
        self
    }
}

/// A [`SystemTime`], a [`Timestamp`], or RFC 3339 text with an offset.
pub trait IntoTime {
    /// The time as the space spells it.
    fn into_time_text(self) -> String;
}

impl IntoTime for Timestamp {
    fn into_time_text(self) -> String {
        self.to_string()
    }
}

impl IntoTime for SystemTime {
    fn into_time_text(self) -> String {
        let milliseconds = self.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis();
        Timestamp::of(Time(milliseconds.try_into().unwrap_or(u64::MAX)), Now::default()).to_string()
    }
}

impl IntoTime for &str {
    fn into_time_text(self) -> String {
        self.to_owned()
    }
}

impl IntoTime for String {
    fn into_time_text(self) -> String {
        self
    }
}

/// An instant on the space's clock. It is shown in RFC 3339 form, and converts into a [`SystemTime`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(Time);

impl Timestamp {
    /// What the space would show for one of its own times.
    pub(crate) fn of(time: Time, now: Now) -> Timestamp {
        const LAST_DAY: u64 = 253_402_214_400_000;
        let shown = time.0.saturating_add_signed(now.skew);
        Timestamp(if shown < LAST_DAY { Time(shown) } else { Time::NEVER })
    }
}

impl From<Timestamp> for SystemTime {
    fn from(Timestamp(Time(milliseconds)): Timestamp) -> SystemTime {
        const END_OF_YEAR_9999: u64 = 253_402_300_799_999;
        SystemTime::UNIX_EPOCH + Duration::from_millis(milliseconds.min(END_OF_YEAR_9999))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut quoted = Vec::new();
        Now::default().write_timestamp(self.0, &mut quoted);
        f.write_str(String::from_utf8_lossy(&quoted).trim_matches('"'))
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
        let text = String::deserialize(deserializer)?;
        Now::default().parse_timestamp(&text).map(Timestamp).map_err(|error| de::Error::custom(error.message))
    }
}
