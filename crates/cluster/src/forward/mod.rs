//! Takes the calls of a node's clients to the leader, and serves them there.

mod call;
mod serving;
mod together;

pub(crate) use self::call::call;
pub(crate) use self::serving::serve;
pub(crate) use self::together::call_together;
