//! Media types: negotiating a response's, and reading a request's.

use std::convert::Infallible;

use arcstr::ArcStr;
use axum::body::Bytes;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, VARY};
use axum::response::{IntoResponse, Response};
use encoding_rs::Encoding;
use tupled_server::Refusal;

use crate::encoding::decode_as;
use crate::message::ResultSyntax;
use crate::refusals::invalid;
use crate::syntax::Syntax;

/// In order of preference.
pub const RDF: &[(&str, Syntax)] = &[
    ("text/turtle", Syntax::Turtle),
    ("application/n-triples", Syntax::NTriples),
    ("application/rdf+xml", Syntax::RdfXml),
    ("application/ld+json", Syntax::JsonLd),
    ("application/trig", Syntax::TriG),
    ("application/n-quads", Syntax::NQuads),
    ("application/x-turtle", Syntax::Turtle),
    ("text/n3", Syntax::Turtle),
    ("text/plain", Syntax::NTriples),
    ("application/xml", Syntax::RdfXml),
    ("application/json", Syntax::JsonLd),
];

/// In order of preference.
pub const RESULTS: &[(&str, ResultSyntax)] = &[
    ("application/sparql-results+json", ResultSyntax::Json),
    ("application/sparql-results+xml", ResultSyntax::Xml),
    ("text/csv", ResultSyntax::Csv),
    ("text/tab-separated-values", ResultSyntax::Tsv),
    ("application/json", ResultSyntax::Json),
    ("application/xml", ResultSyntax::Xml),
];

/// A media type without its parameters, in lower case.
pub fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

pub fn parameter<'a>(media_type: &'a str, name: &str) -> Option<&'a str> {
    let mut parameters = media_type.split(';').skip(1).filter_map(|parameter| parameter.split_once('='));
    parameters
        .find(|(given, _)| given.trim().eq_ignore_ascii_case(name))
        .map(|(_, value)| value.trim().trim_matches('"'))
}

/// The offer that `accept` rates highest. Among equals, one that it names outright wins, and then the first offered.
pub fn choose<T: Copy>(accept: &str, offers: &[(&'static str, T)]) -> Option<(&'static str, T)> {
    let accept = if accept.trim().is_empty() { "*/*" } else { accept };
    let rating = |offer: &str| {
        let ranges = accept.split(',').filter_map(|range| {
            let exactness = match essence(range) {
                essence if essence == offer => 2,
                essence
                    if essence.strip_suffix('*').is_some_and(|kind| kind.ends_with('/') && offer.starts_with(kind)) =>
                {
                    1
                }
                essence if essence == "*/*" => 0,
                _ => return None,
            };
            let quality = parameter(range, "q").and_then(|quality| quality.parse::<f32>().ok()).unwrap_or(1.0);
            Some((exactness, (quality * 1000.0) as u32))
        });
        ranges.max().map(|(exactness, quality)| (quality, exactness)).filter(|(quality, _)| *quality > 0)
    };
    offers
        .iter()
        .rev()
        .filter_map(|offer| Some((rating(offer.0)?, *offer)))
        .max_by_key(|rated| rated.0)
        .map(|rated| rated.1)
}

pub fn not_acceptable<T>(offers: &[(&str, T)]) -> Refusal {
    let types: Vec<_> = offers[..4].iter().map(|(media_type, _)| *media_type).collect();
    Refusal::with_status(StatusCode::NOT_ACCEPTABLE, invalid(format!("Accept must allow one of {}", types.join(", "))))
}

/// The RDF in a body: one document, or each part of a form.
pub async fn documents(media_type: &str, body: &Bytes) -> Result<Vec<(Option<Syntax>, ArcStr)>, Refusal> {
    if essence(media_type) != "multipart/form-data" {
        return Ok(vec![(Some(syntax_of(media_type, None)?), text(media_type, body)?)]);
    }
    let malformed = |fault: multer::Error| invalid(format!("the body is not multipart/form-data: {fault}"));
    let whole = futures_util::stream::iter([Ok::<_, Infallible>(body.clone())]);
    let mut form = multer::Multipart::new(whole, multer::parse_boundary(media_type).map_err(malformed)?);
    let mut documents = Vec::new();
    while let Some(part) = form.next_field().await.map_err(malformed)? {
        let media_type = part.content_type().map(ToString::to_string).unwrap_or_default();
        let syntax = syntax_of(&media_type, part.file_name())?;
        documents.push((Some(syntax), text(&media_type, &part.bytes().await.map_err(malformed)?)?));
    }
    if documents.is_empty() {
        return Err(invalid("the form has no parts; give it an RDF file").into());
    }
    Ok(documents)
}

fn text(media_type: &str, bytes: &[u8]) -> Result<ArcStr, Refusal> {
    let known = |label: &str| {
        Encoding::for_label_no_replacement(label.as_bytes())
            .ok_or_else(|| unsupported("the body's charset is not known here; send UTF-8"))
    };
    let charset = parameter(media_type, "charset").map(known).transpose()?;
    Ok(decode_as(bytes, charset).map_err(|error| error.within("the body"))?.into())
}

fn syntax_of(media_type: &str, file: Option<&str>) -> Result<Syntax, Refusal> {
    let essence = essence(media_type);
    let by_type = RDF.iter().find(|(known, _)| *known == essence).map(|(_, syntax)| *syntax);
    by_type.or_else(|| Syntax::from_extension(file?.rsplit_once('.')?.1)).ok_or_else(|| {
        unsupported(
            "Content-Type must be text/turtle, application/n-triples, application/rdf+xml or application/ld+json",
        )
    })
}

pub fn unsupported(message: &str) -> Refusal {
    Refusal::with_status(StatusCode::UNSUPPORTED_MEDIA_TYPE, invalid(message))
}

pub fn negotiated(media_type: &str, text: String) -> Response {
    let charset = if media_type.starts_with("text/") { "; charset=utf-8" } else { "" };
    // A browser runs the scripts in XML, and what a graph holds must never run as this origin.
    let inert = (CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'".into());
    ([(CONTENT_TYPE, [media_type, charset].concat()), (VARY, "Accept".into()), inert], text).into_response()
}
