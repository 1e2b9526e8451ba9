//! The words of an inline command, quoted as in redis-cli.

const UNCLOSED: &str = "a quote is not closed";

/// Appends the first word of `line` to `out`, and returns the rest of the line.
///
/// A quote counts only at the start of a word, so JSON with no spaces in it needs none.
pub(super) fn word<'a>(line: &'a [u8], out: &mut Vec<u8>) -> Result<&'a [u8], &'static str> {
    let [quote @ (b'"' | b'\''), quoted @ ..] = line else {
        let (word, rest) = line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len()));
        out.extend_from_slice(word);
        return Ok(rest);
    };
    let mut rest = quoted;
    loop {
        let (byte, length) = match (quote, rest) {
            (_, []) => return Err(UNCLOSED),
            (_, [closing, after @ ..]) if closing == quote => {
                let is_alone = after.first().is_none_or(u8::is_ascii_whitespace);
                return if is_alone { Ok(after) } else { Err("a closing quote must be followed by a space") };
            }
            (b'\'', [b'\\', b'\'', ..]) => (b'\'', 2),
            (b'"', [b'\\', escaped @ ..]) => escape(escaped).ok_or(UNCLOSED)?,
            (_, [byte, ..]) => (*byte, 1),
        };
        out.push(byte);
        rest = &rest[length..];
    }
}

/// The byte that a backslash and the start of `text` stand for, and how long they are.
fn escape(text: &[u8]) -> Option<(u8, usize)> {
    let digit = |at: usize| char::from(*text.get(at)?).to_digit(16);
    Some(match (*text.first()?, digit(1), digit(2)) {
        (b'x', Some(high), Some(low)) => ((high * 16 + low) as u8, 4),
        (b'n', ..) => (b'\n', 2),
        (b'r', ..) => (b'\r', 2),
        (b't', ..) => (b'\t', 2),
        (b'b', ..) => (8, 2),
        (b'a', ..) => (7, 2),
        (other, ..) => (other, 2),
    })
}
