//! The little of RESP that a client needs: commands out, and flat replies in.

use tupled_model::error::{Code as ServerCode, Error as Refusal, Exceeded};

use crate::error::{Code, Error, Result};

/// JSON text, or `None` for no match.
pub(crate) type Reply = Result<Option<String>>;

const LONGEST_LINE: usize = 1 << 20;
const LONGEST_REPLY: usize = u32::MAX as usize / 2;

pub(super) fn write_command<'a>(words: impl Iterator<Item = &'a [u8]> + Clone, out: &mut Vec<u8>) {
    let header = |mark: u8, count: usize, out: &mut Vec<u8>| {
        out.push(mark);
        out.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
        out.extend_from_slice(b"\r\n");
    };
    header(b'*', words.clone().count(), out);
    words.for_each(|word| {
        header(b'$', word.len(), out);
        out.extend_from_slice(word);
        out.extend_from_slice(b"\r\n");
    });
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Garbled;

/// The first reply and its length, or `None` until all of it is there.
pub(super) fn read_reply(input: &[u8]) -> Result<Option<(Reply, usize)>, Garbled> {
    let Some(&mark) = input.first() else { return Ok(None) };
    if !b"$+-".contains(&mark) {
        return Err(Garbled);
    }
    let Some(newline) = input.iter().position(|&byte| byte == b'\n') else {
        return if input.len() > LONGEST_LINE { Err(Garbled) } else { Ok(None) };
    };
    let line = String::from_utf8_lossy(input[1..newline].strip_suffix(b"\r").ok_or(Garbled)?);
    let start = newline + 1;
    Ok(Some(match mark {
        b'+' => (Ok(Some(line.into_owned())), start),
        b'-' => (Err(refusal(&line)), start),
        _ if line == "-1" => (Ok(None), start),
        _ => {
            let end = start + line.parse().ok().filter(|&length: &usize| length < LONGEST_REPLY).ok_or(Garbled)?;
            let Some(body) = input.get(start..end + 2) else { return Ok(None) };
            let text = str::from_utf8(body.strip_suffix(b"\r\n").ok_or(Garbled)?).map_err(|_| Garbled)?;
            (Ok(Some(text.to_owned())), end + 2)
        }
    }))
}

fn refusal(line: &str) -> Error {
    let (name, message) = line.split_once(' ').unwrap_or((line, ""));
    match ServerCode::from_name(name) {
        Some(ServerCode::Limit)
            if let Some((sort, message)) = message.strip_prefix('[').and_then(|rest| rest.split_once("] ")) =>
        {
            Refusal { code: ServerCode::Limit, exceeded: Exceeded::from_name(sort), message: message.into() }.into()
        }
        Some(code) => Refusal::new(code, message).into(),
        None if name == "WRONGPASS" => Error::new(Code::NoAuth, message),
        None => Error::new(Code::Other, format!("the server says: {line}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_read_only_once_it_is_whole() {
        for (bytes, reply) in [
            ("$4\r\n{\r\n}\r\n", Ok(Some("{\r\n}".to_owned()))),
            ("$-1\r\n", Ok(None)),
            ("-LOST it lapsed\r\n", Err(Error::new(Code::Lost, "it lapsed"))),
            ("-LIMIT [count] [a] b\r\n", Err(Refusal::limit(Exceeded::Count, "[a] b").into())),
            ("-NEWER so\r\n", Err(Error::new(Code::Other, "the server says: NEWER so"))),
        ] {
            (0..bytes.len()).for_each(|end| assert_eq!(read_reply(&bytes.as_bytes()[..end]), Ok(None)));
            assert_eq!(read_reply(format!("{bytes}+OK").as_bytes()), Ok(Some((reply, bytes.len()))));
        }
    }

    #[test]
    fn other_protocols_are_recognised() {
        for bytes in ["HTTP/1.1 400", "$\n", "$x\r\n", "$1\r\nabc", "$18446744073709551615\r\n"] {
            assert_eq!(read_reply(bytes.as_bytes()), Err(Garbled), "{bytes}");
        }
    }
}
