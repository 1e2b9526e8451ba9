//! Raft's state machine: the spaces as the committed log leaves them.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, Snapshot, SnapshotMeta};
use tokio::sync::Mutex;
use tupled_hub::{Config, Recovery};
use tupled_journal::{Chunks, Replay, Store, StoreError};
use tupled_model::time::Now;

use super::access::{aside, damaged, or_stop};
use super::image::{Image, replay};
use super::log::Log;
use super::mark::Mark;
use crate::types::{Entry, LogId, Place, StoredMembership, Types, position};

#[derive(Clone)]
pub(crate) struct Machine {
    log: Log,
    config: Config,
    state: Arc<Mutex<State>>,
    /// The mark on disk, which is the current snapshot. Lock it before `state`.
    saved: Arc<Mutex<Mark>>,
}

struct State {
    mark: Mark,
    /// `None` while a hub has them, which made each change before it was committed.
    spaces: Option<Spaces>,
}

pub(crate) struct Spaces {
    pub recovery: Recovery,
    /// The time of the newest change.
    pub now: Now,
}

impl Spaces {
    fn read(store: &Store, mark: &Mark, config: Config) -> Result<Spaces, StoreError> {
        let mut recovery = Recovery::new(config);
        replay(store, mark, &mut recovery).map(|now| Spaces { recovery, now })
    }

    fn replay(&mut self, chunks: &[u8]) -> Result<(), StoreError> {
        for chunk in Chunks(chunks) {
            let chunk = chunk.map_err(damaged)?;
            if chunk.now.time >= self.now.time {
                self.now = chunk.now;
            }
            self.recovery.chunk(chunk).map_err(damaged)?;
        }
        Ok(())
    }
}

impl State {
    /// False for a batch that is skipped.
    fn apply(&mut self, Entry { log_id, payload }: Entry) -> bool {
        self.mark.applied = Some(log_id);
        match payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(members) => self.mark.membership = StoredMembership::new(Some(log_id), members),
            EntryPayload::Normal(batch) if !self.mark.admit(log_id, batch.place) => return false,
            EntryPayload::Normal(batch) => {
                if let Some(all) = &mut self.spaces {
                    or_stop(all.replay(&batch.chunks));
                }
            }
        }
        true
    }
}

impl Machine {
    /// It blocks.
    pub fn open(log: Log, config: Config) -> Result<Machine, StoreError> {
        let mark = Mark::read(&log.store)?;
        // A crash may have come between installing a snapshot and storing its mark.
        if mark.applied.is_some() {
            mark.write(&log.store);
        }
        let spaces = Some(Spaces::read(&log.store, &mark, config.clone())?);
        let saved = Arc::new(Mutex::new(mark.clone()));
        Ok(Machine { log, config, state: Arc::new(Mutex::new(State { mark, spaces })), saved })
    }

    /// Gives up the spaces, if the last batch accepted opened this epoch. Also says whether a new history is due.
    pub async fn lend(&self, epoch: u64) -> Option<(Spaces, bool)> {
        let State { mark, spaces } = &mut *self.state.lock().await;
        Some((spaces.take_if(|_| mark.place == Place { epoch, sequence: 0 })?, mark.new_history))
    }

    /// Reads the spaces from disk again, since a hub's own may hold changes that were never committed.
    pub async fn rebuild(&self) -> io::Result<()> {
        self.reread(&mut *self.state.lock().await).await
    }

    async fn reread(&self, state: &mut State) -> io::Result<()> {
        self.log.in_turn(|_| {}).await?;
        let (store, mark, config) = (self.log.store.clone(), state.mark.clone(), self.config.clone());
        let old = state.spaces.take();
        state.spaces = Some(or_stop(
            aside(move || {
                drop(old);
                Spaces::read(&store, &mark, config)
            })
            .await,
        ));
        Ok(())
    }

    /// All that has been applied.
    pub async fn image(&self) -> io::Result<Image> {
        let state = self.state.lock().await;
        self.log.in_turn(|_| {}).await?;
        Ok(Image::stored(&self.log.store, state.mark.clone()).await)
    }

    pub async fn saved(&self) -> Mark {
        self.saved.lock().await.clone()
    }

    /// Records that the log is committed as far as it has been applied, so that it may be folded.
    pub async fn save(&self) -> io::Result<Image> {
        let mut saved = self.saved.lock().await;
        let mark = {
            let (mark, folded) = (&mut self.state.lock().await.mark, self.log.store.folded().position);
            mark.skipped.retain(|position| *position > folded);
            mark.clone()
        };
        let copy = mark.clone();
        self.log.in_turn(move |store| copy.write(store)).await?;
        saved.clone_from(&mark);
        Ok(Image::stored(&self.log.store, mark).await)
    }
}

impl From<Image> for SnapshotOf<Types, Image> {
    fn from(image: Image) -> Self {
        let meta = SnapshotMeta { last_log_id: image.mark.applied, last_membership: image.mark.membership.clone() };
        Snapshot { meta, snapshot: image }
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = Image;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Image>> {
        self.save().await.map(Into::into)
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Image;
    type SnapshotBuilder = Machine;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        let mark = &self.state.lock().await.mark;
        Ok((mark.applied, mark.membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        // Locking for each entry also makes a long backlog give way to other tasks.
        while let Some((entry, responder)) = entries.try_next().await? {
            let accepted = self.state.lock().await.apply(entry);
            if let Some(responder) = responder {
                responder.send(accepted);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Machine {
        self.clone()
    }

    async fn install_snapshot(&mut self, _: &SnapshotMetaOf<Types>, image: Image) -> io::Result<()> {
        let mut saved = self.saved.lock().await;
        let mut state = self.state.lock().await;
        // Entries that conflict with the snapshot must have left the disk before it arrives there.
        self.log.in_turn(|_| {}).await?;
        let store = self.log.store.clone();
        state.mark = or_stop(aside(move || image.install(&store)).await);
        saved.clone_from(&state.mark);
        tracing::info!(position = position(saved.applied), "installed a snapshot");
        if state.spaces.is_some() { self.reread(&mut state).await } else { Ok(()) }
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Image>>> {
        let saved = self.saved.lock().await;
        let Some(_) = saved.applied else { return Ok(None) };
        Ok(Some(Image::stored(&self.log.store, saved.clone()).await.into()))
    }
}

pub(crate) type Raft = openraft::Raft<Types, Machine>;
