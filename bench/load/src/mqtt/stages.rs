//! What comes before and after the measured part of a run.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::connection::Connection;

/// Opens a few at a time, to stay within a broker's listen backlog.
pub async fn many<F: Future<Output = Result<Connection>>>(
    count: u64,
    open: impl Fn(u64) -> F,
) -> Result<Vec<Connection>> {
    stream::iter(0..count).map(open).buffered(32).try_collect().await
}

/// Prints a line and waits for one on standard input. A run does so before and after its measured part, so that its
/// caller can read the broker's CPU time and memory without the cost of connecting and leaving.
pub fn pause(stage: &str) -> Result<()> {
    println!("{stage}");
    std::io::stdin().read_line(&mut String::new())?;
    Ok(())
}
