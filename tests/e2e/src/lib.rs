//! The harness for end-to-end tests: real servers, a faulty network, and workloads that check themselves.
//!
//! It runs the binary in `TUPLED_BIN`, or else the one that `cargo build -p tupled-cli` made.

pub mod bank;
mod credentials;
pub mod history;
mod patience;
mod proxy;
mod server;

pub use credentials::Credentials;
pub use patience::{PATIENCE, eventually, soon, until_waiters};
pub use proxy::{Direction, Proxy};
pub use server::{Server, tupled};
