//! The records that a space hands to its journal.

mod keys;
mod notes;
mod records;
mod retained;

pub(crate) use self::keys::{COMMITS, GONE, METADATA, NOTES, REQUESTS, SUBJECT};
pub(crate) use self::notes::{notes_of, set_notes};
pub(crate) use self::records::{Log, put_counters};
