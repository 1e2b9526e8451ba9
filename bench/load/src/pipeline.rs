//! One command, over and over.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use serde_json::Value;

use crate::load::Load;
use crate::tally::Tally;
use crate::wire::Wire;

/// A prime, so that multiplying by it visits every number below a smaller bound once.
const STRIDE: u64 = 2_654_435_761;

pub async fn run(load: Load, among: Option<u64>, words: &[String]) -> Result<Value> {
    let words: Arc<Vec<Vec<String>>> =
        Arc::new(words.iter().map(|word| word.split("<n>").map(String::from).collect()).collect());
    let wires = Wire::open_many(load.port, load.connections).await?;
    let tally = Tally::start(load.count);
    let tasks = wires.into_iter().map(|mut wire| {
        let (tally, words) = (tally.clone(), words.clone());
        async move {
            while let Some(numbers) = tally.issue(load.pipeline) {
                numbers.clone().for_each(|n| queue(&mut wire, &words, among.map_or(n, |among| n * STRIDE % among)));
                let sent = Instant::now();
                wire.send().await?;
                for _ in numbers.clone() {
                    wire.reply().await?;
                }
                tally.record(numbers.end - numbers.start, sent.elapsed());
            }
            Ok(())
        }
    });
    tally.finish(tasks.collect()).await
}

fn queue(wire: &mut Wire, words: &[Vec<String>], n: u64) {
    let mut digits = itoa::Buffer::new();
    let n = digits.format(n);
    wire.header(b'*', words.len());
    for pieces in words {
        wire.header(b'$', pieces.iter().map(|piece| piece.len() + n.len()).sum::<usize>() - n.len());
        for (position, piece) in pieces.iter().enumerate() {
            wire.output.extend_from_slice(if position > 0 { n.as_bytes() } else { b"" });
            wire.output.extend_from_slice(piece.as_bytes());
        }
        wire.output.extend_from_slice(b"\r\n");
    }
}
