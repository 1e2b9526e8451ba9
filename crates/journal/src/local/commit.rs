//! Group commit: whatever piles up during one sync goes into the next.
//!
//! A ticket is the count of bytes appended, so the difference of two is what has piled up between them.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tupled_model::log_record::Chunk;

use super::options::Sync;
use super::upkeep::Upkeep;
use crate::batch::push_chunk;
use crate::interface::LogPosition;
use crate::store::{DiskGuard, Entry, Store};

/// A batch of this size is committed whether or not anyone waits for it.
const FULL_BATCH: usize = 512 << 10;

/// With [`Sync::Every`], how far replies may run ahead of the disk.
const UNSYNCED_BYTES: u64 = 8 << 20;

/// With [`Sync::Always`], how long a chunk may wait when its caller has gone.
const STRAY_DELAY: Duration = Duration::from_millis(250);

/// After this many quick commits of one chunk each, the caller is taken to be alone, and commits on its own
/// thread: waking another and being woken by it would add a third to the wait.
const ALONE_AFTER: u32 = 4;
const QUICK: Duration = Duration::from_millis(1);

/// While a lone caller blocks its thread, others on that thread cannot show up. So it gives way this often.
const GIVE_WAY_EVERY: u32 = 4;

/// With a crowd of callers, syncing back to back spends the cores on small commits. So after a commit of this many
/// chunks, a small batch gets a moment to grow.
const CROWD: u64 = 4;
const WORTH_A_SYNC: usize = 8 << 10;
const LINGER: Duration = Duration::from_micros(60);

pub(super) struct Commits {
    store: Weak<Store>,
    upkeep: Arc<Upkeep>,
    guard: Arc<DiskGuard>,
    sync: Sync,
    queue: Mutex<Queue>,
    /// Wakes the committing thread.
    work: Condvar,
    /// Wakes threads that are blocked until a commit.
    progress: Condvar,
    /// These two change only with the queue locked.
    durable: AtomicU64,
    closing: AtomicBool,
}

#[derive(Default)]
struct Queue {
    batch: Vec<u8>,
    spare: Vec<u8>,
    chunks: u64,
    appended: u64,
    /// The highest ticket that anyone waits for.
    wanted: u64,
    waiters: Vec<(u64, Waker)>,
    position: u64,
    committing: bool,
    /// Quick commits of one chunk, in a row.
    lone_commits: u32,
    closed: bool,
}

/// What one settle remembers between polls.
#[derive(Default)]
pub(super) struct Wait {
    gave_way: bool,
    registered: Option<Waker>,
}

impl Commits {
    pub fn new(store: &Arc<Store>, sync: Sync, upkeep: Arc<Upkeep>, guard: Arc<DiskGuard>) -> Commits {
        let position = store.last_position().max(store.folded().position);
        Commits {
            store: Arc::downgrade(store),
            upkeep,
            guard,
            sync,
            queue: Mutex::new(Queue { position, ..Queue::default() }),
            work: Condvar::new(),
            progress: Condvar::new(),
            durable: AtomicU64::new(0),
            closing: AtomicBool::new(false),
        }
    }

    pub fn is_closing(&self) -> bool {
        self.closing.load(Acquire)
    }

    pub fn is_durable(&self, ticket: u64) -> bool {
        self.durable.load(Acquire) >= ticket
    }

    /// What must be durable before a reply that depends on `ticket`.
    pub fn needed_for(&self, ticket: LogPosition) -> u64 {
        if self.sync == Sync::Always { ticket.0 } else { ticket.0.saturating_sub(UNSYNCED_BYTES) }
    }

    pub fn append(&self, chunk: Chunk<'_>) -> LogPosition {
        let mut queue = self.queue.lock();
        if self.is_closing() {
            return LogPosition(u64::MAX);
        }
        let before = queue.batch.len();
        push_chunk(&mut queue.batch, chunk);
        queue.chunks += 1;
        queue.appended += (queue.batch.len() - before) as u64;
        if before < FULL_BATCH && queue.batch.len() >= FULL_BATCH {
            self.work.notify_one();
        }
        LogPosition(queue.appended)
    }

    /// Ready with true once `ticket` is durable, and with false if it never will be.
    pub fn poll(&self, ticket: u64, wait: &mut Wait, context: &Context<'_>) -> Poll<bool> {
        if self.is_durable(ticket) {
            return Poll::Ready(true);
        }
        let mut queue = self.queue.lock();
        if let Some(store) = self.store_if_alone(&queue, ticket) {
            if queue.lone_commits.is_multiple_of(GIVE_WAY_EVERY) && !std::mem::replace(&mut wait.gave_way, true) {
                drop(queue);
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            self.commit(store, &mut queue);
            if self.is_due(&queue) || self.is_closing() {
                self.work.notify_one();
            }
        }
        if self.is_durable(ticket) || queue.closed {
            return Poll::Ready(self.is_durable(ticket));
        }
        if !wait.registered.as_ref().is_some_and(|waker| waker.will_wake(context.waker())) {
            wait.registered = Some(context.waker().clone());
            queue.waiters.push((ticket, context.waker().clone()));
        }
        queue.wanted = queue.wanted.max(ticket);
        let idle = !queue.committing;
        drop(queue);
        if idle {
            self.work.notify_one();
        }
        Poll::Pending
    }

    /// Blocks until all that has been appended is durable. False if appends are no longer taken.
    pub fn sync(&self) -> bool {
        let mut queue = self.queue.lock();
        if self.is_closing() {
            return false;
        }
        let ticket = queue.appended;
        queue.wanted = queue.wanted.max(ticket);
        self.work.notify_one();
        self.progress.wait_while(&mut queue, |_| !self.is_durable(ticket));
        true
    }

    pub fn close(&self) {
        let _queue = self.queue.lock();
        self.closing.store(true, Release);
        self.work.notify_one();
    }

    /// The committing thread.
    pub fn run(&self) {
        let Some(store) = self.store.upgrade() else { return };
        let interval = match self.sync {
            Sync::Always => STRAY_DELAY,
            Sync::Every(interval) => interval.max(Duration::from_millis(1)),
        };
        let mut since = Instant::now();
        let mut queue = self.queue.lock();
        while !self.is_closing() || queue.committing || !queue.batch.is_empty() {
            let overdue = since.elapsed() >= interval;
            if queue.committing || queue.batch.is_empty() || !(overdue || self.is_due(&queue)) {
                if overdue {
                    since = Instant::now();
                }
                self.work.wait_for(&mut queue, interval.saturating_sub(since.elapsed()).min(Duration::from_secs(60)));
            } else if self.must_wait(&store) && !self.is_closing() {
                self.upkeep.hurry();
                self.work.wait_for(&mut queue, Duration::from_millis(2));
            } else {
                since = Instant::now();
                let crowded = queue.chunks >= CROWD;
                self.commit(store.clone(), &mut queue);
                if crowded && queue.batch.len() < WORTH_A_SYNC {
                    // As if still committing, so that callers queue up without waking this thread.
                    queue.committing = true;
                    MutexGuard::unlocked(&mut queue, || std::thread::sleep(LINGER));
                    queue.committing = false;
                }
            }
        }
        queue.closed = true;
        let waiters = std::mem::take(&mut queue.waiters);
        drop(queue);
        waiters.into_iter().for_each(|(_, waker)| waker.wake());
    }

    fn must_wait(&self, store: &Store) -> bool {
        self.upkeep.is_behind(store) || self.guard.is_pressed()
    }

    fn is_due(&self, queue: &Queue) -> bool {
        !queue.batch.is_empty()
            && (!self.is_durable(queue.wanted) || queue.batch.len() >= FULL_BATCH || self.is_closing())
    }

    fn store_if_alone(&self, queue: &Queue, ticket: u64) -> Option<Arc<Store>> {
        let alone = queue.lone_commits >= ALONE_AFTER && queue.chunks == 1 && queue.waiters.is_empty();
        if !alone || queue.committing || ticket != queue.appended || self.is_closing() {
            return None;
        }
        let entry = Entry { position: queue.position + 1, note: &[], batch: &queue.batch };
        self.store.upgrade().filter(|store| store.is_quick(entry) && !self.must_wait(store))
    }

    /// Commits the batch, with the queue unlocked meanwhile, and wakes those who waited for it.
    fn commit(&self, store: Arc<Store>, queue: &mut MutexGuard<'_, Queue>) {
        let spare = std::mem::take(&mut queue.spare);
        let mut batch = std::mem::replace(&mut queue.batch, spare);
        let chunks = std::mem::take(&mut queue.chunks);
        queue.position += 1;
        queue.committing = true;
        let (position, ticket) = (queue.position, queue.appended);
        let took = MutexGuard::unlocked(queue, || {
            let start = Instant::now();
            store.append(&[Entry { position, note: &[], batch: &batch }]).unwrap_or_else(|error| error.stop_process());
            // Before a close can go on, which must find the store's last holder to be itself.
            drop(store);
            self.guard.count(batch.len() as u64);
            start.elapsed()
        });
        batch.clear();
        if batch.capacity() <= 2 * FULL_BATCH {
            queue.spare = batch;
        }
        let lone = chunks == 1 && queue.chunks == 0 && took < QUICK;
        queue.lone_commits = if lone { queue.lone_commits.wrapping_add(1) } else { 0 };
        queue.committing = false;
        self.durable.store(ticket, Release);
        self.progress.notify_all();
        let served: Vec<_> = queue.waiters.extract_if(.., |(needed, _)| *needed <= ticket).collect();
        if !served.is_empty() {
            MutexGuard::unlocked(queue, || served.into_iter().for_each(|(_, waker)| waker.wake()));
        }
    }
}
