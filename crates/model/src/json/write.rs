//! Writes JSON straight into a reply.

use super::scan::plain_end;
use crate::time::{Now, Time};

pub fn write_string(text: &str, out: &mut Vec<u8>) {
    if plain_end(text.as_bytes(), 0) == text.len() {
        return write_word(text, out);
    }
    serde_json::to_writer(out, text).expect("a vector takes any bytes");
}

/// A string that is known to need no escapes.
#[inline(always)]
pub fn write_word(word: impl AsRef<[u8]>, out: &mut Vec<u8>) {
    out.push(b'"');
    out.extend_from_slice(word.as_ref());
    out.push(b'"');
}

/// The JSON that `write` makes.
pub fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    write(&mut out);
    String::from_utf8(out).expect("JSON is UTF-8")
}

const LONGEST_NAME: usize = 44;

/// An object being written. It closes when dropped. Member names are never escaped.
///
/// Its methods are always inlined, so that names are copied as constants.
pub struct Object<'a> {
    out: &'a mut Vec<u8>,
    /// What goes before the next member.
    lead: u8,
}

impl<'a> Object<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>) -> Object<'a> {
        Object { out, lead: b'{' }
    }

    /// Starts a member. The caller appends its value.
    #[inline(always)]
    pub fn member(&mut self, name: &'static str) -> &mut Vec<u8> {
        // In one piece, so that there is one check for room.
        let mut head = [b'"'; LONGEST_NAME + 4];
        head[0] = std::mem::replace(&mut self.lead, b',');
        head[2..2 + name.len()].copy_from_slice(name.as_bytes());
        head[3 + name.len()] = b':';
        self.out.extend_from_slice(&head[..4 + name.len()]);
        self.out
    }

    #[inline(always)]
    pub fn raw(&mut self, name: &'static str, json: &str) -> &mut Self {
        self.member(name).extend_from_slice(json.as_bytes());
        self
    }

    pub fn string(&mut self, name: &'static str, text: &str) -> &mut Self {
        write_string(text, self.member(name));
        self
    }

    #[inline(always)]
    pub fn optional(&mut self, name: &'static str, text: Option<&str>) -> &mut Self {
        if let Some(text) = text { self.string(name, text) } else { self }
    }

    #[inline(always)]
    pub fn optional_raw(&mut self, name: &'static str, json: Option<&str>) -> &mut Self {
        if let Some(json) = json { self.raw(name, json) } else { self }
    }

    /// A string that is known to need no escapes.
    #[inline(always)]
    pub fn word(&mut self, name: &'static str, word: impl AsRef<[u8]>) -> &mut Self {
        write_word(word, self.member(name));
        self
    }

    #[inline(always)]
    pub fn integer(&mut self, name: &'static str, number: impl itoa::Integer) -> &mut Self {
        self.raw(name, itoa::Buffer::new().format(number))
    }

    #[inline(always)]
    pub fn time(&mut self, name: &'static str, now: Now, time: Time) -> &mut Self {
        now.write_timestamp(time, self.member(name));
        self
    }

    pub fn object(&mut self, name: &'static str) -> Object<'_> {
        Object::new(self.member(name))
    }

    pub fn array<T>(
        &mut self,
        name: &'static str,
        items: impl IntoIterator<Item = T>,
        write: impl FnMut(T, &mut Vec<u8>),
    ) -> &mut Self {
        write_array(items, self.member(name), write);
        self
    }
}

impl Drop for Object<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.lead == b'{' { self.out.extend_from_slice(b"{}") } else { self.out.push(b'}') }
    }
}

pub fn write_array<T>(items: impl IntoIterator<Item = T>, out: &mut Vec<u8>, mut write: impl FnMut(T, &mut Vec<u8>)) {
    out.push(b'[');
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(b']');
}
