//! The thread that folds the log, cuts it, and watches the disk.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::error::StoreError;
use crate::store::{DiskGuard, Retention, Store};

const ROUND: Duration = Duration::from_millis(100);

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
            let more = self.step(store, guard, &mut last_fold).unwrap_or_else(|error| error.stop_process());
            guard.tend();
            if !more {
                let mut hurried = self.hurried.lock();
                self.alarm.wait_while_for(&mut hurried, |hurried| !*hurried, ROUND);
                *hurried = false;
            }
        }
    }

    /// Does the most pressing piece of work, and says whether there may be more.
    fn step(&self, store: &Store, guard: &DiskGuard, last_fold: &mut Instant) -> Result<bool, StoreError> {
        store.seal()?;
        store.release(u64::MAX);
        let behind = self.is_behind(store);
        if behind && store.cut()? {
            return Ok(true);
        }
        if guard.measure() {
            return store.make_room(u64::MAX, &|_| true, guard.free(), behind);
        }
        if store.fold(u64::MAX, &|_| true, Retention { room: guard.free(), ..self.retention })? {
            *last_fold = Instant::now();
            return Ok(true);
        }
        if last_fold.elapsed() >= Retention::CUT_DELAY {
            if store.cut()? {
                return Ok(true);
            }
            store.shrink(guard.free())?;
        }
        Ok(false)
    }
}
