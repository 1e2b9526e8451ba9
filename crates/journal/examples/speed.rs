//! Measures the journal beside a plain file that is appended to and synced.
//!
//! `cargo run --release -p tupled-journal --example speed [FOLDER]`

use std::error::Error;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tupled_journal::{Journal, Local, Options, Replay};
use tupled_model::log_record::{Action, Chunk, Damaged, LogRecord};
use tupled_model::time::Now;

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

const VALUE: [u8; 130] = [b'x'; 130];

struct Count(u64);

impl Replay for Count {
    fn checkpoint(&mut self, _: &str, _: LogRecord<'_>) -> Result<(), Damaged> {
        self.0 += 1;
        Ok(())
    }

    fn chunk(&mut self, chunk: Chunk<'_>) -> Result<(), Damaged> {
        self.0 += tupled_model::log_record::LogRecords(chunk.records).count() as u64;
        Ok(())
    }
}

fn puts(first: u64, count: u64) -> Vec<u8> {
    let mut records = Vec::new();
    LogRecord { action: Action::Put, key: 0, value: &VALUE[..24] }.encode(&mut records);
    (first..first + count).for_each(|key| LogRecord { action: Action::Put, key, value: &VALUE }.encode(&mut records));
    records
}

async fn commit(journal: &Local, records: &[u8]) -> Outcome<Duration> {
    let start = Instant::now();
    let chunk = Chunk { space: "main", now: Now::at(1 << 40), weight: records.len() as u64, records };
    journal.settle(journal.append(chunk)).await?;
    Ok(start.elapsed())
}

fn percentiles(mut times: Vec<Duration>) -> String {
    times.sort();
    format!("p50 {:5} µs, p99 {:5} µs", times[times.len() / 2].as_micros(), times[times.len() * 99 / 100].as_micros())
}

fn open(dir: &Path, history: u64) -> Outcome<Arc<Local>> {
    Ok(Arc::new(Local::open(dir, Options { history, ..Options::default() }, &mut Count(0))?.0))
}

/// The two take turns, so that both meet the same disk.
async fn latency(dir: &Path, changes: u64) -> Outcome {
    let journal = open(&dir.join(format!("latency-{changes}")), 64 << 20)?;
    let mut file = File::create(dir.join(format!("plain-{changes}")))?;
    let (mut ours, mut plain) = (Vec::new(), Vec::new());
    for round in 0..1000 {
        let records = puts(1 + round * changes, changes);
        ours.push(commit(&journal, &records).await?);
        let start = Instant::now();
        file.write_all(&records)?;
        file.sync_data()?;
        plain.push(start.elapsed());
    }
    println!("{changes:3} a commit: journal {}; plain {}", percentiles(ours), percentiles(plain));
    Ok(())
}

async fn throughput(dir: &Path, pipeline: u64, total: u64) -> Outcome {
    let journal = open(dir, 64 << 20)?;
    let next = Arc::new(std::sync::atomic::AtomicU64::new(1));
    let start = Instant::now();
    let mut writers = tokio::task::JoinSet::new();
    for _ in 0..50 {
        let (journal, next) = (journal.clone(), next.clone());
        writers.spawn(async move {
            let mut times = Vec::new();
            for _ in 0..total / 50 / pipeline {
                let first = next.fetch_add(pipeline, std::sync::atomic::Ordering::Relaxed);
                times.push(commit(&journal, &puts(first, pipeline)).await?);
            }
            Outcome::Ok(times)
        });
    }
    let times = writers.join_all().await.into_iter().collect::<Outcome<Vec<_>>>()?.concat();
    let (rate, figures) = (total as f64 / start.elapsed().as_secs_f64(), journal.figures());
    println!("50 writers of {pipeline:2}: {rate:.0} changes/s, {}; {figures:?}", percentiles(times));
    Ok(())
}

/// Opens a folder again with no history, which makes it fold its whole log.
async fn restart_and_fold(dir: &Path) -> Outcome {
    let (start, mut count) = (Instant::now(), Count(0));
    let (journal, _) = Local::open(dir, Options { history: 0, ..Options::default() }, &mut count)?;
    println!("restart with {} records: {:.0?}", count.0, start.elapsed());
    let (mut folding, mut quiet) = (Vec::new(), Vec::new());
    while journal.figures().log_bytes > 8 << 20 || folding.is_empty() {
        folding.push(commit(&journal, &puts(1 << 40, 1)).await?);
    }
    tokio::time::sleep(Duration::from_secs(3)).await;
    for _ in 0..2000 {
        quiet.push(commit(&journal, &puts(1 << 40, 1)).await?);
    }
    println!("while folding: {}; quiet: {}", percentiles(folding), percentiles(quiet));
    Ok(())
}

#[tokio::main]
async fn main() -> Outcome {
    let dir = tempfile::tempdir_in(std::env::args_os().nth(1).map_or_else(std::env::temp_dir, Into::into))?;
    let path = dir.path().to_owned();
    let measure = async move {
        for changes in [1, 50, 800] {
            latency(&path, changes).await?;
        }
        throughput(&path.join("unpipelined"), 1, 200_000).await?;
        throughput(&path.join("sustained"), 16, 3_000_000).await?;
        throughput(&path.join("million"), 16, 1_000_000).await?;
        restart_and_fold(&path.join("million")).await
    };
    tokio::spawn(measure).await?
}
