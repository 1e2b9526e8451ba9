//! Shares out a run's work, and sums up how long it took.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::task::JoinSet;

pub struct Tally {
    count: u64,
    issued: AtomicU64,
    done: AtomicU64,
    latencies: Mutex<Vec<Duration>>,
    started: Instant,
}

impl Tally {
    pub fn start(count: u64) -> Arc<Tally> {
        Arc::new(Tally {
            count,
            issued: 0.into(),
            done: 0.into(),
            latencies: Mutex::default(),
            started: Instant::now(),
        })
    }

    /// The numbers of up to `most` operations that nobody has begun.
    pub fn issue(&self, most: u64) -> Option<Range<u64>> {
        let first = self.issued.fetch_add(most, Relaxed);
        (first < self.count).then(|| first..self.count.min(first + most))
    }

    pub fn record(&self, operations: u64, latency: Duration) {
        self.done.fetch_add(operations, Relaxed);
        self.latencies.lock().unwrap().push(latency);
    }

    pub fn is_complete(&self) -> bool {
        self.done.load(Relaxed) >= self.count
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Waits for the tasks, and fails unless they did exactly the work.
    pub async fn finish(&self, mut tasks: JoinSet<Result<()>>) -> Result<Value> {
        while let Some(outcome) = tasks.join_next().await {
            outcome??;
        }
        self.figures()
    }

    pub fn figures(&self) -> Result<Value> {
        let (seconds, done) = (self.elapsed().as_secs_f64(), self.done.load(Relaxed));
        ensure!(done == self.count, "{done} operations were done, not {}", self.count);
        let mut latencies = self.latencies.lock().unwrap();
        latencies.sort_unstable();
        let micros = |per_mille: usize| latencies[(latencies.len() - 1) * per_mille / 1000].as_secs_f64() * 1e6;
        Ok(
            json!({ "rate": done as f64 / seconds, "seconds": seconds, "p50": micros(500), "p99": micros(990), "p999": micros(999) }),
        )
    }
}
