//! Finds where strings and containers end, sixteen bytes at a time.

use wide::u8x16;

const BLOCK: usize = 16;

/// A bit for each byte of the block that is this one.
#[inline(always)]
fn marks(block: u8x16, byte: u8) -> u32 {
    block.simd_eq(u8x16::splat(byte)).to_bitmask()
}

/// The block that begins at `at`. Past the end of the bytes, it has zeros.
#[inline(always)]
fn block_at(bytes: &[u8], at: usize) -> u8x16 {
    let rest = bytes.get(at..).unwrap_or_default();
    u8x16::from_array(rest.first_chunk().copied().unwrap_or_else(|| padded_end(bytes, rest.len())))
}

/// The last `count` bytes, and then zeros.
#[inline]
fn padded_end(bytes: &[u8], count: usize) -> [u8; BLOCK] {
    match bytes.last_chunk() {
        Some(last) => u128::from_le_bytes(*last).unbounded_shr(8 * (BLOCK - count) as u32).to_le_bytes(),
        None => bytes.iter().rev().take(count).fold(0, |word, byte| word << 8 | u128::from(*byte)).to_le_bytes(),
    }
}

/// Where the first quote, backslash or control character from `at` on is, or else the end.
#[inline(always)]
pub(super) fn plain_end(bytes: &[u8], mut at: usize) -> usize {
    loop {
        let block = block_at(bytes, at);
        let is_control = block.min(u8x16::splat(0x1f)).simd_eq(block);
        let stops = (block.simd_eq(u8x16::splat(b'"')) | block.simd_eq(u8x16::splat(b'\\')) | is_control).to_bitmask();
        if stops != 0 {
            return at + stops.trailing_zeros() as usize;
        }
        at += BLOCK;
    }
}

/// Where the value that begins at `start` ends, in compact JSON.
#[inline]
pub(super) fn value_end(bytes: &[u8], start: usize) -> Option<usize> {
    let rest = bytes.get(start..)?;
    Some(match rest.first()? {
        b'"' => string_end(bytes, start),
        b'{' | b'[' => container_end(bytes, start),
        _ => start + rest.iter().take_while(|&&byte| byte != b',' && byte != b'}').count(),
    })
}

#[inline]
pub(super) fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while at < bytes.len() {
        at = plain_end(bytes, at);
        if bytes.get(at) == Some(&b'"') {
            return at + 1;
        }
        at += 2;
    }
    bytes.len()
}

fn container_end(bytes: &[u8], start: usize) -> usize {
    // What each run of 64 bytes leaves to the next: its first byte is escaped, and it begins inside a string.
    let (mut depth, mut escapes_next, mut in_string) = (0usize, false, false);
    for at in (start..bytes.len()).step_by(4 * BLOCK) {
        let blocks = [0, 1, 2, 3].map(|number| block_at(bytes, at + number * BLOCK));
        // Brackets differ from braces by one bit.
        let all = |byte, ignored| {
            blocks.iter().rfold(0, |all, block| all << BLOCK | u64::from(marks(*block | u8x16::splat(ignored), byte)))
        };
        let mut escaped = u64::from(std::mem::take(&mut escapes_next));
        let mut backslashes = all(b'\\', 0) & !escaped;
        while backslashes != 0 {
            let first = backslashes & backslashes.wrapping_neg();
            (escaped, escapes_next) = (escaped | first << 1, first >> 63 == 1);
            backslashes &= !(first | first << 1);
        }
        // Each quote flips every later bit.
        let quotes = (all(b'"', 0) & !escaped) ^ u64::from(in_string);
        let quoted = [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, |bits, shift| bits ^ bits << shift);
        in_string = quoted >> 63 == 1;
        let opening = all(b'{', 0x20);
        let mut brackets = (opening | all(b'}', 0x20)) & !quoted;
        while brackets != 0 {
            let position = brackets.trailing_zeros();
            depth = depth + 2 * (opening >> position & 1) as usize - 1;
            if depth == 0 {
                return at + position as usize + 1;
            }
            brackets &= brackets - 1;
        }
    }
    bytes.len()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_end_of_a_plain_run_is_found_wherever_it_falls() {
        for (length, end) in (0..140).flat_map(|length| [b'"', b'\\', 0, 0x1f].map(|end| (length, end))) {
            let plain = Vec::from_iter([b' ', b'a', 0x7f, 0x80, 0xff].into_iter().cycle().take(length));
            for from in [0, length / 2, length] {
                assert_eq!(plain_end(&plain, from), length);
                assert_eq!(plain_end(&[&plain[..], &[end], &plain].concat(), from), length);
            }
        }
    }

    fn any_value(random: &mut fastrand::Rng, depth: usize) -> Value {
        let text = |random: &mut fastrand::Rng| -> String {
            (0..random.usize(..40))
                .map(|_| random.choice(['\\', '\\', '"', '{', ']', 'é', 'a', '\n']).unwrap())
                .collect()
        };
        match random.usize(..if depth == 0 { 2 } else { 4 }) {
            0 => json!(random.u32(..)),
            1 => json!(text(random)),
            2 => (0..random.usize(..4)).map(|_| any_value(random, depth - 1)).collect(),
            _ => (0..random.usize(..4)).map(|_| (text(random), any_value(random, depth - 1))).collect(),
        }
    }

    #[test]
    fn a_value_ends_where_it_was_written_to_whatever_its_strings_hold() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..5_000 {
            let (before, value) = (" ".repeat(random.usize(..70)), any_value(&mut random, 4).to_string());
            for after in ["", r#","]",[]}"#] {
                let text = [&before, &value, after].concat();
                assert_eq!(value_end(text.as_bytes(), before.len()), Some(before.len() + value.len()), "{text}");
            }
        }
    }
}
