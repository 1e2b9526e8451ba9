//! RDF documents: reading each syntax, and writing it.

use std::collections::BTreeMap;
use std::fmt::Write;

use foldhash::{HashMap, HashSet};
use oxiri::Iri;
use oxrdf::{BlankNode, GraphName, Literal, NamedOrBlankNode, Quad, Term, Triple};
use oxrdfio::{RdfFormat, RdfParser, RdfSerializer, RdfSyntaxError};
use serde::{Deserialize, Serialize};
use tupled_model::error::{Error, clip};
use tupled_model::request::Format;
use xxhash_rust::xxh3::Xxh3;

use crate::refusals::{invalid, too_much};
use crate::xml;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Syntax {
    Turtle,
    NTriples,
    RdfXml,
    JsonLd,
    TriG,
    NQuads,
}

impl From<Format> for Syntax {
    fn from(format: Format) -> Syntax {
        match format {
            Format::Turtle => Syntax::Turtle,
            Format::NTriples => Syntax::NTriples,
            Format::RdfXml => Syntax::RdfXml,
            Format::JsonLd => Syntax::JsonLd,
        }
    }
}

impl Syntax {
    /// The syntax of files with this extension.
    pub fn from_extension(extension: &str) -> Option<Syntax> {
        Some(match extension.to_ascii_lowercase().as_str() {
            "ttl" => Syntax::Turtle,
            "nt" => Syntax::NTriples,
            "rdf" | "owl" | "xml" => Syntax::RdfXml,
            "jsonld" => Syntax::JsonLd,
            "trig" => Syntax::TriG,
            "nq" => Syntax::NQuads,
            _ => return None,
        })
    }

    pub(crate) fn format(self) -> RdfFormat {
        match self {
            Syntax::Turtle => RdfFormat::Turtle,
            Syntax::NTriples => RdfFormat::NTriples,
            Syntax::RdfXml => RdfFormat::RdfXml,
            Syntax::JsonLd => RdfFormat::JsonLd { profile: Default::default() },
            Syntax::TriG => RdfFormat::TriG,
            Syntax::NQuads => RdfFormat::NQuads,
        }
    }
}

/// Splits a document into the N-Triples of each of its graphs, by IRI. Triples that are in no named graph, or in one
/// named by a blank node, have no IRI.
pub fn split(text: &str, syntax: Syntax, base: &str) -> Result<Vec<(Option<String>, String)>, Error> {
    let mut graphs = BTreeMap::<String, (Option<String>, String)>::new();
    let mut labels = Labels::new(base, text, 0);
    read(text, syntax, base, |quad| {
        let iri = || if let GraphName::NamedNode(name) = &quad.graph_name { Some(name.as_str().into()) } else { None };
        let (_, lines) = graphs.entry(quad.graph_name.to_string()).or_insert_with(|| (iri(), String::new()));
        push_line(lines, &labels.relabel(quad.into()));
        Ok(())
    })?;
    Ok(graphs.into_values().collect())
}

/// The N-Triples to store for a graph made of these documents. A text with no syntax is one already stored.
pub(crate) fn merge(iri: &str, documents: &[(Option<Syntax>, &str)], salt: u64, most: usize) -> Result<String, Error> {
    let mut lines = String::new();
    for (position, (syntax, text)) in (0..).zip(documents) {
        let Some(syntax) = syntax else {
            lines.push_str(text);
            continue;
        };
        let mut labels = Labels::new(iri, text, salt.wrapping_add(position));
        read(text, *syntax, iri, |quad| {
            if !quad.graph_name.is_default_graph() {
                return Err(invalid("the document has named graphs; write each by itself, or use tupled import"));
            }
            push_line(&mut lines, &labels.relabel(quad.into()));
            require_size("the graph, as N-Triples,", lines.len(), most)
        })?;
    }
    let mut seen = HashSet::default();
    Ok(lines.split_inclusive('\n').filter(|line| seen.insert(*line)).collect())
}

pub(crate) fn require_size(what: &str, bytes: usize, most: usize) -> Result<(), Error> {
    if bytes <= most {
        return Ok(());
    }
    Err(too_much(format!(
        "{what} is over the limit of {most} bytes; ask for less, or raise the server's --max-request"
    )))
}

/// The triples of a stored graph.
pub(crate) fn stored(text: &str) -> impl Iterator<Item = Triple> {
    RdfParser::from_format(RdfFormat::NTriples).lenient().for_slice(text).flatten().map(Triple::from)
}

pub(crate) fn push_line(lines: &mut String, triple: &Triple) {
    _ = writeln!(lines, "{triple} .");
}

pub(crate) fn write(triples: impl IntoIterator<Item = Triple>, syntax: Syntax) -> Result<String, Error> {
    let mut writer = RdfSerializer::from_format(syntax.format()).for_writer(Vec::new());
    let written = triples.into_iter().try_for_each(|triple| writer.serialize_triple(&triple));
    let bytes = written.and_then(|()| writer.finish()).map_err(|fault| {
        invalid(format!("these triples cannot be written as {}: {fault}; ask for another format", syntax.format()))
    })?;
    let text = String::from_utf8(bytes).map_err(|fault| invalid(fault.to_string()))?;
    Ok(if syntax == Syntax::RdfXml { xml::keep_returns(&text) } else { text })
}

fn read(
    text: &str,
    syntax: Syntax,
    base: &str,
    mut accept: impl FnMut(Quad) -> Result<(), Error>,
) -> Result<(), Error> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let bad_base = |fault| invalid(format!("graph: {:?} is not an absolute IRI: {fault}", clip(base)));
    if syntax == Syntax::RdfXml {
        let base = Iri::parse(base.to_owned()).map_err(bad_base)?;
        return xml::read(text, base, |triple| accept(triple.in_graph(GraphName::DefaultGraph)));
    }
    let parser = RdfParser::from_format(syntax.format()).with_base_iri(base).map_err(bad_base)?;
    if syntax == Syntax::JsonLd {
        // Its strict parser leaves out a triple with a bad term, and says nothing.
        let mut quads = parser.lenient().for_slice(text);
        return quads.try_for_each(|quad| accept(checked(quad.map_err(|fault| syntax_error(&fault))?)?));
    }
    parser.for_slice(text).try_for_each(|quad| accept(quad.map_err(|fault| syntax_error(&fault))?))
}

/// Does for a lenient parser's quad what a strict one would have done.
fn checked(mut quad: Quad) -> Result<Quad, Error> {
    let object = match &quad.object {
        Term::NamedNode(iri) => Some(iri.as_str()),
        Term::Literal(literal) => Some(literal.datatype().as_str()),
        Term::BlankNode(_) => None,
    };
    let subject = if let NamedOrBlankNode::NamedNode(iri) = &quad.subject { Some(iri.as_str()) } else { None };
    let graph = if let GraphName::NamedNode(iri) = &quad.graph_name { Some(iri.as_str()) } else { None };
    for iri in [subject, Some(quad.predicate.as_str()), object, graph].into_iter().flatten() {
        Iri::parse(iri)
            .map_err(|fault| invalid(format!("{:?} is not an absolute IRI: {fault}", format!("{iri:.300}"))))?;
    }
    if let Term::Literal(literal) = &mut quad.object
        && let Some(tag) = literal.language()
    {
        *literal = Literal::new_language_tagged_literal(literal.value(), tag)
            .map_err(|fault| invalid(format!("{:?} is not a language tag: {fault}", clip(tag))))?;
    }
    Ok(quad)
}

fn syntax_error(fault: &RdfSyntaxError) -> Error {
    let text = fault.to_string();
    if text.contains("LoadDocumentCallback") {
        return invalid(
            "the document names a remote @context, and nothing is fetched; put the context in the document",
        );
    }
    let reason =
        text.strip_prefix("Parser error").and_then(|rest| rest.split_once(": ")).map_or(&*text, |parts| parts.1);
    invalid(match fault.location() {
        Some(at) => format!("line {}, column {}: {reason:.300}", at.start.line + 1, at.start.column + 1),
        None => format!("{reason:.300}"),
    })
}

/// Names a document's blank nodes so that no other graph has them, and alike whenever it is written to the same IRI.
pub(crate) struct Labels {
    first: u128,
    known: HashMap<BlankNode, u128>,
}

impl Labels {
    pub fn new(iri: &str, text: &str, salt: u64) -> Labels {
        let mut digest = Xxh3::with_seed(salt);
        [iri, " ", text].iter().for_each(|part| digest.update(part.as_bytes()));
        Labels { first: digest.digest128(), known: HashMap::default() }
    }

    pub fn relabel(&mut self, mut triple: Triple) -> Triple {
        if let NamedOrBlankNode::BlankNode(node) = &mut triple.subject {
            self.rename(node);
        }
        if let Term::BlankNode(node) = &mut triple.object {
            self.rename(node);
        }
        triple
    }

    fn rename(&mut self, node: &mut BlankNode) {
        let next = self.first.wrapping_add(self.known.len() as u128);
        // RDF/XML needs a label to start with a letter.
        *node = BlankNode::new_unchecked(format!("n{:x}", self.known.entry(node.clone()).or_insert(next)));
    }
}
