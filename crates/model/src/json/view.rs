//! Looks inside text that [`super::check`] has passed.

use std::borrow::Cow;
use std::cmp::Ordering;

use xxhash_rust::xxh3::xxh3_64;

use super::number::Decimal;

const FEW_FIELDS: usize = 16;

/// One compact, valid JSON value. On any other text its answers mean nothing, but it does not panic.
#[derive(Clone, Copy, Debug)]
pub struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    pub const fn new(compact: &'a str) -> Json<'a> {
        Json(compact)
    }

    pub fn text(self) -> &'a str {
        self.0
    }

    fn first(self) -> u8 {
        self.0.as_bytes().first().copied().unwrap_or(0)
    }

    pub fn is_object(self) -> bool {
        self.first() == b'{'
    }

    pub fn is_array(self) -> bool {
        self.first() == b'['
    }

    pub fn is_string(self) -> bool {
        self.first() == b'"'
    }

    pub fn is_number(self) -> bool {
        matches!(self.first(), b'-' | b'0'..=b'9')
    }

    pub fn is_null(self) -> bool {
        self.first() == b'n'
    }

    pub fn boolean(self) -> Option<bool> {
        self.0.parse().ok()
    }

    pub fn integer<T: std::str::FromStr>(self) -> Option<T> {
        self.0.parse().ok()
    }

    pub fn decimal(self) -> Option<Decimal<'a>> {
        self.is_number().then(|| Decimal::new(self.0))
    }

    /// The text of a string, with its escapes undone.
    pub fn string(self) -> Option<Cow<'a, str>> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if plain_length(&self.0.as_bytes()[1..]) < inner.len() {
            serde_json::from_str(self.0).ok().map(Cow::Owned)
        } else {
            Some(Cow::Borrowed(inner))
        }
    }

    /// An array's elements; none for anything else.
    pub fn elements(self) -> impl Iterator<Item = Json<'a>> + Clone {
        self.inside(b'[')
    }

    /// An object's keys and values; none for anything else.
    pub fn members(self) -> impl Iterator<Item = (Json<'a>, Json<'a>)> + Clone {
        let mut values = self.inside(b'{');
        std::iter::from_fn(move || Some((values.next()?, values.next()?)))
    }

    fn inside(self, bracket: u8) -> Values<'a> {
        Values(if self.first() == bracket { self.0.get(1..self.0.len() - 1).unwrap_or("") } else { "" })
    }

    pub fn field(self, name: &str) -> Option<Json<'a>> {
        let (bytes, mut at) = (self.0.as_bytes(), 1);
        while self.is_object() && bytes.get(at) == Some(&b'"') {
            let plain = at + 1 + plain_length(&bytes[at + 1..]);
            let escaped = bytes.get(plain) != Some(&b'"');
            let key_end = if escaped { string_end(bytes, at) } else { plain + 1 };
            let end = value_end(bytes, key_end + 1)?;
            let named = match escaped {
                true => Json(self.0.get(at..key_end)?).string().is_some_and(|key| key == name),
                false => bytes[at + 1..plain] == *name.as_bytes(),
            };
            if named {
                return self.0.get(key_end + 1..end).map(Json);
            }
            at = end + 1;
        }
        None
    }

    /// Finds fields by name, `count` times. For many, sorting the members once beats a scan for each.
    #[inline]
    pub fn finder(self, count: usize) -> impl Fn(&str) -> Option<Json<'a>> {
        let sorted = (count > FEW_FIELDS).then(|| self.sorted_members());
        move |name| match &sorted {
            Some(sorted) => {
                sorted.binary_search_by(|(key, _)| key.as_deref().cmp(&Some(name))).ok().map(|at| sorted[at].1)
            }
            None => self.field(name),
        }
    }

    /// Equality by value: key order, escapes and the spelling of numbers do not count.
    pub fn same(self, other: Json<'_>) -> bool {
        if self.0 == other.0 {
            return true;
        }
        match (self.first(), other.first()) {
            (b'[', b'[') => {
                self.elements().count() == other.elements().count()
                    && self.elements().zip(other.elements()).all(|(a, b)| a.same(b))
            }
            (b'{', b'{') => {
                let (ours, theirs) = (self.sorted_members(), other.sorted_members());
                ours.len() == theirs.len() && ours.iter().zip(&theirs).all(|(a, b)| a.0 == b.0 && a.1.same(b.1))
            }
            _ => self.compare(other) == Some(Ordering::Equal),
        }
    }

    fn sorted_members(self) -> Vec<(Option<Cow<'a, str>>, Json<'a>)> {
        let mut members: Vec<_> = self.members().map(|(key, value)| (key.string(), value)).collect();
        members.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        members
    }

    /// Orders a number with a number, or a string with a string by code point.
    pub fn compare(self, other: Json<'_>) -> Option<Ordering> {
        if self.is_string() {
            Some(self.string()?.cmp(&other.string()?))
        } else {
            Some(self.decimal()?.compare(&other.decimal()?))
        }
    }

    /// Equal for values that are the [`same`](Json::same).
    pub fn digest(self) -> u64 {
        let mix = |a: u64, b: u64| xxh3_64(&(u128::from(a) << 64 | u128::from(b)).to_le_bytes());
        match self.first() {
            b'"' => text_digest(&self.string().unwrap_or_default()),
            b'[' => self.elements().fold(1, |digest, element| mix(digest, element.digest())),
            b'{' => {
                self.members().fold(2, |sum: u64, (key, value)| sum.wrapping_add(mix(key.digest(), value.digest())))
            }
            first => self.decimal().map_or(u64::from(first), |number| {
                let (digits, scale) = number.digest();
                mix(digits, scale)
            }),
        }
    }
}

pub fn text_digest(text: &str) -> u64 {
    xxh3_64(text.as_bytes())
}

/// Values with one separator after each.
#[derive(Clone)]
struct Values<'a>(&'a str);

impl<'a> Iterator for Values<'a> {
    type Item = Json<'a>;

    #[inline]
    fn next(&mut self) -> Option<Json<'a>> {
        let end = value_end(self.0.as_bytes(), 0)?;
        let value = self.0.get(..end)?;
        self.0 = self.0.get(end + 1..).unwrap_or("");
        Some(Json(value))
    }
}

/// Where the value that begins at `start` ends.
#[inline]
fn value_end(bytes: &[u8], start: usize) -> Option<usize> {
    let rest = bytes.get(start..)?;
    Some(match rest.first()? {
        b'"' => string_end(bytes, start),
        b'{' | b'[' => start + container_end(rest),
        _ => start + rest.iter().take_while(|&&byte| byte != b',' && byte != b'}').count(),
    })
}

/// How many bytes come before the first quote, backslash or control character.
///
/// Most strings are too short to repay a vector search, so that begins only after the first few words.
#[inline]
pub(super) fn plain_length(bytes: &[u8]) -> usize {
    let Some((head, rest)) = bytes.split_first_chunk::<32>() else { return plain_length_by_words(bytes) };
    match plain_length_by_words(head) {
        32 => 32 + plain_length_by_blocks(rest),
        length => length,
    }
}

/// A block is tested with no branch inside it, which compiles to vector instructions.
#[inline(never)]
fn plain_length_by_blocks(bytes: &[u8]) -> usize {
    let is_plain = |block: &&[u8; 32]| block.iter().fold(true, |plain, byte| plain & is_plain_byte(*byte));
    let skipped = 32 * bytes.as_chunks().0.iter().take_while(is_plain).count();
    skipped + plain_length_by_words(&bytes[skipped..])
}

#[inline(always)]
fn is_plain_byte(byte: u8) -> bool {
    (byte != b'"') & (byte != b'\\') & (byte >= b' ')
}

#[inline(always)]
fn plain_length_by_words(bytes: &[u8]) -> usize {
    const EACH: u64 = u64::from_le_bytes([1; 8]);
    let below = |word: u64, bound: u8| word.wrapping_sub(EACH * u64::from(bound)) & !word & (EACH * 0x80);
    let (words, rest) = bytes.as_chunks();
    for (position, word) in words.iter().map(|word| u64::from_le_bytes(*word)).enumerate() {
        let found =
            below(word ^ (EACH * u64::from(b'"')), 1) | below(word ^ (EACH * u64::from(b'\\')), 1) | below(word, b' ');
        if found != 0 {
            return position * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + rest.iter().take_while(|byte| is_plain_byte(**byte)).count()
}

#[inline]
fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(rest) = bytes.get(at..) {
        at += plain_length(rest);
        if bytes.get(at) == Some(&b'"') {
            return at + 1;
        }
        at += 2;
    }
    bytes.len()
}

fn container_end(bytes: &[u8]) -> usize {
    let (mut at, mut depth) = (0, 0);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => at = string_end(bytes, at) - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return at + 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    bytes.len()
}

#[cfg(test)]
mod tests {
    use super::plain_length;

    #[test]
    fn the_end_of_a_plain_run_is_found_wherever_it_falls() {
        for (length, end) in (0..140).flat_map(|length| [b'"', b'\\', 0, 0x1f].map(|end| (length, end))) {
            let plain = Vec::from_iter([b' ', b'a', 0x7f, 0x80, 0xff].into_iter().cycle().take(length));
            assert_eq!(plain_length(&plain), length);
            assert_eq!(plain_length(&[&plain[..], &[end], &plain].concat()), length);
        }
    }
}
