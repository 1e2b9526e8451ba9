//! A node: how it starts, serves and stops.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use tokio::sync::watch;
use tupled_hub::{Hub, Service, TextReplying};
use tupled_journal::{DiskGuard, Store};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::{Code, Error};

use crate::forward;
use crate::holdings::Holdings;
use crate::identity::{Identity, LEAVING};
use crate::options::{Options, StartError};
use crate::peer::Dialer;
use crate::shared::{Member, Phase, Shared};
use crate::storage::aside;
use crate::types::{position, random_id};
use crate::uplink::{Slots, Uplink};
use crate::{forming, leader};

/// One node of a cluster. Serve it as both the [`Service`] and an [`Extension`](tupled_server::Extension).
#[derive(Clone)]
pub struct Node(pub(crate) Arc<Shared>);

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

    fn call_in_order(&self, calls: Vec<Call<'static>>, access: Arc<Access>) -> tupled_hub::ReplyingTogether {
        Box::pin(forward::call_in_order(self.0.clone(), calls, access))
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
