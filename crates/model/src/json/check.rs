//! Checks JSON text strictly, and removes the white space between its tokens.
//!
//! General parsers accept duplicate keys and lone surrogates, or cannot keep the text as written.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashSet;
use smallvec::SmallVec;

use super::scan::plain_end;
use super::view::Json;
use crate::error::{Error, Exceeded, clip, invalid};

/// No nesting limit goes above this, because checking and matching recurse.
pub const DEEPEST: usize = 256;

/// What is wrong with a text, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    pub cause: Cow<'static, str>,
    pub too_deep: bool,
}

impl From<Fault> for Error {
    fn from(Fault { line, column, cause, too_deep }: Fault) -> Error {
        let place = if line == 1 { format!("column {column}") } else { format!("line {line}, column {column}") };
        if too_deep {
            Error::limit(Exceeded::Size, format!("{cause}, at {place}"))
        } else {
            invalid!("bad JSON at {place}: {cause}")
        }
    }
}

/// As [`check`], with the fault as a refusal.
pub fn compact(text: &[u8], nesting: usize) -> Result<Cow<'_, str>, Error> {
    match simdutf8::compat::from_utf8(text) {
        Ok(text) => Ok(check(text, nesting)?),
        Err(bad) => Err(fault(text, bad.valid_up_to(), Cause::Syntax("it is not UTF-8")).into()),
    }
}

/// Gives the text with no white space between tokens, if it is one valid JSON value.
pub fn check(text: &str, nesting: usize) -> Result<Cow<'_, str>, Fault> {
    let nesting = nesting.min(DEEPEST);
    let mut checker = Checker { text, copied: 0, compact: String::new(), keys: SmallVec::new(), nesting };
    let checked = checker.value(0, 0).and_then(|end| match checker.token(end) {
        (end, _) if end == text.len() => Ok(()),
        (end, _) => Err(syntax(end, "there is more after the value")),
    });
    match checked {
        Err(stop) => Err(fault(text.as_bytes(), stop.0, stop.1)),
        Ok(()) if checker.copied == 0 => Ok(Cow::Borrowed(text)),
        Ok(()) => Ok(Cow::Owned(checker.compact + &text[checker.copied..])),
    }
}

enum Cause<'a> {
    Syntax(&'static str),
    Duplicate(&'a str),
    TooDeep(usize),
}

fn fault(text: &[u8], at: usize, cause: Cause<'_>) -> Fault {
    let before = &text[..at.min(text.len())];
    let line_start = before.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    Fault {
        line: 1 + before.iter().filter(|&&byte| byte == b'\n').count(),
        column: 1 + before[line_start..].iter().filter(|&&byte| byte & 0xC0 != 0x80).count(),
        too_deep: matches!(cause, Cause::TooDeep(_)),
        cause: match cause {
            Cause::Syntax(cause) if at >= text.len() => format!("it ends too soon; {cause}").into(),
            Cause::Syntax(cause) => cause.into(),
            Cause::Duplicate(key) => format!("the key {} appears twice in the object that ends here", clip(key)).into(),
            Cause::TooDeep(limit) => {
                format!("JSON nests over {limit} deep; flatten it, or raise the server's --max-nesting").into()
            }
        },
    }
}

/// Each method takes the offset that it starts at and gives the one that it reached, which so stays in a register.
struct Checker<'a> {
    text: &'a str,
    /// Text before this offset is in `compact`. Nothing is copied until there is white space.
    copied: usize,
    compact: String,
    /// Where the keys of every open object are, with their quotes.
    keys: SmallVec<[Range<usize>; 32]>,
    nesting: usize,
}

type Stop<'a> = Box<(usize, Cause<'a>)>;
type Checked<'a, T = usize> = Result<T, Stop<'a>>;

/// Up to so many keys of an object are compared with each other. More go into a set.
const FEW_KEYS: usize = 64;

#[cold]
fn syntax<'a>(at: usize, cause: &'static str) -> Stop<'a> {
    Box::new((at, Cause::Syntax(cause)))
}

impl<'a> Checker<'a> {
    /// Zero past the end, since no token has that.
    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(0)
    }

    /// Where the next token is, and its first byte.
    #[inline(always)]
    fn token(&mut self, at: usize) -> (usize, u8) {
        match self.byte(at) {
            ..=b' ' => self.skip_space(at),
            byte => (at, byte),
        }
    }

    #[inline(never)]
    fn skip_space(&mut self, start: usize) -> (usize, u8) {
        let is_space = |byte: &u8| matches!(byte, b' ' | b'\n' | b'\r' | b'\t');
        let end = start + self.text.bytes().skip(start).take_while(is_space).count();
        if end > start {
            self.compact.push_str(&self.text[self.copied..start]);
            self.copied = end;
        }
        (end, self.byte(end))
    }

    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize) -> Checked<'a> {
        match self.token(at) {
            (at, b'"') => self.string(at, &mut false),
            (at, b'-' | b'0'..=b'9') => self.number(at),
            (at, b'{' | b'[') if depth == self.nesting => Err(Box::new((at, Cause::TooDeep(depth)))),
            (at, b'{') => self.object(at + 1, depth + 1),
            (at, b'[') => self.array(at + 1, depth + 1),
            (at, _) => match self.text.as_bytes()[at..] {
                [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Ok(at + 4),
                [b'f', b'a', b'l', b's', b'e', ..] => Ok(at + 5),
                _ => Err(syntax(at, "expected a value; text needs double quotes")),
            },
        }
    }

    fn array(&mut self, at: usize, depth: usize) -> Checked<'a> {
        let (mut at, first) = self.token(at);
        if first == b']' {
            return Ok(at + 1);
        }
        loop {
            let end = self.value(at, depth)?;
            match self.token(end) {
                (comma, b',') => at = comma + 1,
                (end, b']') => return Ok(end + 1),
                (end, _) => return Err(syntax(end, "expected , or ]")),
            }
        }
    }

    fn object(&mut self, at: usize, depth: usize) -> Checked<'a> {
        let (mut at, mut byte) = self.token(at);
        if byte == b'}' {
            return Ok(at + 1);
        }
        let (first, mut signs, mut may_repeat) = (self.keys.len(), 0u64, false);
        loop {
            if byte != b'"' {
                return Err(syntax(at, "expected a key in double quotes"));
            }
            let end = self.string(at, &mut may_repeat)?;
            // Keys nearly always differ in length or in a letter at either end, and then need no comparing.
            let sign =
                1 << (((end - at) * 11 + usize::from(self.byte(at + 1)) * 5 + usize::from(self.byte(end - 2))) % 64);
            may_repeat = may_repeat || (signs & sign != 0 && self.may_have_key(first, at..end));
            signs |= sign;
            self.keys.push(at..end);
            let end = match self.token(end) {
                (colon, b':') => self.value(colon + 1, depth)?,
                (end, _) => return Err(syntax(end, "expected : after the key")),
            };
            match self.token(end) {
                (comma, b',') => (at, byte) = self.token(comma + 1),
                (end, b'}') => {
                    if may_repeat {
                        self.require_distinct_keys(first, end)?;
                    }
                    self.keys.truncate(first);
                    return Ok(end + 1);
                }
                (end, _) => return Err(syntax(end, "expected , or }")),
            }
        }
    }

    /// Whether the object whose keys begin at `first` has this one, or too many to tell.
    fn may_have_key(&self, first: usize, key: Range<usize>) -> bool {
        let (earlier, bytes) = (&self.keys[first..], self.text.as_bytes());
        let is_same = |other: &Range<usize>| other.len() == key.len() && bytes[other.clone()] == bytes[key.clone()];
        earlier.len() > FEW_KEYS || earlier.iter().any(is_same)
    }

    #[cold]
    fn require_distinct_keys(&self, first: usize, at: usize) -> Checked<'a, ()> {
        let (mut keys, mut seen) = (self.keys[first..].iter().map(|key| &self.text[key.clone()]), HashSet::default());
        keys.find(|key| !seen.insert(Json::new(key).string()))
            .map_or(Ok(()), |key| Err(Box::new((at, Cause::Duplicate(key)))))
    }

    #[inline(always)]
    fn string(&self, mut at: usize, has_escape: &mut bool) -> Checked<'a> {
        at += 1;
        loop {
            at = plain_end(self.text.as_bytes(), at);
            if self.byte(at) == b'"' {
                return Ok(at + 1);
            }
            *has_escape = true;
            at = match [self.byte(at), self.byte(at + 1)] {
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't'] => at + 2,
                _ => self.unicode_escape(at)?,
            };
        }
    }

    fn unicode_escape(&self, at: usize) -> Checked<'a> {
        let unit = |at: usize| {
            let digits = self.text.as_bytes().get(at..at + 6)?.strip_prefix(b"\\u")?;
            digits.iter().try_fold(0, |unit, digit| Some(unit * 16 + char::from(*digit).to_digit(16)?))
        };
        match unit(at) {
            Some(0xD800..=0xDBFF) if matches!(unit(at + 6), Some(0xDC00..=0xDFFF)) => Ok(at + 12),
            Some(0xD800..=0xDFFF) => Err(syntax(at, "a lone surrogate is not Unicode")),
            Some(_) => Ok(at + 6),
            None if self.byte(at) == b'\\' => Err(syntax(at, "unknown escape; a backslash is written \\\\")),
            None if at == self.text.len() => Err(syntax(at, "a string has no closing quote")),
            None => Err(syntax(at, "a control character in a string must be escaped, as in \\n")),
        }
    }

    #[inline(always)]
    fn digits(&self, start: usize) -> Checked<'a> {
        let mut at = start;
        while self.byte(at).is_ascii_digit() {
            at += 1;
        }
        if at == start { Err(syntax(at, "expected a digit")) } else { Ok(at) }
    }

    #[inline(always)]
    fn number(&self, at: usize) -> Checked<'a> {
        let start = at + usize::from(self.byte(at) == b'-');
        let mut at = self.digits(start)?;
        if self.byte(start) == b'0' && at > start + 1 {
            return Err(syntax(at, "a number cannot start with 0"));
        }
        if self.byte(at) == b'.' {
            at = self.digits(at + 1)?;
        }
        if let b'e' | b'E' = self.byte(at) {
            let start = at + 1 + usize::from(matches!(self.byte(at + 1), b'+' | b'-'));
            at = self.digits(start)?;
            if at > start + 9 {
                return Err(syntax(at, "an exponent has at most 9 digits"));
            }
        }
        Ok(at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_white_space_between_tokens_goes() {
        let text = " { \"b\" : [1.0, -0.0 ,1E400],\r\n\"a\":\" \\u00e9 \\ud83d\\ude00\" } ";
        assert_eq!(check(text, 64).unwrap(), "{\"b\":[1.0,-0.0,1E400],\"a\":\" \\u00e9 \\ud83d\\ude00\"}");
    }

    #[test]
    fn a_fault_names_its_place() {
        let fault = check("{\n \"é\": tru}", 64).unwrap_err();
        assert_eq!((fault.line, fault.column), (2, 7));
    }

    #[test]
    fn duplicate_keys_and_lone_surrogates_are_refused() {
        for text in [r#"{"a":1,"a":2}"#, r#"{"a":1,"\u0061":2}"#, r#""\ud800""#, r#""\udc00\ud800""#] {
            assert!(check(text, 64).is_err(), "{text}");
        }
        assert!(check(r#"{"a":{"a":1},"b":{"a":1}}"#, 64).is_ok());
    }

    #[test]
    fn a_duplicate_is_found_among_any_number_of_keys() {
        for count in 1..150 {
            let members: String = (0..count).map(|number| format!(r#""k{number}x":{{"k0x":0}},"#)).collect();
            assert!(check(&format!(r#"{{{members}"k{count}x":0}}"#), 64).is_ok());
            for repeated in [0, count / 2, count - 1] {
                assert!(check(&format!(r#"{{{members}"k{repeated}x":0}}"#), 64).is_err(), "{repeated} of {count}");
            }
        }
    }

    #[test]
    fn it_accepts_what_serde_json_accepts() {
        let pieces = [
            "{", "}", "[", "]", ",", ":", "\"", "\"k\"", "1", "0", "-", ".", "e", " ", "\\", "\\u00", "é", "null", "\n",
        ];
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..100_000 {
            let text: String = (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let theirs = serde_json::from_str::<&serde_json::value::RawValue>(&text).is_ok();
            assert_eq!(check(&text, 64).is_ok(), theirs, "{text}");
        }
    }
}
