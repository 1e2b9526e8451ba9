//! Raft's log and state machine, on the journal's store.

mod image;
mod log;
mod machine;
mod mark;
#[cfg(test)]
mod tests;
mod upkeep;

use std::ops::{ControlFlow, Range};

use tupled_journal::{Retention, Store, StoreError};
use tupled_model::log_record::Damaged;

pub(crate) use self::image::Image;
pub(crate) use self::log::Log;
pub(crate) use self::machine::Machine;
pub(crate) use self::mark::Mark;
pub(crate) use self::upkeep::keep_up;
use crate::types::{Entry, LeaderId, LogId, Membership, StoredMembership};
use crate::wire::{Wire, entry_from};

const VOTE: &str = "cluster-vote";
const PURGED: &str = "cluster-purged";
const MARK: &str = "cluster-mark";

/// Readies a folder to be the first node of a cluster. What it holds becomes the first snapshot.
pub(crate) fn lay_foundation(store: &Store, members: Membership, retention: Retention) -> Result<(), StoreError> {
    store.fold_all(u64::MAX, &|_| true, retention)?;
    let index = store.last_position().max(store.folded().position);
    let base = LogId::new(LeaderId { term: 0, node_id: 0 }, index);
    let new_history = store.metadata(Store::NEW_HISTORY)?.or(store.metadata(Store::UNSYNCED_RUN)?).is_some();
    let membership = StoredMembership::new(Some(base), members);
    store.set_metadata(VOTE, None)?;
    save(store, PURGED, Some(&base));
    Mark { applied: Some(base), membership, new_history, ..Mark::default() }.write(store);
    Ok(())
}

/// Readies an empty folder to join a cluster, in case it once began to found one.
pub(crate) fn clear_foundation(store: &Store) -> Result<(), StoreError> {
    [VOTE, PURGED, MARK].into_iter().try_for_each(|name| store.set_metadata(name, None))
}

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

fn damaged(why: Damaged) -> StoreError {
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
