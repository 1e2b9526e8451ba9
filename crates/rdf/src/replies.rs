//! Rewrites the `rdf` of the entries in a reply: in the format asked for, and with derived triples.

use arcstr::ArcStr;
use tupled_model::entry::Graph;
use tupled_model::error::Error;
use tupled_model::request::{Action, Rendering, Request, Step};
use tupled_model::response::Response;

use crate::graphs::Graphs;
use crate::message::Task;
use crate::syntax::Syntax;
use crate::viewer::Viewer;

/// What a request asked of its response.
pub struct Renderings {
    whole: Rendering,
    /// One for each step of an `atomic`.
    steps: Vec<Rendering>,
    /// The entries are the caller's by the time they are rewritten, and an error would lose them.
    hands_over: bool,
}

impl Renderings {
    pub fn of(request: &Request) -> Renderings {
        let of_step = |step: &Step| if let Step::Fetch(fetch) = step { fetch.rendering } else { Rendering::default() };
        let steps = if let Action::Atomic(steps) = &request.action { &steps[..] } else { &[] };
        Renderings {
            whole: request.rendering,
            steps: steps.iter().map(of_step).collect(),
            hands_over: request.op.changes(),
        }
    }
}

impl Graphs {
    pub async fn render(&self, response: &mut Response, asked: &Renderings, viewer: &Viewer) -> Result<(), Error> {
        let (results, renderings) = match response {
            Response::Many(results) if !asked.steps.is_empty() => (&mut results[..], &asked.steps[..]),
            whole => (std::slice::from_mut(whole), std::slice::from_ref(&asked.whole)),
        };
        for (result, rendering) in results.iter_mut().zip(renderings) {
            match self.render_one(result, *rendering, viewer).await {
                Err(error) if asked.hands_over => {
                    tracing::warn!("graphs that were taken or claimed are returned as stored: {:?}", error.message);
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    async fn render_one(&self, result: &mut Response, rendering: Rendering, viewer: &Viewer) -> Result<(), Error> {
        let mediation = rendering.mediation.unwrap_or_else(|| self.changes.is_mediated(&viewer.space));
        let syntax = rendering.format.map_or(Syntax::NTriples, Syntax::from);
        if !mediation && syntax == Syntax::NTriples {
            return Ok(());
        }
        let entries = result.entries_mut().into_iter().filter(|entry| entry.iri().is_some());
        let graphs: Vec<&mut Graph> = entries.filter_map(|entry| entry.labels_mut().graph.as_mut()).collect();
        if !graphs.is_empty() {
            let stored = graphs.iter().map(|graph| graph.rdf.clone()).collect();
            let rewritten = self.rewrite(stored, syntax, mediation, viewer).await?;
            graphs.into_iter().zip(rewritten).for_each(|(graph, text)| graph.rdf = text.into());
        }
        Ok(())
    }

    pub async fn rewrite(
        &self,
        texts: Vec<ArcStr>,
        to: Syntax,
        mediation: bool,
        viewer: &Viewer,
    ) -> Result<Vec<String>, Error> {
        if !mediation {
            return Ok(self.documents.run(Task::Render(to), texts, None).await?.texts);
        }
        let viewer = Viewer { mediation: Some(true), ..viewer.clone() };
        let (done, _) = self.run(Task::Render(to), texts, &viewer).await.map_err(|error| error.within("mediation"))?;
        viewer.visit(|_, _| done.texts).await
    }
}
