use std::path::Path;
use std::sync::Arc;

use openraft::storage::{RaftLogStorageExt, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::type_config::alias::SnapshotOf;
use openraft::{EntryPayload, StorageError};
use tempfile::TempDir;
use tupled_journal::{Retention, Store, push_chunk};
use tupled_model::log_record::{Action, Chunk, LogRecord};
use tupled_model::time::Now;

use super::{Image, Log, Machine};
use crate::types::{Batch, Entry, LeaderId, LogId, Place, Types};

fn open(dir: &Path) -> (Log, Machine) {
    let log = Log::open(Arc::new(Store::open(dir).unwrap())).unwrap();
    (log.clone(), Machine::open(log, Default::default()).unwrap())
}

struct Folders;

impl StoreBuilder<Types, Log, Machine, TempDir> for Folders {
    async fn build(&self) -> Result<(TempDir, Log, Machine), StorageError<Types>> {
        let dir = TempDir::new().unwrap();
        let (log, machine) = open(dir.path());
        Ok((dir, log, machine))
    }
}

#[tokio::test]
async fn the_store_passes_the_suite_of_openraft() {
    Suite::test_all(Folders).await.unwrap();
}

/// A batch that stores one note, numbered by the entry's index.
fn batch(index: u64, epoch: u64, sequence: u64) -> Entry {
    let (mut records, mut chunks) = (Vec::new(), Vec::new());
    LogRecord { action: Action::Put, key: 3 << 60 | index, value: b"x" }.encode(&mut records);
    if sequence > 0 {
        push_chunk(&mut chunks, Chunk { space: "main", now: Now::at(1), weight: 1, records: &records });
    }
    let payload = EntryPayload::Normal(Batch { place: Place { epoch, sequence }, chunks: chunks.into() });
    Entry { log_id: LogId::new(LeaderId { term: 1, node_id: 1 }, index), payload }
}

async fn notes(machine: &Machine, epoch: u64) -> Vec<u64> {
    let (spaces, _) = machine.lend(epoch).await.unwrap();
    spaces.recovery.spaces().flat_map(|space| space.metadata_in(..).map(|(number, _)| number)).collect()
}

#[tokio::test]
async fn a_batch_after_a_gap_never_counts_in_memory_on_disk_or_in_a_snapshot() {
    let dirs = [TempDir::new().unwrap(), TempDir::new().unwrap()];
    let ((mut log, mut machine), (_, mut other)) = (open(dirs[0].path()), open(dirs[1].path()));
    let places = [(7, 0), (7, 1), (7, 3), (7, 4), (8, 0), (7, 2), (8, 1), (9, 0)];
    let entries: Vec<_> = (0..).zip(places).map(|(index, (epoch, sequence))| batch(index, epoch, sequence)).collect();
    log.blocking_append(entries.clone()).await.unwrap();
    machine.apply(futures_util::stream::iter(entries.into_iter().map(|entry| Ok((entry, None))))).await.unwrap();
    assert!(machine.lend(8).await.is_none(), "a later epoch has been opened");
    assert_eq!(notes(&machine, 9).await, [1, 6]);

    machine.rebuild().await.unwrap();
    assert_eq!(notes(&machine, 9).await, [1, 6]);

    let snapshot: SnapshotOf<Types, Image> = machine.save().await.unwrap().into();
    other.install_snapshot(&snapshot.meta, snapshot.snapshot).await.unwrap();
    assert_eq!(notes(&other, 9).await, [1, 6]);

    let mark = machine.saved().await;
    log.store.fold_all(4, &|entry| mark.counts(entry), Retention::NOTHING).unwrap();
    machine.save().await.unwrap();
    assert_eq!(machine.saved().await.skipped, [6]);
    assert_eq!(notes(&Machine::open(log, Default::default()).unwrap(), 9).await, [1, 6]);
}
