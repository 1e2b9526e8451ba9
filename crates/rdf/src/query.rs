//! SPARQL queries.

use arcstr::ArcStr;
use tupled_model::access::Right;
use tupled_model::error::Error;
use tupled_model::request::{Action, Fetch, Order, Request, Step, Verb};
use tupled_model::response::{Reply, Response};
use tupled_model::template::Template;

use crate::graphs::Graphs;
use crate::linked::Sources;
use crate::message::{Asked, Protocol, ResultSyntax, Task};
use crate::pool::Done;
use crate::refusals::malformed;
use crate::syntax::Syntax;
use crate::viewer::Viewer;
use crate::waiting::{Parking, Wait};

impl Graphs {
    /// The operation `query`.
    pub async fn query(&self, text: ArcStr, mut request: Request, viewer: &Viewer) -> Reply {
        let rdf = request.rendering.format.map_or(Syntax::NTriples, Syntax::from);
        // In the engine it waits as a read that nothing matches.
        request.action = Action::Step(read_of(Template::parse("*", "{}", viewer.hub.limits())?, &request));
        let (mut pending, mut wait) = match self.park(request, viewer).await? {
            Parking::Answered(reply) => return Ok(reply),
            Parking::Parked(pending, wait) => (pending, wait),
        };
        let asked = Asked { request: Protocol::default(), results: ResultSyntax::Json, rdf };
        let solved = tokio::select! {
            biased;
            reply = &mut pending => return reply,
            solved = self.solve(asked, text, viewer, &mut wait) => solved?,
        };
        let Some((Done { answer, mut texts, .. }, sources)) = solved else {
            return wait.give_up(pending, viewer).await;
        };
        let text = texts.pop().unwrap_or_default();
        let json = if answer.is_rdf { serde_json::json!({"rdf": text}).to_string() } else { text };
        Ok(Some(Response::Json(if viewer.scope.is_here() { json } else { with_unreachable(json, &sources)? })))
    }

    /// `None` if the time is up.
    async fn solve(
        &self,
        asked: Asked,
        text: ArcStr,
        viewer: &Viewer,
        wait: &mut Wait,
    ) -> Result<Option<(Done, Sources)>, Error> {
        loop {
            let (done, sources) = self.evaluate(asked.clone(), text.clone(), viewer).await?;
            if done.answer.solved || !wait.blocking {
                return Ok(Some((done, sources)));
            }
            if !wait.next_chance(&done.seen, done.answer.rests_on_time, &sources).await {
                return Ok(None);
            }
        }
    }

    /// Runs a query once, and returns when all that it saw is durable.
    pub async fn evaluate(&self, asked: Asked, text: ArcStr, viewer: &Viewer) -> Result<(Done, Sources), Error> {
        viewer.access.require(Right::Read)?;
        let done = self.run(Task::Query(asked), vec![text], viewer).await.map_err(|error| error.within("the query"))?;
        viewer.visit(|_, _| done).await
    }
}

/// A `read` for the caller of this request.
pub fn read_of(template: Template, request: &Request) -> Step {
    Step::Fetch(Fetch {
        verb: Verb::Read,
        template: template.into(),
        caller: request.identity.clone(),
        order: Order::Oldest,
        limit: None,
        min: 1,
        reader: None,
        reader_ttl: None,
        record_ttl: None,
        rendering: request.rendering,
    })
}

/// Adds that member to a JSON object which has others.
pub fn with_unreachable(mut json: String, sources: &Sources) -> Result<String, Error> {
    json.pop().filter(|last| *last == '}').ok_or_else(malformed)?;
    Ok(json + &format!(r#","unreachable":{}}}"#, serde_json::json!(sources.unreachable)))
}
