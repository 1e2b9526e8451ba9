//! Transactions.
//!
//! A step runs in one by laying the staged changes that it can meet over the store, running as usual, staging what
//! that changed, and rolling the store back. So keys, lanes and rules need no second implementation.

mod committing;
mod open;
mod staging;
mod transaction;

pub(crate) use self::open::{Transactions, lost};
