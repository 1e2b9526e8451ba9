//! Watches the task being run from another thread, since nothing inside a task can be relied on to come up for air.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getppid, setrlimit};
use tupled_model::error::{Code, Error};

use crate::memory::resident;

/// The exit status of a worker whose task used more memory than it may.
pub const OUT_OF_MEMORY: u8 = 12;

const LOOK_EVERY: Duration = Duration::from_millis(20);

/// The bytes that the running task may use, if one is running.
static ALLOWED: Mutex<Option<u64>> = Mutex::new(None);
static TASKS_BEGUN: AtomicU64 = AtomicU64::new(0);
static STOPPING: AtomicBool = AtomicBool::new(false);

pub fn bounded<T>(memory: u64, task: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    TASKS_BEGUN.fetch_add(1, SeqCst);
    *ALLOWED.lock() = Some(memory);
    let outcome = task();
    *ALLOWED.lock() = None;
    let outcome = carry_on().and(outcome);
    STOPPING.store(false, SeqCst);
    outcome
}

/// What the task has used so far is an index, and so does not count against it.
pub fn forgive_memory() {
    TASKS_BEGUN.fetch_add(1, SeqCst);
}

/// While this holds, every search of the index comes to an early end, which lets most tasks stop with the index intact.
#[inline]
pub fn is_stopping() -> bool {
    STOPPING.load(Relaxed)
}

/// Must be asked before anything that a search found is kept.
pub fn carry_on() -> Result<(), Error> {
    if is_stopping() { Err(Error::new(Code::TryAgain, "the query was stopped")) } else { Ok(()) }
}

/// Gives the exit status.
pub fn watch<T>(serving: &JoinHandle<T>) -> u8 {
    // An overflowed stack is routine here, and if memory runs out the server must not be the one to go.
    _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let (parent, mut watched, mut before) = (getppid(), 0, 0);
    while !serving.is_finished() && getppid() == parent {
        std::thread::sleep(LOOK_EVERY);
        let running = ALLOWED.lock();
        let Some(allowed) = *running else { continue };
        // The only thing that the server sends during a task is the order to stop.
        if rustix::io::ioctl_fionread(std::io::stdin()).is_ok_and(|waiting| waiting > 0) {
            STOPPING.store(true, SeqCst);
        }
        let (task, used) = (TASKS_BEGUN.load(SeqCst), resident(std::process::id()).unwrap_or(0));
        if std::mem::replace(&mut watched, task) != task {
            before = used;
        } else if used.saturating_sub(before) > allowed {
            return OUT_OF_MEMORY;
        }
    }
    0
}
