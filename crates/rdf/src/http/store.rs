//! The SPARQL 1.1 Graph Store Protocol.

use arcstr::ArcStr;
use axum::http::StatusCode;
use axum::http::header::{ACCEPT, CONTENT_TYPE, ETAG, IF_MATCH, IF_NONE_MATCH, LOCATION, VARY};
use axum::response::{IntoResponse, Response};
use tupled_engine::Space;
use tupled_model::access::Right;
use tupled_model::entry::{Entry, State};
use tupled_model::error::{Code, Error, clip};
use tupled_model::time::Span;
use tupled_server::{Preconditions, Refusal};

use super::editing::{Plan, Receipt};
use super::exchange::Exchange;
use super::media::{self, RDF, negotiated};
use crate::edits::Edit;
use crate::iri::{DEFAULT_GRAPH, new_iri, random};
use crate::refusals::invalid;
use crate::syntax::Syntax;

pub(super) async fn get(exchange: Exchange) -> Result<Response, Refusal> {
    let (iri, viewer) = (exchange.target(Right::Read)?, &exchange.viewer);
    let (media_type, syntax) = media::choose(exchange.header(ACCEPT), RDF).ok_or_else(|| media::not_acceptable(RDF))?;
    let (entry, mediated) = viewer
        .visit(|space, now| {
            space.is_current(now);
            let hidden = |id| space.hidden().any(|entry| entry.id == id);
            let entry = space.graph(&iri).filter(|entry| entry.state() == State::Ready && !hidden(entry.id));
            let entry = entry.filter(|entry| entry.is_open_to(&viewer.access)).cloned();
            (entry, viewer.mediation.unwrap_or(space.settings().mediation))
        })
        .await?;
    let stored = entry.as_ref().and_then(triples).or_else(|| (iri == DEFAULT_GRAPH).then(ArcStr::new));
    let stored = stored.ok_or_else(|| no_graph(&iri))?;
    // Derived triples change with other graphs, which no tag would tell.
    let tag = entry.filter(|_| !mediated).map(|entry| tag(&entry, syntax));
    let etag = tag.as_ref().map(|tag| [(ETAG, format!("\"{tag}\""))]);
    if Preconditions::of(&exchange.head.headers).is_unchanged(tag.as_deref().unwrap_or("untagged"))? {
        return Ok((StatusCode::NOT_MODIFIED, etag, [(VARY, "Accept")]).into_response());
    }
    let mut texts = exchange.graphs.rewrite(vec![stored], syntax, mediated, viewer).await?;
    Ok((etag, negotiated(media_type, texts.pop().unwrap_or_default())).into_response())
}

pub(super) async fn put(exchange: Exchange) -> Result<StatusCode, Refusal> {
    store(&exchange, &exchange.target(Right::Write)?, false).await.map(|receipt| status(&receipt))
}

pub(super) async fn post(exchange: Exchange) -> Result<Response, Refusal> {
    if exchange.named()?.is_some() {
        return Ok(status(&store(&exchange, &exchange.target(Right::Write)?, true).await?).into_response());
    }
    exchange.viewer.access.require(Right::Write)?;
    let iri = new_iri(&exchange.viewer.access, &format!("{}/", exchange.url));
    let receipt = store(&exchange, &iri.into(), true).await?;
    Ok((status(&receipt), receipt.created.map(|iri| [(LOCATION, iri)]), ()).into_response())
}

/// Makes the body's triples the graph, or with `merges` adds them to it.
async fn store(exchange: &Exchange, iri: &ArcStr, merges: bool) -> Result<Receipt, Refusal> {
    exchange.allow_only(&["graph", "default", "mediation", "ttl"])?;
    let (viewer, ttl) = (&exchange.viewer, exchange.ttl()?);
    let given = &media::documents(exchange.header(CONTENT_TYPE), &exchange.body).await?;
    let kept = |space: &Space| space.graph(iri).filter(|_| merges).and_then(triples);
    let plan = || async move {
        let (old, _) = viewer.hub.with_space(&viewer.space, |space, _| kept(space))?;
        let documents = old.iter().map(|old| (None, old.clone())).chain(given.iter().cloned()).collect();
        // A merge keeps blank nodes apart, even from those of the same document posted before.
        let rdf = exchange.graphs.parse_documents(iri, documents, if merges { random() } else { 0 }).await?;
        let check = move |space: &Space, _| {
            exchange.require_preconditions(space.graph(iri))?;
            Ok((kept(space) == old).then(|| Receipt { created: space.graph(iri).is_none().then(|| iri.to_string()) }))
        };
        Ok(Plan { edits: vec![Edit { iri: iri.clone(), rdf: Some(rdf.into()), ttl }], check })
    };
    exchange.edit(plan).await
}

pub(super) async fn delete(exchange: Exchange) -> Result<StatusCode, Refusal> {
    exchange.allow_only(&["graph", "default", "mediation"])?;
    let iri = exchange.target(Right::Take)?;
    let check = |space: &Space, _| {
        if space.graph(&iri).is_none() && iri != DEFAULT_GRAPH {
            return Err(no_graph(&iri).into());
        }
        exchange.require_preconditions(space.graph(&iri)).map(|()| Some(Receipt::default()))
    };
    let plan = || Plan { edits: vec![Edit { iri: iri.clone(), rdf: None, ttl: None }], check };
    exchange.edit(|| std::future::ready(Ok(plan()))).await?;
    Ok(StatusCode::NO_CONTENT)
}

impl Exchange {
    fn named(&self) -> Result<Option<&str>, Error> {
        match (self.names_graph, self.only("graph")?, self.only("default")?) {
            (true, None, None) => Ok(Some(&self.url)),
            (false, Some(""), None) => Err(invalid("graph is empty; give its IRI")),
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

    fn allow_only(&self, names: &[&str]) -> Result<(), Error> {
        let Some((name, _)) = self.parameters.iter().find(|(name, _)| !names.contains(&&**name)) else { return Ok(()) };
        Err(invalid(format!("the query string has {:?}, but this takes only {}", clip(name), names.join(", "))))
    }

    fn ttl(&self) -> Result<Option<Span>, Error> {
        self.only("ttl")?.map(str::parse).transpose().map_err(|error: Error| error.within("ttl"))
    }

    /// The tag of any syntax stands for the graph's version.
    fn require_preconditions(&self, entry: Option<&Entry>) -> Result<(), Refusal> {
        let lines = [IF_MATCH, IF_NONE_MATCH].into_iter().flat_map(|name| self.head.headers.get_all(name));
        let given: String = lines.flat_map(|line| line.to_str()).collect();
        let current = entry
            .and_then(|entry| RDF.iter().map(|(_, syntax)| tag(entry, *syntax)).max_by_key(|tag| given.contains(tag)));
        Preconditions::of(&self.head.headers).check(current.as_deref())
    }
}

/// It has the id because a graph that is made again starts again at version 1.
fn tag(entry: &Entry, syntax: Syntax) -> String {
    format!("{}.{}.{}", entry.id, entry.status().version, syntax.format().file_extension())
}

fn triples(entry: &Entry) -> Option<ArcStr> {
    entry.labels().graph.as_ref().map(|graph| graph.rdf.clone())
}

fn status(receipt: &Receipt) -> StatusCode {
    if receipt.created.is_some() { StatusCode::CREATED } else { StatusCode::NO_CONTENT }
}

fn no_graph(iri: &str) -> Error {
    Error::new(Code::NotFound, format!("there is no ready graph <{}>", clip(iri)))
}
