//! Folds the committed log, has Raft let go of what is folded, and watches the disk.

use std::sync::Arc;
use std::time::{Duration, Instant};

use openraft::async_runtime::WatchReceiver;
use openraft::metrics::RaftDataMetrics;
use tupled_journal::{Retention, StoreError};

use crate::shared::{Member, Shared};
use crate::storage::{Mark, aside, or_stop};
use crate::types::{Types, position};

const ROUND: Duration = Duration::from_millis(250);

/// Runs until Raft stops.
pub(crate) async fn keep_up(node: Arc<Shared>, Member { raft, machine }: Member) {
    let (store, keep) = (&node.store, node.options.journal.retention());
    let (mut last_fold, mut last_saved, mut unneeded) = (Instant::now(), Instant::now(), 0);
    loop {
        let (mark, folded_before) = (machine.saved().await, store.folded().position);
        let (shared, is_idle) = (node.clone(), last_fold.elapsed() >= Retention::CUT_DELAY);
        let more = or_stop(aside(move || step(&shared, &mark, unneeded, is_idle)).await);
        let folded = store.folded().position;
        // While a slow follower keeps the log from being cut, only holding back commits keeps it from filling the disk.
        if folded < unneeded || store.log_bytes() < node.guard.free() / 4 {
            node.guard.tend();
        }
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
        if last_saved.elapsed() >= ROUND {
            last_saved = Instant::now();
            node.save_holdings().await;
        }
        unneeded = if store.log_bytes() < keep.backlog_limit() { held_by_those_up(&node, &metrics) } else { u64::MAX };
        // A nearly full disk keeps no history, and has no room for a snapshot. So a small log waits for every node.
        let is_small = store.log_bytes() < keep.history.min(node.guard.free() / 4);
        let purgeable = folded.min(unneeded).min(if is_small { held_by_all(&node, &metrics) } else { u64::MAX });
        if purgeable > position(metrics.purged) && raft.trigger().purge_log(purgeable - 1).await.is_err() {
            return;
        }
    }
}

/// How much of the log no follower that is up still needs. One that is sent a snapshot will need all that follows it,
/// or under steady writes it would be sent one after another.
fn held_by_those_up(node: &Shared, metrics: &RaftDataMetrics<Types>) -> u64 {
    if node.dialer.is_sending_snapshot() {
        return 0;
    }
    let heard = |id: &u64| metrics.heartbeat.as_ref().and_then(|heard| *heard.get(id)?);
    let is_up = |id: &u64| heard(id).is_some_and(|at| openraft::Instant::elapsed(&*at) < node.options.silence());
    let up = metrics.replication.iter().flatten().filter(|(id, _)| is_up(id));
    least_within_log(up.map(|(_, matched)| position(*matched)), metrics)
}

/// A follower keeps to this too, since it may be the next to lead.
fn held_by_all(node: &Shared, metrics: &RaftDataMetrics<Types>) -> u64 {
    least_within_log(node.members().into_iter().map(|(id, _)| node.dialer.holdings.of(id)), metrics)
}

/// The log is of no use to a node that lacks what was purged.
fn least_within_log(positions: impl Iterator<Item = u64>, metrics: &RaftDataMetrics<Types>) -> u64 {
    positions.filter(|held| *held >= position(metrics.purged)).min().unwrap_or(u64::MAX)
}

/// Does the most pressing piece of work, and says whether there may be more.
fn step(node: &Shared, mark: &Mark, unneeded: u64, is_idle: bool) -> Result<bool, StoreError> {
    let Shared { store, guard, options, .. } = node;
    store.seal()?;
    let (applied, keep) = (position(mark.applied), options.journal.retention());
    let is_behind = store.log_bytes() > keep.backlog_limit();
    if guard.measure() {
        // What is folded and not yet purged takes room twice.
        return store.make_room(applied.min(unneeded), &|entry| mark.counts(entry), guard.free(), is_behind);
    }
    if store.fold(applied, &|entry| mark.counts(entry), Retention { room: guard.free(), ..keep })?
        || ((is_idle || is_behind) && store.cut()?)
    {
        return Ok(true);
    }
    if is_idle {
        store.shrink(guard.free())?;
    }
    Ok(false)
}
