//! A room of devices, each waiting for the events that are routed to it.

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use tokio::task::JoinSet;

use crate::load::Load;
use crate::tally::Tally;
use crate::wire::{Wire, between};

/// An event's latency runs from when it is due until its device has it, so a stall counts for every event it delays.
pub async fn run(load: Load, rate: u64) -> Result<Value> {
    let (devices, mut writer) = (Wire::open_many(load.port, load.connections).await?, Wire::open(load.port).await?);
    let tally = Tally::start(load.count);
    let mut tasks = JoinSet::new();
    for (device, mut wire) in (0..).zip(devices) {
        let tally = tally.clone();
        tasks.spawn(async move {
            let identity = format!(r#"{{"device":"d{device}"}}"#);
            for _ in (device..load.count).step_by(load.connections as usize) {
                let event = wire.call(&["TAKE", "main", "event", "{}", "wait", "60s", "as", &identity]).await?;
                let written = Duration::from_micros(between(event, r#""micros":"#, b'}')?.parse()?);
                tally.record(1, tally.elapsed().saturating_sub(written));
            }
            Ok(())
        });
    }
    let mut ticks = tokio::time::interval(Duration::from_millis(1));
    let mut written = 0;
    while written < load.count {
        ticks.tick().await;
        let now = tally.elapsed().as_micros() as u64;
        let due = written..load.count.min(now * rate / 1_000_000);
        for n in due.clone() {
            let to = format!(r#"{{"device":"d{}"}}"#, n % load.connections);
            let data = format!(r#"{{"micros":{}}}"#, (n + 1) * 1_000_000 / rate);
            writer.queue(&["WRITE", "main", "event", &data, "to", &to, "ttl", "1m"]);
        }
        writer.send().await?;
        for _ in due {
            writer.reply().await?;
            written += 1;
        }
    }
    tally.finish(tasks).await
}
