//! The requests that are waiting for a match, or for their next slice.

mod groups;
mod interest;
mod line;
mod waiter;

pub(crate) use self::line::Waiters;
pub(crate) use self::waiter::{Job, Waiter};
