//! Notices a disk that is nearly full.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tupled_model::error::{Error, Exceeded};

use super::fold::Retention;

const DEFAULT_RESERVE: u64 = 256 << 20;

/// Keeps a reserve on a folder's volume, so that a full space can still be drained and folded.
#[derive(Debug)]
pub struct DiskGuard {
    dir: PathBuf,
    reserve: Option<u64>,
    /// The reserve while less than that is free, and otherwise 0.
    unmet: AtomicU64,
    free: AtomicU64,
    /// All the bytes that it has been told of.
    logged: AtomicU64,
    /// `logged` when upkeep last had its turn.
    tended: AtomicU64,
}

impl DiskGuard {
    /// With no `reserve`, it is 256 MiB or a quarter of the volume, whichever is less.
    pub fn new(dir: &Path, reserve: Option<u64>) -> DiskGuard {
        let dir = std::path::absolute(dir).unwrap_or_else(|_| dir.into());
        let guard = DiskGuard {
            dir,
            reserve,
            unmet: AtomicU64::new(0),
            free: AtomicU64::new(u64::MAX),
            logged: 0.into(),
            tended: 0.into(),
        };
        guard.measure();
        guard
    }

    /// Looks at the volume again, and says whether room is short. One that reports no size never is.
    pub fn measure(&self) -> bool {
        let volume = rustix::fs::statvfs(&self.dir).ok().filter(|volume| volume.f_blocks > 0);
        volume.is_some_and(|volume| {
            let bytes = |blocks: u64| blocks.saturating_mul(volume.f_frsize);
            self.judge(bytes(volume.f_bavail), bytes(volume.f_blocks))
        })
    }

    /// Measures once for each mebibyte logged, since a fast writer could use up the reserve between two rounds of upkeep.
    pub fn count(&self, bytes: u64) {
        let before = self.logged.fetch_add(bytes, Relaxed);
        if before >> 20 != (before + bytes) >> 20 {
            self.measure();
        }
    }

    /// Whether commits should wait for upkeep's next turn. Requests that put one entry in place of another are still
    /// allowed on a nearly full disk, and could log the reserve away faster than folding wins it back.
    pub fn is_pressed(&self) -> bool {
        let untended = self.logged.load(Relaxed).saturating_sub(self.tended.load(Relaxed));
        self.unmet.load(Relaxed) > 0 && untended > Retention::when_short(self.free()).window
    }

    /// Notes that upkeep has had its turn, whether or not it could free anything.
    pub fn tend(&self) {
        self.tended.store(self.logged.load(Relaxed), Relaxed);
    }

    fn judge(&self, free: u64, size: u64) -> bool {
        let reserve = self.reserve.unwrap_or(DEFAULT_RESERVE.min(size / 4));
        let short = free < reserve;
        self.free.store(free, Relaxed);
        match (self.unmet.swap(if short { reserve } else { 0 }, Relaxed) > 0, short) {
            (false, true) => tracing::warn!(dir = ?self.dir, free, reserve, "the disk is nearly full; refusing writes"),
            (true, false) => tracing::info!(dir = ?self.dir, free, "the disk has room again; accepting writes"),
            _ => {}
        }
        short
    }

    /// The volume's free bytes, as of the last measurement.
    pub fn free(&self) -> u64 {
        self.free.load(Relaxed)
    }

    /// The refusal for requests that add data, as of the last measurement.
    pub fn shortage(&self) -> Option<Error> {
        let reserve = self.unmet.load(Relaxed);
        (reserve > 0).then(|| {
            let message = format!(
                "the server's disk has less than {} MiB free (--min-free-disk); free some room, or take or purge \
                 entries, and writes will be accepted again",
                reserve.div_ceil(1 << 20)
            );
            Error::limit(Exceeded::Storage, message)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortage_begins_before_the_volume_is_full_and_ends_by_itself() {
        let guard = DiskGuard::new(Path::new("."), None);
        for (free, size, short) in
            [(300, 9000, false), (255, 9000, true), (17, 64, false), (15, 64, true), (60, 64, false)]
        {
            guard.judge(free << 20, size << 20);
            assert_eq!(guard.shortage().is_some(), short, "{free} MiB of {size}");
        }
    }
}
