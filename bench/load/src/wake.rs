//! How soon a blocked taker hears of a write.

use std::time::Instant;

use anyhow::Result;
use serde_json::Value;

use crate::load::{DATA, Load, Peer};
use crate::tally::Tally;
use crate::wire::Wire;

pub async fn run(load: Load, peer: Peer) -> Result<Value> {
    let (take, write): (&[&str], &[&str]) = match peer {
        Peer::Tupled => (&["TAKE", "main", "job", "{}", "wait", "10s"], &["WRITE", "main", "job", DATA]),
        _ => (&["BLPOP", "jobs", "10"], &["RPUSH", "jobs", DATA]),
    };
    let (mut taker, mut writer) = (Wire::open(load.port).await?, Wire::open(load.port).await?);
    let tally = Tally::start(load.count);
    while tally.issue(1).is_some() {
        taker.queue(take);
        taker.send().await?;
        // Both servers have taken in the earlier command by the time that they answer this one.
        writer.call(&["PING"]).await?;
        writer.queue(write);
        let sent = Instant::now();
        writer.send().await?;
        taker.reply().await?;
        tally.record(1, sent.elapsed());
        writer.reply().await?;
    }
    tally.figures()
}
