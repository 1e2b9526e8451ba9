//! Keeps a lease or a `ttl` from running out.

use std::pin::pin;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::background::runtime;
use crate::error::{Code, Error, Result};

const SHORTEST_GAP: Duration = Duration::from_millis(1);

/// Renews after each third of a lifetime, until it is refused or dropped.
#[derive(Debug)]
pub(crate) struct Renewer {
    lost: watch::Receiver<bool>,
    task: JoinHandle<Error>,
}

impl Renewer {
    /// `lifetime` is `None` for forever.
    pub fn start<F: Future<Output = Result<()>> + Send + 'static>(
        lifetime: Option<Duration>,
        longest_gap: Duration,
        renew: impl Fn() -> F + Send + 'static,
    ) -> Renewer {
        let lifetime = lifetime.unwrap_or(Duration::MAX);
        let gap = (lifetime / 3).clamp(SHORTEST_GAP, longest_gap);
        let (report, lost) = watch::channel(false);
        let mut granted = Instant::now();
        let task = runtime().spawn(async move {
            loop {
                tokio::time::sleep(gap.saturating_sub(granted.elapsed())).await;
                let asked = Instant::now();
                let mut renewal = pin!(renew());
                let left = lifetime.saturating_sub(granted.elapsed());
                let renewed = match tokio::time::timeout(left, &mut renewal).await {
                    Ok(renewed) => renewed,
                    Err(_) => {
                        // Someone else may hold it by now. But a claim outlives a restart, so the renewal goes on.
                        report.send_replace(true);
                        renewal.await
                    }
                };
                report.send_replace(renewed.is_err());
                if let Err(refusal) = renewed {
                    return refusal;
                }
                granted = asked;
            }
        });
        Renewer { lost, task }
    }

    /// Unlike [`Renewer::lost`], it outlasts an outage of any length.
    pub async fn refused(mut self) -> Error {
        (&mut self.task).await.unwrap_or_else(|_| Error::new(Code::Lost, "the runtime has stopped renewing it"))
    }

    pub fn is_lost(&self) -> bool {
        *self.lost.borrow()
    }

    pub async fn lost(&self) {
        // An error means that nothing renews it any more, which is the same news.
        let _ = self.lost.clone().wait_for(|&lost| lost).await;
    }
}

impl Drop for Renewer {
    fn drop(&mut self) {
        self.task.abort();
    }
}
