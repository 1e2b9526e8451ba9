//! Workers that claim a job, sleep, and ack it with a result.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::load::Load;
use crate::tally::Tally;
use crate::wire::{Wire, between};

/// The jobs are already in the space.
pub async fn run(load: Load, millis: u64, flaky: bool) -> Result<Value> {
    let (tally, job) = (Tally::start(load.count), Duration::from_millis(millis));
    let mut workers = JoinSet::new();
    for seed in 0..load.connections {
        let tally = tally.clone();
        workers.spawn(async move {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut spell = || job * random.u32(1..40);
            while !tally.is_complete() {
                work(load.port, job, flaky.then(&mut spell), &tally).await?;
                sleep(if flaky { spell() } else { Duration::ZERO }).await;
            }
            anyhow::Ok(())
        });
    }
    while !tally.is_complete() {
        if let Ok(Some(ended)) = timeout(Duration::from_millis(2), workers.join_next()).await {
            ended??;
        }
    }
    tally.figures()
}

/// Given an `uptime`, it then vanishes in the middle of a job, whose lease must lapse.
async fn work(port: u16, job: Duration, uptime: Option<Duration>, tally: &Arc<Tally>) -> Result<()> {
    let (mut wire, started) = (Wire::open(port).await?, Instant::now());
    let lease = if uptime.is_some() { "1s" } else { "1m" };
    loop {
        let claimed = wire.call(&["CLAIM", "main", "job", "{}", "wait", "forever", "lease", lease]).await?;
        let (claim, id, began) =
            (between(claimed, r#""claim":""#, b'"')?, between(claimed, r#""id":""#, b'"')?, Instant::now());
        let steps = format!(
            r#"[{{"op":"ack","claim":"{claim}"}},{{"op":"write","type":"done","data":{{}},"key":"{id}","on_conflict":"error"}}]"#
        );
        if uptime.is_some_and(|uptime| started.elapsed() > uptime && started.elapsed() < uptime + job * 10) {
            return Ok(());
        }
        sleep(job).await;
        match wire.call(&["ATOMIC", "main", &steps]).await {
            Ok(_) => tally.record(1, began.elapsed()),
            Err(error) if error.to_string().contains("-LOST") => {}
            Err(error) => return Err(error),
        }
    }
}
