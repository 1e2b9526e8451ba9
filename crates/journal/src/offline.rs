//! Work on a data folder that no server has open.

use std::io::Read;
use std::path::Path;

use tupled_model::log_record::{Chunk, Damaged, LogRecord};

use crate::backup::{Summary, Tally};
use crate::error::OpenError;
use crate::interface::Replay;
use crate::store::{Folder, Store};

/// Makes a new data folder from a backup. A server that opens it starts a new history.
pub fn restore(input: &mut dyn Read, dir: &Path) -> Result<Summary, OpenError> {
    // Dropping an unfinished folder removes what was put in it.
    let mut folder = Folder::for_restore(dir)?;
    let store = Store::create(&folder.files()?)?;
    let summary = store.install(0, &[], input)?;
    store.set_metadata(Store::NEW_HISTORY, Some(&[]))?;
    drop(store);
    folder.finish()?;
    Ok(summary)
}

/// Verifies a data folder and replays it, changing nothing.
///
/// Only a cluster knows which of its log's entries count, so on a node's folder the log is verified but
/// not replayed.
pub fn check(dir: &Path, replay: &mut dyn Replay) -> Result<Summary, OpenError> {
    let folder = Folder::for_reading(dir)?;
    let store = Store::inspect(&folder.files()?)?;
    let alone = store.metadata(Store::CLUSTER)?.is_none();
    let mut both = Both(Tally::default(), replay);
    let now = store.view()?.replay(u64::MAX, &|_| alone, &mut both)?;
    Ok(Summary { has_broken_end: store.had_broken_end(), ..both.0.finish(store.figures().file_bytes, now) })
}

struct Both<'a>(Tally, &'a mut dyn Replay);

impl Replay for Both<'_> {
    fn checkpoint(&mut self, space: &str, record: LogRecord<'_>) -> Result<(), Damaged> {
        self.0.checkpoint(space, record)?;
        self.1.checkpoint(space, record)
    }

    fn chunk(&mut self, chunk: Chunk<'_>) -> Result<(), Damaged> {
        self.0.chunk(chunk)?;
        self.1.chunk(chunk)
    }
}
