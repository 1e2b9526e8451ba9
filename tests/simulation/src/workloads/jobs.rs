//! Every flow finishes, each of its jobs takes effect once, fences rise, and a limit is never exceeded.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tupled::Code;

use crate::actor::{Actor, Stage, number};

const NAME: &str = "jobs";
const SPACE: &str = "main";
const WORKERS: usize = 3;
const RUNNING: usize = 2;

/// A flow is its parts, and then a job that needs them all. Its jobs are numbered in a row.
const PARTS: u64 = 4;

#[derive(Default)]
struct Farm {
    written: RefCell<BTreeSet<u64>>,
    done: RefCell<BTreeSet<u64>>,
    /// When each claim was asked for and answered, with its fence.
    fences: RefCell<Vec<(Range<Instant>, u64)>>,
    /// When parts were certainly held: from a claim's reply until the call that ended it in time.
    holds: RefCell<Vec<Range<Instant>>>,
    is_complete: Cell<bool>,
}

pub async fn run(stage: Rc<Stage>) {
    let (mut author, farm) = (stage.actor(NAME, SPACE).await, Farm::default());
    let limit = json!({"type": "job.part", "running": RUNNING});
    author.call("write", json!({"type": "sys.limit", "key": "parts", "data": limit})).await;
    let workers = join_all((0..WORKERS).map(async |_| work(stage.actor(NAME, SPACE).await, &farm).await));
    tokio::join!(write_flows(&mut author, &farm), workers);

    let (holds, fences) = (farm.holds.take(), farm.fences.take());
    for hold in &holds {
        let held = holds.iter().filter(|other| other.contains(&hold.start)).count();
        assert!(held <= RUNNING, "{held} parts were held at once, under a limit of {RUNNING}");
    }
    for (call, fence) in &fences {
        let is_overtaken = fences.iter().any(|(later, other)| call.end < later.start && other <= fence);
        assert!(!is_overtaken, "a claim after the one with the fence {fence} had no higher one");
    }

    author.outlast_power_cut().await;
    let mut receipts: Vec<_> = author.list("receipt").await.iter().map(|data| number(&data[0])).collect();
    receipts.sort_unstable();
    assert_eq!(receipts, Vec::from_iter(farm.written.take()), "the jobs did not each leave one receipt");
    assert_eq!(author.call("count", json!({"type": "job", "state": "all"})).await["count"], 0, "jobs are left over");
}

async fn write_flows(author: &mut Actor, farm: &Farm) {
    let job = |kind: &str, job: u64| {
        json!({
            "op": "write", "type": kind, "data": [job], "name": job.to_string(),
            "max_attempts": 1000, "backoff": {"first": "50ms", "max": "200ms"},
        })
    };
    for first in (0..).step_by(PARTS as usize + 1) {
        let (parts, mut last) = (first..first + PARTS, job("job.total", first + PARTS));
        last["needs"] = parts.clone().map(|part| json!({"step": part.to_string()})).collect();
        let steps: Vec<_> = parts.map(|part| job("job.part", part)).chain([last]).collect();
        if author.try_call("atomic", json!({"steps": steps}), &[]).await.is_some() {
            farm.written.borrow_mut().extend(first..=first + PARTS);
        }
        author.rest(2500).await;
        if !author.is_stormy() {
            return farm.is_complete.set(true);
        }
    }
}

async fn work(mut actor: Actor, farm: &Farm) {
    while !farm.is_complete.get() || !farm.done.borrow().is_superset(&farm.written.borrow()) {
        let asked = Instant::now();
        let entry = actor.call("claim", json!({"type": "job", "lease": "1s", "wait": "1s"})).await;
        if entry.is_null() {
            continue;
        }
        let (job, claim, claimed) = (number(&entry["data"][0]), &entry["claim"], Instant::now());
        farm.fences.borrow_mut().push((asked..claimed, number(&entry["fence"])));
        let is_part = entry["type"] == "job.part";
        if !is_part {
            let results: Vec<_> = entry["inputs"].as_array().into_iter().flatten().map(|it| &it["result"]).collect();
            assert_eq!(json!(results), Value::from_iter(job - PARTS..job), "job {job} lacks the results of its needs");
        }
        actor.rest(200).await;
        let receipt = json!({"op": "write", "type": "receipt", "data": [job]});
        let (operation, arguments) = match actor.random.u8(..12) {
            // As a worker that has died.
            0 => continue,
            1 => ("fail", json!({"claim": claim})),
            2 => ("release", json!({"claim": claim})),
            _ => ("atomic", json!({"steps": [{"op": "ack", "claim": claim, "result": job}, receipt]})),
        };
        let ending = Instant::now();
        if actor.try_call(operation, arguments, &[Code::Lost]).await.is_some() {
            farm.holds.borrow_mut().extend(is_part.then_some(claimed..ending));
            assert!(operation != "atomic" || farm.done.borrow_mut().insert(job), "job {job} was acked twice");
        }
    }
}
