//! SPARQL updates.

use arcstr::ArcStr;
use axum::http::StatusCode;
use memchr::memmem;
use tupled_engine::{Event, Space};
use tupled_model::access::Right;
use tupled_model::entry::Entry;
use tupled_model::token::Id;
use tupled_server::Refusal;

use super::editing::{Plan, Receipt};
use super::exchange::Exchange;
use crate::edits::Edit;
use crate::feed::{Seen, hidden_graphs};
use crate::message::{Reads, Task};
use crate::pool::Done;
use crate::refusals::invalid;

/// The bytes of changed graphs that may be searched under the lock. Beyond that they count as having been read.
const MOST_SEARCHED: usize = 16 << 20;

pub async fn serve(exchange: &Exchange, text: &str) -> Result<StatusCode, Refusal> {
    let (viewer, text) = (&exchange.viewer, &ArcStr::from(text));
    viewer.access.require(Right::Write).or_else(|refusal| viewer.access.require(Right::Take).map_err(|_| refusal))?;
    // To pass over either slip would turn an update of one graph into an update of them all.
    for (own, of_queries) in [("using-graph-uri", "default-graph-uri"), ("using-named-graph-uri", "named-graph-uri")] {
        if exchange.all(own).any(str::is_empty) {
            return Err(invalid(format!("{own} is empty; give a graph's IRI, or leave it out")).into());
        }
        if exchange.all(of_queries).any(|iri| !iri.is_empty()) {
            return Err(invalid(format!("{of_queries} is for queries; an update takes {own}")).into());
        }
    }
    if exchange.all("ttl").next().is_some() {
        return Err(invalid("an update takes no ttl; PUT or POST the graph to /graphs with one").into());
    }
    let plan = || async move {
        let task = Task::Update(exchange.protocol("using-graph-uri", "using-named-graph-uri"));
        let done = exchange.graphs.indexes.run(task, vec![text.clone()], Some(viewer)).await;
        let Done { answer, texts, seen } = done.map_err(|error| error.within("the update"))?;
        let edits = answer.edits.into_iter().zip(texts);
        let edits = edits
            .map(|((iri, remains), rdf)| Edit { iri: iri.into(), rdf: remains.then(|| rdf.into()), ttl: None })
            .collect();
        let check = move |space: &Space, is_current: bool| {
            Ok((is_current && still_holds(&answer.reads, &seen, space)).then(Receipt::default))
        };
        Ok(Plan { edits, check })
    };
    exchange.edit(plan).await.map(|_| StatusCode::NO_CONTENT)
}

fn still_holds(reads: &Reads, seen: &Seen, space: &Space) -> bool {
    let mut searched = 0;
    let mut was_read = |entry: &Entry| {
        let Some(graph) = &entry.labels().graph else { return entry.type_name() == "sys.space" };
        let has = |term: &String| {
            searched += graph.rdf.len();
            searched > MOST_SEARCHED || memmem::find(graph.rdf.as_bytes(), term.as_bytes()).is_some()
        };
        reads.everything || reads.iris.contains(graph.iri.as_str()) || reads.terms.iter().any(has)
    };
    let upsets = |event: &Event| was_read(&event.entry) || event.before.as_deref().is_some_and(&mut was_read);
    let (before, now) = (&seen.hidden, hidden_graphs(space));
    let toggled =
        before.iter().chain(&now).filter(|id| before.binary_search(id).is_ok() != now.binary_search(id).is_ok());
    seen.position.later_events(space).is_some_and(|mut events| !events.any(upsets))
        && !toggled.filter_map(|id| space.get(Id(*id))).any(was_read)
}
