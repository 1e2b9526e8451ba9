//! Splits a file into JSON values, holding only one at a time.

use std::io::BufRead;

use tupled_model::error::{Error, Exceeded, clip};
use tupled_model::json::{self, Fault};
use tupled_model::limits::Limits;

use super::format::Format;
use super::source::{Reader, Source, not_utf8, unreadable};
use crate::failure::{Failure, Outcome};

const BYTE_ORDER_MARK: &[u8] = "\u{FEFF}".as_bytes();
const NO_COMMENTS: &str = "JSON has no comments; remove this one";

/// An object or an array, checked and compact.
pub struct Record {
    pub text: String,
    pub line: u64,
    /// As [`Step::depth`](super::step::Step::depth).
    pub depth: usize,
}

#[derive(Clone, Copy)]
enum Expect {
    /// Values that follow one another, as in JSON Lines.
    Value,
    /// Arrays of values, end to end like the pages of a reply.
    Array,
    FirstElement,
    CommaOrEnd,
}

pub struct Records {
    scanner: Scanner,
    expect: Expect,
}

impl Records {
    pub fn new(source: &Source, in_arrays: bool) -> Records {
        let expect = if in_arrays { Expect::Array } else { Expect::Value };
        Records { scanner: Scanner::new(source), expect }
    }

    pub fn next(&mut self) -> Outcome<Option<Record>> {
        let scanner = &mut self.scanner;
        if matches!(self.expect, Expect::Value)
            && let Some(record) = scanner.next_line()
        {
            return Ok(Some(record));
        }
        while let (Expect::Array, Some(b'[')) | (Expect::FirstElement | Expect::CommaOrEnd, Some(b']')) =
            (self.expect, scanner.skip_space()?)
        {
            scanner.advance(1);
            self.expect = if matches!(self.expect, Expect::Array) { Expect::FirstElement } else { Expect::Array };
        }
        match (self.expect, scanner.skip_space()?) {
            (Expect::Value | Expect::Array, None) => Ok(None),
            (Expect::Value, Some(b'{' | b'[')) => scanner.record().map(Some),
            (Expect::Value, Some(_)) => Err(scanner.stray_text()),
            (Expect::Array, Some(_)) => {
                Err(scanner.fault("there is more after the array; a file holds arrays of entries, or JSON Lines"))
            }
            (_, None) => Err(scanner.fault("the file ends before the array's closing ]; was it cut short?")),
            (Expect::FirstElement, Some(_)) => {
                self.expect = Expect::CommaOrEnd;
                scanner.element().map(Some)
            }
            (Expect::CommaOrEnd, Some(b',')) => {
                scanner.advance(1);
                scanner.element().map(Some)
            }
            (Expect::CommaOrEnd, Some(_)) => Err(scanner.fault("expected , or ] after an element of the array")),
        }
    }
}

/// A file that starts with `[` holds either arrays of entries, or lines of which the first is a tuple.
pub fn is_in_arrays(source: &Source, told: Option<Format>, named: Option<Format>) -> Outcome<bool> {
    let mut scanner = Scanner::new(source);
    if told == Some(Format::Jsonl) || scanner.skip_space()? != Some(b'[') {
        return Ok(false);
    }
    let is_named_lines = told.or(named) == Some(Format::Jsonl);
    let mut after_empty = false;
    loop {
        let first_line = scanner.line;
        scanner.advance(1);
        let first_element = scanner.skip_space()?;
        let Nesting { mixed, .. } = scanner.skip_value(Nesting { depth: 1, ..Nesting::default() }, |_| true)?;
        let (last_line, next) = (scanner.line, scanner.skip_space()?);
        let is_a_line = last_line == first_line && scanner.line > last_line;
        return Ok(match (first_element, next) {
            (Some(b']'), Some(b'[')) => {
                after_empty = true;
                continue;
            }
            (Some(b'{'), Some(b'[')) if is_a_line && !mixed && is_named_lines => {
                return Err(Failure::invalid(format!(
                    "line {first_line} is an array of objects; give --format json for an entry from each object, \
                     or --format jsonl for one from each line"
                )));
            }
            (Some(b'{'), Some(b'[')) => !mixed || !is_a_line,
            (Some(b'{'), Some(b'{')) => last_line > first_line,
            (Some(b'['), Some(b'[')) => scanner.line == last_line,
            (_, Some(b'{' | b'[')) => false,
            (Some(b'{' | b'[' | b']'), None) => true,
            (_, None) => !is_named_lines && !after_empty,
            _ => true,
        });
    }
}

/// Finds the end of an object or an array. Whether it is sound is for the checker to say.
#[derive(Default)]
struct Nesting {
    depth: usize,
    deepest: usize,
    in_string: bool,
    escaped: bool,
    /// The outermost array has an element that is not an object.
    mixed: bool,
}

impl Nesting {
    fn ends_with(&mut self, byte: u8) -> bool {
        self.mixed |= self.depth == 1 && !matches!(byte, b'{' | b']' | b',' | b' ' | b'\t' | b'\r' | b'\n');
        match (self.in_string, byte) {
            // A string cannot span lines, so there is no need to read on for its closing quote.
            (true, b'\n') => return true,
            (true, _) if self.escaped => self.escaped = false,
            (true, b'\\') => self.escaped = true,
            (_, b'"') => self.in_string = !self.in_string,
            (false, b'{' | b'[') => {
                self.depth += 1;
                self.deepest = self.deepest.max(self.depth);
            }
            (false, b'}' | b']') => {
                self.depth -= 1;
                return self.depth == 0;
            }
            _ => {}
        }
        false
    }
}

struct Scanner {
    reader: Reader,
    line: u64,
    column: u64,
    /// Of the records so far.
    deepest: usize,
}

impl Scanner {
    fn new(source: &Source) -> Scanner {
        Scanner { reader: source.text(), line: 1, column: 1, deepest: 0 }
    }

    fn ahead(&mut self) -> Outcome<&[u8]> {
        self.reader.fill_buf().map_err(unreadable)
    }

    fn advance(&mut self, length: usize) {
        let mut passed = &self.reader.buffer()[..length];
        if let Some(last_break) = memchr::memrchr(b'\n', passed) {
            self.line += memchr::memchr_iter(b'\n', passed).count() as u64;
            (self.column, passed) = (1, &passed[last_break + 1..]);
        }
        self.column += passed.iter().filter(|&&byte| byte & 0xC0 != 0x80).count() as u64;
        self.reader.consume(length);
    }

    /// Gives the next byte that matters. Files joined end to end have byte-order marks between their values.
    fn skip_space(&mut self) -> Outcome<Option<u8>> {
        loop {
            match self.ahead()?.first() {
                Some(b' ' | b'\t' | b'\r' | b'\n') => self.advance(1),
                Some(0xEF) => {
                    for byte in BYTE_ORDER_MARK {
                        if self.ahead()?.first() != Some(byte) {
                            return Err(self.fault("expected { or [ to start an entry"));
                        }
                        self.advance(1);
                    }
                    self.column -= 1;
                }
                byte => return Ok(byte.copied()),
            }
        }
    }

    /// Hands over the bytes of a value until it ends or `keep` has had enough.
    fn skip_value(&mut self, mut nesting: Nesting, mut keep: impl FnMut(&[u8]) -> bool) -> Outcome<Nesting> {
        loop {
            let ahead = self.ahead()?;
            let end = ahead.iter().position(|&byte| nesting.ends_with(byte));
            let length = end.map_or(ahead.len(), |end| end + 1);
            let wanted = keep(&ahead[..length]);
            self.advance(length);
            if end.is_some() || length == 0 || !wanted {
                return Ok(nesting);
            }
        }
    }

    /// The usual record of JSON Lines, in one pass: sound, alone on the next line, and no deeper than an earlier one.
    /// Anything else is left unread.
    fn next_line(&mut self) -> Option<Record> {
        let ahead = self.reader.buffer();
        let start = match ahead {
            [b'\n', b'{' | b'[', ..] => 1,
            [b'\r', b'\n', b'{' | b'[', ..] => 2,
            _ => return None,
        };
        let line = &ahead[start..][..memchr::memchr(b'\n', &ahead[start..])?];
        let line = str::from_utf8(line.strip_suffix(b"\r").unwrap_or(line)).ok()?;
        let text = json::check(line, self.deepest).ok()?.into_owned();
        (self.line, self.column) = (self.line + 1, 1 + line.chars().count() as u64);
        self.reader.consume(start + line.len());
        Some(Record { text, line: self.line, depth: self.deepest })
    }

    fn element(&mut self) -> Outcome<Record> {
        match self.skip_space()? {
            Some(b'{' | b'[') => self.record(),
            Some(b']') => Err(self.fault("the array ends with a comma; remove it")),
            None => Err(self.fault("the file ends before the array's closing ]; was it cut short?")),
            Some(_) => Err(self.fault("each element must be an object or an array, to be the data of an entry")),
        }
    }

    fn record(&mut self) -> Outcome<Record> {
        let (line, column, longest) = (self.line, self.column, Limits::default().request);
        let mut bytes = Vec::new();
        let Nesting { deepest: depth, .. } = self.skip_value(Nesting::default(), |more| {
            bytes.extend_from_slice(more);
            bytes.len() <= longest
        })?;
        self.deepest = self.deepest.max(depth);
        let is_cut = bytes.len() > longest;
        let text = match str::from_utf8(&bytes) {
            Ok(text) => text,
            Err(_) if is_cut => bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()),
            Err(fault) => {
                let line = line + bytes[..fault.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count() as u64;
                return Err(not_utf8(line));
            }
        };
        match json::check(text, json::DEEPEST) {
            Ok(compact) => Ok(Record { text: compact.into_owned(), line, depth }),
            Err(fault) if is_cut && fault.cause.starts_with("it ends too soon") => {
                let message = format!("line {line}: this one value is over 64 MiB; give each entry a line of its own");
                Err(Error::limit(Exceeded::Size, message).into())
            }
            Err(fault) => Err(placed(&with_likely_cause(fault, text), line, column)),
        }
    }

    fn fault(&self, cause: &str) -> Failure {
        Failure::invalid(format!("line {}, column {}: {cause}", self.line, self.column))
    }

    /// Guesses what the text is, as that says more than where it stops being JSON.
    fn stray_text(&self) -> Failure {
        let ahead = String::from_utf8_lossy(self.reader.buffer());
        let line = ahead.lines().next().unwrap_or_default();
        let cause = if line.starts_with(',') {
            "JSON Lines has no commas between entries; remove them, or put [ and ] around the file"
        } else if line.starts_with(['}', ']']) {
            "this bracket closes nothing"
        } else if line.starts_with('#') || line.starts_with("//") || line.starts_with("/*") {
            NO_COMMENTS
        } else if line.starts_with("```") {
            "this is a Markdown code fence; remove it, and the one at the end"
        } else if line.starts_with('<') {
            "this looks like XML or HTML, not JSON"
        } else if self.column == 1 && line.contains([',', ';', '\t']) && !line.contains('{') {
            "this looks like CSV, not JSON; if it is, give --format csv"
        } else if (self.line, self.column) == (1, 1) {
            "expected { or [ to start an entry; for a column with its name on top, give --format csv"
        } else {
            "expected { or [ to start an entry"
        };
        self.fault(&format!("{cause} (found {:?})", clip(line)))
    }
}

/// Names the habits of other languages that most often pass for JSON.
fn with_likely_cause(mut fault: Fault, text: &str) -> Fault {
    let line_start: usize = text.split_inclusive('\n').take(fault.line - 1).map(str::len).sum();
    let column_start: usize = text[line_start..].chars().take(fault.column - 1).map(char::len_utf8).sum();
    let (before, rest) = text.split_at(line_start + column_start);
    let starts_with = |words: &[&str]| words.iter().any(|word| rest.starts_with(word));
    if starts_with(&["NaN", "Infinity"]) {
        fault.cause = "JSON has no NaN or Infinity; write null, or put it in double quotes".into();
    } else if starts_with(&["None", "True", "False"]) {
        fault.cause = "JSON spells these null, true and false".into();
    } else if starts_with(&["//", "/*", "#"]) {
        fault.cause = NO_COMMENTS.into();
    } else if starts_with(&["}", "]"]) && before.trim_end().ends_with(',') {
        fault.cause = "a comma cannot come last; remove the one before this bracket".into();
    }
    fault
}

/// Moves a fault from its place in a value to its place in the file.
fn placed(fault: &Fault, line: u64, column: u64) -> Failure {
    let (down, across) = (fault.line as u64 - 1, fault.column as u64);
    let message = if down == 0 {
        format!("line {line}, column {}: {}", column + across - 1, fault.cause)
    } else {
        format!("line {}, column {across}: {} (in the entry that starts on line {line})", line + down, fault.cause)
    };
    if fault.too_deep { Error::limit(Exceeded::Size, message).into() } else { Failure::invalid(message) }
}
