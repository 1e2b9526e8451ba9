//! Changes to graphs by either protocol. Each is worked out away from the lock, and made only if it still holds.

use std::time::Instant;

use axum::http::HeaderName;
use serde::{Deserialize, Serialize};
use tupled_engine::Space;
use tupled_model::error::{Code, Error};
use tupled_model::operation::Op;
use tupled_model::request::{Action, Request, RequestId};
use tupled_model::response::Response;
use tupled_model::time::Now;
use tupled_server::Refusal;
use xxhash_rust::xxh3::Xxh3;

use super::exchange::Exchange;
use crate::edits::{self, Edit};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// What came of a change, which a repeat of its request is told again.
#[derive(Default, Serialize, Deserialize)]
pub struct Receipt {
    /// The IRI of the graph that the Graph Store made.
    pub created: Option<String>,
}

pub struct Plan<Check> {
    pub edits: Vec<Edit>,
    /// Runs under the lock, is told whether all expired entries are gone, and gives `None` if the plan is out of date.
    pub check: Check,
}

impl Exchange {
    pub async fn edit<Planning, Check>(&self, plan: impl Fn() -> Planning) -> Result<Receipt, Refusal>
    where
        Planning: Future<Output = Result<Plan<Check>, Refusal>>,
        Check: FnOnce(&Space, bool) -> Result<Option<Receipt>, Refusal>,
    {
        let (viewer, turns, mut repeatable) = (&self.viewer, &self.graphs.turns, self.repeatable()?);
        let mut turn = None;
        loop {
            let plan = plan().await;
            if turn.is_none() {
                turns.give_way(&viewer.space).await;
            }
            let (outcome, position) = viewer
                .hub
                .with_space(&viewer.space, |space, now| self.commit(space, now, plan, repeatable.as_mut()))?;
            if let Some(outcome) = outcome.transpose() {
                drop(turn);
                viewer.hub.settle(position).await?;
                return outcome;
            }
            match &turn {
                None => turn = Some((turns.take(&viewer.space).await, Instant::now())),
                Some((_, since)) if since.elapsed() < self.graphs.timeout() => {}
                Some(_) => {
                    let message = "the graphs that this rests on kept changing, so nothing was done; try again";
                    return Err(Error::new(Code::TryAgain, message).into());
                }
            }
        }
    }

    fn commit(
        &self,
        space: &mut Space,
        now: Now,
        plan: Result<Plan<impl FnOnce(&Space, bool) -> Result<Option<Receipt>, Refusal>>, Refusal>,
        mut repeatable: Option<&mut Request>,
    ) -> Result<Option<Receipt>, Refusal> {
        let is_current = space.is_current(now);
        // Before the plan's own refusal, which the first request's effects may well have caused.
        if let Some(first) = repeatable.as_mut().and_then(|request| space.recall(request)) {
            let Some(Response::Json(receipt)) = first? else { return Ok(Some(Receipt::default())) };
            return Ok(Some(serde_json::from_str(&receipt).unwrap_or_default()));
        }
        let Plan { edits, check } = plan?;
        let Some(receipt) = check(space, is_current)? else { return Ok(None) };
        edits::apply(space, edits, &self.viewer.access)?;
        if let Some(request) = repeatable {
            space.remember(request, &Response::Json(serde_json::to_string(&receipt).expect("a receipt is plain JSON")));
        }
        space.wake_favouring(&[]);
        Ok(Some(receipt))
    }

    /// A request for the engine to remember this one by, if it has an `Idempotency-Key`. It is never run.
    fn repeatable(&self) -> Result<Option<Request>, Error> {
        let Some(key) = self.head.headers.get(IDEMPOTENCY_KEY) else { return Ok(None) };
        let key = String::from_utf8_lossy(key.as_bytes());
        let key = key.strip_prefix('"').and_then(|key| key.strip_suffix('"')).unwrap_or(&key);
        let (mut digest, target) = (Xxh3::new(), self.head.uri.path_and_query().map_or("", |target| target.as_str()));
        digest.update(format!("{} {target} ", self.head.method).as_bytes());
        digest.update(&self.body);
        let access = &self.viewer.access;
        let id = RequestId::parse(key, access, digest.digest()).map_err(|error| error.within("Idempotency-Key"))?;
        Ok(Some(Request { id: Some(id), ..Request::new(Op::Write, Action::Atomic(Vec::new()), access.clone()) }))
    }
}
