//! What the parts of a node share.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use openraft::LinearizerOption;
use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tupled_hub::Hub;
use tupled_journal::{DiskGuard, Store};
use tupled_model::error::{Code, Error};

use crate::options::Options;
use crate::peer::{Dialer, Peer, Standing};
use crate::storage::{Machine, Raft, aside};
use crate::types::LogId;
use crate::uplink::{Slots, Uplink};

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
    pub leading: Mutex<Option<JoinHandle<()>>>,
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

impl Shared {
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
