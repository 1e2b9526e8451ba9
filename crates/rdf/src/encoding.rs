//! Turns a document's bytes into text.

use std::borrow::Cow;
use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use regex::bytes::Regex;
use tupled_model::error::Error;

use crate::refusals::invalid;

static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)\A\s*<\?xml\s[^>]*?encoding\s*=\s*["']([\w.:-]{1,40})["']"#)
        .expect("the expression is well formed")
});

/// The text of an RDF document, read as its byte-order mark says, or else its XML declaration, or else as UTF-8.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    decode_as(bytes, None)
}

/// A `charset` from HTTP ranks between the mark and the declaration (RFC 7303).
pub fn decode_as<'a>(bytes: &'a [u8], charset: Option<&'static Encoding>) -> Result<Cow<'a, str>, Error> {
    let (encoding, mark) = match Encoding::for_bom(bytes).or(charset.map(|charset| (charset, 0))) {
        Some(known) => known,
        None => (declared(bytes)?, 0),
    };
    let (text, malformed) = encoding.decode_without_bom_handling(&bytes[mark..]);
    if malformed {
        let line = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().split('\n').count();
        return Err(invalid(format!("line {line} is not {}; save the document as UTF-8", encoding.name())));
    }
    Ok(text)
}

fn declared(bytes: &[u8]) -> Result<&'static Encoding, Error> {
    let Some(found) = DECLARATION.captures(bytes) else { return Ok(UTF_8) };
    let encoding = Encoding::for_label_no_replacement(&found[1]).ok_or_else(|| {
        invalid(format!("the encoding {} is not known here; save the document as UTF-8", found[1].escape_ascii()))
    })?;
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says, and this gives UTF-8 for that.
    Ok(encoding.output_encoding())
}
