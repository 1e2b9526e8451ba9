//! Media types: negotiating a response's, and reading a request's.

use axum::http::StatusCode;
use tupled_server::Refusal;

use super::unsupported;
use crate::message::ResultSyntax;
use crate::{Syntax, invalid};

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
pub fn documents<'a>(media_type: &str, body: &'a str) -> Result<Vec<(Option<Syntax>, &'a str)>, Refusal> {
    if essence(media_type) != "multipart/form-data" {
        return Ok(vec![(Some(syntax_of(media_type, None)?), body)]);
    }
    let malformed = || Refusal::from(invalid("the body is not multipart/form-data with the boundary that it names"));
    let boundary = format!("--{}", parameter(media_type, "boundary").ok_or_else(malformed)?);
    let (_, parts) = body.split_once(&boundary).ok_or_else(malformed)?;
    let (parts, _) = parts.split_once(&format!("\r\n{boundary}--")).ok_or_else(malformed)?;
    let document = |part: &'a str| {
        let (headers, text) = part.split_once("\r\n\r\n").ok_or_else(malformed)?;
        let header = |name: &str| {
            let mut fields = headers.lines().filter_map(|line| line.split_once(':'));
            fields.find(|(given, _)| given.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
        };
        Ok((Some(syntax_of(header("content-type"), parameter(header("content-disposition"), "filename"))?), text))
    };
    parts.split(&format!("\r\n{boundary}")).map(document).collect()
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
