//! Picks out the calls that involve RDF, and sends each to its subject.

use std::sync::Arc;

use tupled_engine::Space;
use tupled_hub::{Layer, Next, Reply, Replying};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::graphs::Graphs;
use crate::replies::Rendering;
use crate::viewer::{Viewer, mediation};

impl Graphs {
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
