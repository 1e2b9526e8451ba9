//! Numbers as tables spell them.

use clap::ValueEnum;

/// What stands between a number's whole part and its fraction. The other of the two may group thousands.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Mark {
    Point,
    Comma,
}

impl Mark {
    pub const BOTH: [Mark; 2] = [Mark::Point, Mark::Comma];
}

#[derive(PartialEq, Eq)]
pub struct Number<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: &'a str,
}

impl<'a> Number<'a> {
    /// A leading zero or a plus makes a code or a telephone number, which would lose it as a number.
    pub fn read(cell: &'a str, mark: Mark) -> Option<Number<'a>> {
        let (decimal, grouping) = if mark == Mark::Point { ('.', ',') } else { (',', '.') };
        let unsigned = cell.strip_prefix(['-', '−']).unwrap_or(cell);
        let first = unsigned.chars().next().filter(|first| first.is_ascii_digit() || *first == '.')?;
        let (digits, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
        let power = exponent.get(1..).map(|power| power.strip_prefix(['+', '-']).unwrap_or(power));
        let (whole, fraction) = digits.split_once(decimal).map_or((digits, None), |parts| (parts.0, Some(parts.1)));
        let is_whole = match whole {
            "" => fraction.is_some(),
            "0" => true,
            _ if first == '0' => false,
            _ => is_digits(whole) || (is_grouped(whole, grouping) && !is_address(unsigned)),
        };
        // A longer power is more likely to be part of a hash, and is beyond what programs can hold.
        let is_power = |power: &str| is_digits(power) && power.parse::<u32>().is_ok_and(|power| power <= 324);
        let (negative, is_sound) =
            (unsigned.len() < cell.len(), fraction.is_none_or(is_digits) && power.is_none_or(is_power));
        (is_whole && is_sound).then_some(Number { negative, whole, fraction: fraction.unwrap_or_default(), exponent })
    }

    /// With its digits as they are spelled.
    pub fn push_json(&self, json: &mut String) {
        json.extend(self.negative.then_some('-'));
        json.extend(self.whole.is_empty().then_some('0'));
        json.extend(self.whole.chars().filter(char::is_ascii_digit));
        json.extend((!self.fraction.is_empty()).then_some('.'));
        json.push_str(self.fraction);
        json.push_str(self.exponent);
    }
}

pub fn is_number(cell: &str) -> bool {
    Mark::BOTH.into_iter().any(|mark| Number::read(cell, mark).is_some())
}

/// Such as `$5`, `12%` or `1,5 kg`.
pub fn is_number_with_unit(cell: &str) -> bool {
    let is_unit = |word: &str| word.len() <= 4 && !word.contains(|c: char| c.is_ascii_digit());
    let amount = cell.rsplit_once([' ', '\u{A0}']).filter(|(_, word)| is_unit(word)).map_or(cell, |(amount, _)| amount);
    is_number(amount.trim_matches(['$', '€', '£', '¥', '₹', '%', ' ']))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_grouped(whole: &str, grouping: char) -> bool {
    let mut groups = whole.split([grouping, '\u{A0}', '\u{202F}']);
    groups.next().is_some_and(|first| is_digits(first) && first.len() <= 3)
        && groups.all(|group| is_digits(group) && group.len() == 3)
}

fn is_address(text: &str) -> bool {
    text.parse::<std::net::Ipv4Addr>().is_ok()
}
