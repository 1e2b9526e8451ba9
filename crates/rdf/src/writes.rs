//! Writes of graphs and mappings, alone or as steps of `atomic`. The engine gets only N-Triples that a worker made.

use std::borrow::Cow;

use arcstr::ArcStr;
use tupled_model::access::Access;
use tupled_model::entry::{Entry, Graph};
use tupled_model::error::Error;
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::request::{Action, Request, Step, Write};
use tupled_model::template::Template;
use tupled_model::token::{Id, TxnToken};
use tupled_model::type_name::is_system;

use crate::graphs::Graphs;
use crate::iri::{LONGEST_IRI, new_iri};
use crate::message::Task;
use crate::query::read_of;
use crate::refusals::invalid;
use crate::syntax::{Syntax, require_size};
use crate::viewer::Viewer;

/// The query that a step gives to a mapping, if its entry is one. Data with none is left for the engine to refuse.
#[inline]
pub fn mapping_query(step: &Step) -> Option<Cow<'_, str>> {
    let data = match step {
        Step::Write(write) if write.entry.type_name() == "sys.mapping" => write.entry.data(),
        Step::Update(update) => &update.patch,
        _ => return None,
    };
    Json::new(data).field("construct")?.string()
}

impl Graphs {
    /// Turns every document into its entry's graph, and checks every mapping.
    pub async fn prepare(&self, Request { op, action, txn, .. }: &mut Request, viewer: &Viewer) -> Result<(), Error> {
        let (is_atomic, mut bytes) = (*op == Op::Atomic, 0);
        for (position, step) in (1..).zip(action.steps_mut()) {
            let located = |error: Error| if is_atomic { error.within(format_args!("step {position}")) } else { error };
            self.check_mapping(step, *txn, viewer).await.map_err(located)?;
            if let Step::Write(write) = step {
                bytes += self.attach_graph(write, &viewer.access).await.map_err(located)?;
                require_size(
                    "the size of the steps, with their graphs as N-Triples,",
                    bytes,
                    viewer.hub.limits().request,
                )?;
            }
        }
        if action.steps().iter().any(|step| matches!(step, Step::Write(write) if write.entry.iri().is_some())) {
            self.turns.give_way(&viewer.space).await;
        }
        Ok(())
    }

    /// Gives the bytes of the graph.
    async fn attach_graph(&self, write: &mut Write, access: &Access) -> Result<usize, Error> {
        let Some(document) = write.document.take() else { return Ok(0) };
        if is_system(write.entry.type_name()) {
            return Err(invalid("types under sys are configuration, and cannot be graphs"));
        }
        let iri = document.iri.unwrap_or_else(|| new_iri(access, "urn:uuid:").into());
        let rdf = self.parse_documents(&iri, vec![(Some(document.format.into()), document.text)], 0).await?;
        write.entry.labels_mut().graph = Some(Graph { iri, rdf: rdf.as_str().into() });
        Ok(rdf.len())
    }

    /// The N-Triples of a graph made of these documents. One with no syntax is already stored.
    pub async fn parse_documents(
        &self,
        iri: &str,
        documents: Vec<(Option<Syntax>, ArcStr)>,
        salt: u64,
    ) -> Result<String, Error> {
        if iri.len() > LONGEST_IRI {
            return Err(invalid(format!("graph: an IRI is at most {LONGEST_IRI} bytes long")));
        }
        let (syntaxes, texts) = documents.into_iter().unzip();
        let done = self.documents.run(Task::Parse { iri: iri.into(), syntaxes, salt }, texts, None).await;
        let about_iri = |error: &Error| error.message.starts_with("graph: ");
        let mut done = done.map_err(|error| if about_iri(&error) { error } else { error.within("the RDF") })?;
        Ok(done.texts.pop().unwrap_or_default())
    }

    async fn check_mapping(&self, step: &Step, txn: Option<TxnToken>, viewer: &Viewer) -> Result<(), Error> {
        let Some(construct) = mapping_query(step) else { return Ok(()) };
        if let Some(id) = step.named_entry()
            && !is_mapping(id, txn, viewer).await?
        {
            return Ok(());
        }
        let checked = self.documents.run(Task::CheckMapping, vec![construct.as_ref().into()], None).await;
        checked.map(drop).map_err(|error| error.within("sys.mapping: construct"))
    }
}

async fn is_mapping(id: Id, txn: Option<TxnToken>, viewer: &Viewer) -> Result<bool, Error> {
    let is_mapping = |entry: &Entry| entry.type_name() == "sys.mapping" && entry.is_open_to(&viewer.access);
    let (stored, _) = viewer.hub.with_space(&viewer.space, |space, _| space.get(id).map(is_mapping))?;
    if stored.is_some() || txn.is_none() || !viewer.access.covers_type("sys.mapping") {
        return Ok(stored == Some(true));
    }
    // Only its transaction can see an entry that it has written.
    let mut read = Request { txn, ..Request::new(Op::Read, Action::Stats, viewer.access.clone()) };
    read.action = Action::Step(read_of(Template::of_entry(id), &read));
    let found = viewer.submit(read).await?;
    Ok(found.as_ref().and_then(|found| found.entry()).is_some_and(is_mapping))
}
