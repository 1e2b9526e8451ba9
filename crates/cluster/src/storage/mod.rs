//! Raft's log and state machine, on the journal's store.

mod access;
mod image;
mod log;
mod machine;
mod mark;
#[cfg(test)]
mod tests;

use tupled_journal::{Retention, Store, StoreError};

use self::access::{MARK, PURGED, VOTE};
pub(crate) use self::access::{aside, load, or_stop, read_entries, save};
pub(crate) use self::image::Image;
pub(crate) use self::log::Log;
pub(crate) use self::machine::{Machine, Raft};
pub(crate) use self::mark::Mark;
use crate::types::{LeaderId, LogId, Membership, StoredMembership};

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
