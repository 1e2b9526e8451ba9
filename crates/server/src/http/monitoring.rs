//! `/healthz`, `/readyz` and `/metrics`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tupled_model::access::{Access, Right};
use tupled_model::call::Call;
use tupled_model::error::{Code, Error};
use tupled_model::operation::Op;
use tupled_model::time::Now;

use super::histogram::{Histogram, Histograms};
use super::response::{Refusal, json};
use crate::metrics::append;
use crate::shared::Shared;

/// Users make up the names of spaces and types, so only the largest get series of their own.
const MOST_SPACES: usize = 100;
const MOST_TYPES: usize = 500;
/// Each has 28 series.
const MOST_TIMED_TYPES: usize = 100;

pub(super) async fn health() -> Response {
    json(r#"{"ok":true}"#)
}

pub(super) async fn readiness(State(shared): State<Arc<Shared>>) -> Result<Response, Refusal> {
    shared.service.readiness().map_err(|error| Refusal::with_status(StatusCode::SERVICE_UNAVAILABLE, error))?;
    Ok(health().await)
}

pub(super) async fn metrics(
    State(shared): State<Arc<Shared>>,
    Extension(access): Extension<Arc<Access>>,
) -> Result<Response, Refusal> {
    access.require(Right::Read)?;
    let mut text = String::new();
    // The server's totals tell of every space and type, so a token that is bounded does not get them.
    if access.spaces.is_empty() && access.types.is_empty() && !access.bounds_entries() {
        shared.metrics.write(&mut text);
        shared.extensions.iter().for_each(|extension| extension.metrics(&mut text));
    }
    // A node that cannot reach its spaces still reports on itself, which is when that matters most.
    if let Ok(registry) = space_figures(&shared, &access).await {
        append(&registry, &mut text);
    }
    text.push_str("# EOF\n");
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response())
}

#[derive(Deserialize)]
struct Spaces {
    spaces: Vec<Space>,
}

#[derive(Deserialize)]
struct Space {
    name: String,
    entries: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stats {
    now: String,
    bytes: u64,
    history_bytes: u64,
    waiters: u64,
    followers: u64,
    transactions: u64,
    states: BTreeMap<String, u64>,
    events: BTreeMap<String, u64>,
    held_back: u64,
    records: BTreeMap<String, u64>,
    records_shed: u64,
    types: Vec<TypeStats>,
    timings: Vec<Timings>,
}

#[derive(Deserialize)]
struct Timings {
    #[serde(rename = "type")]
    name: String,
    waiting: Histogram,
    running: Histogram,
}

#[derive(Deserialize)]
struct TypeStats {
    #[serde(rename = "type")]
    name: String,
    entries: u64,
    states: BTreeMap<String, u64>,
    #[serde(default)]
    held_back: u64,
    oldest_ready_at: Option<String>,
}

async fn ask<T: DeserializeOwned>(shared: &Shared, access: &Arc<Access>, op: Op, space: &str) -> Result<T, Error> {
    let reply = shared.service.call(Call::new(op, space.to_owned()), access.clone()).await?.unwrap_or_default();
    serde_json::from_slice(&reply).map_err(|fault| Error::new(Code::TryAgain, fault.to_string()))
}

/// The names of spaces and types have no character that a label would need to escape.
type Gauges = Family<Vec<(&'static str, String)>, Gauge<u64, AtomicU64>>;

async fn space_figures(shared: &Shared, access: &Arc<Access>) -> Result<Registry, Error> {
    let mut registry = Registry::with_prefix("tupled");
    let mut gauges = |name: &str, help: &str| {
        let family = Gauges::default();
        registry.register(name, help, family.clone());
        move |labels: &[(&'static str, &str)], value: u64| {
            family.get_or_create(&labels.iter().map(|&(name, value)| (name, value.to_owned())).collect()).set(value);
        }
    };
    let entries = gauges("entries", "Entries in each state");
    let bytes = gauges("entry_bytes", "Memory that entries take");
    let history = gauges("history_bytes", "Changes kept for followers");
    let waiters = gauges("waiters", "Calls that wait for a match");
    let followers = gauges("followers", "Followers that wait for an event");
    let transactions = gauges("transactions", "Open transactions");
    let held_back = gauges("held_back", "Ready entries that a limit holds back");
    let records = gauges("records", "Records of entries that have gone, in each state");
    let type_held_back = gauges("type_held_back", "Ready entries of each type that a limit holds back");
    let type_entries = gauges("type_entries", "Entries of each type in each state");
    let oldest = gauges("oldest_ready_seconds", "The age of each type's oldest ready entry");
    let events = Family::<[(&str, String); 2], Counter>::default();
    registry.register("events", "Changes of each kind", events.clone());
    let shed = Family::<[(&str, String); 1], Counter>::default();
    registry.register("records_shed", "Records dropped early for want of memory", shed.clone());

    let Spaces { mut spaces } = ask(shared, access, Op::Spaces, "").await?;
    registry.register("spaces", "Spaces in use", ConstGauge::new(spaces.len() as u64));
    spaces.sort_by_key(|space| Reverse(space.entries));
    let (mut types, mut timings) = (Vec::new(), Vec::new());
    for Space { name, .. } in spaces.iter().take(MOST_SPACES) {
        let stats: Stats = ask(shared, access, Op::Stats, name).await?;
        let space = ("space", name.as_str());
        bytes(&[space], stats.bytes);
        history(&[space], stats.history_bytes);
        waiters(&[space], stats.waiters);
        followers(&[space], stats.followers);
        transactions(&[space], stats.transactions);
        stats.states.iter().for_each(|(state, &count)| entries(&[space, ("state", state)], count));
        held_back(&[space], stats.held_back);
        stats.records.iter().for_each(|(state, &count)| records(&[space, ("state", state)], count));
        shed.get_or_create(&[("space", name.clone())]).inc_by(stats.records_shed);
        timings.extend(stats.timings.into_iter().map(|of_type| (name, of_type)));
        timings.sort_by_key(|(_, of_type)| Reverse(of_type.waiting.count));
        timings.truncate(MOST_TIMED_TYPES);
        for (event, count) in stats.events {
            events.get_or_create(&[("space", name.clone()), ("event", event)]).inc_by(count);
        }
        types.extend(stats.types.into_iter().map(|of_type| (space, age_of_oldest(&stats.now, &of_type), of_type)));
        types.sort_by_key(|(.., of_type)| Reverse(of_type.entries));
        types.truncate(MOST_TYPES);
    }
    for (space, age, TypeStats { name, states, held_back, .. }) in &types {
        type_held_back(&[*space, ("type", name)], *held_back);
        oldest(&[*space, ("type", name)], *age);
        states.iter().for_each(|(state, &count)| type_entries(&[*space, ("type", name), ("state", state)], count));
    }
    let (mut waiting, mut running) = (Histograms::default(), Histograms::default());
    for (space, of_type) in timings {
        let labels = [("space", space.clone()), ("type", of_type.name)];
        waiting.0.push((labels.clone(), of_type.waiting));
        running.0.push((labels, of_type.running));
    }
    registry.register("waiting_seconds", "Time from being ready to being taken or claimed", waiting);
    registry.register("running_seconds", "Time from the start of a claim to its end", running);
    Ok(registry)
}

fn age_of_oldest(now: &str, of_type: &TypeStats) -> u64 {
    let time = |text: &str| Now::at(0).parse_timestamp(text).ok();
    let oldest = of_type.oldest_ready_at.as_deref().and_then(time);
    time(now).zip(oldest).map_or(0, |(now, oldest)| now.since(oldest).0 / 1000)
}
