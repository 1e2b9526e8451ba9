//! Numbers compared exactly, as decimals. A float would make neighbouring 64-bit integers equal.

use std::cmp::Ordering;

/// `0.DIGITS` times ten to the `exponent`, with no zero at either end of the digits.
#[derive(Clone, Copy, Debug)]
pub struct Decimal<'a> {
    /// -1, 0 or 1.
    sign: i8,
    exponent: i64,
    /// It may have the decimal point inside it.
    digits: &'a [u8],
}

impl<'a> Decimal<'a> {
    pub fn new(text: &'a str) -> Decimal<'a> {
        let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let (mantissa, power) = match text.bytes().position(|byte| byte | 0x20 == b'e') {
            Some(at) => (&text.as_bytes()[..at], text[at + 1..].parse().unwrap_or(0)),
            None => (text.as_bytes(), 0i32),
        };
        let significant = |byte: &u8| (b'1'..=b'9').contains(byte);
        let (Some(first), Some(last)) = (mantissa.iter().position(significant), mantissa.iter().rposition(significant))
        else {
            return Decimal { sign: 0, exponent: 0, digits: &[] };
        };
        let point = mantissa.iter().position(|&byte| byte == b'.').unwrap_or(mantissa.len());
        let exponent = i64::from(power) + point as i64 - first as i64 + i64::from(first > point);
        Decimal { sign, exponent, digits: &mantissa[first..=last] }
    }

    fn digits(&self) -> impl Iterator<Item = u8> + 'a {
        self.digits.iter().copied().filter(|&byte| byte != b'.')
    }

    pub fn is_integer(&self) -> bool {
        self.digits().count() as i64 <= self.exponent
    }

    pub fn compare(&self, other: &Decimal<'_>) -> Ordering {
        self.sign.cmp(&other.sign).then_with(|| {
            let size = self.exponent.cmp(&other.exponent).then_with(|| self.digits().cmp(other.digits()));
            if self.sign < 0 { size.reverse() } else { size }
        })
    }

    pub fn digest(&self) -> (u64, u64) {
        let digits = self.digits().fold(0u64, |sum, digit| sum.wrapping_mul(11).wrapping_add(u64::from(digit)));
        (digits, (self.exponent * 4 + i64::from(self.sign)) as u64)
    }

    /// Bytes that sort as the numbers do.
    pub fn sort_bytes(&self) -> impl Iterator<Item = u8> + 'a {
        let flip = if self.sign < 0 { 0xFF } else { 0 };
        let exponent = (self.exponent + (1 << 39)).to_be_bytes().into_iter().skip(3);
        let size = exponent.chain(self.digits()).chain([0]).map(move |byte| byte ^ flip);
        std::iter::once((self.sign + 1) as u8).chain(size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_order_by_value_whatever_their_spelling() {
        let rising: &[&[&str]] = &[
            &["-1e400"],
            &["-10.5"],
            &["-10", "-1e1"],
            &["0", "-0.0", "0e9"],
            &["0.05", "5e-2", "0.0500"],
            &["1", "1.0", "10E-1", "0.1e+1"],
            &["10.5", "105e-1"],
            &["9007199254740992"],
            &["9007199254740993", "9007199254740993.0"],
            &["18446744073709551615"],
        ];
        let all = || {
            rising.iter().enumerate().flat_map(|(rank, same)| same.iter().map(move |text| (rank, Decimal::new(text))))
        };
        for (rank, a) in all() {
            for (other_rank, b) in all() {
                assert_eq!(a.compare(&b), rank.cmp(&other_rank), "{a:?} {b:?}");
                assert_eq!(a.sort_bytes().cmp(b.sort_bytes()), rank.cmp(&other_rank));
                assert_eq!(a.digest() == b.digest(), rank == other_rank);
            }
        }
    }
}
