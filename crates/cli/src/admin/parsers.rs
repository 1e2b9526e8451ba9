//! Reads the values of flags.

use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use tupled_journal::Sync;
use tupled_model::time::Span;

pub(super) fn between(least: usize, most: usize) -> RangedU64ValueParser<usize> {
    (least as u64..=most as u64).into()
}

pub(super) fn size(text: &str) -> Result<u64, String> {
    let (number, unit) =
        text.split_at(text.find(|sign: char| !sign.is_ascii_digit() && sign != '.').unwrap_or(text.len()));
    let unit = unit.trim().to_ascii_lowercase();
    let (prefix, base) = match unit.strip_suffix('b').unwrap_or(&unit) {
        prefix if unit.len() == 2 && unit.ends_with('b') => (prefix, 1000f64),
        prefix => (prefix.strip_suffix('i').filter(|prefix| !prefix.is_empty()).unwrap_or(prefix), 1024f64),
    };
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix);
    let bytes = number.parse::<f64>().ok().zip(power).map(|(number, power)| number * base.powi(power as i32));
    let bytes = bytes.filter(|&bytes| bytes < 2f64.powi(60));
    bytes.map(|bytes| bytes as u64).ok_or_else(|| "write a size such as 4096, 64KiB, 100MB or 1.5GiB".into())
}

pub(super) fn request_size(text: &str) -> Result<usize, String> {
    match size(text)? {
        bytes @ 1..=0x4000_0000 => Ok(bytes as usize),
        _ => Err("it must be from 1 byte to 1GiB".into()),
    }
}

pub(super) fn period(text: &str) -> Result<Duration, String> {
    let period = text.parse::<Span>().map_err(|error| error.message)?.to_duration();
    let is_sensible = |period: &Duration| !period.is_zero() && *period <= Duration::from_secs(86_400);
    period.filter(is_sensible).ok_or_else(|| "it must be from 1ms to 1d".into())
}

pub(super) fn sync(text: &str) -> Result<Sync, String> {
    match text {
        "always" | "0" => Ok(Sync::Always),
        _ => period(text).map(Sync::Every).map_err(|fault| format!("it is `always` or a duration: {fault}")),
    }
}
