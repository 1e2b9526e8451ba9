//! Backups and figures of a single server's data.

use std::io::{self, BufWriter, Seek, Write};
use std::sync::Arc;

use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tupled_hub::Hub;
use tupled_journal::{BackupWriter, Journal, Local};

use crate::extension::{BackupSource, Extension};
use crate::metrics::append;

/// Where a single server keeps its spaces.
#[derive(Clone)]
pub enum Storage {
    Memory(Hub),
    Disk(Arc<Local>),
}

impl Extension for Storage {
    fn metrics(&self, out: &mut String) {
        let Storage::Disk(journal) = self else { return };
        let figures = journal.figures();
        let is_full = i64::from(journal.shortage().is_some());
        let mut registry = Registry::with_prefix("tupled_journal");
        registry.register("file_bytes", "The size of the data files", ConstGauge::new(figures.file_bytes));
        registry.register("log_bytes", "Changes not yet in the checkpoint", ConstGauge::new(figures.log_bytes));
        registry.register("disk_full", "1 while writes are refused for want of space", ConstGauge::new(is_full));
        registry.register("commits", "Commits to the log", ConstCounter::new(figures.commits));
        registry.register("written_bytes", "Bytes committed to the log", ConstCounter::new(figures.bytes_written));
        registry.register("sync_seconds", "Time spent committing", ConstCounter::new(figures.sync_seconds));
        registry.register("folds", "Times that the log was folded", ConstCounter::new(figures.folds));
        append(&registry, out);
    }

    fn backup(&self) -> Option<BackupSource> {
        let storage = self.clone();
        Some(Arc::new(move |out| match &storage {
            Storage::Memory(hub) => back_up_memory(hub, out),
            Storage::Disk(journal) => journal.backup(out).map(drop),
        }))
    }

    fn keeps_data(&self) -> bool {
        matches!(self, Storage::Disk(_))
    }
}

/// A space is locked while it is copied, so the copy goes to a temporary file, not at the client's pace.
fn back_up_memory(hub: &Hub, out: &mut dyn Write) -> io::Result<()> {
    let mut spool = BufWriter::new(tempfile::tempfile()?);
    let mut writer = BackupWriter::new(&mut spool);
    let now = hub.backup(&mut writer);
    writer.finish(now)?;
    let mut spool = spool.into_inner()?;
    spool.rewind()?;
    io::copy(&mut spool, out).map(drop)
}
