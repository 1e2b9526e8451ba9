//! The files of a data folder: a log that commits append to, and a checkpoint that it is folded into.

mod checkpoint;
mod database;
mod entry;
mod file;
mod fold;
mod folder;
mod guard;
mod log;
mod rows;
mod runs;
mod spare;
mod tail;
mod view;

use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::ops::{ControlFlow, RangeInclusive};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tupled_model::log_record::Damaged;

pub use checkpoint::Folded;
use checkpoint::{Accounts, Head};
use database::Database;
pub use entry::{Entry, Filter};
pub(crate) use file::Files;
use fold::Ledger;
pub use fold::Retention;
pub(crate) use folder::Folder;
pub use guard::DiskGuard;
use log::Log;
pub use view::View;

use crate::backup::Summary;
use crate::error::{At, Fault, StoreError};

/// For metrics. The counts run from when the folder was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Figures {
    /// The room that the files take on the disk.
    pub file_bytes: u64,
    /// The size of the entries in the log.
    pub log_bytes: u64,
    pub commits: u64,
    /// To all files, folding included.
    pub bytes_written: u64,
    /// Time spent syncing the log.
    pub sync_seconds: f64,
    pub folds: u64,
}

/// An open data folder. Every call blocks, and every change is durable when its call returns.
///
/// Appending, folding and reading may run at once on different threads. After an error that is not about a
/// snapshot's stream, use [`StoreError::stop_process`].
pub struct Store {
    files: Files,
    log: Log,
    checkpoint: Database,
    ledger: Mutex<Ledger>,
    /// A copy of the ledger's, which a fold keeps locked.
    folded: Mutex<Folded>,
    commits: AtomicU64,
    folds: AtomicU64,
    /// Shared with each [`View`], so that its count of holders says whether there is one.
    views: Arc<()>,
    /// Last, so that it is unlocked after the files are closed.
    folder: Option<Folder>,
}

impl Store {
    /// Metadata that is present from a restore, or a run that may have lost writes, until a new history has begun.
    pub const NEW_HISTORY: &str = "new-history";

    /// Metadata that is present while a run that replies before it syncs has not closed. It calls for a new history too.
    pub const UNSYNCED_RUN: &str = "unsynced-run";

    /// Metadata that marks the folder of a cluster's node, which [`Local`](crate::Local) refuses.
    pub const CLUSTER: &str = "cluster";

    /// What [`Summary::has_broken_end`] means.
    pub const BROKEN_END: &str = "the last commit of the log fails its checksum, and a start drops it; either a crash \
        cut it short before it was acknowledged, or it has been damaged since and its changes are lost";

    /// Locks and verifies a folder, which is created if need be.
    pub fn open(dir: &Path) -> Result<Store, StoreError> {
        Store::open_if(dir, |_| Ok(())).map(|(store, ())| store)
    }

    /// As [`Store::open`], but an existing folder stays untouched unless `accept`, which may only read, succeeds.
    pub fn open_if<T, E: From<StoreError>>(
        dir: &Path,
        accept: impl FnOnce(&Store) -> Result<T, E>,
    ) -> Result<(Store, T), E> {
        let mut folder = Folder::for_serving(dir)?;
        let files = folder.files()?;
        let mut store = if folder.is_new() { Store::create(&files)? } else { Store::inspect(&files)? };
        let accepted = accept(&store)?;
        if store.had_broken_end() {
            tracing::warn!("{:?}: {}", files.tail.path(), Store::BROKEN_END);
        }
        folder.raise_format()?;
        store.start()?;
        folder.finish()?;
        store.folder = Some(folder);
        files.refill_spare();
        Ok((store, accepted))
    }

    pub(crate) fn create(files: &Files) -> Result<Store, StoreError> {
        files.let_through()?;
        let id = RandomState::new().hash_one(std::time::SystemTime::now());
        Log::create(files, id).at(files.log.path())?;
        let head = Head { id, ..Head::default() };
        let checkpoint = Database::open(&files.checkpoint);
        checkpoint.and_then(|new| new.write(|transaction| head.write(transaction))).at(files.checkpoint.path())?;
        Store::inspect(files)
    }

    /// Verifies the files. Nothing reaches them until [`Store::start`].
    pub(crate) fn inspect(files: &Files) -> Result<Store, StoreError> {
        let open_checkpoint = || {
            let checkpoint = Database::open(&files.checkpoint)?;
            let transaction = checkpoint.read()?;
            Ok::<_, Fault>((Head::read(&transaction)?, Accounts::read(&transaction)?, checkpoint))
        };
        // Verifying reads every page of both.
        let (log, checkpoint) = std::thread::scope(|scope| {
            let log = scope.spawn(|| Log::open(files));
            let checkpoint = open_checkpoint();
            (log.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), checkpoint)
        });
        let log = log.at(files.log.path())?;
        let (head, accounts, checkpoint) = checkpoint.at(files.checkpoint.path())?;
        if head.id != log.id {
            return Err(Damaged("it belongs with another log")).at(checkpoint.path());
        }
        if head.folded.position < log.cut() {
            return Err(Damaged("it is older than the start of the log")).at(checkpoint.path());
        }
        if head.folded.position > log.last().max(head.installed) {
            return Err(Damaged("it ends before the checkpoint does")).at(log.path());
        }
        Ok(Store {
            files: files.clone(),
            log,
            checkpoint,
            folded: Mutex::new(head.folded.clone()),
            ledger: Mutex::new(Ledger::new(head, accounts)),
            commits: AtomicU64::new(0),
            folds: AtomicU64::new(0),
            views: Arc::default(),
            folder: None,
        })
    }

    pub(crate) fn start(&self) -> Result<(), StoreError> {
        self.files.let_through()?;
        self.log.step().at(self.log.path())
    }

    pub(crate) fn had_broken_end(&self) -> bool {
        self.log.had_broken_end()
    }

    /// The position of the last entry, or of the last one cut if none is left, or 0.
    pub fn last_position(&self) -> u64 {
        self.log.last()
    }

    /// The log has no entries up to here.
    #[cfg(test)]
    pub(crate) fn cut_position(&self) -> u64 {
        self.log.cut()
    }

    pub fn folded(&self) -> Folded {
        self.folded.lock().clone()
    }

    /// The size of the entries in the log, to compare with [`Retention::backlog_limit`].
    pub fn log_bytes(&self) -> u64 {
        self.log.bytes()
    }

    /// Stores all of the entries or none, with one sync.
    pub fn append(&self, entries: &[Entry<'_>]) -> Result<(), StoreError> {
        self.commits.fetch_add(1, Relaxed);
        self.log.append(entries).at(self.log.path())
    }

    /// Records that the last commit was synced, so that damage to it is refused and cannot pass for a torn write.
    /// Call it several times a second.
    pub fn seal(&self) -> Result<(), StoreError> {
        self.log.seal().at(self.log.path())
    }

    pub(crate) fn is_quick(&self, entry: Entry<'_>) -> bool {
        self.log.is_quick(entry)
    }

    /// Visits the log's entries in order, until the visitor breaks.
    pub fn read(
        &self,
        positions: RangeInclusive<u64>,
        mut visit: impl FnMut(Entry<'_>) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        let view = self.log.view(*positions.start());
        view.and_then(|view| view.scan(positions, |entry| Ok(visit(entry)))).at(self.log.path())
    }

    /// Removes the entries after `keep`, none of which may have been offered for folding.
    pub fn truncate(&self, keep: u64) -> Result<(), StoreError> {
        self.log.truncate(keep).at(self.log.path())
    }

    pub fn metadata(&self, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        self.log.metadata(name).at(self.log.path())
    }

    /// Sets or removes a small value. Metadata is no part of a snapshot, and installing one leaves it alone.
    pub fn set_metadata(&self, name: &str, value: Option<&[u8]>) -> Result<(), StoreError> {
        self.log.set_metadata(name, value).at(self.log.path())
    }

    pub fn view(&self) -> Result<View, StoreError> {
        View::of(self.files.clone(), &self.log, &self.checkpoint, self.views.clone())
    }

    /// Offers the log as far as `up_to`, which must be final, and folds one window if that is due. Call it again
    /// while it returns true. The entries stay in the log until they are released.
    pub fn fold(&self, up_to: u64, counts: Filter<'_>, retention: Retention) -> Result<bool, StoreError> {
        self.fold_window(up_to, counts, retention, false)
    }

    /// Moves all of the log as far as `up_to` into the checkpoint, history included, as when a server's folder
    /// is to seed a cluster.
    pub fn fold_all(&self, up_to: u64, counts: Filter<'_>, retention: Retention) -> Result<(), StoreError> {
        while self.fold_window(up_to, counts, retention, true)? {}
        Ok(())
    }

    fn fold_window(&self, up_to: u64, counts: Filter<'_>, keep: Retention, drain: bool) -> Result<bool, StoreError> {
        let mut ledger = self.ledger.lock();
        ledger.survey(&self.log, up_to, counts).at(self.log.path())?;
        let folded = ledger.fold((&self.log, &self.checkpoint), counts, keep, drain).at(self.checkpoint.path())?;
        if folded {
            self.folded.lock().clone_from(&ledger.head.folded);
            self.folds.fetch_add(1, Relaxed);
        }
        Ok(folded)
    }

    /// Lets the log be cut as far as `up_to`, or as far as the checkpoint reaches if that is less. Later appends
    /// do the cutting, a little each.
    pub fn release(&self, up_to: u64) {
        self.log.release(up_to.min(self.folded.lock().position));
    }

    /// Cuts a little of what was released, for when there are no appends. Says whether there was any.
    pub fn cut(&self) -> Result<bool, StoreError> {
        let due = self.log.has_more_to_cut();
        if due {
            self.log.step().at(self.log.path())?;
        }
        Ok(due)
    }

    /// Gives room back to the file system if the files are mostly unused.
    pub fn shrink(&self, free: u64) -> Result<(), StoreError> {
        let ledger = self.ledger.lock();
        self.files.refill_spare();
        self.log.shrink(free).at(self.log.path())?;
        self.checkpoint.shrink(ledger.accounts.bytes(), free).at(self.checkpoint.path())
    }

    /// For a disk with only `free` bytes left: gives back what was released, then folds a little, history and all.
    /// Call it again while it returns true, and release what it folded in between.
    ///
    /// Folding takes room before it frees any, so it is put off while it could free none, or while what is left is
    /// better spent on commits. `insist` is for a log so long that commits wait for it.
    pub fn make_room(&self, up_to: u64, counts: Filter<'_>, free: u64, insist: bool) -> Result<bool, StoreError> {
        const ROOM_TO_FOLD: u64 = 512 << 10;
        if Arc::strong_count(&self.views) > 1 && !insist {
            return Ok(false);
        }
        let room = free.saturating_add(self.files.lendable_spare());
        while self.cut()? {}
        self.log.squeeze(room).at(self.log.path())?;
        self.checkpoint.squeeze(self.ledger.lock().accounts.bytes(), room).at(self.checkpoint.path())?;
        self.files.refill_spare();
        if room < ROOM_TO_FOLD && !insist {
            return Ok(false);
        }
        let more = self.fold(up_to, counts, Retention::when_short(room))?;
        // Less than a window is folded at the caller's leisure, or each commit would have a fold to itself.
        Ok(more || self.fold(up_to, counts, Retention { room, ..Retention::NOTHING })? && self.lags(up_to))
    }

    fn lags(&self, up_to: u64) -> bool {
        self.folded.lock().position < up_to.min(self.log.last())
    }

    /// Replaces the checkpoint with a snapshot of the state at `position`. A bad stream, or a position below the
    /// checkpoint's, changes nothing. The log is left alone, and its entries up to `position` no longer count.
    pub fn install(&self, position: u64, note: &[u8], input: &mut dyn Read) -> Result<Summary, StoreError> {
        let mut ledger = self.ledger.lock();
        if position < ledger.head.folded.position {
            return Err(StoreError::BadBackup { why: "it is older than the checkpoint".into() });
        }
        let summary = ledger.install(&self.checkpoint, position, note, input).at(self.checkpoint.path())?;
        self.folded.lock().clone_from(&ledger.head.folded);
        Ok(summary)
    }

    pub fn figures(&self) -> Figures {
        Figures {
            file_bytes: self.files.all().iter().map(|file| file.bytes_on_disk()).sum(),
            log_bytes: self.log.bytes(),
            commits: self.commits.load(Relaxed),
            bytes_written: self.files.all().iter().map(|file| file.bytes_written()).sum(),
            sync_seconds: (self.files.log.sync_nanos() + self.files.tail.sync_nanos()) as f64 / 1e9,
            folds: self.folds.load(Relaxed),
        }
    }
}
