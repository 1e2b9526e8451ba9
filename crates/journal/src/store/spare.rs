//! Room held back on the volume, so that a server starts and can be drained even when the disk is filled to the brim.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, fallocate, fstatvfs};

/// In a file that stays in the folder. A start writes before it can free anything.
const LASTING_BYTES: u64 = 2 << 20;

/// In a file with no name, which goes with the process.
const PASSING_BYTES: u64 = 14 << 20;

/// It is given up a little at a time, or the program that fills the disk would get it all.
const STEP_BYTES: u64 = 256 << 10;

/// Failing to have any is no error.
#[derive(Debug)]
pub(super) struct Spare {
    dir: PathBuf,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    passing: Option<File>,
    /// What both files hold when they are full.
    wanted: u64,
    is_full: bool,
}

fn size(file: &File) -> u64 {
    file.metadata().map_or(0, |metadata| metadata.len())
}

/// A step at a time, to get what there is. False if the volume ran out.
fn fill(file: &File, bytes: u64) -> bool {
    let mut steps = size(file) / STEP_BYTES..bytes / STEP_BYTES;
    let outcome = steps.try_for_each(|step| allocate_step(file, step * STEP_BYTES));
    !outcome.is_err_and(|error| error.kind() == io::ErrorKind::StorageFull)
}

fn allocate_step(file: &File, offset: u64) -> io::Result<()> {
    // On macOS, each `fallocate` reserves the file's whole new length on top of what it has.
    if cfg!(target_vendor = "apple") {
        return file.write_all_at(&vec![0; STEP_BYTES as usize], offset);
    }
    Ok(fallocate(file, FallocateFlags::empty(), offset, STEP_BYTES)?)
}

impl Spare {
    pub fn new(dir: &Path) -> Spare {
        Spare { dir: dir.into(), state: Mutex::default() }
    }

    fn lasting(&self, create: bool) -> io::Result<File> {
        File::options().write(true).create(create).truncate(false).open(self.dir.join("log.spare"))
    }

    pub fn refill(&self) {
        let state = &mut *self.state.lock();
        if state.is_full {
            return;
        }
        let Ok(lasting) = self.lasting(true) else { return };
        let Ok(volume) = fstatvfs(&lasting) else { return };
        if state.passing.is_none() {
            let path = self.dir.join("log.spare.new");
            state.passing = File::create(&path).ok().filter(|_| std::fs::remove_file(&path).is_ok());
        }
        state.wanted = (LASTING_BYTES + PASSING_BYTES).min(volume.f_blocks.saturating_mul(volume.f_frsize) / 16);
        state.is_full = fill(&lasting, state.wanted.min(LASTING_BYTES))
            && state.passing.iter().all(|passing| fill(passing, state.wanted.saturating_sub(LASTING_BYTES)));
    }

    /// What folding may use up. Half is kept for commits.
    pub fn lendable(&self) -> u64 {
        let state = self.state.lock();
        state.passing.as_ref().map_or(0, size).saturating_sub((state.wanted / 2).saturating_sub(LASTING_BYTES))
    }

    /// Frees some, and says whether there was any.
    pub fn spend(&self) -> bool {
        let mut state = self.state.lock();
        state.is_full = false;
        // Some file systems hand out freed blocks only after a sync.
        let shorten = |file: &File| {
            size(file) > 0 && file.set_len(size(file).saturating_sub(STEP_BYTES)).and_then(|()| file.sync_all()).is_ok()
        };
        state.passing.as_ref().is_some_and(shorten) || self.lasting(false).is_ok_and(|lasting| shorten(&lasting))
    }
}
