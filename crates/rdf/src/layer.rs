//! Picks out the requests that involve RDF, and sends each to its subject.

use std::sync::Arc;

use tupled_engine::Space;
use tupled_hub::{Layer, Next, Replying};
use tupled_model::request::{Action, Request, Step, Task};
use tupled_model::response::Reply;

use crate::graphs::Graphs;
use crate::replies::Renderings;
use crate::viewer::Viewer;
use crate::writes::mapping_query;

impl Graphs {
    async fn dispatch(&self, mut request: Request, viewer: Viewer) -> Reply {
        if let Action::Query(text) = &request.action {
            return self.query(text.clone(), request, &viewer).await;
        }
        self.prepare(&mut request.action, &viewer).await?;
        let renderings = Renderings::of(&request);
        let mut reply = match request.condition.take() {
            Some(condition) => self.matching(request, condition, &viewer).await?,
            None => viewer.submit(request).await?,
        };
        if let Some(response) = &mut reply {
            self.render(response, &renderings, &viewer).await?;
        }
        Ok(reply)
    }
}

impl Layer for Graphs {
    fn wants(&self, space: &str, request: &Request) -> bool {
        let steps = request.action.steps();
        let shows_entries = || match &request.action {
            Action::Show(_) | Action::Follow(_) => true,
            Action::Scan(scan) => matches!(scan.task, Task::List { .. }),
            _ => steps.iter().any(|step| matches!(step, Step::Fetch(_))),
        };
        request.rdf_feature().is_some()
            || steps.iter().any(|step| mapping_query(step).is_some())
            || (self.changes.is_mediated(space) && shows_entries())
    }

    fn serve(self: Arc<Self>, request: Request, next: Next) -> Replying {
        let (space, access, mediation) = (next.space().into(), request.access.clone(), request.rendering.mediation);
        let viewer = Viewer { hub: next.hub, space, access, mediation, unmatched: next.unmatched };
        Box::pin(async move { self.dispatch(request, viewer).await })
    }

    fn changed(&self, space: &Space) {
        self.changes.notice(space);
    }
}
