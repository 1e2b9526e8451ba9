//! Query strings, and the bodies of forms.

use percent_encoding::percent_decode;
use tupled_model::error::{Code, Error};

/// The names and values, in order. What is not UTF-8 is refused, since a replaced character would be stored as such.
pub fn form_pairs(encoded: &[u8]) -> impl Iterator<Item = Result<(String, String), Error>> {
    encoded.split(|&byte| byte == b'&').filter(|pair| !pair.is_empty()).map(|pair| {
        let mut halves = pair.splitn(2, |&byte| byte == b'=');
        let mut next = || decode(halves.next().unwrap_or_default());
        Ok((next()?, next()?))
    })
}

fn decode(encoded: &[u8]) -> Result<String, Error> {
    let spaced: Vec<u8> = encoded.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    String::from_utf8(percent_decode(&spaced).collect())
        .map_err(|_| Error::new(Code::Invalid, "the query string or form is not UTF-8 once its % escapes are decoded"))
}
