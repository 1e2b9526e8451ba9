//! The opaque strings that callers hold: a letter for the kind, then base-32 numbers joined by `-`.

use std::fmt;

use crate::error::{Error, clip, invalid};

const DIGITS: &[u8; 32] = b"0123456789abcdefghijklmnopqrstuv";

/// The value of each digit, and 32 for any other byte.
const VALUES: [u8; 256] = {
    let (mut values, mut value) = ([32; 256], 0);
    while value < 32 {
        values[DIGITS[value] as usize] = value as u8;
        value += 1;
    }
    values
};

/// A spelled token, on the stack.
pub struct Spelled {
    bytes: [u8; 64],
    start: usize,
}

impl Spelled {
    #[inline]
    fn new<const N: usize>(letter: u8, numbers: [u64; N]) -> Spelled {
        // From the end backwards. Four numbers take 56 bytes at most, and each is written with its leading zeros.
        let (mut bytes, mut start) = ([0; 64], 64);
        for (position, number) in numbers.into_iter().enumerate().rev() {
            bytes[start - 8..start].copy_from_slice(&eight_digits(number));
            bytes[start - 16..start - 8].copy_from_slice(&eight_digits(number >> 40));
            start -= 2 + (number | 1).ilog2() as usize / 5;
            bytes[start] = if position == 0 { letter } else { b'-' };
        }
        Spelled { bytes, start }
    }
}

/// The low 40 bits in base 32, all digits at once.
#[inline(always)]
fn eight_digits(number: u64) -> [u8; 8] {
    const EACH: u64 = u64::from_be_bytes([1; 8]);
    let halves = (number & 0xf_ffff) | (number << 12 & 0xf_ffff_0000_0000);
    let quarters = (halves & 0x3ff_0000_03ff) | (halves << 6 & 0x3ff_0000_03ff_0000);
    let values = (quarters & 0x1f_001f_001f_001f) | (quarters << 3 & 0x1f00_1f00_1f00_1f00);
    let are_letters = (values + EACH * (128 - 10)) >> 7 & EACH;
    (values + EACH * u64::from(b'0') + are_letters * u64::from(b'a' - b'9' - 1)).to_be_bytes()
}

impl AsRef<[u8]> for Spelled {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

impl fmt::Display for Spelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(self.as_ref()))
    }
}

fn numbers<const N: usize>(letter: char, text: &str) -> Option<[u64; N]> {
    let (mut numbers, mut rest) = ([0u64; N], text.strip_prefix(letter)?.as_bytes());
    for (position, number) in numbers.iter_mut().enumerate() {
        let digits = if position == 0 { rest } else { rest.strip_prefix(b"-")? };
        rest = digits;
        while let Some(value) = rest.first().map(|byte| VALUES[usize::from(*byte)]).filter(|value| *value < 32) {
            (*number, rest) = (*number << 5 | u64::from(value), &rest[1..]);
        }
        // Thirteen digits hold 65 bits.
        match &digits[..digits.len() - rest.len()] {
            [] | [b'0', _, ..] => return None,
            digits if digits.len() > 13 || (digits.len() == 13 && digits[0] > b'f') => return None,
            _ => {}
        }
    }
    rest.is_empty().then_some(numbers)
}

/// An entry's id. Ids rise in the order written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub u64);

impl Id {
    /// Text that is no id gives one that no entry has.
    pub fn parse(text: &str) -> Id {
        numbers('e', text).map_or(Id(0), |[number]| Id(number))
    }

    pub fn spelled(self) -> Spelled {
        Spelled::new(b'e', [self.0])
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spelled().fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClaimToken {
    pub id: Id,
    pub fence: u64,
    pub history: u64,
}

impl ClaimToken {
    pub fn parse(text: &str) -> Result<ClaimToken, Error> {
        let token = numbers('c', text).map(|[id, fence, history]| ClaimToken { id: Id(id), fence, history });
        token
            .ok_or_else(|| invalid!("{:?} is not a claim; pass the \"claim\" member of the reply to claim", clip(text)))
    }

    pub fn spelled(self) -> Spelled {
        Spelled::new(b'c', [self.id.0, self.fence, self.history])
    }
}

/// `begin` is not logged, so a random epoch keeps one run's tokens apart from another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TxnToken {
    pub epoch: u64,
    pub number: u64,
}

impl TxnToken {
    pub fn parse(text: &str) -> Result<TxnToken, Error> {
        let token = numbers('t', text).map(|[epoch, number]| TxnToken { epoch, number });
        token.ok_or_else(|| {
            invalid!("{:?} is not a transaction; pass the \"txn\" member of the reply to begin", clip(text))
        })
    }

    pub fn spelled(self) -> Spelled {
        Spelled::new(b't', [self.epoch, self.number])
    }
}

/// A follower's position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    pub history: u64,
    /// The number of the next event.
    pub event: u64,
    /// While `current` lists what is there: the last id listed, and the last to list.
    pub listing: Option<(Id, Id)>,
}

impl Cursor {
    pub fn parse(text: &str) -> Result<Cursor, Error> {
        let plain = numbers('f', text).map(|[history, event]| Cursor { history, event, listing: None });
        let listing = || {
            numbers('f', text).map(|[history, event, after, last]| Cursor {
                history,
                event,
                listing: Some((Id(after), Id(last))),
            })
        };
        plain.or_else(listing).ok_or_else(|| {
            invalid!("{:?} is not a cursor; pass the \"cursor\" of an earlier reply, or start", clip(text))
        })
    }

    pub fn spelled(self) -> Spelled {
        match self.listing {
            None => Spelled::new(b'f', [self.history, self.event]),
            Some((after, last)) => Spelled::new(b'f', [self.history, self.event, after.0, last.0]),
        }
    }
}

/// A reader's position in the line, as its `sys.reader` entry shows it.
pub fn spell_position(position: u64) -> String {
    Spelled::new(b'r', [position]).to_string()
}

pub fn parse_position(text: &str) -> Option<u64> {
    numbers('r', text).map(|[position]| position)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_length_are_read_back_as_they_were_spelled() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let four = [(); 4].map(|()| random.u64(..).unbounded_shr(random.u32(..=64)));
            assert_eq!(numbers('c', &Spelled::new(b'c', four).to_string()), Some(four));
        }
        assert_eq!(Spelled::new(b'c', [u64::MAX; 4]).to_string(), format!("c{}", ["fvvvvvvvvvvvv"; 4].join("-")));
    }

    #[test]
    fn an_id_has_one_spelling() {
        for number in [1, 31, 32, 1 << 60, u64::MAX] {
            assert_eq!(Id::parse(&Id(number).to_string()), Id(number));
        }
        for text in ["e", "e01", "e1-", "e1-1", "ew", "eA", "eg000000000001", "e10000000000001"] {
            assert_eq!(Id::parse(text), Id(0), "{text}");
        }
    }
}
