//! Parses SPARQL, and explains a failure.
//!
//! The parser reads a whole keyword's length ahead before it refuses one, so its position may be a little late, and
//! what it says that it expected is mostly the longest keyword that it tried.

use spargebra::{Query, SparqlParser, SparqlSyntaxError, Update};
use tupled_model::error::Error;

use super::tokens;
use crate::refusals::invalid;

/// Characters before the parser's position in which the fault lies.
const REACH: usize = 24;

/// A user's text, which may have been parsed with something put into it.
pub struct Source<'a> {
    pub text: &'a str,
    pub base: Option<&'a str>,
    /// What was put in, and at which byte.
    pub inserted: (&'a str, usize),
    pub appended: &'a str,
}

pub fn query(text: &str, base: Option<&str>) -> Result<Query, Error> {
    Source { text, base, inserted: ("", 0), appended: "" }.parse(SparqlParser::parse_query)
}

pub fn update(text: &str, base: Option<&str>) -> Result<Update, Error> {
    Source { text, base, inserted: ("", 0), appended: "" }.parse(SparqlParser::parse_update)
}

impl Source<'_> {
    pub fn parse<T>(&self, parse: fn(SparqlParser, &str) -> Result<T, SparqlSyntaxError>) -> Result<T, Error> {
        let (inserted, at) = self.inserted;
        let mut whole = [&self.text[..at], inserted, &self.text[at..], self.appended].concat();
        let parser = self.base.and_then(|base| SparqlParser::new().with_base_iri(base).ok()).unwrap_or_default();
        let mut outcome = parse(parser.clone(), &whole);
        if outcome.is_err() && tokens::lower_booleans(&mut whole) {
            outcome = parse(parser.clone(), &whole);
        }
        let fault = match outcome {
            Ok(parsed) => return Ok(parsed),
            Err(fault) => fault.to_string(),
        };
        let Some((offset, expected)) = locate(&fault, &whole) else { return Err(invalid(format!("{fault:.300}"))) };
        let offset = if offset > at { offset.saturating_sub(inserted.len()).max(at) } else { offset };
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let mends = |prefix: &str| {
            let declared = parser.clone().with_prefix(prefix, "urn:undeclared:");
            declared.is_ok_and(|parser| parse(parser, &whole).err().is_none_or(|other| other.to_string() != fault))
        };
        let (before, reason) = match last_prefixes(before).find(|(_, prefix)| mends(prefix)) {
            Some((start, prefix)) => (&before[..start], format!("{prefix:.80}: is not declared; add a PREFIX line")),
            None => (before, reason(before, expected)),
        };
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        Err(invalid(format!("line {}, column {column}: {reason}", before.split('\n').count())))
    }
}

/// The byte at which the parser gave up, and what it expected there.
fn locate<'a>(fault: &'a str, text: &str) -> Option<(usize, &'a str)> {
    let (place, expected) = fault.strip_prefix("error at ")?.split_once(": expected ")?;
    let (line, column) = place.split_once(':')?;
    let start: usize = text.split_inclusive('\n').take(line.parse::<usize>().ok()? - 1).map(str::len).sum();
    let within: usize = text[start..].chars().take(column.parse::<usize>().ok()? - 1).map(char::len_utf8).sum();
    Some((start + within, expected.strip_prefix("one of ").unwrap_or(expected)))
}

/// The words before the last few colons, each with its offset, in the order written.
fn last_prefixes(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let colons: Vec<_> = text.rmatch_indices(':').take(4).map(|(colon, _)| colon).collect();
    colons.into_iter().rev().map(|colon| {
        let start = text[..colon].trim_end_matches(|sign: char| sign.is_alphanumeric() || "_-".contains(sign)).len();
        (start, &text[start..colon])
    })
}

fn reason(before: &str, expected: &str) -> String {
    // A broken rule, such as one on grouping, is listed as a sentence among the keywords.
    let is_sentence = |item: &&str| item.starts_with(char::is_alphabetic) && item.matches(' ').count() > 1;
    expected.split(", ").find(is_sentence).map(|sentence| format!("{sentence:.300}")).unwrap_or_else(|| {
        let start = before.char_indices().rev().take(REACH).last().map_or(0, |(start, _)| start);
        format!("the syntax is wrong here or just before, in {:?}", &before[start..])
    })
}
