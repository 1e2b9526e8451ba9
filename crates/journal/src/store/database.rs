//! A redb file, opened with care and kept no larger than it needs to be.

use std::path::Path;
use std::time::Instant;

use parking_lot::{Mutex, RwLock};
use redb::{CompactionError, CompactionMode, ReadTransaction, ReadableDatabase, WriteTransaction};

use super::file::DataFile;
use crate::error::Fault;

/// Both files are read and written in order, and the system caches them anyway.
const CACHE_BYTES: usize = 1 << 20;

pub(super) struct Database {
    file: DataFile,
    redb: RwLock<redb::Database>,
    compacted: Mutex<Compacted>,
}

/// The file as its last compaction left it.
#[derive(Clone, Copy, Default)]
struct Compacted {
    size: u64,
    live: u64,
    /// Compacting again from then on takes no more than a tenth of the time.
    rested_at: Option<Instant>,
    /// Likewise for looking again whether there is room to, after there was not.
    put_off_until: Option<Instant>,
}

impl Database {
    pub fn open(file: &DataFile) -> Result<Database, Fault> {
        let redb = redb::Builder::new()
            .set_cache_size(CACHE_BYTES)
            .set_check_integrity_on_open(true)
            .create_with_backend(file.clone())?;
        Ok(Database { file: file.clone(), redb: RwLock::new(redb), compacted: Mutex::default() })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn read(&self) -> Result<ReadTransaction, Fault> {
        Ok(self.redb.read().begin_read()?)
    }

    /// Commits durably if `change` succeeds.
    pub fn write<T>(&self, change: impl FnOnce(&WriteTransaction) -> Result<T, Fault>) -> Result<T, Fault> {
        let transaction = self.redb.read().begin_write()?;
        let outcome = change(&transaction)?;
        transaction.commit()?;
        Ok(outcome)
    }

    pub fn bytes_written(&self) -> u64 {
        self.file.bytes_written()
    }

    /// Gives free pages back to the file system, if there are enough of them to be worth a pause.
    pub fn shrink(&self, live: u64, room: u64) -> Result<(), Fault> {
        let (size, old) = (self.file.bytes_on_disk(), *self.compacted.lock());
        let may_help = size > old.size + old.size / 4 + (1 << 20) || live < old.live - old.live / 8;
        if size > 3 * live + (32 << 20) && may_help { self.compact(live, room) } else { Ok(()) }
    }

    /// For a disk with only `room` left: gives back even a few free pages, as often as that is cheap or needed.
    pub fn squeeze(&self, live: u64, room: u64) -> Result<(), Fault> {
        let old = *self.compacted.lock();
        // Pages are never quite full, and the last compaction showed by how much.
        let share_left = if live < old.live { live as f64 / old.live as f64 } else { 1.0 };
        let slack = (old.size.saturating_sub(old.live) as f64 * share_left) as u64;
        let unused = self.file.bytes_on_disk().saturating_sub(live + slack);
        let is_rested = old.rested_at.is_none_or(|then| Instant::now() >= then);
        let least = (room / 8).clamp(64 << 10, 1 << 20);
        if unused > least && (is_rested || unused > room / 4) { self.compact(live, room) } else { Ok(()) }
    }

    /// Compaction fills the start of the file before it cuts off the end, and the start may have holes.
    fn can_compact(&self, room: u64) -> Result<bool, Fault> {
        let fits = |size: u64| self.file.holes_before(size) <= room / 2;
        if fits(self.file.bytes_on_disk()) {
            return Ok(true);
        }
        // This reads the whole file.
        let stats = self.redb.read().begin_write()?.stats()?;
        Ok(fits(stats.allocated_pages() * stats.page_size() as u64))
    }

    fn compact(&self, live: u64, room: u64) -> Result<(), Fault> {
        let start = Instant::now();
        if self.compacted.lock().put_off_until.is_some_and(|then| start < then) {
            return Ok(());
        }
        if !self.can_compact(room)? {
            self.compacted.lock().put_off_until = Some(start + start.elapsed() * 10);
            return Ok(());
        }
        let outcome = self.redb.write().compact(CompactionMode::Balanced);
        if !matches!(outcome, Err(CompactionError::TransactionInProgress)) {
            outcome?;
            let rested_at = Some(start + start.elapsed() * 10);
            *self.compacted.lock() =
                Compacted { size: self.file.bytes_on_disk(), live, rested_at, put_off_until: None };
        }
        Ok(())
    }
}
