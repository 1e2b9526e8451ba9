//! The journal of a single server.

mod commit;
mod options;
mod upkeep;

use std::future::poll_fn;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::task::Poll;
use std::thread::{Builder, JoinHandle};

use parking_lot::Mutex;
use tupled_model::error::{Code, Error};
use tupled_model::log_record::Chunk;
use tupled_model::time::Now;

use crate::backup::Summary;
use crate::error::{At, OpenError, StoreError};
use crate::interface::{Journal, LogPosition, Replay, Settling};
use crate::store::{DiskGuard, Figures, Store};
use commit::Commits;
pub use options::{Options, Sync};
use upkeep::Upkeep;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Recovered {
    /// The time of the newest chunk ever stored.
    pub now: Now,
    /// Acknowledged changes may be missing. It stays set on later opens until [`Local::history_started`].
    pub new_history: bool,
    /// That is because the folder was made from a backup, and not because of a crash.
    pub was_restored: bool,
}

/// A journal in a folder on this machine. It stops the process if the disk fails.
pub struct Local {
    commits: Arc<Commits>,
    upkeep: Arc<Upkeep>,
    guard: Arc<DiskGuard>,
    sync: Sync,
    /// Locked for the whole of a close, so that a second caller waits for it too.
    threads: Mutex<Vec<JoinHandle<()>>>,
    /// The only lasting hold on the store: letting go of it releases the folder.
    store: Mutex<Option<Arc<Store>>>,
}

impl Local {
    /// Verifies a folder, or creates it, and replays what it holds. A folder that is refused is left as it was.
    pub fn open(dir: &Path, options: Options, replay: &mut dyn Replay) -> Result<(Local, Recovered), OpenError> {
        let (store, now) = Store::open_if(dir, |store| match store.metadata(Store::CLUSTER)? {
            Some(_) => Err(StoreError::Clustered { dir: dir.into() }),
            None => store.view()?.replay(u64::MAX, &|_| true, replay),
        })?;
        // A crash sets this only as the journal starts.
        let was_restored = store.metadata(Store::NEW_HISTORY)?.is_some();
        let (local, new_history) = Local::start(store, dir, &options)?;
        Ok((local, Recovered { now, new_history, was_restored }))
    }

    /// Also says whether a new history is due.
    pub(crate) fn start(store: Store, dir: &Path, options: &Options) -> Result<(Local, bool), OpenError> {
        if store.metadata(Store::UNSYNCED_RUN)?.is_some() {
            store.set_metadata(Store::NEW_HISTORY, Some(&[]))?;
        }
        store.set_metadata(Store::UNSYNCED_RUN, (options.sync != Sync::Always).then_some(&[]))?;
        let new_history = store.metadata(Store::NEW_HISTORY)?.is_some();

        let store = Arc::new(store);
        let guard = Arc::new(DiskGuard::new(dir, options.min_free_disk));
        let upkeep = Arc::new(Upkeep::new(options.retention()));
        let commits = Arc::new(Commits::new(&store, options.sync, upkeep.clone(), guard.clone()));
        let local = Local {
            commits: commits.clone(),
            upkeep: upkeep.clone(),
            guard: guard.clone(),
            sync: options.sync,
            threads: Mutex::default(),
            store: Mutex::new(Some(store.clone())),
        };
        local.spawn("tupled-commit", move || commits.run()).at(dir)?;
        local.spawn("tupled-fold", move || upkeep.run(&store, &guard)).at(dir)?;
        Ok((local, new_history))
    }

    fn spawn(&self, name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        self.threads.lock().push(Builder::new().name(name.into()).spawn(work)?);
        Ok(())
    }

    fn store(&self) -> Option<Arc<Store>> {
        self.store.lock().clone()
    }

    /// Syncs what has been appended, then records that it began the new history. It blocks.
    pub fn history_started(&self) {
        if let Some(store) = self.store().filter(|_| self.commits.sync()) {
            store.set_metadata(Store::NEW_HISTORY, None).unwrap_or_else(|error| error.stop_process());
        }
    }

    /// Writes a backup that holds everything appended before the call. It blocks, but appends go on.
    pub fn backup(&self, out: &mut dyn Write) -> io::Result<Summary> {
        let store = self.store().filter(|_| self.commits.sync());
        let store = store.ok_or_else(|| io::Error::other("the server is stopping"))?;
        store.view().and_then(|view| view.snapshot(u64::MAX, &|_| true, out)).map_err(|error| match error {
            StoreError::Stream(error) => error,
            other => io::Error::other(other),
        })
    }

    /// All zeros once closed.
    pub fn figures(&self) -> Figures {
        self.store().map(|store| store.figures()).unwrap_or_default()
    }

    /// Syncs what has been appended and releases the folder, though a backup in progress keeps it until it ends.
    /// It blocks. Later appends are dropped, and later settles give `INDOUBT`.
    pub fn close(&self) {
        let mut threads = self.threads.lock();
        self.commits.close();
        self.upkeep.stop();
        let clean = threads.drain(..).map(JoinHandle::join).filter(Result::is_err).count() == 0;
        let Some(store) = self.store.lock().take() else { return };
        // This commit also empties the tail. Damage to it could otherwise pass for a torn write.
        if clean || self.sync == Sync::Always {
            store.set_metadata(Store::UNSYNCED_RUN, None).unwrap_or_else(|error| error.stop_process());
        }
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        self.close();
    }
}

impl Journal for Local {
    fn append(&self, chunk: Chunk<'_>) -> LogPosition {
        self.commits.append(chunk)
    }

    fn settle(&self, ticket: LogPosition) -> Settling<'_> {
        self.secure(LogPosition(self.commits.needed_for(ticket)))
    }

    fn secure(&self, LogPosition(needed): LogPosition) -> Settling<'_> {
        if self.commits.is_closing() {
            return Box::pin(std::future::ready(Err(closed())));
        }
        if self.commits.is_durable(needed) {
            // It has no size, so boxing it allocates nothing.
            return Box::pin(poll_fn(|_| Poll::Ready(Ok(()))));
        }
        let mut wait = commit::Wait::default();
        Box::pin(poll_fn(move |context| {
            self.commits.poll(needed, &mut wait, context).map(|durable| if durable { Ok(()) } else { Err(closed()) })
        }))
    }

    fn shortage(&self) -> Option<Error> {
        self.guard.shortage()
    }
}

fn closed() -> Error {
    Error::new(Code::InDoubt, "the server is stopping; once it is back, repeat the request with the same request_id")
}
