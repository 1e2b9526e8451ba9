//! Serving as the leader: a hub for each stretch of leadership, and handing over at the end.

mod leadership;
mod rounds;
mod terms;

use std::sync::Arc;
use std::time::Duration;

use openraft::Instant;
use openraft::async_runtime::WatchReceiver;
use tokio::time::{sleep, timeout};

use self::terms::elected;
use crate::peer::Peer;
use crate::shared::{Member, Phase, Shared};
use crate::storage::Raft;

/// Between attempts to open an epoch, so that a leader with no majority does not spin.
const PAUSE: Duration = Duration::from_millis(20);

/// Runs a hub whenever this node leads. It ends when the node retires.
pub(crate) async fn lead(node: Arc<Shared>, member: Member) {
    loop {
        let id = tokio::select! {
            biased;
            () = node.reaches(Phase::Retiring) => return,
            id = elected(&member.raft) => id,
        };
        let had_hub = leadership::run(&node, &member, id).await;
        if node.role.borrow().phase != Phase::Serving || (had_hub && member.machine.rebuild().await.is_err()) {
            return;
        }
        sleep(PAUSE).await;
    }
}

/// Keeps the node's role up to date with who else leads. It ends when Raft stops.
pub(crate) async fn follow(node: &Shared, raft: &Raft) {
    let mut changes = raft.server_metrics();
    loop {
        let leader = {
            let metrics = changes.borrow_watched();
            let id = metrics.current_leader.filter(|id| *id != metrics.id);
            id.and_then(|id| Some(Peer { id, address: metrics.membership_config.get_node(&id)?.clone() }))
        };
        node.role.send_if_modified(|role| {
            let changed = role.leader != leader;
            if let Some(leader) = leader.as_ref().filter(|_| changed) {
                tracing::info!("following {}", leader.address);
            }
            role.leader = leader;
            changed
        });
        if changes.changed().await.is_err() {
            return;
        }
    }
}

/// Asks the best placed follower to take over, and waits a while for it to do so.
pub(crate) async fn hand_over(node: &Shared, raft: &Raft) {
    let metrics = raft.metrics().borrow_watched().clone();
    let (Some(matched), Some(heard)) = (metrics.replication, metrics.heartbeat) else { return };
    let heard = |id: &u64| heard.get(id).copied().flatten().map(|at| *at);
    let others = metrics.membership_config.voter_ids().filter(|id| *id != metrics.id);
    let alive = others.filter(|id| heard(id).is_some_and(|at| Instant::elapsed(&at) < node.options.silence()));
    let Some(heir) = alive.max_by_key(|id| (matched.get(id).copied().flatten(), heard(id))) else { return };
    if raft.trigger().transfer_leader(heir).await.is_ok() {
        let mut role = node.role.subscribe();
        if let Ok(Ok(role)) = timeout(node.options.silence(), role.wait_for(|role| role.leader.is_some())).await
            && let Some(leader) = &role.leader
        {
            tracing::info!("handed over to {}", leader.address);
        }
    }
}
