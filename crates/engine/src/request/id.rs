//! A request id, as the space remembers it.

use arcstr::ArcStr;

use crate::access::Access;
use crate::error::{Error, invalid};

const LONGEST: usize = 256;

#[derive(Clone, Debug)]
pub(crate) struct RequestId {
    /// The token's name, then the id or its slot.
    pub name: ArcStr,
    /// For an id of the form `~SLOT.N`.
    pub counter: Option<u64>,
    pub fingerprint: u64,
}

impl RequestId {
    pub(super) fn parse(text: &str, access: &Access, fingerprint: u64) -> Result<RequestId, Error> {
        if !(1..=LONGEST).contains(&text.len()) {
            return Err(invalid!("a request id is 1 to {LONGEST} bytes long"));
        }
        let slot = text
            .rsplit_once('.')
            .filter(|_| text.starts_with('~'))
            .and_then(|(slot, counter)| Some((slot, counter.parse().ok()?)));
        // Token names hold no control characters, so these keep tokens, plain ids and slots apart.
        let (separator, id) = slot.map_or(("\0", text), |(slot, _)| ("\x01", slot));
        let parts = [&access.name, separator, id];
        let fill = |name: &mut [u8]| {
            _ = parts.iter().fold(0, |at, part| {
                name[at..at + part.len()].copy_from_slice(part.as_bytes());
                at + part.len()
            })
        };
        let name =
            ArcStr::init_with(parts.iter().map(|part| part.len()).sum(), fill).expect("text joined to text is text");
        Ok(RequestId { name, counter: slot.map(|(_, counter)| counter), fingerprint })
    }
}
