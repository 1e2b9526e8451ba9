//! A redb file, opened with care and kept no larger than it needs to be.

use std::path::Path;

use parking_lot::{Mutex, RwLock};
use redb::{CompactionError, CompactionMode, ReadTransaction, ReadableDatabase, WriteTransaction};

use super::file::DataFile;
use crate::error::Fault;

/// Both files are read and written in order, and the system caches them anyway.
const CACHE_BYTES: usize = 1 << 20;

pub(super) struct Database {
    file: DataFile,
    redb: RwLock<redb::Database>,
    /// The file's size and its live bytes when it was last compacted.
    compacted: Mutex<(u64, u64)>,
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

    /// Gives free pages back to the file system, if there are enough of them to be worth a pause.
    pub fn shrink(&self, live: u64, urgent: bool) -> Result<(), Fault> {
        let size = self.file.bytes_on_disk();
        let allowed = if urgent { live + live / 4 + (1 << 20) } else { 3 * live + (32 << 20) };
        let mut compacted = self.compacted.lock();
        let (old_size, old_live) = *compacted;
        let may_help = size > old_size + old_size / 4 + (1 << 20) || live < old_live - old_live / 8;
        if size > allowed && may_help {
            let outcome = self.redb.write().compact(CompactionMode::Balanced);
            if !matches!(outcome, Err(CompactionError::TransactionInProgress)) {
                outcome?;
                *compacted = (self.file.bytes_on_disk(), live);
            }
        }
        Ok(())
    }
}
