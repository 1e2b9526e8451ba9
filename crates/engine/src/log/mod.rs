//! The records that a space hands to its journal.

mod keys;
mod records;
mod retained;

pub(crate) use self::keys::{COMMITS, GONE, METADATA, REQUESTS, SUBJECT};
pub(crate) use self::records::Log;
