//! Checks JSON text strictly, and removes the white space between its tokens.
//!
//! General parsers accept duplicate keys and lone surrogates, or cannot keep the text as written.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::view::{Json, plain_length};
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
    match str::from_utf8(text) {
        Ok(text) => Ok(check(text, nesting)?),
        Err(bad) => Err(fault(text, bad.valid_up_to(), Cause::Syntax("it is not UTF-8")).into()),
    }
}

/// Gives the text with no white space between tokens, if it is one valid JSON value.
pub fn check(text: &str, nesting: usize) -> Result<Cow<'_, str>, Fault> {
    let nesting = nesting.min(DEEPEST);
    let mut checker = Checker { text, at: 0, copied: 0, compact: String::new(), keys: SmallVec::new(), nesting };
    let checked = checker.value(0).and_then(|()| match checker.peek() {
        None => Ok(()),
        Some(_) => Err(Cause::Syntax("there is more after the value")),
    });
    match checked {
        Err(cause) => Err(fault(text.as_bytes(), checker.at, cause)),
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

struct Checker<'a> {
    text: &'a str,
    at: usize,
    /// Text before this offset is in `compact`. Nothing is copied until there is white space.
    copied: usize,
    compact: String,
    /// The keys of every open object, with their quotes.
    keys: SmallVec<[&'a str; 16]>,
    nesting: usize,
}

type Checked<'a, T = ()> = Result<T, Cause<'a>>;

impl<'a> Checker<'a> {
    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    /// The first byte of the next token.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        match self.byte() {
            Some(b' ' | b'\n' | b'\r' | b'\t') => self.skip_space(),
            byte => byte,
        }
    }

    #[cold]
    fn skip_space(&mut self) -> Option<u8> {
        self.compact.push_str(&self.text[self.copied..self.at]);
        while let Some(b' ' | b'\n' | b'\r' | b'\t') = self.byte() {
            self.at += 1;
        }
        self.copied = self.at;
        self.byte()
    }

    #[inline]
    fn eat(&mut self, token: u8) -> bool {
        let found = self.peek() == Some(token);
        self.at += usize::from(found);
        found
    }

    fn value(&mut self, depth: usize) -> Checked<'a> {
        match self.peek() {
            Some(b'"') => self.string().map(drop),
            Some(b'-' | b'0'..=b'9') => self.number(),
            Some(b'{' | b'[') if depth == self.nesting => Err(Cause::TooDeep(depth)),
            Some(b'{') => self.object(depth + 1),
            Some(b'[') => self.array(depth + 1),
            _ => {
                let word = ["true", "false", "null"].into_iter().find(|word| self.text[self.at..].starts_with(word));
                self.at += word.ok_or(Cause::Syntax("expected a value; text needs double quotes"))?.len();
                Ok(())
            }
        }
    }

    fn array(&mut self, depth: usize) -> Checked<'a> {
        self.at += 1;
        if self.eat(b']') {
            return Ok(());
        }
        loop {
            self.value(depth)?;
            if !self.eat(b',') {
                return if self.eat(b']') { Ok(()) } else { Err(Cause::Syntax("expected , or ]")) };
            }
        }
    }

    fn object(&mut self, depth: usize) -> Checked<'a> {
        self.at += 1;
        if self.eat(b'}') {
            return Ok(());
        }
        let (first, mut escaped) = (self.keys.len(), false);
        loop {
            if self.peek() != Some(b'"') {
                return Err(Cause::Syntax("expected a key in double quotes"));
            }
            let start = self.at;
            escaped |= self.string()?;
            self.keys.push(&self.text[start..self.at]);
            if !self.eat(b':') {
                return Err(Cause::Syntax("expected : after the key"));
            }
            self.value(depth)?;
            if !self.eat(b',') {
                break;
            }
        }
        if self.peek() != Some(b'}') {
            return Err(Cause::Syntax("expected , or }"));
        }
        if let Some(key) = duplicate(&self.keys[first..], escaped) {
            return Err(Cause::Duplicate(key));
        }
        self.keys.truncate(first);
        self.at += 1;
        Ok(())
    }

    /// Says whether the string has an escape.
    #[inline]
    fn string(&mut self) -> Checked<'a, bool> {
        let mut escaped = false;
        self.at += 1;
        loop {
            self.at += plain_length(&self.text.as_bytes()[self.at..]);
            match self.byte() {
                Some(b'"') => {
                    self.at += 1;
                    return Ok(escaped);
                }
                Some(b'\\') => self.escape()?,
                Some(_) => return Err(Cause::Syntax("a control character in a string must be escaped, as in \\n")),
                None => return Err(Cause::Syntax("a string has no closing quote")),
            }
            escaped = true;
        }
    }

    #[inline]
    fn escape(&mut self) -> Checked<'a> {
        if let Some(b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') = self.text.as_bytes().get(self.at + 1) {
            self.at += 2;
            return Ok(());
        }
        self.unicode_escape()
    }

    #[cold]
    fn unicode_escape(&mut self) -> Checked<'a> {
        let unit = |at: usize| {
            let digits = self.text.get(at..at + 6)?.strip_prefix("\\u")?;
            digits.chars().try_fold(0, |unit, digit| Some(unit * 16 + digit.to_digit(16)?))
        };
        self.at += match (unit(self.at), unit(self.at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 12,
            (Some(0xD800..=0xDFFF), _) => return Err(Cause::Syntax("a lone surrogate is not Unicode")),
            (Some(_), _) => 6,
            (None, _) => return Err(Cause::Syntax("unknown escape; a backslash is written \\\\")),
        };
        Ok(())
    }

    fn digits(&mut self) -> Checked<'a, usize> {
        let count = self.text.as_bytes()[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { Err(Cause::Syntax("expected a digit")) } else { Ok(count) }
    }

    fn number(&mut self) -> Checked<'a> {
        self.at += usize::from(self.byte() == Some(b'-'));
        let zero = self.byte() == Some(b'0');
        if self.digits()? > 1 && zero {
            return Err(Cause::Syntax("a number cannot start with 0"));
        }
        if self.byte() == Some(b'.') {
            self.at += 1;
            self.digits()?;
        }
        if let Some(b'e' | b'E') = self.byte() {
            self.at += 1;
            self.at += usize::from(matches!(self.byte(), Some(b'+' | b'-')));
            if self.digits()? > 9 {
                return Err(Cause::Syntax("an exponent has at most 9 digits"));
            }
        }
        Ok(())
    }
}

fn duplicate<'a>(keys: &[&'a str], escaped: bool) -> Option<&'a str> {
    if keys.len() <= 16 && !escaped {
        // Keys nearly always differ in length or first letter, and then need no comparing.
        let signs =
            keys.iter().fold(0u64, |signs, key| signs | 1 << ((key.len() * 7 + usize::from(key.as_bytes()[1])) % 64));
        if signs.count_ones() as usize == keys.len() {
            return None;
        }
        return keys.iter().enumerate().find(|(position, key)| keys[..*position].contains(key)).map(|(_, key)| *key);
    }
    let mut seen = foldhash::HashSet::default();
    keys.iter().copied().find(|key| !seen.insert(Json::new(key).string()))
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
