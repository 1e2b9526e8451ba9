//! Flows: videos that are split, encoded and joined, of which one has failed, and one large flow that is paused.

use serde_json::{Value, json};
use tupled_model::error::Error;
use tupled_model::operation::Op;

use super::actor::{Actor, one_of, pause};

const FILMS: [&str; 4] = ["harbour", "glacier", "canyon", "orchard"];
const NO_FRAME: &str = "ffmpeg exited with status 1\nmoov atom not found";

pub(super) async fn start(setup: Actor) -> Result<(), Error> {
    let studio = setup.named(json!({"app": "studio"}));
    studio.call(Op::Atomic, video("lighthouse", "12h")).await?;
    let steps = json!({"type": "job.video", "pattern": {"film": "lighthouse"}});
    while let job @ Value::Object(_) = setup.call(Op::Claim, steps.clone()).await? {
        let (op, ending) = match job["data"]["part"].as_u64() {
            Some(3) => (Op::Fail, json!({"claim": job["claim"], "error": NO_FRAME, "retry": false})),
            _ => (Op::Ack, json!({"claim": job["claim"], "result": {"seconds": 12}})),
        };
        setup.call(op, ending).await?;
    }

    let pause_it = json!({"type": "job.backfill", "paused": true});
    setup.write(json!({"type": "sys.limit", "key": "backfill", "data": pause_it})).await?;
    studio.call(Op::Atomic, backfill()).await?;

    studio.repeat(20_000..30_000, |studio| async move {
        let waiting = studio.call(Op::Count, json!({"type": "job.video", "state": "blocked"})).await?;
        if waiting["count"].as_u64() < Some(20) {
            studio.call(Op::Atomic, video(one_of(&FILMS), "10m")).await?;
        }
        Ok(())
    });
    for (name, tasks, capacity) in [("video-1:3310", "job.video", 2), ("archive-1:870", "job.backfill", 4)] {
        let worker = setup.worker(name, tasks, capacity);
        (0..capacity).for_each(|_| worker.clone().repeat(10..60, move |worker| work(worker, tasks)));
    }
    Ok(())
}

fn step(type_name: &str, name: &str, data: Value, needs: &[String], record_ttl: &str) -> Value {
    let mut step = json!({"op": "write", "type": type_name, "name": name, "data": data, "record_ttl": record_ttl});
    if !needs.is_empty() {
        step["needs"] = needs.iter().map(|need| json!({"step": need})).collect();
    }
    step
}

fn video(film: &str, record_ttl: &str) -> Value {
    let stage = |stage: &str, needs: &[String]| {
        step(&format!("job.video.{stage}"), stage, json!({"film": film}), needs, record_ttl)
    };
    let (probed, mut parts) = (["probe".to_owned()], (1..=4).map(|part| format!("part-{part}")).collect::<Vec<_>>());
    let mut steps = vec![stage("probe", &[]), stage("poster", &probed), stage("audio", &probed)];
    for (part, name) in (1..).zip(&parts) {
        steps.push(step("job.video.encode", name, json!({"film": film, "part": part}), &probed, record_ttl));
    }
    parts.push("audio".into());
    steps.extend([stage("join", &parts), stage("publish", &["join".into(), "poster".into()])]);
    json!({"steps": steps})
}

fn backfill() -> Value {
    let (mut steps, mut months) = (Vec::new(), Vec::new());
    for month in 1..=12 {
        let days: Vec<String> = (1..=28).map(|day| format!("2025-{month:02}-{day:02}")).collect();
        steps.extend(days.iter().map(|day| step("job.backfill.day", day, json!({"day": day}), &[], "12h")));
        let name = format!("2025-{month:02}");
        steps.push(step("job.backfill.month", &name, json!({"month": name}), &days, "12h"));
        months.push(name);
    }
    steps.push(step("job.backfill.year", "year", json!({"year": 2025}), &months, "12h"));
    json!({"steps": steps})
}

async fn work(worker: Actor, tasks: &str) -> Result<(), Error> {
    let job = worker.call(Op::Claim, json!({"type": tasks, "wait": "5m"})).await?;
    if job.is_null() {
        return Ok(());
    }
    let rounds = if job["type"] == "job.video.encode" { 10 } else { 2 };
    for done in 1..=rounds {
        pause(400..900).await;
        worker.call(Op::Renew, json!({"claim": job["claim"], "progress": {"done": done, "total": rounds}})).await?;
    }
    worker.call(Op::Ack, json!({"claim": job["claim"], "result": {"seconds": fastrand::u8(5..40)}})).await.map(drop)
}
