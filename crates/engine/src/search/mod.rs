//! Finds entries by template.
//!
//! A search first simply walks the likeliest list. Only when that meets many misses does it pay for an index, and if misses
//! remain, for a view.

mod classes;
mod collection;
mod filter;
mod index;
mod store;
mod sweep;
mod types;
mod view;

pub(crate) use self::filter::{Filter, Hidden, Purpose, Search};
pub(crate) use self::store::Store;
pub(crate) use self::sweep::{Sweep, merge_by, turn_of};
pub(crate) use self::types::TypeStore;
