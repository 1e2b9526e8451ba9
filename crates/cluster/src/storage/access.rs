//! Reading and writing the store, and what happens when that fails.

use std::ops::{ControlFlow, Range};

use crate::types::Entry;
use crate::wire::{Wire, entry_from};
use tupled_journal::{Store, StoreError};
use tupled_model::log_record::Damaged;

pub(super) const VOTE: &str = "cluster-vote";

pub(super) const PURGED: &str = "cluster-purged";

pub(super) const MARK: &str = "cluster-mark";

pub(crate) fn load<T: Wire>(store: &Store, name: &str) -> Result<Option<T>, StoreError> {
    store.metadata(name)?.map(|bytes| T::decode(&bytes).map_err(damaged)).transpose()
}

pub(crate) fn save(store: &Store, name: &str, value: Option<&impl Wire>) {
    or_stop(store.set_metadata(name, value.map(Wire::encode).as_deref()));
}

/// Visits the stored entries with these indexes, while the visitor returns true.
pub(crate) fn read_entries(
    store: &Store,
    indexes: Range<u64>,
    mut visit: impl FnMut(Entry) -> bool,
) -> Result<(), StoreError> {
    let mut outcome = Ok(true);
    store.read(indexes.start + 1..=indexes.end, |stored| {
        outcome = entry_from(stored.note, stored.batch).map(&mut visit);
        if outcome == Ok(true) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    outcome.map(drop).map_err(damaged)
}

pub(super) fn damaged(why: Damaged) -> StoreError {
    StoreError::Damaged { path: "log.redb".into(), why: why.to_string() }
}

/// A node that cannot trust its disk must not go on voting.
pub(crate) fn or_stop<T>(outcome: Result<T, StoreError>) -> T {
    outcome.unwrap_or_else(|error| error.stop_process())
}

/// Runs work that blocks, away from the threads that answer heartbeats.
pub(crate) async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|fault| fault.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down.
        Err(Err(_)) => std::future::pending().await,
    }
}
