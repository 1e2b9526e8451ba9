//! Limits. Each value of each limit is a gate, and a ready entry may be handed out only while all its gates are open.

mod limit;
mod limit_set;
mod refusals;
mod state;
mod turns;

pub(crate) use self::limit::{Gate, GateList, Limit, Terms};
pub(crate) use self::limit_set::Bearing;
pub(crate) use self::refusals::Templates;
pub(crate) use self::state::{Closure, Gates};
