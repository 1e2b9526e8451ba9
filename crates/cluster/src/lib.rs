//! One server on several machines. openraft keeps the log, and the leader's hub fills it.
//!
//! The leader runs a request first and replicates its changes afterwards, holding the reply until they are
//! committed. Followers replay those changes, and pass their own clients' calls to the leader.
//! `docs/cluster.md` describes the behaviour, `docs/architecture.md` the design, and `docs/storage.md` the formats.

mod forming;
mod forward;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod holdings;
mod http;
mod identity;
mod joining;
mod leader;
mod membership;
mod node;
mod options;
mod peer;
mod recover;
mod shared;
mod standings;
mod status;
mod storage;
mod types;
mod upkeep;
mod uplink;
mod wire;

pub use node::Node;
pub use options::{Options, StartError, parse_address, parse_addresses};
pub use recover::recover;
