//! A token's hash, which is all that is kept of it.

use std::collections::HashMap;
use std::sync::Arc;

use sha2::{Digest as _, Sha256};
use tupled_model::access::Access;

pub(crate) type Keyring = HashMap<Digest, Arc<Access>>;

/// A token is 256 random bits, so a fast, unsalted hash hides it, and the timing of a look-up tells nothing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Digest([u8; 32]);

impl Digest {
    pub fn of(token: &[u8]) -> Digest {
        Digest(Sha256::digest(token).into())
    }

    pub fn to_hex(self) -> String {
        hex::encode(self.0)
    }

    pub fn from_hex(text: &str) -> Option<Digest> {
        hex::FromHex::from_hex(text).ok().map(Digest)
    }
}
