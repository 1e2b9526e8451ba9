//! Raft's log. One thread writes it, and whatever piles up during one sync goes into the next.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use openraft::storage::{IOFlushed, LogState, RaftLogReader, RaftLogStorage};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tupled_journal::{Store, StoreError};

use super::access::{PURGED, VOTE, aside, load, or_stop, read_entries, save};
use crate::types::{Entry, LogId, Types, Vote, chunks_of, position};
use crate::wire::note_of;

/// The newest entries stay in memory up to this size, for followers and for applying.
const RECENT_BYTES: usize = 8 << 20;

/// A message to a follower takes no more entries once it is this large.
const MESSAGE_BYTES: usize = 1 << 20;

const QUEUED_JOBS: usize = 256;

#[derive(Clone)]
pub(crate) struct Log {
    pub store: Arc<Store>,
    state: Arc<Mutex<State>>,
    jobs: mpsc::Sender<Job>,
}

struct State {
    vote: Option<Vote>,
    /// The store may still hold entries up to here, until they are folded and cut.
    purged: Option<LogId>,
    last: Option<LogId>,
    /// The end of the log, with all that is not yet on disk.
    recent: VecDeque<Entry>,
    recent_bytes: usize,
}

enum Job {
    Append(Vec<Entry>, IOFlushed<Types>),
    Run(Box<dyn FnOnce(&Store) + Send>),
}

fn weight(entry: &Entry) -> usize {
    size_of::<Entry>() + chunks_of(entry).len()
}

impl Log {
    pub fn open(store: Arc<Store>) -> Result<Log, StoreError> {
        let (vote, purged) = (load(&store, VOTE)?, load(&store, PURGED)?);
        let mut last = purged;
        if store.last_position() > position(purged) {
            read_entries(&store, store.last_position() - 1..u64::MAX, |entry| {
                last = Some(entry.log_id);
                true
            })?;
        }
        store.release(position(purged));
        let (jobs, queue) = mpsc::channel(QUEUED_JOBS);
        let written = store.clone();
        let thread = std::thread::Builder::new().name("tupled-commit".into());
        thread.spawn(move || write(&written, queue)).expect("a thread can be started");
        let state = State { vote, purged, last, recent: VecDeque::new(), recent_bytes: 0 };
        Ok(Log { store, state: Arc::new(Mutex::new(state)), jobs })
    }

    /// Runs `work` on the writing thread, once all that was appended before is on disk.
    pub async fn in_turn(&self, work: impl FnOnce(&Store) + Send + 'static) -> io::Result<()> {
        let (done, finished) = oneshot::channel();
        let job = Job::Run(Box::new(move |store| {
            work(store);
            _ = done.send(());
        }));
        self.jobs.send(job).await.map_err(|_| writer_gone())?;
        finished.await.map_err(|_| writer_gone())
    }

    async fn read(&self, indexes: Range<u64>, mut budget: usize) -> Vec<Entry> {
        let (older, recent) = {
            let state = self.state.lock();
            let indexes = indexes.start.max(position(state.purged))..indexes.end.min(position(state.last));
            let first_recent = state.recent.front().map_or(u64::MAX, |entry| entry.log_id.index);
            let skip = state.recent.partition_point(|entry| entry.log_id.index < indexes.start);
            let mut left = budget;
            let wanted = state.recent.range(skip..).take_while(|entry| {
                let fits = left > 0;
                left = left.saturating_sub(weight(entry));
                fits && entry.log_id.index < indexes.end
            });
            (indexes.start..indexes.end.min(first_recent), wanted.cloned().collect())
        };
        if older.is_empty() {
            return recent;
        }
        let store = self.store.clone();
        aside(move || {
            let mut entries = Vec::new();
            or_stop(read_entries(&store, older, |entry| {
                budget = budget.saturating_sub(weight(&entry));
                entries.push(entry);
                budget > 0
            }));
            entries.extend(recent.into_iter().filter(|_| budget > 0));
            entries
        })
        .await
    }
}

impl State {
    fn keep_recent(&mut self, keep: impl Fn(u64) -> bool) {
        self.recent.retain(|entry| keep(entry.log_id.index));
        self.recent_bytes = self.recent.iter().map(weight).sum();
    }
}

fn writer_gone() -> io::Error {
    io::Error::other("the thread that writes the log has ended")
}

fn write(store: &Store, mut queue: mpsc::Receiver<Job>) {
    let (mut jobs, mut entries, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
    while queue.blocking_recv_many(&mut jobs, QUEUED_JOBS) > 0 {
        for job in jobs.drain(..) {
            match job {
                Job::Append(more, flushed) => {
                    entries.extend(more);
                    waiting.push(flushed);
                }
                Job::Run(work) => {
                    commit(store, &mut entries, &mut waiting);
                    work(store);
                }
            }
        }
        commit(store, &mut entries, &mut waiting);
    }
}

fn commit(store: &Store, entries: &mut Vec<Entry>, waiting: &mut Vec<IOFlushed<Types>>) {
    if !entries.is_empty() {
        let notes: Vec<_> = entries.iter().map(note_of).collect();
        let stored = entries.iter().zip(&notes).map(|(entry, note)| tupled_journal::Entry {
            position: position(Some(entry.log_id)),
            note,
            batch: chunks_of(entry),
        });
        or_stop(store.append(&stored.collect::<Vec<_>>()));
        entries.clear();
    }
    waiting.drain(..).for_each(|flushed| flushed.io_completed(Ok(())));
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let start = match range.start_bound() {
            Bound::Included(index) => *index,
            Bound::Excluded(index) => index.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(index) => index.saturating_add(1),
            Bound::Excluded(index) => *index,
            Bound::Unbounded => u64::MAX,
        };
        Ok(self.read(start..end, usize::MAX).await)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        Ok(self.read(start..end, MESSAGE_BYTES).await)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.state.lock().vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Log;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let state = self.state.lock();
        Ok(LogState { last_purged_log_id: state.purged, last_log_id: state.last })
    }

    async fn get_log_reader(&mut self) -> Log {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let vote = *vote;
        self.in_turn(move |store| save(store, VOTE, Some(&vote))).await?;
        self.state.lock().vote = Some(vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let entries: Vec<_> = entries.into_iter().collect();
        {
            let state = &mut *self.state.lock();
            state.last = entries.last().map(|entry| entry.log_id).or(state.last);
            state.recent_bytes += entries.iter().map(weight).sum::<usize>();
            state.recent.extend(entries.iter().cloned());
            let on_disk = self.store.last_position();
            while state.recent_bytes > RECENT_BYTES
                && let Some(oldest) = state.recent.pop_front_if(|entry| entry.log_id.index < on_disk)
            {
                state.recent_bytes -= weight(&oldest);
            }
        }
        self.jobs.send(Job::Append(entries, flushed)).await.map_err(|_| writer_gone())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let keep = {
            let mut state = self.state.lock();
            if position(last) < position(state.last) {
                state.last = last.max(state.purged);
            }
            let keep = position(state.last);
            state.keep_recent(|index| index < keep);
            keep
        };
        self.in_turn(move |store| or_stop(store.truncate(keep))).await
    }

    async fn purge(&mut self, up_to: LogId) -> io::Result<()> {
        {
            let mut state = self.state.lock();
            state.purged = Some(up_to);
            if position(state.last) <= position(state.purged) {
                state.last = state.purged;
            }
            state.keep_recent(|index| index > up_to.index);
        }
        self.in_turn(move |store| {
            save(store, PURGED, Some(&up_to));
            store.release(position(Some(up_to)));
        })
        .await
    }
}
