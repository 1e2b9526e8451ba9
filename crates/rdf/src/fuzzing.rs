//! What this crate reads by itself, or around a library's parser, for the fuzzer.

use axum::body::Bytes;
use futures_util::FutureExt;
use oxrdf::vocab::xsd;
use oxrdf::{Literal, Term};

use crate::http::media;
use crate::syntax::{self, Syntax};
use crate::worker::expressions::exact::Exact;
use crate::worker::parsing;

const BASE: &str = "http://example.org/base";

/// What is accepted gives N-Triples that the strict parser reads back whole.
pub fn document(text: &str, syntax: Syntax) {
    for (_, lines) in syntax::split(text, syntax, BASE).into_iter().flatten() {
        let again = syntax::split(&lines, Syntax::NTriples, BASE).expect("what would be stored is N-Triples");
        assert_eq!(again.iter().map(|(_, lines)| lines.lines().count()).sum::<usize>(), lines.lines().count());
    }
}

pub fn sparql(text: &str) {
    _ = (parsing::query(text, Some(BASE)), parsing::update(text, None));
}

/// Two numbers read back from their own spellings, and outsized ones have texts that sort as they do.
pub fn numbers(one: &str, other: &str) {
    let outsized = |text| Exact::outsized(&Literal::new_typed_literal(text, xsd::DECIMAL).into());
    if let Some((one, other)) = outsized(one).zip(outsized(other)) {
        assert_eq!(one.sort_text().cmp(&other.sort_text()), one.value.cmp(&other.value));
    }
    let Some((one, other)) = Exact::parse(one, false).zip(Exact::parse(other, false)) else { return };
    _ = (one.times(&other), one.over(&other), one.coarse());
    let value = one.value.clone();
    assert_eq!(Exact::of(&Term::from(one)).map(|again| again.value), Some(value));
}

/// The header serves as both `Accept` and `Content-Type`.
pub fn body(header: &str, body: &str) {
    _ = media::choose(header, media::RDF);
    _ = media::documents(header, &Bytes::from(body.to_owned())).now_or_never().expect("the body is all there");
}
