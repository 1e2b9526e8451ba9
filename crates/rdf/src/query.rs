//! SPARQL queries.

use arcstr::ArcStr;
use tupled_hub::Reply;
use tupled_model::access::Right;
use tupled_model::call::Call;
use tupled_model::error::Error;
use tupled_model::json::Object;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::graphs::Graphs;
use crate::message::{Protocol, ResultSyntax, Task};
use crate::pool::Done;
use crate::refusals::invalid;
use crate::syntax::Syntax;
use crate::viewer::Viewer;
use crate::waiting::{Parking, Wait};

impl Graphs {
    /// The operation `query`.
    pub async fn query(&self, call: &Call<'_>, viewer: &Viewer, rdf: Syntax) -> Reply {
        let text = call.get(Param::Sparql).ok_or_else(|| invalid("query needs sparql, such as ASK { ?s ?p ?o }"))?;
        let mut stand_in = Call::new(Op::Read, &*call.space).with(Param::Type, "*");
        (call.values().filter(|(param, _)| matches!(param, Param::Wait | Param::As | Param::RequestId)))
            .for_each(|(param, value)| stand_in.set(param, value));
        let mut request = viewer.parse(&stand_in).or_else(|error| {
            // A token that is bound to some types may still query their graphs.
            let types = viewer.access.types.first().ok_or(error)?;
            viewer.parse(&stand_in.clone().with(Param::Type, types.as_str()))
        })?;
        request.stand_for(Op::Query, call.fingerprint());
        let (mut pending, mut wait) = match self.park(request, viewer).await? {
            Parking::Answered(reply) => return Ok(reply),
            Parking::Parked(pending, wait) => (pending, wait),
        };
        let task = Task::Query { request: Protocol::default(), results: ResultSyntax::Json, rdf };
        let solved = tokio::select! {
            biased;
            reply = &mut pending => return reply,
            solved = self.solve(task, text.into(), viewer, &mut wait) => solved?,
        };
        let Some(Done { answer, mut texts, .. }) = solved else { return wait.give_up(pending, viewer).await };
        let (text, mut out) = (texts.pop().unwrap_or_default(), Vec::new());
        if !answer.is_rdf {
            return Ok(Some(text.into_bytes()));
        }
        Object::new(&mut out).string("rdf", &text);
        Ok(Some(out))
    }

    /// `None` if the time is up.
    async fn solve(&self, task: Task, text: ArcStr, viewer: &Viewer, wait: &mut Wait) -> Result<Option<Done>, Error> {
        loop {
            let done = self.evaluate(task.clone(), text.clone(), viewer).await?;
            if done.answer.solved || !wait.blocking {
                return Ok(Some(done));
            }
            if !wait.next_chance(&done.seen).await {
                return Ok(None);
            }
        }
    }

    /// Runs a query once, and returns when all that it saw is durable.
    pub async fn evaluate(&self, task: Task, text: ArcStr, viewer: &Viewer) -> Result<Done, Error> {
        viewer.access.require(Right::Read)?;
        let done = self.indexes.run(task, vec![text], Some(viewer)).await.map_err(|error| error.within("the query"))?;
        viewer.visit(|_, _| done).await
    }
}
