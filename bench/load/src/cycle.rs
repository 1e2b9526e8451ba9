//! A job's whole life, in three round trips.

use std::io::Write;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::load::{DATA, Load, Peer};
use crate::tally::Tally;
use crate::wire::{Wire, between};

pub async fn run(load: Load, peer: Peer) -> Result<Value> {
    let wires = Wire::open_many(load.port, load.connections).await?;
    let tally = Tally::start(load.count);
    let tasks = wires.into_iter().map(|mut wire| {
        let tally = tally.clone();
        async move {
            while tally.issue(1).is_some() {
                let began = Instant::now();
                match peer {
                    Peer::Tupled => tupled(&mut wire).await?,
                    Peer::Redis => redis(&mut wire).await?,
                    Peer::Beanstalkd => beanstalkd(&mut wire).await?,
                }
                tally.record(1, began.elapsed());
            }
            Ok(())
        }
    });
    tally.finish(tasks.collect()).await
}

async fn tupled(wire: &mut Wire) -> Result<()> {
    wire.call(&["WRITE", "main", "job", DATA]).await?;
    let claim = between(wire.call(&["CLAIM", "main", "job", "{}"]).await?, r#""claim":""#, b'"')?.to_owned();
    wire.call(&["ACK", "main", &claim]).await.map(drop)
}

async fn redis(wire: &mut Wire) -> Result<()> {
    let fields =
        ["n", "1234567", "kind", "resize", "owner", "team-images", "path", "/photos/2026/cat-0001.png", "width", "640"];
    wire.call(&[&["XADD", "jobs", "*"][..], &fields].concat()).await?;
    let reply = wire.call(&["XREADGROUP", "GROUP", "workers", "w", "COUNT", "1", "STREAMS", "jobs", ">"]).await?;
    // The id follows two array headers, the stream's name, two more headers and its own length.
    let id = str::from_utf8(reply)?.lines().nth(7).context("a short reply")?.to_owned();
    ensure!(wire.call(&["XACK", "jobs", "workers", &id]).await? == b":1\r\n", "{id} was not pending");
    Ok(())
}

async fn beanstalkd(wire: &mut Wire) -> Result<()> {
    write!(wire.output, "put 0 0 30 {}\r\n{DATA}\r\n", DATA.len())?;
    wire.send().await?;
    ensure!(wire.line().await?.starts_with("INSERTED"), "put failed");
    wire.output.extend_from_slice(b"reserve\r\n");
    wire.send().await?;
    let id = between(wire.line().await?.as_bytes(), "RESERVED ", b' ')?.to_owned();
    wire.line().await?;
    write!(wire.output, "delete {id}\r\n")?;
    wire.send().await?;
    ensure!(wire.line().await? == "DELETED", "delete failed");
    Ok(())
}
