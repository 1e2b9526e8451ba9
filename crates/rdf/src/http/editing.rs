//! Changes to graphs by either protocol. Each is worked out away from the lock, and made only if it still holds.

use std::sync::Arc;
use std::time::Instant;

use arcstr::ArcStr;
use axum::http::HeaderName;
use serde::{Deserialize, Serialize};
use tupled_engine::Space;
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::{Code, Error};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::request::{Parser, Request};
use tupled_model::time::{Now, Span};
use tupled_server::Refusal;
use xxhash_rust::xxh3::Xxh3;

use super::exchange::Exchange;

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// What came of a change, which a repeat of its request is told again.
#[derive(Default, Serialize, Deserialize)]
pub struct Receipt {
    /// The IRI of the graph that the Graph Store made.
    pub created: Option<String>,
}

pub struct Plan<Check> {
    /// Each graph's IRI and new N-Triples, or `None` to remove it.
    pub edits: Vec<(ArcStr, Option<ArcStr>)>,
    pub ttl: Option<Span>,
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
            let (outcome, ticket) = viewer
                .hub
                .with_space(&viewer.space, |space, now| self.commit(space, now, plan, repeatable.as_mut()))?;
            if let Some(outcome) = outcome.transpose() {
                drop(turn);
                viewer.hub.settle(ticket).await?;
                return outcome;
            }
            match &turn {
                None => turn = Some((turns.take(&viewer.space).await, Instant::now())),
                Some((_, since)) if since.elapsed() < self.graphs.timeout => {}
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
            return Ok(Some(serde_json::from_slice(&first?).unwrap_or_default()));
        }
        let Plan { edits, ttl, check } = plan?;
        let Some(receipt) = check(space, is_current)? else { return Ok(None) };
        space.change_graphs(now, &edits, ttl, &self.viewer.access)?;
        if let Some(request) = repeatable {
            space.remember_reply(request, &serde_json::to_vec(&receipt).expect("a receipt is plain JSON"));
        }
        Ok(Some(receipt))
    }

    /// A request for the engine to remember this one by, if it has an `Idempotency-Key`. It is never run.
    fn repeatable(&self) -> Result<Option<Request>, Error> {
        let Some(key) = self.head.headers.get(IDEMPOTENCY_KEY) else { return Ok(None) };
        let key = String::from_utf8_lossy(key.as_bytes());
        let key = key.strip_prefix('"').and_then(|key| key.strip_suffix('"')).unwrap_or(&key);
        let call = Call::new(Op::Write, self.viewer.space.as_str()).with(Param::Type, "graph").with(Param::Data, "{}");
        let owner = Arc::new(Access { name: self.viewer.access.name.clone(), ..Access::clone(Access::full()) });
        let mut request =
            Parser::for_layer(*self.viewer.hub.limits()).parse(&call.with(Param::RequestId, key), &owner)?;
        let (mut digest, target) = (Xxh3::new(), self.head.uri.path_and_query().map_or("", |target| target.as_str()));
        digest.update(format!("{} {target} ", self.head.method).as_bytes());
        digest.update(&self.body);
        request.stand_for(Op::Write, digest.digest());
        Ok(Some(request))
    }
}
