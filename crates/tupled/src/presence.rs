//! An entry that is kept alive by rewriting it.

use std::time::Duration;

use futures_util::FutureExt;
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::background::runtime;
use crate::encode::to_json;
use crate::request::{Draft, Values};
use crate::{Code, Error, Param, Result, Space, Written};

/// New data, and who waits to hear that it was written.
type Change = (String, oneshot::Sender<Result<()>>);

/// An entry that keeps itself alive, from [`Space::presence`]. Dropping it deletes the entry.
#[derive(Debug)]
#[must_use = "dropping a presence deletes its entry"]
pub struct Presence {
    changes: mpsc::Sender<Change>,
    keeper: Keeper,
}

/// The task that makes every write, so that none can overtake another or the final delete.
#[derive(Debug)]
struct Keeper {
    space: Space,
    task: Option<JoinHandle<Result<()>>>,
}

impl Presence {
    pub(crate) async fn start(space: Space, values: Values) -> Result<Presence> {
        let gap = values.duration(Param::Ttl, "forever")?.unwrap_or(Duration::MAX) / 3;
        let written = Draft::new(&space, values.clone()).result().await?;
        let (changes, inbox) = mpsc::channel(1);
        let task = runtime().spawn(keep(space.clone(), values, gap.max(Duration::from_millis(10)), written, inbox));
        Ok(Presence { changes, keeper: Keeper { space, task: Some(task) } })
    }

    /// Replaces the entry's data, now and in later rewrites.
    pub async fn update(&self, data: impl Serialize) -> Result<()> {
        let (caller, written) = oneshot::channel();
        let change = (to_json("data", data)?, caller);
        self.changes.send(change).await.map_err(stopped)?;
        written.await.map_err(stopped)?
    }

    /// Deletes the entry now, unless someone else has since written its key.
    pub async fn leave(self) -> Result<()> {
        let Presence { changes, mut keeper } = self;
        drop(changes);
        match keeper.task.take() {
            Some(task) => task.await.map_err(stopped)?,
            None => Ok(()),
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        if let Some(task) = self.task.take() {
            self.space.start_errand(task.map(drop));
        }
    }
}

fn stopped<E>(_: E) -> Error {
    Error::new(Code::TryAgain, "the runtime that kept this presence alive has stopped")
}

async fn keep(
    space: Space,
    mut values: Values,
    gap: Duration,
    mut written: Written,
    mut inbox: mpsc::Receiver<Change>,
) -> Result<()> {
    loop {
        let (next, caller) = match tokio::time::timeout(gap, inbox.recv()).await {
            Ok(Some((data, caller))) => (values.clone().text(Param::Data, data), Some(caller)),
            Ok(None) => break,
            Err(_) => (values.clone(), None),
        };
        // A rewrite that fails is tried again after the next gap, which also brings back an entry that expired.
        let result = Draft::new(&space, next.clone()).result().await.map(|new| (values, written) = (next, new));
        if let Some(caller) = caller {
            drop(caller.send(result));
        }
    }
    match space.delete(written.id).if_version(written.version).await {
        Err(error) if matches!(error.code(), Code::NotFound | Code::Conflict) => Ok(()),
        result => result,
    }
}
