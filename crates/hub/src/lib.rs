//! Runs a server's spaces: a lock for each, the clock, their timers, and replies held until durable.
//!
//! It needs no async runtime of its own, so the server and an embedded space share it.

mod clock;
mod config;
mod hub;
mod layer;
mod memory;
mod recovery;
mod room;
mod rooms;
mod service;
mod session;
mod timers;
mod together;

pub use tupled_engine::space::Reply;

pub use self::config::Config;
pub use self::hub::Hub;
pub use self::layer::{Layer, Next, Replying, Unmatched};
pub use self::recovery::Recovery;
pub use self::service::{ReplyingTogether, Service};
pub use self::session::{Batch, Outcome, Pending, Session};
