//! Text files as editors and shells save them: UTF-8 or UTF-16, with or without a byte-order mark.

use std::io::{self, BufReader, BufWriter, Read, Write};

/// Enough of a file's start to tell its encoding.
pub const HEAD: u64 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    Utf16 { big_endian: bool },
}

impl Encoding {
    pub fn detect(head: &[u8]) -> io::Result<Encoding> {
        let refuse = |cause| Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        match head {
            [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => refuse("it is UTF-32; save it as UTF-8"),
            [0x1F, 0x8B, ..] => refuse("it is compressed with gzip; unpack it, or pipe it in from zcat"),
            [0x28, 0xB5, 0x2F, 0xFD, ..] => refuse("it is compressed with zstd; unpack it, or pipe it in from zstdcat"),
            [b'P', b'K', 3, 4, ..] => refuse("it is a zip archive or a spreadsheet, not text; save it as JSON"),
            [0xFF, 0xFE, ..] | [1..0x80, 0, ..] => Ok(Encoding::Utf16 { big_endian: false }),
            [0xFE, 0xFF, ..] | [0, 1..0x80, ..] => Ok(Encoding::Utf16 { big_endian: true }),
            _ => Ok(Encoding::Utf8),
        }
    }
}

/// Copies text as UTF-8. A byte-order mark stays, and bytes that claim to be UTF-8 are not checked.
pub fn copy_as_utf8(mut from: impl Read, to: impl Write) -> io::Result<()> {
    let mut head = Vec::new();
    from.by_ref().take(HEAD).read_to_end(&mut head)?;
    let (mut from, mut to) = (BufReader::new(head.as_slice().chain(from)), BufWriter::new(to));
    match Encoding::detect(&head)? {
        Encoding::Utf8 => drop(io::copy(&mut from, &mut to)?),
        Encoding::Utf16 { big_endian } => copy_utf16(from.bytes(), big_endian, &mut to)?,
    }
    to.flush()
}

fn copy_utf16(
    mut bytes: impl Iterator<Item = io::Result<u8>>,
    big_endian: bool,
    to: &mut impl Write,
) -> io::Result<()> {
    const LONE_SURROGATE: u16 = 0xDC00;
    let mut failed = Ok(());
    let units = std::iter::from_fn(|| match (bytes.next()?, bytes.next()) {
        (Ok(first), Some(Ok(second))) if big_endian => Some(u16::from_be_bytes([first, second])),
        (Ok(first), Some(Ok(second))) => Some(u16::from_le_bytes([first, second])),
        // Half a unit is as broken as half a pair.
        (Ok(_), None) => Some(LONE_SURROGATE),
        (Err(error), _) | (_, Some(Err(error))) => {
            failed = Err(error);
            None
        }
    });
    let mut line = 1u64;
    for character in char::decode_utf16(units) {
        let broken = |_| io::Error::new(io::ErrorKind::InvalidData, format!("line {line} is not valid UTF-16"));
        let character = character.map_err(broken)?;
        line += u64::from(character == '\n');
        to.write_all(character.encode_utf8(&mut [0; 4]).as_bytes())?;
    }
    failed
}
