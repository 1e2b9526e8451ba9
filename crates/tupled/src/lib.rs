//! A tuple space: write JSON entries, and read, take, claim or follow them by content.
//!
//! A [`Space`] is on a server ([`Space::connect`]), in a folder (`Space::open`) or in memory (`Space::in_memory`),
//! and behaves alike in all three. Entries are your own `serde` types.
//!
//! ```
//! use serde::{Deserialize, Serialize};
//! use serde_json::json;
//! use tupled::Space;
//!
//! #[derive(Serialize, Deserialize)]
//! struct Resize {
//!     file: String,
//!     width: u32,
//! }
//!
//! #[tokio::main]
//! async fn main() -> tupled::Result<()> {
//!     let space = Space::in_memory(); // or Space::connect("tupled://127.0.0.1:8875/main").await?
//!     space.write("job.resize", Resize { file: "cat.png".into(), width: 640 }).ttl("5m").await?;
//!
//!     let job = space.claim::<Resize>("job").matching(json!({"width": {"$lte": 1024}})).await?;
//!     println!("{} to {} pixels", job.data.file, job.data.width);
//!     job.ack().await?;
//!
//!     space.close().await;
//!     Ok(())
//! }
//! ```
//!
//! Each method gives a [request] that takes options and is then awaited, or [blocked on](blocking). A remote space
//! needs Tokio. It reconnects and resends by itself, and each request takes effect once.
//!
//! The default feature `embedded` brings in the storage that `open` and `in_memory` need. With `links` such a space can
//! be linked to others, and with `rdf` it has graphs, `where` and `query`.

#![warn(missing_docs)]

mod background;
pub mod blocking;
mod builder;
mod call_state;
mod choice;
mod client;
mod draft;
#[cfg(all(unix, feature = "embedded"))]
mod embedded;
mod encode;
mod entry;
mod error;
mod events;
mod exact;
mod identity;
mod inputs;
mod lease;
#[cfg(feature = "links")]
pub mod links;
mod members;
#[cfg(all(unix, feature = "embedded"))]
mod open;
mod outcome;
mod payload;
mod presence;
#[cfg(feature = "rdf")]
mod rdf;
mod remote;
mod renewer;
pub mod request;
mod returned;
mod space;
mod time;

pub use builder::Builder;
pub use choice::{Format, Mode, OnConflict, OnFailure, Scope, State};
pub use entry::Entry;
pub use error::{Code, Error, Result};
pub use events::{Event, EventKind, Events};
pub use members::{FailedAttempt, Input, Json};
pub use outcome::{Acked, Answer, Count, Group, Page, Results, Written};
pub use presence::Presence;
#[doc(inline)]
pub use request::Step;
pub use request::claim::{Claim, Hold};
pub use request::job::Job;
pub use request::transaction::Transaction;
pub use request::work::{Failure, RunningJob};
pub use space::Space;
pub use time::{IntoDuration, IntoTime, Timestamp};
pub use tupled_model::error::Exceeded;
pub use tupled_net::Address;
// For tupled's other crates. What is hidden from the documentation may change in any release.
#[doc(hidden)]
pub use {
    call_state::Report,
    tupled_model::{call::Call, operation::Op, parameter::Param},
};

#[cfg(all(doctest, unix, feature = "embedded"))]
#[doc = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", env!("CARGO_PKG_README")))]
struct Manual;

/// Runs an example from these pages in a space of its own.
#[cfg(all(unix, feature = "embedded"))]
#[doc(hidden)]
pub fn example(body: impl AsyncFnOnce(Space) -> Result<()>) {
    blocking::Block::block(body(Space::in_memory())).expect("the example succeeds");
}
