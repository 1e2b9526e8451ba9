//! A space's entries, and what finds one by its id, key, place or deadline.

mod entries;
mod lanes;
mod table;

pub(crate) use self::entries::Entries;
