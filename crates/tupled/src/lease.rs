//! Keeps a claim or a transaction alive, and ends it when dropped.

use std::panic::Location;
use std::time::Duration;

use tupled_model::call::Call;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::call_state::{Report, Resend};
use crate::error::Error;
use crate::renewer::Renewer;
use crate::space::Space;

pub(crate) const DEFAULT_LEASE: &str = "30s";
/// A long lease is renewed as often as the default one, so that a deleted entry is still noticed.
const LONGEST_GAP: Duration = Duration::from_secs(10);

pub(crate) struct Lease {
    space: Space,
    token: String,
    pub renewer: Renewer,
    pub on_drop: OnDrop,
}

/// What the space is told when a lease is dropped.
#[derive(Clone, Copy)]
pub(crate) enum OnDrop {
    /// With where in the program it was claimed.
    Fail(Option<&'static Location<'static>>),
    Release,
    Abort,
    Nothing,
}

impl Lease {
    /// `length` is `None` for forever.
    pub fn keep(space: &Space, token: String, length: Option<Duration>, on_drop: OnDrop) -> Lease {
        Lease::keep_every(LONGEST_GAP, space, token, length, on_drop)
    }

    /// Renews at least once in each `gap`.
    pub fn keep_every(gap: Duration, space: &Space, token: String, length: Option<Duration>, on_drop: OnDrop) -> Lease {
        let renewer = space.renewer(token.clone(), length, gap, Resend::QUIETLY);
        Lease { space: space.clone(), token, renewer, on_drop }
    }

    pub fn space(&self) -> &Space {
        &self.space
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn fail_later(self, error: String) {
        self.space.send_later(Call::new(Op::Fail, "").with(Param::Claim, self.token.clone()).with(Param::Error, error));
        self.forget();
    }

    /// Stops renewing, and tells the space nothing.
    pub fn forget(mut self) {
        self.on_drop = OnDrop::Nothing;
    }
}

impl Space {
    fn renewer(&self, token: String, length: Option<Duration>, longest_gap: Duration, resend: Resend) -> Renewer {
        let (space, renewal) = (self.clone(), Call::new(Op::Renew, "").with(Param::Claim, token));
        Renewer::start(length, longest_gap, move || {
            let (space, renewal) = (space.clone(), Box::new(renewal.clone()));
            async move { space.exchange(renewal, resend, |_| Ok(())).await }
        })
    }

    /// Renews a claim at least once in each `gap`, until the space refuses.
    #[doc(hidden)]
    pub async fn keep_renewed(&self, token: String, length: Option<Duration>, gap: Duration, report: Report) -> Error {
        self.renewer(token, length, gap, Resend::Always(report)).refused().await
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let token = std::mem::take(&mut self.token);
        self.space.send_later(match self.on_drop {
            OnDrop::Fail(place) => {
                let what = if std::thread::panicking() { "panicked" } else { "dropped the claim without an ack" };
                let place = place.map(|place| format!("\n  claimed at {place}")).unwrap_or_default();
                Call::new(Op::Fail, "")
                    .with(Param::Claim, token)
                    .with(Param::Error, format!("its worker {what}{place}"))
            }
            OnDrop::Release => Call::new(Op::Release, "").with(Param::Claim, token),
            OnDrop::Abort => Call::new(Op::Abort, "").with(Param::Txn, token),
            OnDrop::Nothing => return,
        });
    }
}
