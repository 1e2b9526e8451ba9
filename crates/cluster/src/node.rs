//! A node: its folder, its place in the cluster, and what its parts share.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use openraft::async_runtime::WatchReceiver;
use openraft::{LinearizerOption, StorageHelper};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tupled_hub::{Hub, Service, TextReplying};
use tupled_journal::{DiskGuard, Store};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::{Code, Error};

use crate::forward::{self, Slots, Uplink};
use crate::holdings::Holdings;
use crate::identity::{Identity, LEAVING};
use crate::peer::{Dialer, Network, Peer, Standing};
use crate::storage::{Log, Machine, aside, keep_up};
use crate::types::{LogId, Raft, position, random_id};
use crate::{Options, StartError, forming, leader};

/// One node of a cluster. Serve it as both the [`Service`] and an [`Extension`](tupled_server::Extension).
#[derive(Clone)]
pub struct Node(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub options: Options,
    pub store: Arc<Store>,
    pub guard: Arc<DiskGuard>,
    pub dialer: Arc<Dialer>,
    /// The folder came with a single server's data.
    pub is_seed: bool,
    pub attach: Box<dyn Fn(&Hub) + Send + Sync>,
    /// Set once it has founded or joined a cluster.
    pub member: OnceLock<Member>,
    pub role: watch::Sender<NodeRole>,
    /// Why it has no leader, if it has found out.
    pub trouble: Mutex<Option<String>>,
    /// When, and whether it was serving.
    pub heard_leader: Mutex<Option<(Instant, bool)>>,
    /// What was committed when this process first heard from a leader.
    pub caught_up_at: OnceLock<u64>,
    pub run: u64,
    pub uplink: Uplink,
    pub slots: Slots,
    /// Held for the whole of a change of membership.
    pub changing: tokio::sync::Mutex<()>,
    pub leaderships: AtomicU64,
    pub forwarded: AtomicU64,
    leading: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub raft: Raft,
    pub machine: Machine,
}

/// Where calls run.
#[derive(Clone, Default)]
pub(crate) struct NodeRole {
    pub hub: Option<Hub>,
    /// Never this node.
    pub leader: Option<Peer>,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    #[default]
    Serving,
    /// It leads no more, but still passes calls on.
    Retiring,
    Stopping,
}

impl Node {
    /// Opens the folder, and goes on to find the other nodes in the background. `attach` is called with each hub
    /// that the node starts as leader, before that serves anyone.
    pub async fn start(options: Options, attach: impl Fn(&Hub) + Send + Sync + 'static) -> Result<Node, StartError> {
        let dir = options.data.clone();
        let (store, stored) = aside(move || Store::open_if(&dir, read_identity)).await?;
        let is_seed = stored.is_none() && (store.last_position() > 0 || store.folded() != Default::default());
        let identity = stored.clone().unwrap_or_else(|| Identity::new(options.members.clone()));
        // A seed stays a single server's folder until the cluster is founded. Only it can found that, so no other
        // node relies on its id before then.
        if stored.is_none() && !is_seed {
            identity.write(&store);
        }
        let store = Arc::new(store);
        let holdings = Holdings::open(store.clone(), identity.node)?;
        let node = Arc::new(Shared {
            guard: Arc::new(DiskGuard::new(&options.data, options.journal.min_free_disk)),
            dialer: Arc::new(Dialer::new(&options, identity.node, holdings)),
            options,
            store,
            is_seed,
            attach: Box::new(attach),
            member: OnceLock::new(),
            role: watch::Sender::default(),
            trouble: Mutex::default(),
            heard_leader: Mutex::default(),
            caught_up_at: OnceLock::new(),
            run: random_id(),
            uplink: Uplink::default(),
            slots: Slots::default(),
            changing: tokio::sync::Mutex::default(),
            leaderships: AtomicU64::new(0),
            forwarded: AtomicU64::new(0),
            leading: Mutex::default(),
        });
        if identity.cluster.is_some() {
            node.take_part(identity.clone()).await?;
        }
        tokio::spawn(forming::run(node.clone(), identity));
        Ok(Node(node))
    }

    /// Hands over if it leads, then ends the waits. Keep accepting connections until this returns.
    pub async fn retire(&self) {
        let node = &self.0;
        node.role.send_modify(|role| role.phase = Phase::Retiring);
        if let Some(Member { raft, .. }) = node.member.get() {
            raft.runtime_config().elect(false);
            let leading = node.leading.lock().take();
            if let Some(leading) = leading {
                _ = tokio::time::timeout(node.options.patience(), leading).await;
            }
            leader::hand_over(node, raft).await;
        }
        node.role.send_modify(|role| role.phase = Phase::Stopping);
    }

    /// Leaves the folder as a clean stop should. Call it after [`Node::retire`], once the replies are out.
    pub async fn close(&self) {
        if let Some(Member { raft, machine }) = self.0.member.get() {
            self.0.save_holdings().await;
            _ = raft.shutdown().await;
            // This commit also empties the log's tail, so that damage there cannot pass for a torn write.
            _ = machine.save().await;
        }
    }
}

fn read_identity(store: &Store) -> Result<Option<Identity>, StartError> {
    let identity = Identity::read(store)?;
    if store.metadata(LEAVING)?.is_some() && identity.is_some() {
        return Err(StartError::Refused(
            "`tupled cluster recover` was interrupted on this folder; run it again".into(),
        ));
    }
    Ok(identity)
}

impl Shared {
    /// Starts Raft on a folder that belongs to a cluster.
    pub async fn take_part(self: &Arc<Shared>, mut identity: Identity) -> Result<(), StartError> {
        let failed = |error: &dyn std::fmt::Display| StartError::Refused(format!("the node cannot start: {error}"));
        let (store, config) = (self.store.clone(), self.options.hub.clone());
        let open = move || Log::open(store).and_then(|log| Ok((log.clone(), Machine::open(log, config)?)));
        let (mut log, mut machine) = aside(open).await?;
        let known =
            StorageHelper::new(&mut log, &mut machine).get_membership().await.map_err(|error| failed(&error))?;
        forming::check_list(self, &identity, known.effective()).await?;
        if identity.list != self.options.members {
            identity.list.clone_from(&self.options.members);
            identity.write(&self.store);
        }

        _ = identity.cluster.map(|cluster| self.dialer.cluster.set(cluster));
        let config = Arc::new(self.options.raft().validate().map_err(|error| failed(&error))?);
        let raft = Raft::new(identity.node, config, Network(self.dialer.clone()), log, machine.clone()).await;
        let raft = raft.map_err(|error| failed(&error))?;
        let member = self.member.get_or_init(|| Member { raft: raft.clone(), machine });
        *self.leading.lock() = Some(tokio::spawn(leader::lead(self.clone(), member.clone())));
        tokio::spawn(keep_up(self.clone(), member.clone()));
        tokio::spawn(self.clone().keep_streams_ready());
        let node = self.clone();
        tokio::spawn(async move {
            leader::follow(&node, &raft).await;
            if node.role.borrow().phase == Phase::Serving {
                const EX_SOFTWARE: i32 = 70;
                tracing::error!(
                    "stopping, as replication has failed: {:?}",
                    raft.metrics().borrow_watched().running_state
                );
                std::process::exit(EX_SOFTWARE);
            }
        });
        Ok(())
    }

    /// Opening a stream takes four round trips. Between distant nodes that is longer than an election may take,
    /// or a new leader go unanswered.
    async fn keep_streams_ready(self: Arc<Shared>) {
        while self.role.borrow().phase != Phase::Stopping {
            let others = self.members().into_iter().filter(|(id, _)| *id != self.dialer.node);
            join_all(others.map(|(id, address)| self.dialer.prepare(Peer { id, address }))).await;
            tokio::time::sleep(self.options.election_timeout / 2).await;
        }
    }

    pub async fn save_holdings(&self) {
        let (dialer, members) = (self.dialer.clone(), Vec::from_iter(self.members().into_iter().map(|(id, _)| id)));
        aside(move || dialer.holdings.save(&members)).await;
    }

    pub fn hub(&self) -> Option<Hub> {
        self.role.borrow().hub.clone().filter(|hub| !hub.is_stopped())
    }

    pub async fn reaches(&self, phase: Phase) {
        _ = self.role.subscribe().wait_for(|role| role.phase >= phase).await;
    }

    /// The other node that leads, if this one has heard from it lately.
    pub fn live_leader(&self) -> Option<Peer> {
        let (heard, _) = (*self.heard_leader.lock())?;
        self.role.borrow().leader.clone().filter(|_| heard.elapsed() < self.options.silence())
    }

    pub fn has_leader(&self) -> bool {
        let serves = self.heard_leader.lock().is_some_and(|(_, serves)| serves);
        self.hub().is_some() || (serves && self.live_leader().is_some())
    }

    pub fn unavailable(&self) -> Error {
        let reason = match self.role.borrow().phase {
            Phase::Serving => self.trouble.lock().clone(),
            _ => Some("this node is stopping; try another".into()),
        };
        let usual = "this node cannot reach a leader with a majority; try again, here or at another node";
        Error::new(Code::TryAgain, reason.unwrap_or_else(|| usual.into()))
    }

    pub fn members(&self) -> Vec<(u64, String)> {
        let known = self.member.get().map(|member| member.raft.metrics().borrow_watched().membership_config.clone());
        known.iter().flat_map(|known| known.nodes()).map(|(id, address)| (*id, address.clone())).collect()
    }

    pub fn standing(&self) -> Standing {
        let cluster = self.dialer.cluster.get().copied();
        Standing {
            node: self.dialer.node,
            cluster,
            is_seed: self.is_seed && cluster.is_none(),
            list: self.options.members.clone(),
            members: self.members(),
            leads: self.hub().is_some(),
            run: self.run,
            is_outdated: self.dialer.holdings.is_outdated(),
        }
    }
}

impl Member {
    /// Asks a majority whether this node leads. If so, it gives an entry of the current term that covers all
    /// that is committed.
    pub async fn confirm(&self, options: &Options) -> Option<LogId> {
        let afresh = LinearizerOption::new(Some(Duration::ZERO), true).with_wait_timeout(options.silence());
        self.raft.get_read_log_id(afresh).await.ok().map(|(read, _)| *read.log_id())
    }
}

impl Service for Node {
    fn hub(&self) -> Option<Hub> {
        self.0.hub()
    }

    fn call(&self, call: Call<'static>, access: Arc<Access>) -> TextReplying {
        Box::pin(forward::call(self.0.clone(), call, access))
    }

    fn call_together(&self, calls: Vec<Call<'static>>, access: Arc<Access>) -> tupled_hub::ReplyingTogether {
        Box::pin(forward::call_together(self.0.clone(), calls, access))
    }

    fn readiness(&self) -> Result<(), Error> {
        let is_serving = self.0.role.borrow().phase == Phase::Serving;
        if !is_serving || !self.0.has_leader() {
            return Err(self.0.unavailable());
        }
        // A rolling restart goes on to the next node once this passes, and then relies on this one's log.
        let applied = self.0.member.get().and_then(|member| member.raft.metrics().borrow_watched().last_applied);
        if self.0.hub().is_none() && self.0.caught_up_at.get().is_none_or(|goal| position(applied) < *goal) {
            return Err(Error::new(Code::TryAgain, "this node is catching up with the leader"));
        }
        Ok(())
    }
}
