//! The Rust library, with as many calls in flight as the plain load has.

use std::time::Instant;

use anyhow::Result;
use serde_json::Value;
use serde_json::value::RawValue;
use tupled::Space;

use crate::load::{DATA, Load};
use crate::tally::Tally;

pub async fn run(load: Load) -> Result<Value> {
    let space = Space::connect(&format!("tupled://127.0.0.1:{}/main", load.port)).await?;
    let data: &RawValue = serde_json::from_str(DATA)?;
    let tally = Tally::start(load.count);
    let tasks = (0..load.connections * load.pipeline).map(|_| {
        let (tally, space) = (tally.clone(), space.clone());
        async move {
            while tally.issue(1).is_some() {
                let began = Instant::now();
                space.write("job", data).await?;
                tally.record(1, began.elapsed());
            }
            Ok(())
        }
    });
    tally.finish(tasks.collect()).await
}
