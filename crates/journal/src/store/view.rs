//! Reads a store as it was at one moment.

use std::io::Write;
use std::sync::Arc;

use redb::ReadTransaction;
use tupled_model::time::Now;

use super::checkpoint::{self, Accounts, Folded, Head};
use super::database::Database;
use super::entry::Filter;
use super::file::Files;
use super::log::{Log, LogView};
use super::rows::GO_ON;
use crate::backup::{BackupWriter, Summary};
use crate::batch::{Chunks, advance};
use crate::error::{At, StoreError};
use crate::interface::Replay;

/// The checkpoint and the log, unmoved by later appends and folds. The files cannot reuse any room while
/// one exists, so drop it soon, and before its store.
pub struct View {
    files: Files,
    log: LogView,
    checkpoint: ReadTransaction,
    folded: Folded,
    log_bytes: u64,
    _counted: Arc<()>,
}

impl View {
    pub(super) fn of(files: Files, log: &Log, checkpoint: &Database, counted: Arc<()>) -> Result<View, StoreError> {
        // In this order, the checkpoint covers whatever has been cut from the log.
        let (log, log_bytes) = (log.view(0).at(files.log.path())?, log.bytes());
        let checkpoint = checkpoint.read().at(files.checkpoint.path())?;
        let folded = Head::read(&checkpoint).at(files.checkpoint.path())?.folded;
        Ok(View { files, log, checkpoint, folded, log_bytes, _counted: counted })
    }

    /// The earliest state that the view can give.
    pub fn folded(&self) -> &Folded {
        &self.folded
    }

    /// The most disk that [`Store::install`](crate::Store::install) is likely to need for its snapshot. Pages are at least half full.
    pub fn room_to_install(&self) -> Result<u64, StoreError> {
        let stored = Accounts::read(&self.checkpoint).at(self.files.checkpoint.path())?.bytes();
        let pages = self.files.checkpoint.bytes_on_disk().min(2 * stored) + 2 * self.log_bytes;
        Ok(pages + pages / 16)
    }

    /// Replays the checkpoint, then the log's entries that count, as far as `up_to`. Returns the newest time.
    pub fn replay(&self, up_to: u64, counts: Filter<'_>, replay: &mut dyn Replay) -> Result<Now, StoreError> {
        checkpoint::replay(&self.checkpoint, replay).at(self.files.checkpoint.path())?;
        let mut now = self.folded.now;
        let scanned = self.log.scan(self.folded.position + 1..=up_to, |entry| {
            for chunk in Chunks(if counts(entry) { entry.batch } else { &[] }) {
                let chunk = chunk?;
                advance(&mut now, chunk.now);
                replay.chunk(chunk)?;
            }
            GO_ON
        });
        scanned.at(self.files.log.path()).map(|()| now)
    }

    /// Streams what [`View::replay`] gives as a backup, which [`Store::install`](crate::Store::install) takes as a snapshot.
    pub fn snapshot(&self, up_to: u64, counts: Filter<'_>, out: &mut dyn Write) -> Result<Summary, StoreError> {
        let mut writer = BackupWriter::new(out);
        match self.replay(up_to, counts, &mut writer) {
            Ok(now) => writer.finish(now).map_err(StoreError::Stream),
            Err(error) => Err(writer.take_failure().map_or(error, StoreError::Stream)),
        }
    }
}
