//! A schedule never writes twice for one tick. While its clock and disk are sound, it misses none.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::{Value, json};

use crate::actor::Stage;
use crate::plan::Fault;

const NAME: &str = "ticks";
const SPACE: &str = "ticks";
const PERIOD: u64 = 500;

/// The milliseconds since midnight, which no run passes.
fn time_of(data: &Value) -> u64 {
    let time = data["at"].as_str().and_then(|time| time.strip_suffix('Z')?.split_once('T'));
    let fields =
        time.expect("a tick has its time").1.split(':').map(|field| field.parse::<f64>().expect("it is a time"));
    (fields.fold(0.0, |sum, field| sum * 60.0 + field) * 1000.0).round() as u64
}

fn note(ticks: &mut BTreeSet<u64>, data: &Value) {
    assert!(ticks.insert(time_of(data)), "the tick at {} came twice", data["at"]);
}

pub async fn run(stage: Rc<Stage>) {
    let mut actor = stage.actor(NAME, SPACE).await;
    let schedule = json!({"every": format!("{PERIOD}ms"), "write": [{"type": "tick", "data": {"at": "$.time"}}]});
    let schedule = json!({"type": "sys.schedule", "key": "clock", "data": schedule});
    let mut ticks = BTreeSet::new();
    actor.call("write", schedule.clone()).await;
    while actor.goes_on(3000).await {
        let taken = actor.call("take", json!({"type": "tick", "limit": 3, "wait": "1s"})).await;
        taken.as_array().into_iter().flatten().for_each(|entry| note(&mut ticks, &entry["data"]));
        // As a deploy script would.
        if actor.random.u8(..4) == 0 {
            actor.try_call("write", schedule.clone(), &[]).await;
        }
    }

    actor.outlast_power_cut().await;
    let last = actor.list("tick").await;
    last.iter().for_each(|data| note(&mut ticks, data));
    if !stage.plan.has(Fault::StepClock) {
        let newest = last.last().map(|data| json!({"at": {"$gt": data["at"]}})).unwrap_or(json!({}));
        let next = actor.call("read", json!({"type": "tick", "pattern": newest, "wait": "5s"})).await;
        assert!(!next.is_null(), "the schedule has stopped");
        note(&mut ticks, &next["data"]);
        let gap = ticks.iter().zip(ticks.iter().skip(1)).find(|(tick, next)| *next - *tick != PERIOD);
        assert!(gap.is_none() || stage.plan.has(Fault::FillDisk), "ticks are missing between {gap:?}");
    }
}
