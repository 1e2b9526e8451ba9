//! The thread that folds the log, cuts it, and watches the disk.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::{DiskGuard, Retention, Store, StoreError};

const ROUND: Duration = Duration::from_millis(100);

/// For this long after a fold, cutting is left to the commits, which would otherwise queue behind it.
const CUT_DELAY: Duration = Duration::from_secs(1);

pub(super) struct Upkeep {
    retention: Retention,
    stopping: AtomicBool,
    hurried: Mutex<bool>,
    alarm: Condvar,
}

impl Upkeep {
    pub fn new(retention: Retention) -> Upkeep {
        Upkeep { retention, stopping: AtomicBool::new(false), hurried: Mutex::new(false), alarm: Condvar::new() }
    }

    pub fn is_behind(&self, store: &Store) -> bool {
        store.log_bytes() > self.retention.backlog_limit()
    }

    pub fn hurry(&self) {
        *self.hurried.lock() = true;
        self.alarm.notify_one();
    }

    pub fn stop(&self) {
        self.stopping.store(true, Relaxed);
        self.hurry();
    }

    pub fn run(&self, store: &Store, guard: &DiskGuard) {
        // Only on Linux is this the thread's own. Much lower, and it would starve while holding what commits need.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(5);
        let mut last_fold = Instant::now();
        while !self.stopping.load(Relaxed) {
            if !self.step(store, guard, &mut last_fold).unwrap_or_else(|error| error.stop_process()) {
                let mut hurried = self.hurried.lock();
                self.alarm.wait_while_for(&mut hurried, |hurried| !*hurried, ROUND);
                *hurried = false;
            }
        }
    }

    /// Does the most pressing piece of work, and says whether there may be more.
    fn step(&self, store: &Store, guard: &DiskGuard, last_fold: &mut Instant) -> Result<bool, StoreError> {
        let short = guard.measure();
        store.release(u64::MAX);
        if (short || self.is_behind(store)) && store.cut()? {
            return Ok(true);
        }
        // History holds on to entries that are gone, so draining a space would otherwise free no room.
        let retention = if short { Retention::NOTHING } else { self.retention };
        let folded = store.fold(u64::MAX, &|_| true, retention)?;
        if folded {
            *last_fold = Instant::now();
        }
        let quiet = last_fold.elapsed() >= CUT_DELAY;
        if quiet && store.cut()? {
            return Ok(true);
        }
        if quiet || short {
            store.shrink(short)?;
        }
        // A trickle of small folds must not keep the thread, and the disk, busy.
        Ok(folded && (!short || store.log_bytes() > Retention::DEFAULT.window))
    }
}
