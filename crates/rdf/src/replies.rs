//! Rewrites the `rdf` of the entries in a reply: in the format asked for, and with derived triples.

use arcstr::ArcStr;
use tupled_model::call::Call;
use tupled_model::error::Error;
use tupled_model::json::{Json, write_string};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::graphs::Graphs;
use crate::message::Task;
use crate::syntax::Syntax;
use crate::viewer::{Viewer, mediation};

#[derive(Clone, Copy)]
pub struct Rendering {
    pub syntax: Syntax,
    mediation: Option<bool>,
}

impl Default for Rendering {
    fn default() -> Rendering {
        Rendering { syntax: Syntax::NTriples, mediation: None }
    }
}

impl Rendering {
    pub fn of(call: &Call<'_>) -> Result<Rendering, Error> {
        let syntax = call.get(Param::Format).map_or(Ok(Syntax::NTriples), Syntax::from_option)?;
        Ok(Rendering { syntax, mediation: mediation(call)? })
    }
}

impl Graphs {
    /// There is one rendering for each step of an `atomic`, and otherwise just one.
    pub async fn render(
        &self,
        op: Op,
        reply: Vec<u8>,
        renderings: &[Rendering],
        viewer: &Viewer,
    ) -> Result<Vec<u8>, Error> {
        let Ok(text) = str::from_utf8(&reply) else { return Ok(reply) };
        let results: Vec<_> =
            if op == Op::Atomic { Json::new(text).elements().collect() } else { vec![Json::new(text)] };
        let (mut out, mut copied) = (Vec::new(), 0);
        for (result, rendering) in results.into_iter().zip(renderings) {
            let mediation = rendering.mediation.unwrap_or_else(|| self.changes.is_mediated(&viewer.space));
            let stored = if mediation || rendering.syntax != Syntax::NTriples { graphs_in(result) } else { Vec::new() };
            if stored.is_empty() {
                continue;
            }
            let texts = stored.iter().map(|rdf| rdf.string().unwrap_or_default().as_ref().into()).collect();
            let rewritten = match self.rewrite(texts, rendering.syntax, mediation, viewer).await {
                Ok(rewritten) => rewritten,
                // The entries are the caller's by now, and an error would lose them.
                Err(error) if op.changes() => {
                    tracing::warn!("graphs that were taken or claimed are returned as stored: {:?}", error.message);
                    continue;
                }
                Err(error) => return Err(error),
            };
            for (old, new) in stored.iter().zip(rewritten) {
                let start = old.text().as_ptr().addr() - text.as_ptr().addr();
                out.extend_from_slice(&reply[copied..start]);
                write_string(&new, &mut out);
                copied = start + old.text().len();
            }
        }
        if copied == 0 {
            return Ok(reply);
        }
        out.extend_from_slice(&reply[copied..]);
        Ok(out)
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
        let done = self
            .indexes
            .run(Task::Render(to), texts, Some(&viewer))
            .await
            .map_err(|error| error.within("mediation"))?;
        viewer.visit(|_, _| done.texts).await
    }
}

/// The `rdf` of each entry in one operation's result.
fn graphs_in(result: Json<'_>) -> Vec<Json<'_>> {
    match result.field("entries").or_else(|| result.field("events")).or(Some(result).filter(|result| result.is_array()))
    {
        Some(list) => list.elements().filter_map(|item| item.field("entry").unwrap_or(item).field("rdf")).collect(),
        None => result.field("rdf").into_iter().collect(),
    }
}
