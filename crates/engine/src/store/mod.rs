//! A space's entries, and what finds one by its id, key, place or deadline.

mod deadlines;
mod entries;
mod flows;
mod lanes;
mod table;

pub(crate) use self::entries::Entries;
pub(crate) use self::flows::{Consequence, Fate, Flows, Standing};
