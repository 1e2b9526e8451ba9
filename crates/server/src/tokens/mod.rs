//! Tokens: the file of their hashes.

mod digest;
mod file;
mod text;

pub(crate) use digest::{Digest, Keyring};
pub(crate) use file::read;
pub use file::{TokenFileError, add, list, remove};
pub(crate) use text::{Contents, Token};
