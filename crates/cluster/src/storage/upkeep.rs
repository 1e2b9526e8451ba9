//! Folds the committed log, has Raft let go of what is folded, and watches the disk.

use std::sync::Arc;
use std::time::{Duration, Instant};

use openraft::async_runtime::WatchReceiver;
use openraft::metrics::RaftDataMetrics;
use tupled_journal::{DiskGuard, Retention, Store, StoreError};

use super::{Mark, aside, or_stop};
use crate::node::{Member, Shared};
use crate::types::{Types, position};

const ROUND: Duration = Duration::from_millis(250);

/// Runs until Raft stops.
pub(crate) async fn keep_up(node: Arc<Shared>, Member { raft, machine }: Member) {
    let (store, keep) = (&node.store, node.options.retention());
    let mut last_fold = Instant::now();
    loop {
        let (mark, folded_before) = (machine.saved().await, store.folded().position);
        let (folder, guard, is_idle) = (store.clone(), node.guard.clone(), last_fold.elapsed() >= Retention::CUT_DELAY);
        let more = or_stop(aside(move || step(&folder, &guard, &mark, keep, is_idle)).await);
        let folded = store.folded().position;
        if folded > folded_before {
            last_fold = Instant::now();
        }
        if !more {
            tokio::time::sleep(ROUND).await;
        }
        let metrics = raft.data_metrics().borrow_watched().clone();
        if !more && metrics.last_applied > metrics.snapshot && raft.trigger().snapshot().await.is_err() {
            return;
        }
        let has_room = store.log_bytes() < keep.backlog_limit() && node.guard.shortage().is_none();
        let unneeded = if has_room { folded.min(held_by_all(&node, &metrics)) } else { folded };
        if unneeded > position(metrics.purged) && raft.trigger().purge_log(unneeded - 1).await.is_err() {
            return;
        }
    }
}

/// How much of the log no follower that is up still needs. One that is sent a snapshot will need all that follows it,
/// or under steady writes it would be sent one after another.
fn held_by_all(node: &Shared, metrics: &RaftDataMetrics<Types>) -> u64 {
    if node.dialer.is_sending_snapshot() {
        return 0;
    }
    let heard = |id: &u64| metrics.heartbeat.as_ref().and_then(|heard| *heard.get(id)?);
    let is_up = |id: &u64| heard(id).is_some_and(|at| openraft::Instant::elapsed(&*at) < node.options.silence());
    let up = metrics.replication.iter().flatten().filter(|(id, _)| is_up(id));
    up.map(|(_, matched)| position(*matched)).min().unwrap_or(u64::MAX)
}

/// Does the most pressing piece of work, and says whether there may be more.
fn step(store: &Store, guard: &DiskGuard, mark: &Mark, keep: Retention, is_idle: bool) -> Result<bool, StoreError> {
    let fold = |keep| store.fold(position(mark.applied), &|entry| mark.counts(entry), keep);
    if guard.measure() {
        if guard.free() < Retention::ROOM_TO_FOLD {
            return Ok(false);
        }
        let more = fold(Retention::when_short(guard.free()))? || fold(Retention::NOTHING)? || store.cut()?;
        return if more { Ok(true) } else { store.shrink(true).map(|()| false) };
    }
    if fold(keep)? || ((is_idle || store.log_bytes() > keep.backlog_limit()) && store.cut()?) {
        return Ok(true);
    }
    if is_idle {
        store.shrink(false)?;
    }
    Ok(false)
}
