//! Claims and locks that renew themselves.

use std::fmt;
use std::ops::Deref;
use std::panic::Location;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tupled_model::call::Call;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::atomic::Step;
use super::settle::{Ack, Fail, Release, Renew};
use crate::draft::Draft;
use crate::entry::{Entry, RawEntry};
use crate::error::{Code, Result};
use crate::lease::{Lease, OnDrop};
use crate::outcome::Results;
use crate::payload::RawJson;
use crate::space::Space;

/// Failure messages are cut to this many bytes, so that reporting one never meets a limit.
const LONGEST_ERROR: usize = 4096;

/// A claimed entry, from [`Space::claim`]. It dereferences to the [`Entry`], and renews itself until it is ended.
///
/// Dropping it counts as a failed attempt, so an early return or a panic brings the entry back after a growing delay,
/// and one that always fails ends up dead.
#[must_use = "dropping a claim fails its attempt"]
pub struct Claim<T = Value> {
    entry: Entry<T>,
    /// The data as it was written, fields that `T` ignores included.
    input: RawJson,
    lease: Lease,
}

impl<T: DeserializeOwned> Claim<T> {
    /// If any data does not fit `T`, those entries fail and the others are released.
    pub(crate) fn keep_all(
        space: &Space,
        entries: Vec<RawEntry>,
        length: Option<Duration>,
        on_drop: OnDrop,
    ) -> Result<Vec<Claim<T>>> {
        let mut claims = Vec::with_capacity(entries.len());
        let mut misfit = None;
        for entry in entries {
            let token = entry.claim.clone().unwrap_or_default();
            match entry.parse_data() {
                Ok(data) => {
                    let (entry, input) = entry.with_data(data);
                    claims.push(Claim { entry, input, lease: Lease::keep(space, token, length, on_drop) });
                }
                Err(error) => {
                    let failure = Call::new(Op::Fail, "").with(Param::Claim, token);
                    space.send_later(failure.with(Param::Error, shortened(error.message()).to_owned()));
                    misfit.get_or_insert(error);
                }
            }
        }
        let Some(error) = misfit else { return Ok(claims) };
        claims.iter_mut().for_each(Claim::release_on_drop);
        Err(error)
    }
}

pub(super) fn shortened(error: &str) -> &str {
    &error[..error.floor_char_boundary(LONGEST_ERROR)]
}

impl<T> Claim<T> {
    fn release_on_drop(&mut self) {
        self.lease.on_drop = OnDrop::Release;
    }

    /// What [`Space::ack`] and its like take.
    pub fn token(&self) -> &str {
        self.lease.token()
    }

    /// Rises with every claim in the space, so that another system can refuse a holder that has been overtaken.
    pub fn fence(&self) -> u64 {
        self.entry.fence.unwrap_or_default()
    }

    /// Whether the work should stop: the claim has ended, or its lease ran out while the server was out of reach.
    pub fn is_lost(&self) -> bool {
        self.lease.renewer.is_lost()
    }

    /// Resolves once [`is_lost`](Claim::is_lost) is true. A deleted entry is noticed at the next renewal.
    pub async fn lost(&self) {
        self.lease.renewer.lost().await;
    }

    /// Stores any value as the entry's `progress`, which outlasts this attempt.
    pub fn report(&self, progress: impl Serialize) -> Renew {
        self.lease.space().renew(self.token()).progress(progress)
    }

    /// Finishes the claim. The entry is removed, unless it was replaced meanwhile: see [`Ack::outcome`].
    pub fn ack(self) -> Ack {
        Ack::new(Draft::ending_claim(self.lease, Op::Ack))
    }

    /// Acks and runs these steps, all or none, without waiting. The ack is step 0 of the results, and is an
    /// [`Acked`](crate::Acked).
    pub async fn ack_with(self, steps: impl IntoIterator<Item = Step>) -> Result<Results> {
        let space = self.lease.space();
        let steps: Vec<Step> = std::iter::once(Step::ack(self.token())).chain(steps).collect();
        let smaller =
            steps.iter().any(Step::has_input).then(|| steps.iter().map(Step::without_input).collect::<Vec<_>>());
        let results = match (space.atomic(steps).without_waiting().await, smaller) {
            // Finished work must not fail because the echo of its input does not fit.
            (Err(error), Some(smaller)) if error.code() == Code::Limit => space.atomic(smaller).without_waiting().await,
            (results, _) => results,
        }?;
        self.lease.forget();
        Ok(results)
    }

    /// Acks, and in the same step writes the result that [`Space::call`] waits for:
    /// `{"job": ID, "input": DATA, "output": …}`. If that is over a limit, `"input_omitted": true` replaces the input.
    pub async fn reply(self, kind: impl Into<String>, output: impl Serialize) -> Result<()> {
        let result = self.result(kind, output);
        self.ack_with([result]).await.map(drop)
    }

    /// The write that [`reply`](Claim::reply) makes, to be given options and passed to
    /// [`ack_with`](Claim::ack_with).
    pub fn result(&self, kind: impl Into<String>, output: impl Serialize) -> Step {
        #[derive(Serialize)]
        struct Whole<'a, O> {
            job: &'a str,
            input: &'a RawJson,
            output: O,
        }
        #[derive(Serialize)]
        struct WithoutInput<'a, O> {
            job: &'a str,
            input_omitted: bool,
            output: O,
        }
        let (job, output) = (self.entry.id.as_str(), &output);
        Step::write(kind, Whole { job, input: &self.input, output }).or_without_input(WithoutInput {
            job,
            input_omitted: true,
            output,
        })
    }

    /// Gives the entry back, without counting the attempt.
    pub fn release(mut self) -> Release {
        self.release_on_drop();
        Release::new(Draft::ending_claim(self.lease, Op::Release))
    }

    /// Ends the claim as a failed attempt. The entry comes back after a growing delay, or is dead after its last.
    ///
    /// Its `error` is this one as `{:#}` shows it, which for `anyhow` includes the causes, and where this was called.
    #[track_caller]
    pub fn fail(self, error: impl fmt::Display) -> Fail {
        let error = self.lease.space().without_token(&format!("{error:#}"));
        let error = format!("{}\n  failed at {}", shortened(&error), Location::caller());
        Fail::new(Draft::ending_claim(self.lease, Op::Fail)).error(error)
    }

    /// Stops renewing and leaves the claim in force, for whoever is given the entry's `claim` token.
    pub fn detach(self) -> Entry<T> {
        self.lease.forget();
        self.entry
    }
}

impl<T> Deref for Claim<T> {
    type Target = Entry<T>;

    fn deref(&self) -> &Entry<T> {
        &self.entry
    }
}

impl<T: fmt::Debug> fmt::Debug for Claim<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Claim").field(&self.entry).finish()
    }
}

/// A lock, from [`Space::hold`]. It dereferences to its [`Claim`], and is released when dropped.
#[derive(Debug)]
#[must_use = "dropping a hold releases it"]
pub struct Hold(Claim);

impl Hold {
    pub(crate) fn new(claim: Claim) -> Hold {
        Hold(claim)
    }

    /// Releases the lock now. `LOST` means that someone else may have had it meanwhile.
    pub async fn release(self) -> Result<()> {
        self.0.release().await
    }
}

impl Deref for Hold {
    type Target = Claim;

    fn deref(&self) -> &Claim {
        &self.0
    }
}
