//! Text files as editors and shells save them: UTF-8, or UTF-16 with a byte-order mark.

use std::io::{self, Read, Write};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Reads text as UTF-8, without its byte-order mark. Bytes that claim to be UTF-8 are not checked.
pub fn as_utf8(from: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(from)
}

pub fn copy_as_utf8(from: impl Read, mut to: impl Write) -> io::Result<()> {
    io::copy(&mut as_utf8(from), &mut to).map(drop)
}
