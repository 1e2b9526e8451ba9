//! SPARQL queries.

use arcstr::ArcStr;
use tupled_model::access::Right;
use tupled_model::error::Error;
use tupled_model::json::Object;
use tupled_model::request::{Action, Fetch, Order, Request, Step, Verb};
use tupled_model::response::{Reply, Response};
use tupled_model::template::Template;

use crate::graphs::Graphs;
use crate::message::{Protocol, ResultSyntax, Task};
use crate::pool::Done;
use crate::syntax::Syntax;
use crate::viewer::Viewer;
use crate::waiting::{Parking, Wait};

impl Graphs {
    /// The operation `query`.
    pub async fn query(&self, text: ArcStr, mut request: Request, viewer: &Viewer) -> Reply {
        let rdf = request.rendering.format.map_or(Syntax::NTriples, Syntax::from);
        // In the engine it waits as a read that nothing matches.
        request.action = Action::Step(Step::Fetch(Fetch {
            verb: Verb::Read,
            template: Template::parse("*", "{}", viewer.hub.limits())?.into(),
            caller: request.identity.clone(),
            order: Order::Oldest,
            limit: None,
            min: 1,
            reader: None,
            rendering: request.rendering,
        }));
        let (mut pending, mut wait) = match self.park(request, viewer).await? {
            Parking::Answered(reply) => return Ok(reply),
            Parking::Parked(pending, wait) => (pending, wait),
        };
        let task = Task::Query { request: Protocol::default(), results: ResultSyntax::Json, rdf };
        let solved = tokio::select! {
            biased;
            reply = &mut pending => return reply,
            solved = self.solve(task, text, viewer, &mut wait) => solved?,
        };
        let Some(Done { answer, mut texts, .. }) = solved else { return wait.give_up(pending, viewer).await };
        let text = texts.pop().unwrap_or_default();
        Ok(Some(match answer.is_rdf {
            true => Response::json(|out| _ = Object::new(out).string("rdf", &text)),
            false => Response::Json(text),
        }))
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
