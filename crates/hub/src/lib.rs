//! Runs a server's spaces: a lock for each, the clock, their timers, and replies held until durable.
//!
//! It needs no async runtime of its own, so the server and an embedded space share it.

mod clock;
mod config;
mod hosted;
mod hub;
mod in_order;
mod inquiry;
mod linked;
mod memory;
mod pending;
mod reclaim;
mod recovery;
mod routing;
mod service;
mod session;
mod spaces;
mod start;
mod threads;
mod timers;
mod together;
mod upkeep;

pub use self::config::Config;
pub use self::hub::{Hub, Layer, Listener, Next, Replying, Unmatched};
pub use self::in_order::{BatchId, Transcript};
pub use self::inquiry::{Answering, Heard, Inquiry, Outsider, Survey, Surveying};
pub use self::pending::{Outcome, Pending};
pub use self::recovery::Recovery;
pub use self::service::{ReplyingTogether, Service, TextReplying};
pub use self::session::Session;
pub use self::together::TextReply;
