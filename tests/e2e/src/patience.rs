//! Waiting for a condition, with a limit that only a real fault reaches.

use std::time::Duration;

use tupled::Space;

pub const PATIENCE: Duration = Duration::from_secs(90);

/// Awaits something that must not hang.
pub async fn soon<F: IntoFuture>(what: &str, future: F) -> F::Output {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Asks until the condition holds.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    soon(what, async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

pub async fn until_waiters(space: &Space, count: usize) {
    eventually(&format!("{count} waiters"), async || space.waiters().await.unwrap().len() == count).await;
}
