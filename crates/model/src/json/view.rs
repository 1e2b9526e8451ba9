//! Looks inside text that [`super::check`] has passed.

use std::borrow::Cow;
use std::cmp::Ordering;

use xxhash_rust::xxh3::xxh3_64;

use super::number::Decimal;
use super::scan::{plain_end, string_end, value_end};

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
        if plain_end(self.0.as_bytes(), 1) <= inner.len() {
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
            let plain = plain_end(bytes, at + 1);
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
