//! One linked space at run time: what its tasks share, and their way into the space.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;
use tupled_engine::Space;
use tupled_hub::Hub;
use tupled_journal::LogPosition;
use tupled_model::entry::{self, Entry};
use tupled_model::error::refuse;
use tupled_model::event::EventKind;

use crate::advert::Advert;
use crate::connection::Connection;
use crate::error::Result;
use crate::handoff::outbox::Outbox;
use crate::map::Map;
use crate::metadata::{self, Identity, Metadata, Peer, SiteId};
use crate::options::Options;
use crate::settings::LINK;
use crate::state::State;
use crate::wire::Card;

/// Locks are taken in this order: the space's, `outbox`, `state`.
pub struct Site {
    pub card: Card,
    pub space: String,
    pub hub: Hub,
    pub options: Arc<Options>,
    pub outbox: Mutex<Outbox>,
    pub state: Mutex<State>,
    /// Rung when the map or a link's health changes.
    pub topology: watch::Sender<()>,
    /// Rung when the space's history moves.
    pub history: watch::Sender<()>,
    /// Rung when hand-offs are settled.
    pub settled: watch::Sender<()>,
    pub courier: Notify,
    /// Rung when some connection has news to send.
    pub news: Notify,
    pub paused: AtomicBool,
    pub leaving: AtomicBool,
    /// `retry` may have put entries on their way that the outbox does not know of.
    pub retried: AtomicBool,
    pub reloading: tokio::sync::Mutex<()>,
    pub links_changed: Notify,
    /// The next event to look at for changes to links.
    noticed: AtomicU64,
    history_id: u64,
    closed: watch::Sender<bool>,
}

impl Site {
    /// Gives the space an identity if it has none.
    pub fn new(hub: &Hub, options: &Arc<Options>, space: &mut Space) -> Arc<Site> {
        let history_id = space.history().id();
        let identity = Identity::load(space, 0).unwrap_or(Identity { id: SiteId::random(), history: history_id });
        identity.store(space, 0);
        let name = match &options.server_url {
            Some(url) => format!("{url}/{}", space.name()),
            None => format!("embedded-{}/{}", identity.id, space.name()),
        };
        let own =
            Advert { site: identity.id, version: space.now().time.0 * 1000, name: name.clone(), ..Advert::default() };
        let site = Arc::new(Site {
            card: Card { id: identity.id, name, keeps_data: space.keeps_data() },
            space: space.name().into(),
            hub: hub.clone(),
            options: options.clone(),
            outbox: Mutex::new(Outbox::recover(identity.id, space)),
            state: Mutex::new(State {
                peers: Peer::load_all(space).into_iter().map(|(id, peer)| (SiteId(id), peer)).collect(),
                map: Map::new(own),
                last_question: metadata::random() >> 1,
                ..State::default()
            }),
            topology: watch::Sender::new(()),
            history: watch::Sender::new(()),
            settled: watch::Sender::new(()),
            courier: Notify::new(),
            news: Notify::new(),
            paused: AtomicBool::new(identity.history != history_id),
            leaving: AtomicBool::new(false),
            retried: AtomicBool::new(false),
            reloading: tokio::sync::Mutex::new(()),
            links_changed: Notify::new(),
            noticed: AtomicU64::new(space.history().kept().end),
            history_id,
            closed: watch::Sender::new(false),
        });
        if site.is_paused() {
            tracing::warn!(space = site.space, "links are {PAUSED}");
        }
        site
    }

    pub fn id(&self) -> SiteId {
        self.card.id
    }

    pub fn is_paused(&self) -> bool {
        self.paused.load(Relaxed)
    }

    /// The task ends with the site.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        let mut closed = self.closed.subscribe();
        let task = async move {
            tokio::select! {
                biased;
                () = async { _ = closed.wait_for(|closed| *closed).await } => {}
                () = task => {}
            }
        };
        self.options.runtime.spawn(task).abort_handle()
    }

    pub fn close(&self) {
        self.closed.send_replace(true);
    }

    /// An entry or a page of any size that this server allows fits in it.
    pub fn largest_frame(&self) -> usize {
        self.hub.limits().request.max(64 << 20).saturating_add(24 << 20)
    }

    /// Resolves once something holds of the links or the map.
    pub async fn until(&self, holds: impl Fn(&State) -> bool) {
        let mut topology = self.topology.subscribe();
        while !holds(&self.state.lock()) {
            _ = topology.changed().await;
        }
    }

    /// The position must be secured before another site is told of anything seen or done.
    pub fn with_space<T>(&self, work: impl FnOnce(&mut Space) -> T) -> Result<(T, LogPosition)> {
        let (outcome, position) = self.hub.with_space(&self.space, |space, now| {
            space.catch_up(now);
            (space.history().id() == self.history_id).then(|| work(space))
        })?;
        Ok((outcome.ok_or_else(|| refuse!(NotFound, "the space {} has been dropped", self.space))?, position))
    }

    pub async fn durably<T>(&self, work: impl FnOnce(&mut Space) -> T) -> Result<T> {
        let (outcome, position) = self.with_space(work)?;
        self.hub.secure(position).await.map(|()| outcome)
    }

    /// Runs after every change, under the space's lock. False means that the space has been dropped.
    #[inline]
    pub fn notice(&self, space: &Space) -> bool {
        let history = space.history();
        let from = self.noticed.load(Relaxed);
        self.noticed.store(history.kept().end, Relaxed);
        let may_have = |holds: fn(EventKind, &Entry) -> bool| {
            history.since(from).is_none_or(|mut events| events.any(|event| holds(event.kind, &event.entry)))
        };
        if may_have(|_, entry| entry.type_name() == LINK) {
            self.links_changed.notify_one();
        }
        if may_have(|kind, entry| kind == EventKind::Updated && entry.state() == entry::State::Moving) {
            self.retried.store(true, Relaxed);
        }
        if self.history.receiver_count() > 0 {
            self.history.send_replace(());
        }
        history.id() == self.history_id
    }

    /// Whether what moved over a connection would lose its place on a disk, without anyone having allowed that.
    pub fn would_endanger(&self, state: &State, by: &Connection) -> bool {
        let has_disk = state.peers.get(&by.peer).is_some_and(|peer| peer.keeps_data);
        self.card.keeps_data && !has_disk && !by.permit.allow_memory
    }

    /// Changes what is remembered of a neighbour.
    pub fn remember(&self, space: &mut Space, state: &mut State, id: SiteId, change: impl FnOnce(&mut Peer)) {
        let peer = state.peers.entry(id).or_default();
        change(peer);
        peer.store(space, id.0);
    }
}

pub const PAUSED: &str = "paused, because this space was restored or may have lost changes; \
    check for entries that it now has twice or not at all, then run `tupled link confirm`";
