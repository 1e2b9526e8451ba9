//! The SPARQL 1.1 Graph Store Protocol.

use std::time::Instant;

use arcstr::ArcStr;
use axum::http::StatusCode;
use axum::http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use axum::response::{IntoResponse, Response};
use tupled_engine::access::Right;
use tupled_engine::entry::State;
use tupled_engine::error::{Code, Error, clip};
use tupled_engine::space::Space;
use tupled_server::Refusal;

use super::exchange::Exchange;
use super::media::{self, RDF, negotiated};
use crate::iri::{DEFAULT_GRAPH, new_iri, random};
use crate::refusals::invalid;

pub(super) async fn get(exchange: Exchange) -> Result<Response, Refusal> {
    let (iri, viewer) = (exchange.target(Right::Read)?, &exchange.viewer);
    let (media_type, syntax) = media::choose(exchange.header(ACCEPT), RDF).ok_or_else(|| media::not_acceptable(RDF))?;
    let (stored, mediated) = viewer
        .visit(|space, now| {
            space.is_current(now);
            let hidden = |id| space.hidden().any(|entry| entry.id == id);
            let entry = space.graph(&iri).filter(|entry| entry.state() == State::Ready && !hidden(entry.id));
            let graph =
                entry.filter(|entry| entry.is_open_to(&viewer.access)).and_then(|entry| entry.labels().graph.clone());
            (graph.map(|graph| graph.rdf.clone()), space.settings().mediation)
        })
        .await?;
    let stored = stored.or_else(|| (iri == DEFAULT_GRAPH).then(ArcStr::new)).ok_or_else(|| no_graph(&iri))?;
    let mut texts = exchange.graphs.rewrite(vec![stored], syntax, viewer.mediation.unwrap_or(mediated), viewer).await?;
    Ok(negotiated(media_type, texts.pop().unwrap_or_default()))
}

pub(super) async fn put(exchange: Exchange) -> Result<StatusCode, Refusal> {
    let iri = exchange.target(Right::Write)?;
    let documents = media::documents(exchange.header(CONTENT_TYPE), &exchange.body).await?;
    let rdf = exchange.graphs.parse_documents(&iri, documents, 0).await?;
    let (edit, viewer) = ([(iri.clone(), Some(rdf.into()))], &exchange.viewer);
    let replace = |space: &mut Space, now| {
        let existed = space.graph(&iri).is_some();
        space.change_graphs(now, &edit, &viewer.access).map(|()| status(existed))
    };
    Ok(viewer.visit(replace).await??)
}

pub(super) async fn post(exchange: Exchange) -> Result<Response, Refusal> {
    if exchange.named()?.is_some() {
        return Ok(merge(&exchange, &exchange.target(Right::Write)?).await?.into_response());
    }
    exchange.viewer.access.require(Right::Write)?;
    let iri = new_iri(&exchange.viewer.access, &format!("{}/", exchange.url));
    Ok((merge(&exchange, &iri.as_str().into()).await?, [(LOCATION, iri)]).into_response())
}

/// Adds the body's triples to a graph, and starts again if that has changed meanwhile.
async fn merge(exchange: &Exchange, iri: &ArcStr) -> Result<StatusCode, Refusal> {
    let (viewer, started) = (&exchange.viewer, Instant::now());
    let added = media::documents(exchange.header(CONTENT_TYPE), &exchange.body).await?;
    let current = |space: &Space| space.graph(iri).and_then(|entry| entry.labels().graph.clone());
    while started.elapsed() < exchange.graphs.timeout {
        let (old, _) = viewer.hub.with_space(&viewer.space, |space, _| current(space))?;
        let documents: Vec<_> = old.iter().map(|old| (None, old.rdf.clone())).chain(added.iter().cloned()).collect();
        // A merge keeps blank nodes apart, even from those of the same document posted before.
        let rdf = exchange.graphs.parse_documents(iri, documents, random()).await?;
        let edit = [(iri.clone(), Some(rdf.into()))];
        let apply = |space: &mut Space, now| {
            space.is_current(now);
            (current(space) == old).then(|| space.change_graphs(now, &edit, &viewer.access))
        };
        if let Some(outcome) = viewer.visit(apply).await? {
            return Ok(outcome.map(|()| status(old.is_some()))?);
        }
    }
    Err(Error::new(Code::TryAgain, "the graph kept changing, so nothing was added to it; try again").into())
}

pub(super) async fn delete(exchange: Exchange) -> Result<StatusCode, Refusal> {
    let (iri, viewer) = (exchange.target(Right::Take)?, &exchange.viewer);
    let remove = |space: &mut Space, now| {
        if space.graph(&iri).is_none() && iri != DEFAULT_GRAPH {
            return Err(no_graph(&iri));
        }
        space.change_graphs(now, &[(iri.clone(), None)], &viewer.access)
    };
    viewer.visit(remove).await??;
    Ok(StatusCode::NO_CONTENT)
}

impl Exchange {
    fn named(&self) -> Result<Option<&str>, Error> {
        match (self.names_graph, self.only("graph")?, self.only("default")?) {
            (true, None, None) => Ok(Some(&self.url)),
            (false, graph, None) => Ok(graph),
            (false, None, Some(_)) => Ok(Some(DEFAULT_GRAPH)),
            _ => Err(invalid("name the graph in one way: by the path, by ?graph= or by ?default")),
        }
    }

    /// The IRI of the graph, if the caller has this right to it.
    fn target(&self, right: Right) -> Result<ArcStr, Error> {
        let iri = self.named()?.ok_or_else(|| invalid("name a graph, with ?graph=IRI or ?default"))?;
        self.viewer.access.require(right)?;
        self.viewer.access.require_graph(iri).map(|()| iri.into())
    }
}

fn status(existed: bool) -> StatusCode {
    if existed { StatusCode::NO_CONTENT } else { StatusCode::CREATED }
}

fn no_graph(iri: &str) -> Error {
    Error::new(Code::NotFound, format!("there is no ready graph <{}>", clip(iri)))
}
