//! The tuple space itself. It has no sockets, files, threads or clock.
//!
//! [`Space`] is given the time and a request. Each module imports only from those listed after it.

mod space;

mod transactions;
mod waiters;

mod operations;
mod requests;

mod draft;
mod log;

mod change;
mod config;
mod history;
mod search;

mod budget;
mod halt;
mod shares;
mod store;
mod template_index;

mod intervals;
mod ranks;

pub use self::budget::{SlowMatch, Verdict};
pub use self::config::{DefaultGraph, Settings};
pub use self::draft::Draft;
pub use self::halt::CallerId;
pub use self::history::{Event, History};
pub use self::operations::allowance::Allowance;
pub use self::shares::Shares;
pub use self::space::{Answer, Chore, Snapshot, Space};
