//! Finds commands in a connection's input. It copies nothing, and looks at each byte once however the input is cut.

use std::ops::Range;

use super::inline;

/// More than any command has, so the first surplus word is kept to be complained of. The rest are skipped.
const WORDS_KEPT: usize = 128;
const LONGEST_INLINE: usize = 64 << 10;
const LONGEST_NUMBER: usize = 18;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Malformed(&'static str),
    TooLarge,
}

#[derive(Default)]
pub(super) struct Parser {
    state: State,
    /// How much of the command has been understood.
    at: usize,
    words: Vec<Range<usize>>,
    /// An inline command's words, without their quotes and escapes.
    unquoted: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Start,
    Array {
        missing: usize,
    },
    Inline,
}

#[derive(Clone, Copy)]
pub(super) struct Command<'a> {
    source: &'a [u8],
    words: &'a [Range<usize>],
}

impl<'a> Command<'a> {
    /// `None` for a blank line or an empty array, which get no reply.
    pub fn name(self) -> Option<&'a [u8]> {
        self.words.first().map(|word| &self.source[word.clone()])
    }

    pub fn is(self, name: &str) -> bool {
        self.name().is_some_and(|own| own.eq_ignore_ascii_case(name.as_bytes()))
    }

    pub fn arguments(self) -> impl Iterator<Item = &'a [u8]> {
        self.words.iter().skip(1).map(|word| &self.source[word.clone()])
    }
}

impl Parser {
    /// The command at the start of `input`, once all of it is there. It stays current until [`Parser::advance`].
    #[inline]
    pub fn parse<'a>(&'a mut self, input: &'a [u8], limit: usize) -> Result<Option<Command<'a>>, Fault> {
        if let State::Start = self.state {
            match input.first() {
                None => return Ok(None),
                Some(b'*') => {
                    let Some((missing, length)) = number(input)? else { return Ok(None) };
                    (self.state, self.at) = (State::Array { missing }, length);
                }
                Some(_) if self.parse_inline(input, limit)? => self.state = State::Inline,
                Some(_) => return Ok(None),
            }
        }
        if let State::Array { missing } = self.state
            && !self.parse_words(input, missing, limit)?
        {
            return Ok(None);
        }
        let source = if let State::Inline = self.state { &self.unquoted } else { input };
        Ok(Some(Command { source, words: &self.words }))
    }

    /// Moves past the current command, and returns its length.
    #[inline]
    pub fn advance(&mut self) -> usize {
        self.state = State::Start;
        self.words.clear();
        std::mem::take(&mut self.at)
    }

    /// Frees what the last inline command took, unless it is still current.
    pub fn rest(&mut self) {
        if let State::Start = self.state {
            self.unquoted = Vec::new();
        }
    }

    #[inline]
    fn parse_words(&mut self, input: &[u8], mut missing: usize, limit: usize) -> Result<bool, Fault> {
        // Even an empty word takes six bytes, so a hopeless count is refused without waiting for them.
        if missing > limit / 6 {
            return Err(Fault::TooLarge);
        }
        while missing > 0 {
            let rest = &input[self.at..];
            match rest.first() {
                None => return Ok(false),
                Some(b'$') => {}
                Some(_) => return Err(Fault::Malformed("a command is an array of bulk strings, each starting with $")),
            }
            let Some((length, header)) = number(rest)? else { return Ok(false) };
            let start = self.at + header;
            let end = start.saturating_add(length);
            if end.saturating_add(2) > limit {
                return Err(Fault::TooLarge);
            }
            match input.get(end..end + 2) {
                None => return Ok(false),
                Some(b"\r\n") => {}
                Some(_) => return Err(Fault::Malformed("a bulk string is not as long as it says; count bytes")),
            }
            if self.words.len() < WORDS_KEPT {
                self.words.push(start..end);
            }
            missing -= 1;
            (self.state, self.at) = (State::Array { missing }, end + 2);
        }
        Ok(true)
    }

    fn parse_inline(&mut self, input: &[u8], limit: usize) -> Result<bool, Fault> {
        let end = memchr::memchr(b'\n', &input[self.at..]).map(|end| self.at + end);
        match end.unwrap_or(input.len()) {
            length if length >= limit => return Err(Fault::TooLarge),
            length if length > LONGEST_INLINE => {
                return Err(Fault::Malformed("an inline command is at most 64 KiB; send it as an array"));
            }
            _ => {}
        }
        let Some(end) = end else {
            self.at = input.len();
            return Ok(false);
        };
        self.words.clear();
        self.unquoted.clear();
        let mut line = input[..end].trim_ascii();
        while !line.is_empty() && self.words.len() < WORDS_KEPT {
            let start = self.unquoted.len();
            line = inline::word(line, &mut self.unquoted).map_err(Fault::Malformed)?.trim_ascii_start();
            self.words.push(start..self.unquoted.len());
        }
        self.at = end + 1;
        Ok(true)
    }
}

/// Reads a line such as `$12\r\n`, giving the number and the line's length.
#[inline]
fn number(line: &[u8]) -> Result<Option<(usize, usize)>, Fault> {
    let digit = |byte: u8| usize::from(byte - b'0');
    match *line {
        [_, ones @ b'0'..=b'9', b'\r', b'\n', ..] => return Ok(Some((digit(ones), 4))),
        [_, tens @ b'0'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ..] => {
            return Ok(Some((10 * digit(tens) + digit(ones), 5)));
        }
        _ => {}
    }
    let mut value = 0usize;
    for (at, &byte) in line.iter().enumerate().skip(1) {
        match (byte, line.get(at + 1)) {
            (b'0'..=b'9', _) if at <= LONGEST_NUMBER => {
                value = value.saturating_mul(10).saturating_add(digit(byte));
            }
            (b'\r', None) if at > 1 => break,
            (b'\r', Some(b'\n')) if at > 1 => return Ok(Some((value, at + 2))),
            _ => return Err(Fault::Malformed("* and $ must be followed by a length in digits, then CR LF")),
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The commands in `input`, and the fault that ends it, when it arrives in pieces of random sizes up to `piece`.
    fn read(input: &[u8], piece: usize, random: &mut fastrand::Rng) -> (Vec<Vec<Vec<u8>>>, Option<Fault>) {
        let (mut parser, mut commands, mut start, mut end) = (Parser::default(), Vec::new(), 0, 0);
        loop {
            match parser.parse(&input[start..end], 1000) {
                Ok(Some(command)) => {
                    commands.push(command.name().into_iter().chain(command.arguments()).map(<[u8]>::to_vec).collect());
                    start += parser.advance();
                }
                Ok(None) if end == input.len() => return (commands, None),
                Ok(None) => end = input.len().min(end + random.usize(1..=piece)),
                Err(fault) => return (commands, Some(fault)),
            }
        }
    }

    #[test]
    fn arrays_and_inline_commands_give_the_same_words() {
        let input = b"*2\r\n$4\r\nECHO\r\n$4\r\na\r\nb\r\n  ECHO \"a\\r\\x0ab\"\n";
        let words = vec![b"ECHO".to_vec(), b"a\r\nb".to_vec()];
        assert_eq!(read(input, 1, &mut fastrand::Rng::with_seed(1)), (vec![words.clone(), words], None));
    }

    #[test]
    fn where_the_input_is_cut_never_changes_what_is_read() {
        let pieces: [&[u8]; 14] = [
            b"*1\r\n$1\r\na\r\n",
            b"*2\r\n",
            b"$0\r\n\r\n",
            b"$2\r\n\r\n\r\n",
            b"*0\r\n",
            b"ping 'a b'\r\n",
            b"\r\n",
            b"*",
            b"$",
            b"9",
            b"\"",
            b"\\",
            b"\xff",
            b"\r",
        ];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..5000 {
            let input: Vec<u8> = (0..8).flat_map(|_| pieces[random.usize(..pieces.len())]).copied().collect();
            assert_eq!(read(&input, 3, &mut random), read(&input, 1 << 20, &mut random), "{}", input.escape_ascii());
        }
    }
}
