//! Each entry that was written is taken exactly once and whole, though takers give up at any moment.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use crate::actor::{Stage, number};

const NAME: &str = "parcels";
const SPACE: &str = "main";

/// Some are large enough to span sectors, and to pass the log's tail by.
fn contents(parcel: u64) -> String {
    let length = [10, 10, 100, 100, 700, 700, 3000, 3000, 9000, 70_000][parcel as usize % 10];
    format!("{parcel:010}").repeat(length / 10)
}

pub async fn run(stage: Rc<Stage>) {
    let (written, taken) = (RefCell::new(BTreeSet::new()), RefCell::new(BTreeSet::new()));
    let is_writing = Cell::new(true);
    let sender = async {
        let (mut actor, mut parcel) = (stage.actor(NAME, SPACE).await, 0);
        let write = |parcel| json!({"type": "parcel", "data": [parcel, contents(parcel)]});
        while actor.goes_on(600).await {
            if actor.try_call("write", write(parcel), &[]).await.is_some() {
                written.borrow_mut().insert(parcel);
            }
            parcel += 1;
        }
        actor.call("write", write(parcel)).await;
        written.borrow_mut().insert(parcel);
        is_writing.set(false);
        actor
    };
    let taker = async || {
        let mut actor = stage.actor(NAME, SPACE).await;
        while is_writing.get() || !taken.borrow().is_superset(&written.borrow()) {
            let gives_up = actor.goes_on(400).await && actor.random.bool();
            let longest = [stage.plan.latency * 4 + stage.plan.sync_time, Duration::from_millis(500)];
            let patience = longest[actor.random.usize(..2)].mul_f64(actor.random.f64());
            let take = actor.call("take", json!({"type": "parcel", "wait": "1s"}));
            let Ok(entry) = timeout(if gives_up { patience } else { Duration::MAX }, take).await else {
                tracing::info!("{NAME}: a take is dropped");
                continue;
            };
            if !entry.is_null() {
                let parcel = number(&entry["data"][0]);
                assert!(entry["data"][1] == contents(parcel), "parcel {parcel} has been damaged");
                assert!(taken.borrow_mut().insert(parcel), "parcel {parcel} was taken twice");
            }
        }
    };
    let (auditor, (), ()) = tokio::join!(sender, taker(), taker());
    assert_eq!(taken, written, "a parcel was taken whose write had been refused");

    auditor.outlast_power_cut().await;
    let left = auditor.call("count", json!({"type": "parcel", "state": "all"})).await;
    assert_eq!(left["count"], 0, "parcels that were taken are still there");
}
