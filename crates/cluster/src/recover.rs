//! The way back from a lost majority.

use std::path::Path;

use openraft::EntryPayload;
use tupled_journal::{Retention, Store, StoreError};

use crate::holdings::Holdings;
use crate::identity::{Identity, LEAVING};
use crate::options::StartError;
use crate::storage::{Mark, read_entries};
use crate::types::position;

/// Turns a stopped node's folder into a single server's, which can serve alone or seed a new cluster.
///
/// It keeps all of the node's log, since any of it may have been acknowledged. Changes that only the lost nodes had
/// are gone, so the next start begins a new history.
pub fn recover(dir: &Path) -> Result<(), StartError> {
    if !dir.join("format").exists() {
        return Err(StoreError::NoData { dir: dir.into() }.into());
    }
    let (store, ()) = Store::open_if(dir, |store| match Identity::read(store)? {
        Some(_) => Ok(()),
        None => Err(StartError::Refused(format!("{dir:?} is a single server's folder already; serve it as it is"))),
    })?;
    // Folding what may not be committed makes the folder unfit to be a node, even if this run is cut short.
    store.set_metadata(LEAVING, Some(&[]))?;
    let mut mark = Mark::read(&store)?;
    read_entries(&store, position(mark.applied)..u64::MAX, |entry| {
        if let EntryPayload::Normal(batch) = &entry.payload {
            mark.admit(entry.log_id, batch.place);
        }
        mark.applied = Some(entry.log_id);
        true
    })?;
    mark.write(&store);
    store.fold_all(u64::MAX, &|entry| mark.counts(entry), Retention::DEFAULT)?;
    store.set_metadata(Store::NEW_HISTORY, Some(&[]))?;
    Holdings::erase(&store)?;
    store.set_metadata(Store::CLUSTER, None)?;
    Ok(store.set_metadata(LEAVING, None)?)
}
