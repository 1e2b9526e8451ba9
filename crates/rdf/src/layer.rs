//! Picks out the requests that involve RDF, and sends each to its subject.

use std::pin::Pin;
use std::sync::Arc;

use tupled_engine::Space;
use tupled_hub::{Answering, Hub, Inquiry, Layer, Next, Replying};
use tupled_model::access::Access;
use tupled_model::parameter::Param;
use tupled_model::request::{Action, Request, Scope, Step, Task};
use tupled_model::response::Reply;

use crate::graphs::Graphs;
use crate::linked::TOPIC;
use crate::replies::Renderings;
use crate::viewer::Viewer;
use crate::writes::mapping_query;

impl Graphs {
    async fn dispatch(&self, mut request: Request, viewer: Viewer) -> Reply {
        if let Action::Query(text) = &request.action {
            return self.query(text.clone(), request, &viewer).await;
        }
        // Links have taken the scope off it, if there are any.
        request.scope.require_here()?;
        self.prepare(&mut request, &viewer).await?;
        let renderings = Renderings::of(&request);
        let mut reply = match request.condition.clone() {
            Some(condition) => self.matching(request, condition, &viewer).await?,
            None => viewer.submit(request).await?,
        };
        if let Some(response) = &mut reply {
            self.render(response, &renderings, &viewer).await?;
        }
        Ok(reply)
    }

    /// An embedded space's callers may have no runtime for timers and processes.
    fn inside_runtime<T>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Pin<Box<dyn Future<Output = T> + Send>> {
        let (runtime, mut work) = (self.runtime.clone(), Box::pin(work));
        Box::pin(std::future::poll_fn(move |context| {
            let _inside = runtime.enter();
            work.as_mut().poll(context)
        }))
    }
}

/// A search that crosses links judges each graph by all the spaces, so that the verdict does not depend on where it is.
fn scope_of(request: &Request, next: &Next) -> Scope {
    let given = || next.call.get(Param::Scope).and_then(|text| Scope::parse(text, &request.access).ok());
    match request.action {
        Action::Query(_) => request.scope.clone(),
        _ if request.access.is_relayed() || given().is_some_and(|scope| !scope.is_here()) => Scope::All,
        _ => Scope::Here,
    }
}

#[inline]
fn involves_rdf(request: &Request) -> bool {
    request.rdf_feature().is_some() || request.action.steps().iter().any(|step| mapping_query(step).is_some())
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
        let scope = scope_of(&request, &next);
        let viewer = Viewer { hub: next.hub, space, access, mediation, scope, unmatched: next.unmatched };
        self.clone().inside_runtime(async move { self.dispatch(request, viewer).await })
    }

    fn answer(self: Arc<Self>, hub: &Hub, space: &str, access: &Arc<Access>, inquiry: &Inquiry) -> Option<Answering> {
        let body = (inquiry.topic == TOPIC).then(|| inquiry.body.clone())?;
        let (hub, space, access) = (hub.clone(), space.into(), access.clone());
        let viewer = Viewer { hub, space, access, mediation: None, scope: Scope::Here, unmatched: Default::default() };
        Some(self.clone().inside_runtime(async move { self.answer_question(&body, viewer).await }))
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
