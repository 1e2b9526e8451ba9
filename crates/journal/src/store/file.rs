//! The files of a data folder, as redb and the tail see them.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};
use rustix::fs::{SeekFrom, seek};

use super::spare::Spare;
use crate::error::{At, StoreError};

pub(crate) const NAMES: [&str; 3] = ["log.redb", "log.tail", "checkpoint.redb"];

/// A commit's sync waits behind whatever else the disk was given, so folds give it a little at a time.
const CHECKPOINT_SYNC_BYTES: u64 = 128 << 10;

type Medium = Box<dyn StorageBackend>;

#[derive(Clone)]
pub(crate) struct Files {
    pub log: DataFile,
    pub tail: DataFile,
    pub checkpoint: DataFile,
}

impl Files {
    pub fn open(dir: &Path, open: impl Fn(&Path) -> Result<Medium, StoreError>) -> Result<Files, StoreError> {
        let spare = Arc::new(Spare::new(dir));
        let file = |name: &str, sync_bytes| {
            let path = dir.join(name);
            Ok::<_, StoreError>(DataFile(Arc::new(Inner {
                medium: open(&path)?,
                path,
                spare: spare.clone(),
                holding: AtomicBool::new(true),
                held: Mutex::default(),
                sync_bytes,
                unsynced: AtomicU64::new(0),
                written: AtomicU64::new(0),
                sync_nanos: AtomicU64::new(0),
            })))
        };
        let [log, tail, checkpoint] = NAMES;
        Ok(Files {
            log: file(log, u64::MAX)?,
            tail: file(tail, u64::MAX)?,
            checkpoint: file(checkpoint, CHECKPOINT_SYNC_BYTES)?,
        })
    }

    pub fn all(&self) -> [&DataFile; 3] {
        [&self.log, &self.tail, &self.checkpoint]
    }

    pub fn refill_spare(&self) {
        self.log.0.spare.refill();
    }

    pub fn lendable_spare(&self) -> u64 {
        self.log.0.spare.lendable()
    }

    /// Makes the changes that were held back, and lets later ones through. Nothing else may be using the files.
    pub fn let_through(&self) -> Result<(), StoreError> {
        self.all().into_iter().try_for_each(|file| file.let_through().at(file.path()))
    }
}

/// A file whose changes stay in memory at first. redb writes to a file as it opens it, and a folder that
/// is then refused, or only checked, must be left as it was.
#[derive(Clone, Debug)]
pub(crate) struct DataFile(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    path: PathBuf,
    medium: Medium,
    /// Shared by the folder's files.
    spare: Arc<Spare>,
    holding: AtomicBool,
    held: Mutex<Vec<Change>>,
    sync_bytes: u64,
    unsynced: AtomicU64,
    written: AtomicU64,
    sync_nanos: AtomicU64,
}

#[derive(Debug)]
enum Change {
    Write(u64, Vec<u8>),
    Resize(u64),
    Sync,
}

impl DataFile {
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    pub fn bytes_written(&self) -> u64 {
        self.0.written.load(Relaxed)
    }

    pub fn sync_nanos(&self) -> u64 {
        self.0.sync_nanos.load(Relaxed)
    }

    /// redb grows a file in leaps, which take no room until they are written.
    pub fn bytes_on_disk(&self) -> u64 {
        let length = self.len().unwrap_or(0);
        self.0.path.metadata().map_or(length, |metadata| length.min(metadata.blocks() * 512))
    }

    /// How much of the file before `end` has never been written, and so would take room to write.
    pub fn holes_before(&self, end: u64) -> u64 {
        let Ok(file) = File::open(self.path()) else { return 0 };
        let (mut holes, mut offset) = (0, 0);
        while let Some(hole) = seek(&file, SeekFrom::Hole(offset)).ok().filter(|hole| *hole < end) {
            offset = seek(&file, SeekFrom::Data(hole)).map_or(end, |data| data.min(end));
            holes += offset - hole;
        }
        holes
    }

    fn let_through(&self) -> Result<(), BackendError> {
        self.0.holding.store(false, Release);
        std::mem::take(&mut *self.0.held.lock()).into_iter().try_for_each(|change| match change {
            Change::Write(offset, bytes) => self.write(offset, &bytes),
            Change::Resize(length) => self.set_len(length),
            Change::Sync => self.sync_data(),
        })
    }

    fn hold(&self, change: impl FnOnce() -> Change) -> bool {
        let holding = self.0.holding.load(Acquire);
        if holding {
            self.0.held.lock().push(change());
        }
        holding
    }

    fn read_with_held(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let size = out.len() as u64;
        let within = |place: u64| place.saturating_sub(offset).min(size) as usize;
        if offset.saturating_add(size) > self.len()? {
            return Err(std::io::Error::from(ErrorKind::UnexpectedEof).into());
        }
        let (stored, beyond) = out.split_at_mut(within(self.0.medium.len()?));
        if !stored.is_empty() {
            self.0.medium.read(offset, stored)?;
        }
        beyond.fill(0);
        for change in self.0.held.lock().iter() {
            match change {
                Change::Write(start, bytes) => {
                    let (from, to) = (within(*start), within(start + bytes.len() as u64));
                    if from < to {
                        out[from..to].copy_from_slice(&bytes[offset.saturating_sub(*start) as usize..][..to - from]);
                    }
                }
                Change::Resize(length) => out[within(*length)..].fill(0),
                Change::Sync => {}
            }
        }
        Ok(())
    }

    fn held_length(&self) -> Option<u64> {
        self.0.held.lock().iter().rev().find_map(|change| match change {
            Change::Resize(length) => Some(*length),
            _ => None,
        })
    }
}

impl StorageBackend for DataFile {
    fn len(&self) -> Result<u64, BackendError> {
        self.held_length().map_or_else(|| self.0.medium.len(), Ok)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        // Start-up reads everything, and hardly any of it has been changed.
        let end = offset.saturating_add(out.len() as u64);
        let touches = |change: &Change| match change {
            Change::Write(start, bytes) => *start < end && offset < start + bytes.len() as u64,
            Change::Resize(_) => true,
            Change::Sync => false,
        };
        if self.0.holding.load(Acquire) && self.0.held.lock().iter().any(touches) {
            return self.read_with_held(offset, out);
        }
        self.0.medium.read(offset, out)
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        if self.hold(|| Change::Resize(length)) { Ok(()) } else { self.0.medium.set_len(length) }
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        if !self.hold(|| Change::Sync) {
            let start = Instant::now();
            self.0.unsynced.store(0, Relaxed);
            self.0.medium.sync_data()?;
            self.0.sync_nanos.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        }
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), BackendError> {
        if !self.hold(|| Change::Write(offset, bytes.to_vec())) {
            while let Err(error) = self.0.medium.write(offset, bytes) {
                let full = matches!(&error, BackendError::Io(error) if error.kind() == ErrorKind::StorageFull);
                if !full || !self.0.spare.spend() {
                    return Err(error);
                }
            }
            self.0.written.fetch_add(bytes.len() as u64, Relaxed);
            if self.0.unsynced.fetch_add(bytes.len() as u64, Relaxed) >= self.0.sync_bytes {
                self.sync_data()?;
            }
        }
        Ok(())
    }
}
