//! Keeps a claim or a transaction alive, and ends it when dropped.

use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::background::{pause, runtime};
use crate::{Call, Op, Param, Space};

pub(crate) const DEFAULT_LEASE: &str = "30s";

pub(crate) struct Lease {
    space: Space,
    token: String,
    lost: watch::Receiver<bool>,
    renewer: JoinHandle<()>,
    /// Sent on drop.
    farewell: Option<Call<'static>>,
}

impl Lease {
    /// `length` is `None` for forever.
    pub fn keep(space: &Space, token: String, length: Option<Duration>, farewell: Call<'static>) -> Lease {
        let (report, lost) = watch::channel(false);
        let renewer = runtime().spawn(renew(space.clone(), token.clone(), length, report));
        Lease { space: space.clone(), token, lost, renewer, farewell: Some(farewell) }
    }

    pub fn space(&self) -> &Space {
        &self.space
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn is_lost(&self) -> bool {
        *self.lost.borrow()
    }

    pub async fn lost(&self) {
        // An error means that nothing renews it any more, which is the same news.
        let _ = self.lost.clone().wait_for(|&lost| lost).await;
    }

    pub fn set_farewell(&mut self, farewell: Call<'static>) {
        self.farewell = Some(farewell);
    }

    /// Stops renewing, and tells the space nothing.
    pub fn forget(mut self) {
        self.farewell = None;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.renewer.abort();
        if let Some(farewell) = self.farewell.take() {
            self.space.send_later(farewell);
        }
    }
}

async fn renew(space: Space, token: String, length: Option<Duration>, lost: watch::Sender<bool>) {
    const LONGEST_GAP: Duration = Duration::from_secs(10);
    let length = length.unwrap_or(Duration::MAX);
    // A long lease is renewed as often as the default one, so that a deleted entry is still noticed.
    let gap = (length / 3).min(LONGEST_GAP);
    let mut granted = std::time::Instant::now();
    loop {
        tokio::time::sleep(gap.saturating_sub(granted.elapsed())).await;
        let mut renewal = Box::pin(async {
            loop {
                let asked = std::time::Instant::now();
                match space.request(Call::new(Op::Renew, "").with(Param::Claim, token.clone())).await {
                    Err(error) if space.may_get_over(&error) => pause().await,
                    result => return result.map(|_| asked),
                }
            }
        });
        let result = match tokio::time::timeout(length.saturating_sub(granted.elapsed()), &mut renewal).await {
            Ok(result) => result,
            Err(_) => {
                // Someone else may hold it by now. But a claim outlives a restart, so the renewal goes on.
                lost.send_replace(true);
                renewal.await
            }
        };
        lost.send_replace(result.is_err());
        let Ok(asked) = result else { return };
        granted = asked;
    }
}
