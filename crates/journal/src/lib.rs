//! Makes a server's changes durable, and gives them back at start-up.
//!
//! [`Local`] is the journal of a single server. It stands on [`Store`], which owns the files of a data folder.
//! `docs/storage.md` describes the formats.

mod backup;
mod batch;
mod error;
mod interface;
mod local;
mod offline;
mod store;
#[cfg(test)]
mod tests;

pub use backup::{BackupWriter, Summary, is_backup, verify_backup};
pub use batch::{Chunks, push_chunk};
pub use error::{OpenError, StoreError};
pub use interface::{Journal, LogPosition, Replay, Settling};
pub use local::{Local, Options, Recovered, Sync};
pub use offline::{check, restore};
pub use store::{DiskGuard, Entry, Figures, Filter, Folded, Retention, Store, View};
