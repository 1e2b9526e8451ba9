//! Tokens: the file of their hashes, and how a running server follows it.

mod digest;
mod file;
mod reload;
mod text;

pub(crate) use digest::{Digest, Keyring};
pub use file::{TokenFileError, add, list, remove};
pub(crate) use reload::{follow, load};
