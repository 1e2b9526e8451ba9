//! The results for output that cannot be stored as it is: bytes that are not text, or too many of them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::secret::Secret;
use crate::values::{members, quoted};

/// How much to keep of output that does not fit in a result, then how much if the server's limit is lower still.
const CUTS: [usize; 3] = [64 << 10, 2 << 10, 0];

/// From the most complete to the least. `output` is the start of all the `length` bytes that were printed.
pub fn stand_ins(output: &[u8], length: u64, token: &Secret) -> impl Iterator<Item = String> {
    let is_whole = output.len() as u64 == length;
    // What was kept of a long text may end inside a character.
    let is_text = str::from_utf8(output).map_or_else(|fault| !is_whole && fault.error_len().is_none(), |_| true);
    // The token is hidden first, as a cut could leave a piece of it that is too short to be found.
    let mut hidden = Vec::new();
    for piece in output.utf8_chunks() {
        hidden.extend_from_slice(token.hide_in(piece.valid()).as_bytes());
        hidden.extend_from_slice(piece.invalid());
    }
    let whole = (is_whole && !is_text).then_some(None);
    whole.into_iter().chain(CUTS.map(Some)).map(move |most| {
        let start = &hidden[..most.unwrap_or(usize::MAX).min(hidden.len())];
        let content = match is_text {
            true => ("start", quoted(start.utf8_chunks().next().map_or("", |text| text.valid()))),
            false => ("base64", quoted(&BASE64_STANDARD.encode(start))),
        };
        let mark = most.map(|_| ("cut", "true".to_owned()));
        members(mark.into_iter().chain([("bytes", length.to_string()), content]))
    })
}
