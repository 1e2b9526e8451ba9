//! Takes the calls of a node's clients to the leader, and serves them there.

mod call;
mod in_order;
mod serving;
mod together;

pub(crate) use self::call::call;
pub(crate) use self::in_order::call_in_order;
pub(crate) use self::serving::serve;
pub(crate) use self::together::call_together;
