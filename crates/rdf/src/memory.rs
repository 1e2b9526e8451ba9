//! Keeps the workers within what the spaces leave of `--max-memory`.
//!
//! The spaces come first, since a worker holds nothing that cannot be made again.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

/// What each worker may use however full the spaces are, so that small graphs can always be drained by `where`.
const UNCOUNTED: u64 = 8 << 20;

#[derive(Default)]
pub struct Memory {
    allowed: AtomicU64,
    used: AtomicU64,
    workers: AtomicU64,
    /// Each ends one pool's idle workers.
    reclaimers: Mutex<Vec<Box<dyn Fn() + Send>>>,
}

impl Memory {
    pub fn allow(&self, bytes: usize) {
        self.allowed.store(bytes as u64, Relaxed);
        self.make_room();
    }

    pub fn reclaim_with(&self, reclaimer: impl Fn() + Send + 'static) {
        self.reclaimers.lock().push(Box::new(reclaimer));
    }

    /// Says whether there is then enough.
    fn make_room(&self) -> bool {
        let is_enough = || self.used.load(Relaxed) <= self.allowed.load(Relaxed);
        self.reclaimers.lock().iter().take_while(|_| !is_enough()).for_each(|reclaim| reclaim());
        is_enough()
    }
}

/// One worker's part.
pub struct Share {
    memory: Arc<Memory>,
    bytes: u64,
}

impl Share {
    pub fn of(memory: &Arc<Memory>) -> Share {
        memory.workers.fetch_add(1, Relaxed);
        Share { memory: memory.clone(), bytes: 0 }
    }

    /// Says whether the worker may go on. When memory is short, only those with more than an equal part must end.
    pub fn resize(&mut self, resident: u64) -> bool {
        let (memory, bytes) = (&self.memory, resident.saturating_sub(UNCOUNTED));
        memory.used.fetch_add(bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes)), Relaxed);
        memory.make_room() || bytes <= memory.allowed.load(Relaxed) / memory.workers.load(Relaxed)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.memory.used.fetch_sub(self.bytes, Relaxed);
        self.memory.workers.fetch_sub(1, Relaxed);
    }
}

/// The bytes that a process has in memory, without the program that it shares with the server.
#[cfg(target_os = "linux")]
pub fn resident(process: u32) -> Option<u64> {
    let sizes = std::fs::read_to_string(format!("/proc/{process}/statm")).ok()?;
    let mut pages = sizes.split(' ').skip(1).map(|pages| pages.parse::<u64>().ok());
    Some(pages.next()??.saturating_sub(pages.next()??) * rustix::param::page_size() as u64)
}

#[cfg(not(target_os = "linux"))]
pub fn resident(process: u32) -> Option<u64> {
    let listing = std::process::Command::new("ps").args(["-o", "rss=", "-p", &process.to_string()]).output();
    Some(String::from_utf8(listing.ok()?.stdout).ok()?.trim().parse::<u64>().ok()? << 10)
}
