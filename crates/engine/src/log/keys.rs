//! The top four bits of a record's key say what it is about.
//!
//! | Key | Value |
//! |---|---|
//! | 0 | the counters: history id, next event, serial, fence and flags (`Put`), or next event and fence (`Patch`) |
//! | an entry's id | the kind of change, then the entry (`Put`), its status (`Patch`) or nothing (`Delete`) |
//! | a serial that is no id | [`GONE`], an id, a version and an entry: text that a remembered request refers to |
//! | [`REQUESTS`] and a serial | a remembered request; its name in a `Delete` |
//! | [`COMMITS`] | only ever a `Delete`, which names a transaction that committed |
//! | [`METADATA`] and a number | what a layer keeps beside the entries |
//! | one of [`NOTES`] and an entry's id | its `progress`, or its `errors` |

pub(crate) const SUBJECT: u64 = 0xF << 60;
pub(crate) const REQUESTS: u64 = 1 << 60;
pub(crate) const COMMITS: u64 = 2 << 60;
pub(crate) const METADATA: u64 = 3 << 60;
pub(crate) const NOTES: [u64; 2] = [4 << 60, 5 << 60];

/// Added to the kind of change in a `Patch` with no status: the entry has gone, but a remembered request refers to its text.
pub(crate) const GONE: u8 = 0x80;
