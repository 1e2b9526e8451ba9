//! The SPARQL 1.1 Protocol.

use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderValue, Method};
use axum::response::{IntoResponse, Response};
use tupled_server::Refusal;

use super::exchange::Exchange;
use super::media::{self, RDF, RESULTS, negotiated, unsupported};
use super::update;
use crate::message::{Asked, ResultSyntax};
use crate::query::with_unreachable;
use crate::refusals::invalid;

pub(super) async fn serve(mut exchange: Exchange) -> Result<Response, Refusal> {
    let posted = exchange.head.method == Method::POST;
    if posted {
        match media::essence(exchange.header(CONTENT_TYPE)).as_str() {
            "application/x-www-form-urlencoded" => {
                let form = exchange.text()?.to_owned();
                exchange.add_parameters(form.as_bytes())?;
            }
            "application/sparql-query" => exchange.parameters.push(("query".into(), exchange.text()?.into())),
            "application/sparql-update" => exchange.parameters.push(("update".into(), exchange.text()?.into())),
            _ => {
                return Err(unsupported(
                    "Content-Type must be application/sparql-query, application/sparql-update or application/x-www-form-urlencoded",
                ));
            }
        }
    }
    match (exchange.only("query")?, exchange.only("update")?) {
        (Some(text), None) => query(&exchange, text).await,
        (None, Some(text)) if posted => {
            exchange.require_here()?;
            update::serve(&exchange, text).await.map(IntoResponse::into_response)
        }
        (None, Some(_)) => Err(invalid("an update must be sent by POST").into()),
        _ => Err(invalid("give either a query or an update, such as ?query=ASK%7B%7D").into()),
    }
}

async fn query(exchange: &Exchange, text: &str) -> Result<Response, Refusal> {
    // Which of the two applies is known only once the query has been parsed.
    let accept = exchange.header(ACCEPT);
    let (results, rdf) = (media::choose(accept, RESULTS), media::choose(accept, RDF));
    if results.is_none() && rdf.is_none() {
        return Err(media::not_acceptable(RESULTS));
    }
    let (results, rdf) = (results.unwrap_or(RESULTS[0]), rdf.unwrap_or(RDF[0]));
    let request = exchange.protocol("default-graph-uri", "named-graph-uri");
    let asked = Asked { request, results: results.1, rdf: rdf.1 };
    let (mut done, sources) = exchange.graphs.evaluate(asked, text.into(), &exchange.viewer).await?;
    let (media_type, text) = (if done.answer.is_rdf { rdf.0 } else { results.0 }, done.texts.pop().unwrap_or_default());
    if exchange.viewer.scope.is_here() {
        return Ok(negotiated(media_type, text));
    }
    let is_json = !done.answer.is_rdf && results.1 == ResultSyntax::Json;
    let mut response = negotiated(media_type, if is_json { with_unreachable(text, &sources)? } else { text });
    // The other formats have no place for it. Of all that JSON leaves unescaped, a header refuses only DEL.
    let names = serde_json::json!(sources.unreachable).to_string().replace('\x7f', "\\u007f");
    let names = HeaderValue::try_from(names).map_err(|fault| invalid(fault.to_string()))?;
    response.headers_mut().insert("tupled-unreachable", names);
    Ok(response)
}
