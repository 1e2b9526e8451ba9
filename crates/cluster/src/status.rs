//! How the cluster is doing, for people and for Prometheus.

use std::sync::atomic::Ordering::Relaxed;

use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, RaftMetrics};
use prometheus_client::encoding::text::encode_registry;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use serde_json::{Value, json};

use crate::peer::{Answer, Question};
use crate::shared::Shared;
use crate::types::{Types, position};

struct Row {
    id: u64,
    address: String,
    role: &'static str,
    /// Only the leader knows these. The lag is in entries of the log.
    progress: Option<Progress>,
}

struct Progress {
    is_up: bool,
    /// Unknown until the node has answered this leader.
    lag: Option<u64>,
}

fn rows(node: &Shared, metrics: &RaftMetrics<Types>) -> Vec<Row> {
    let leads = node.hub().is_some();
    let leader = if leads { Some(metrics.id) } else { node.live_leader().map(|leader| leader.id) };
    let row = |(&id, address): (&u64, &String)| {
        let heard = metrics.heartbeat.as_ref().and_then(|heard| *heard.get(&id)?);
        let matched = metrics.replication.as_ref().and_then(|matched| *matched.get(&id)?);
        let progress = leads.then(|| Progress {
            is_up: id == metrics.id || heard.is_some_and(|at| Instant::elapsed(&*at) < node.options.silence()),
            lag: matched.map(|_| position(metrics.local_committed).saturating_sub(position(matched))),
        });
        let votes = metrics.membership_config.voter_ids().any(|voter| voter == id);
        let role = match votes {
            _ if leader == Some(id) => "leader",
            true => "follower",
            false => "learner",
        };
        Row { id, address: address.clone(), role, progress }
    };
    let mut rows: Vec<_> = metrics.membership_config.nodes().map(row).collect();
    rows.sort_unstable_by(|a, b| a.address.cmp(&b.address));
    rows
}

fn raft_metrics(node: &Shared) -> Option<RaftMetrics<Types>> {
    node.member.get().map(|member| member.raft.metrics().borrow_watched().clone())
}

/// As the leader sees it, or else as this node does.
pub(crate) async fn best(node: &Shared) -> Value {
    if let Some(leader) = node.live_leader()
        && let Ok(Answer::Status(json)) = node.dialer.ask(&leader, &Question::Status).await
        && let Ok(status) = serde_json::from_str(&json)
    {
        return status;
    }
    own(node)
}

pub(crate) fn own(node: &Shared) -> Value {
    let metrics = raft_metrics(node);
    let rows = metrics.as_ref().map(|metrics| rows(node, metrics)).unwrap_or_default();
    // A leader that does not answer is not reported as one.
    let leader = rows.iter().find(|row| row.role == "leader" && row.progress.is_some());
    let describe = |row: &Row| {
        let role = if leader.is_none() && row.role == "leader" { "follower" } else { row.role };
        let mut described = json!({"address": row.address, "id": format!("{:016x}", row.id), "role": role});
        if let Some(Progress { is_up, lag }) = row.progress {
            described["up"] = is_up.into();
            lag.into_iter().for_each(|lag| described["lag"] = lag.into());
        }
        if let Some(reason) = node.dialer.refusal(&row.address) {
            described["problem"] = reason.into();
        }
        described
    };
    let nodes: Vec<_> = rows.iter().map(describe).collect();
    let mut status = json!({"leader": leader.map(|row| &row.address), "nodes": nodes});
    if let Some(metrics) = &metrics {
        (status["term"], status["position"]) = (metrics.current_term.into(), position(metrics.last_applied).into());
    }
    if leader.is_none() {
        let last = node.member.get().and_then(|member| member.raft.data_metrics().borrow_watched().last_log);
        status["last_entry"] = json!({"term": last.map_or(0, |id| id.leader_id.term), "position": position(last)});
        status["problem"] = node.unavailable().message.into();
    }
    status
}

pub(crate) fn write_metrics(node: &Shared, out: &mut String) {
    let mut registry = Registry::with_prefix("tupled");
    let figures = node.store.figures();
    let journal = registry.sub_registry_with_prefix("journal");
    journal.register("file_bytes", "The size of the data files", ConstGauge::new(figures.file_bytes));
    journal.register("log_bytes", "Changes not yet in the checkpoint", ConstGauge::new(figures.log_bytes));
    journal.register(
        "disk_full",
        "1 while writes are refused for want of space",
        flag(node.guard.shortage().is_some()),
    );
    journal.register("commits", "Commits to the log", ConstCounter::new(figures.commits));
    journal.register("written_bytes", "Bytes committed to the log", ConstCounter::new(figures.bytes_written));
    journal.register("sync_seconds", "Time spent committing", ConstCounter::new(figures.sync_seconds));
    journal.register("folds", "Times that the log was folded", ConstCounter::new(figures.folds));

    let cluster = registry.sub_registry_with_prefix("cluster");
    cluster.register("is_leader", "1 while this node leads", flag(node.hub().is_some()));
    cluster.register(
        "has_leader",
        "1 while this node leads or hears from a leader that serves",
        flag(node.has_leader()),
    );
    cluster.register(
        "leaderships",
        "Times that this node began to lead",
        ConstCounter::new(node.leaderships.load(Relaxed)),
    );
    cluster.register("forwarded_calls", "Calls passed to the leader", ConstCounter::new(node.forwarded.load(Relaxed)));
    if let Some(metrics) = raft_metrics(node) {
        cluster.register("term", "Raft's term", ConstGauge::new(metrics.current_term));
        cluster.register("position", "Log entries applied here", ConstGauge::new(position(metrics.last_applied)));
        cluster.register(
            "purged_position",
            "A node further behind than this needs a snapshot",
            ConstGauge::new(position(metrics.purged)),
        );
        let [up, lag] = [(); 2].map(|()| Family::<[(&str, String); 1], Gauge>::default());
        for Row { address, progress, .. } in rows(node, &metrics) {
            let (Some(progress), label) = (progress, [("node", address)]) else { continue };
            up.get_or_create(&label).set(progress.is_up.into());
            progress.lag.into_iter().for_each(|behind| _ = lag.get_or_create(&label).set(behind as i64));
        }
        cluster.register("node_up", "On the leader, 1 for each node that answers", up);
        cluster.register("node_lag", "On the leader, committed log entries that each node lacks", lag);
    }
    // Writing to a string cannot fail.
    _ = encode_registry(out, &registry);
}

fn flag(value: bool) -> ConstGauge {
    ConstGauge::new(i64::from(value))
}
