//! Renewing and ending a claim by its token.

use serde::Deserialize;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::response::Response;
use tupled_model::time::Now;

use super::options::{awaited, options, request};
use crate::choice::State;
use crate::draft::{Draft, Values};
use crate::error::Result;
use crate::lease::Lease;
use crate::outcome::Acked;
use crate::payload::{FromResponse, named};
use crate::space::Space;
use crate::time::Timestamp;

request! {
    /// From [`Space::ack`] and [`Claim::ack`](crate::Claim::ack).
    Ack: result txn request_id
}
awaited!(Ack -> (), |draft| draft.done());

impl Ack {
    /// Sends the ack, and says whether the entry will run again.
    pub async fn outcome(self) -> Result<Acked> {
        self.draft.result().await
    }
}

request! {
    /// From [`Space::renew`].
    Renew: lease progress request_id
}
awaited!(Renew -> Timestamp, |draft| async { Ok(draft.result::<Renewed>().await?.lease_until) });

request! {
    /// From [`Space::release`] and [`Claim::release`](crate::Claim::release).
    Release: delay needs request_id
}
awaited!(Release -> (), |draft| draft.done());

request! {
    /// From [`Space::fail`] and [`Claim::fail`](crate::Claim::fail).
    Fail: error delay retry request_id
}
awaited!(Fail -> State, |draft| async { Ok(draft.result::<Failed>().await?.state) });

#[derive(Deserialize)]
struct Renewed {
    lease_until: Timestamp,
}

#[derive(Deserialize)]
struct Failed {
    state: State,
}

impl FromResponse for Renewed {
    fn from_response(response: &Response, now: Now) -> Option<Renewed> {
        let Response::LeaseUntil(time) = response else { return None };
        Some(Renewed { lease_until: Timestamp::of(*time, now) })
    }
}

impl FromResponse for Failed {
    fn from_response(response: &Response, _: Now) -> Option<Failed> {
        let Response::State(state) = response else { return None };
        Some(Failed { state: named(state.name())? })
    }
}

impl Draft {
    fn on_claim(space: &Space, op: Op, token: impl Into<String>) -> Draft {
        Draft::new(space, Values::new(op).text(Param::Claim, token))
    }

    pub(crate) fn ending_claim(lease: Lease, op: Op) -> Draft {
        let draft = Draft::on_claim(lease.space(), op, lease.token());
        Draft { ends: Some(lease), ..draft }
    }
}

/// # Claims by token
///
/// A claim belongs to its token, so one process may claim and another ack. A [`Claim`](crate::Claim) has these
/// methods itself. A token whose claim has ended gives `LOST`.
impl Space {
    /// Finishes a claim, and removes its entry.
    pub fn ack(&self, token: impl Into<String>) -> Ack {
        Ack::new(Draft::on_claim(self, Op::Ack, token))
    }

    /// Extends the lease of a claim or a transaction, and gives its new end.
    pub fn renew(&self, token: impl Into<String>) -> Renew {
        Renew::new(Draft::on_claim(self, Op::Renew, token))
    }

    /// Gives a claimed entry back, without counting the attempt.
    pub fn release(&self, token: impl Into<String>) -> Release {
        Release::new(Draft::on_claim(self, Op::Release, token))
    }

    /// Ends a claim as a failed attempt, and gives the entry's new state.
    pub fn fail(&self, token: impl Into<String>) -> Fail {
        Fail::new(Draft::on_claim(self, Op::Fail, token))
    }
}
