//! Room held back on the volume, so that a space can be drained even when another program has filled the disk.

use std::fs::File;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, fallocate, fstatvfs};

const MOST_BYTES: u64 = 16 << 20;

/// It is given up a little at a time, or the program that fills the disk would get it all.
const STEP_BYTES: u64 = 256 << 10;

/// A file with no name, which goes with the process. Failing to have one is no error.
#[derive(Debug)]
pub(super) struct Spare {
    path: PathBuf,
    /// The file, and whether it has its full size.
    file: Mutex<(Option<File>, bool)>,
}

impl Spare {
    pub fn new(dir: &Path) -> Spare {
        Spare { path: dir.join("log.spare"), file: Mutex::default() }
    }

    pub fn refill(&self) {
        let (file, full) = &mut *self.file.lock();
        if std::mem::replace(full, true) {
            return;
        }
        if file.is_none() {
            *file = File::create(&self.path).ok().filter(|_| std::fs::remove_file(&self.path).is_ok());
        }
        if let Some(file) = file
            && let Ok(volume) = fstatvfs(&*file)
        {
            let size = MOST_BYTES.min(volume.f_blocks.saturating_mul(volume.f_frsize) / 16);
            // A step at a time, to get what there is.
            let outcome = (0..size / STEP_BYTES)
                .try_for_each(|step| fallocate(&*file, FallocateFlags::empty(), step * STEP_BYTES, STEP_BYTES));
            *full = outcome != Err(rustix::io::Errno::NOSPC);
        }
    }

    /// Frees some, and says whether there was any.
    pub fn spend(&self) -> bool {
        let (Some(file), full) = &mut *self.file.lock() else { return false };
        *full = false;
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        // Some file systems hand out freed blocks only after a sync.
        size > 0 && file.set_len(size.saturating_sub(STEP_BYTES)).and_then(|()| file.sync_all()).is_ok()
    }
}
