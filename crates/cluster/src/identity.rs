//! Which node of which cluster a folder is.

use tupled_journal::Store;

use crate::options::StartError;
use crate::storage::{load, save};
use crate::wire::wire_struct;

const FORMAT: u64 = 1;

/// Metadata that is present while [`recover`](crate::recover) is taking the folder out of its cluster.
pub(crate) const LEAVING: &str = "cluster-leaving";

#[derive(Clone, Debug)]
pub(crate) struct Identity {
    format: u64,
    pub node: u64,
    /// `None` until it has founded or joined one.
    pub cluster: Option<u64>,
    /// The `--cluster` that it was last started with.
    pub list: Vec<String>,
}

wire_struct!(Identity: format, node, cluster, list);

impl Identity {
    pub fn new(list: Vec<String>) -> Identity {
        Identity { format: FORMAT, node: crate::types::random_id(), cluster: None, list }
    }

    pub fn read(store: &Store) -> Result<Option<Identity>, StartError> {
        match load::<u64>(store, Store::CLUSTER)? {
            Some(found) if found > FORMAT => Err(StartError::Refused(format!(
                "the folder holds a node in cluster format {found}, and this tupled reads up to format {FORMAT}; \
                 use a newer tupled"
            ))),
            _ => Ok(load(store, Store::CLUSTER)?),
        }
    }

    pub fn write(&self, store: &Store) {
        save(store, Store::CLUSTER, Some(self));
    }
}
