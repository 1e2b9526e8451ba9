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
        self.prepare(&mut request, &viewer).await?;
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

#[inline]
fn involves_rdf(request: &Request) -> bool {
    request.rdf_feature().is_some()
        || request.action.steps().iter().any(|step| mapping_query(step, request.op).is_some())
}

fn shows_entries(action: &Action) -> bool {
    match action {
        Action::Show(_) | Action::Follow(_) => true,
        Action::Scan(scan) => matches!(scan.task, Task::List { .. }),
        _ => action.steps().iter().any(|step| matches!(step, Step::Fetch(_))),
    }
}

impl Layer for Graphs {
    fn wants(&self, space: &str, request: &Request) -> bool {
        involves_rdf(request) || (self.changes.is_mediated(space) && shows_entries(&request.action))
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tupled_model::access::Access;
    use tupled_model::call::Call;
    use tupled_model::operation::Op;
    use tupled_model::parameter::Param;
    use tupled_model::parse::Parser;

    fn is_routed(step: &str) -> bool {
        let call = Call::new(Op::Atomic, "main").with(Param::Steps, format!("[{step}]"));
        let access = Arc::new(Access::clone(Access::full()));
        super::involves_rdf(&Parser::new(Default::default()).parse(&call, &access).unwrap())
    }

    #[test]
    fn an_atomic_is_routed_by_its_options_and_not_by_words_in_its_data() {
        assert!(!is_routed(r#"{"op":"write","type":"job","data":{"format":"pdf","mediation":"sys.mapping"}}"#));
        assert!(!is_routed(r#"{"op":"take","type":"format","pattern":{"format":"turtle"}}"#));
        assert!(is_routed(r#"{"op":"write","type":"job","data":"<a:a> <a:b> 1 .","format":"turtle"}"#));
        assert!(is_routed(r#"{"op":"take","type":"job","FORMAT":"turtle"}"#));
        assert!(is_routed(r#"{"op":"read","type":"job","mediation":true}"#));
        assert!(is_routed(r#"{"op":"write","type":"sys.mapping","key":"k","data":{"construct":"junk"}}"#));
    }
}
