//! Waits for this node to win a term, or to lose it.

use crate::storage::Raft;
use crate::types::LeaderId;

use openraft::async_runtime::WatchReceiver;

fn own_term(raft: &Raft) -> Option<LeaderId> {
    let metrics = raft.server_metrics();
    let metrics = metrics.borrow_watched();
    let id = metrics.vote.leader_id;
    (metrics.state.is_leader() && metrics.vote.committed && id.node_id == metrics.id).then_some(id)
}

/// Waits until `found` gives something, asking it again whenever Raft's roles change.
async fn until<T>(raft: &Raft, mut found: impl FnMut() -> Option<T>) -> T {
    let mut changes = raft.server_metrics();
    loop {
        if let Some(value) = found() {
            return value;
        }
        if changes.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}

pub(super) async fn elected(raft: &Raft) -> LeaderId {
    until(raft, || own_term(raft)).await
}

pub(super) async fn deposed(raft: &Raft, id: LeaderId) {
    until(raft, || (own_term(raft) != Some(id)).then_some(())).await
}
