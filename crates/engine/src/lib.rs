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

mod tap;
mod timings;

mod change;
mod config;
mod contents;
mod history;
mod search;

mod store;

mod gates;
mod template_index;

mod blocks;
mod budget;
mod halt;
mod shares;

mod intervals;
mod ranks;

pub use self::budget::{SlowMatch, Verdict};
pub use self::config::{ACTION, ActionSettings, DefaultGraph, Settings};
pub use self::draft::Draft;
pub use self::halt::CallerId;
pub use self::history::{Event, History};
pub use self::operations::allowance::Allowance;
pub use self::shares::Shares;
pub use self::space::{Answer, Chore, Snapshot, Space};
pub use self::tap::Tapped;
