//! Picks out the calls that involve RDF, and sends each to its subject.

use std::sync::Arc;
use std::time::Duration;

use tupled_engine::access::Access;
use tupled_engine::call::Call;
use tupled_engine::error::{Error, clip};
use tupled_engine::operation::Op;
use tupled_engine::parameter::Param;
use tupled_engine::request::{Parser, Request};
use tupled_engine::space::Space;
use tupled_hub::{Hub, Layer, Next, Outcome, Reply, Replying};

use crate::changes::Changes;
use crate::pool::{Pool, Viewer};
use crate::replies::Rendering;
use crate::{Config, invalid};

/// One hub's layer.
pub struct Graphs {
    /// Workers with no index, so that writes go on however slow the queries are, and no document can cost an index.
    pub documents: Arc<Pool>,
    pub indexes: Arc<Pool>,
    pub changes: Changes,
    pub timeout: Duration,
}

impl Graphs {
    pub fn new(hub: &Hub, config: &Config) -> Graphs {
        let changes = Changes::default();
        hub.space_names().iter().for_each(|name| _ = hub.with_space(name, |space, _| changes.notice(space)));
        let pool = || Pool::new(config, hub.limits().request);
        Graphs { documents: pool(), indexes: pool(), changes, timeout: config.timeout }
    }

    pub async fn tend(&self, hub: &Hub) {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.changes.forget_unwatched();
            self.documents.tend(hub).await;
            self.indexes.tend(hub).await;
        }
    }

    async fn dispatch(&self, call: Call<'static>, access: Arc<Access>, next: Next) -> Reply {
        let (hub, space) = (next.hub().clone(), call.space.as_ref().into());
        let viewer = Viewer { hub, space, access, mediation: mediation(&call)?, unmatched: next.unmatched };
        let rendering = Rendering::of(&call)?;
        let reply = match (call.op, call.get(Param::Where)) {
            (Op::Query, _) => return self.query(&call, &viewer, rendering.syntax).await,
            (Op::Write, _) => return self.write(call, &viewer).await,
            (Op::Update, _) => return self.patch(&call, &viewer).await,
            (Op::Atomic, _) => return self.atomic(call, &viewer).await,
            (_, Some(condition)) => self.matching(&call, condition, &viewer).await?,
            (_, None) => viewer.submit(viewer.parse(&call)?).await?,
        };
        let Some(reply) = reply else { return Ok(None) };
        self.render(call.op, reply, &[rendering], &viewer).await.map(Some)
    }
}

impl Layer for Graphs {
    fn wants(&self, call: &Call<'_>) -> bool {
        let asks = || call.values().any(|(param, _)| matches!(param, Param::Format | Param::Where | Param::Mediation));
        match call.op {
            Op::Query => true,
            Op::Update => call.get(Param::Patch).is_some_and(|patch| patch.contains("\"construct\"")),
            Op::Write => asks() || call.get(Param::Type) == Some("sys.mapping"),
            Op::Atomic => {
                let steps = call.get(Param::Steps).unwrap_or_default();
                ["\"format\"", "\"mediation\"", "\"sys.mapping\""].iter().any(|word| steps.contains(word))
                    || self.changes.is_mediated(&call.space)
            }
            Op::Read | Op::Take | Op::Claim | Op::Show | Op::List | Op::Follow => {
                asks() || self.changes.is_mediated(&call.space)
            }
            Op::Count | Op::Purge | Op::Retry => asks(),
            _ => false,
        }
    }

    fn serve(self: Arc<Self>, call: Call<'static>, access: Arc<Access>, next: Next) -> Replying {
        Box::pin(async move { self.dispatch(call, access, next).await })
    }

    fn changed(&self, space: &Space) {
        self.changes.notice(space);
    }
}

pub fn mediation(call: &Call<'_>) -> Result<Option<bool>, Error> {
    call.get(Param::Mediation).map(parse_mediation).transpose()
}

pub fn parse_mediation(text: &str) -> Result<bool, Error> {
    text.to_ascii_lowercase().parse().map_err(|_| invalid(format!("mediation: {:?} is not true or false", clip(text))))
}

impl Viewer {
    pub fn parse(&self, call: &Call<'_>) -> Result<Request, Error> {
        Parser::for_layer(*self.hub.limits()).parse(call, &self.access)
    }

    pub async fn submit(&self, request: Request) -> Reply {
        let mut out = Vec::new();
        match self.hub.submit(&self.space, request, &mut out) {
            (Ok(Outcome::Pending(pending)), _) => {
                self.unmatched.report(pending.caller());
                pending.await
            }
            (outcome, ticket) => {
                self.hub.settle(ticket).await?;
                Ok(matches!(outcome?, Outcome::Done).then_some(out))
            }
        }
    }

    /// Works on the space, and returns once all that it saw or did there is durable.
    pub async fn visit<T>(&self, work: impl FnOnce(&mut Space, tupled_engine::time::Now) -> T) -> Result<T, Error> {
        let (outcome, ticket) = self.hub.with_space(&self.space, work)?;
        self.hub.settle(ticket).await.map(|()| outcome)
    }
}
