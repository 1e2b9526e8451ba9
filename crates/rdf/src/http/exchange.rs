//! A request to either protocol.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::HeaderName;
use axum::http::header::{CONTENT_TYPE, HOST};
use axum::http::request::Parts;
use serde::Deserialize;
use tupled_model::access::Access;
use tupled_model::call::check_space_name;
use tupled_model::error::{Code, Error, clip};
use tupled_model::request::Scope;
use tupled_server::{Refusal, form_pairs};

use super::media::{self, unsupported};
use crate::graphs::Graphs;
use crate::message::Protocol;
use crate::refusals::invalid;
use crate::service::Rdf;
use crate::viewer::Viewer;

/// Its caller may use the space.
pub struct Exchange {
    pub graphs: Arc<Graphs>,
    pub viewer: Viewer,
    pub head: Parts,
    pub body: Bytes,
    /// The request's URL as its client knows it, without its query.
    pub url: String,
    /// The URL goes on beyond `graphs`, and so is itself a graph's IRI.
    pub names_graph: bool,
    pub parameters: Vec<(String, String)>,
}

#[derive(Deserialize)]
struct Place {
    space: String,
    name: Option<String>,
}

impl FromRequest<Rdf> for Exchange {
    type Rejection = Refusal;

    async fn from_request(request: Request, rdf: &Rdf) -> Result<Exchange, Refusal> {
        let (mut head, body) = request.into_parts();
        let Path(Place { space, name }) = Path::from_request_parts(&mut head, rdf).await?;
        check_space_name(&space)?;
        let access = head.extensions.get::<Arc<Access>>().cloned();
        let access = access.ok_or_else(|| Error::new(Code::NoAuth, "this needs a token"))?;
        access.require_space(&space)?;
        let (hub, graphs) = rdf.serving()?;
        // The server has already read it, within its limit.
        let body = axum::body::to_bytes(body, usize::MAX).await.map_err(|_| invalid("the body was cut short"))?;
        let host = head.headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or("localhost");
        let url = match &rdf.config.public_url {
            Some(public) => format!("{public}{}", head.uri.path()),
            None => format!("{}://{host}{}", if rdf.config.tls { "https" } else { "http" }, head.uri.path()),
        };
        let (viewer, query) = (
            Viewer {
                hub,
                space: space.into(),
                access,
                mediation: None,
                scope: Scope::Here,
                unmatched: Default::default(),
            },
            head.uri.query().map(String::from),
        );
        let mut exchange =
            Exchange { graphs, viewer, head, body, url, names_graph: name.is_some(), parameters: Vec::new() };
        exchange.add_parameters(query.unwrap_or_default().as_bytes())?;
        if !exchange.head.uri.path().ends_with("/sparql") || exchange.names_graph {
            exchange.require_here()?;
        }
        Ok(exchange)
    }
}

impl Exchange {
    pub fn add_parameters(&mut self, encoded: &[u8]) -> Result<(), Error> {
        const MOST: usize = 10_000;
        for pair in form_pairs(encoded).take(MOST + 1) {
            self.parameters.push(pair?);
        }
        if self.parameters.len() > MOST {
            return Err(invalid(format!("there are over {MOST} parameters")));
        }
        let boolean = |text: &str| {
            text.to_ascii_lowercase()
                .parse()
                .map_err(|_| invalid(format!("mediation: {:?} is not true or false", clip(text))))
        };
        self.viewer.mediation = self.only("mediation")?.map(boolean).transpose()?;
        // A form sends its empty fields too.
        let scope = self.only("scope")?.filter(|text| !text.is_empty());
        self.viewer.scope = scope.map(|text| Scope::parse(text, &self.viewer.access)).transpose()?.unwrap_or_default();
        Ok(())
    }

    pub fn require_here(&self) -> Result<(), Error> {
        if self.viewer.scope.is_here() {
            return Ok(());
        }
        Err(invalid("only a query may have a scope; send this to the space that has the graphs"))
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.parameters.iter().filter(move |(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    pub fn only<'a>(&'a self, name: &'a str) -> Result<Option<&'a str>, Error> {
        if self.all(name).count() > 1 {
            return Err(invalid(format!("{name} is given twice")));
        }
        Ok(self.all(name).next())
    }

    /// The dataset named by these two parameters. A form sends its empty fields too.
    pub fn protocol(&self, default: &str, named: &str) -> Protocol {
        let all = |name| self.all(name).filter(|iri| !iri.is_empty()).map(String::from).collect();
        Protocol { base: Some(self.url.clone()), default_graphs: all(default), named_graphs: all(named) }
    }

    pub fn header(&self, name: HeaderName) -> &str {
        self.head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn text(&self) -> Result<&str, Refusal> {
        let charset = media::parameter(self.header(CONTENT_TYPE), "charset");
        if charset.is_some_and(|charset| !["utf-8", "utf8", "us-ascii"].contains(&&*charset.to_ascii_lowercase())) {
            return Err(unsupported("the body's charset must be UTF-8"));
        }
        str::from_utf8(&self.body)
            .map_err(|fault| invalid(format!("the body is not UTF-8, at byte {}", fault.valid_up_to() + 1)).into())
    }
}
