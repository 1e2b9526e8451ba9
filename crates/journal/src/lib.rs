//! Makes a server's changes durable, and gives them back at start-up.

mod interface;

pub use interface::{Journal, Replay, Settling, Ticket};
