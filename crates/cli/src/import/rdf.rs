//! An RDF file as steps: one for each of its graphs.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use tupled_model::error::{Error, Exceeded};
use tupled_model::type_name::check_type_name;
use tupled_rdf::Syntax;

use super::format::without_gz;
use super::options::WriteOptions;
use super::source::{Source, unreadable};
use super::step::{Step, Steps, Ties};
use crate::failure::Outcome;
use crate::values::quoted;

/// A document is parsed whole, and a few bytes of gzip could stand for any amount.
const LONGEST: u64 = 1 << 30;

/// The N-Triples of each graph in a document, with its IRI unless the server is to make one.
pub struct Graphs(Arc<[(Option<String>, String)]>);

impl Graphs {
    /// `graph` names the triples that the file puts in no named graph.
    pub fn read(source: &Source, file: &Path, syntax: Syntax, graph: Option<&str>) -> Outcome<Graphs> {
        let mut bytes = Vec::new();
        if source.bytes().take(LONGEST).read_to_end(&mut bytes).map_err(unreadable)? as u64 == LONGEST {
            return Err(Error::limit(Exceeded::Size, "the document is over 1 GiB; split it".to_owned()).into());
        }
        let base = graph.map_or_else(|| file_iri(file), String::from);
        let graphs = tupled_rdf::split(&tupled_rdf::decode(&bytes)?, syntax, &base)?;
        Ok(Graphs(graphs.into_iter().map(|(iri, triples)| (iri.or(graph.map(String::from)), triples)).collect()))
    }

    pub fn steps(&self, type_name: &str, options: &WriteOptions) -> Outcome<Steps> {
        check_type_name(type_name)?;
        let common = format!(r#""op":"write","type":{},"format":"ntriples"{}"#, quoted(type_name), options.members()?);
        let graphs = self.0.clone();
        Ok(Box::new((0..graphs.len()).map(move |position| {
            let (iri, triples) = &graphs[position];
            let name = iri.as_ref().map(|iri| format!(r#","graph":{}"#, quoted(iri))).unwrap_or_default();
            let text = format!(r#"{{{common}{name},"data":{}}}"#, quoted(triples));
            Ok(Step { text, line: 0, depth: 0, version: 1, is_link: false, ties: Ties::default() })
        })))
    }
}

/// What relative IRIs in the file are resolved against.
fn file_iri(file: &Path) -> String {
    let file = if file == Path::new("-") { "/dev/stdin".into() } else { without_gz(file) };
    let path = std::path::absolute(&file).unwrap_or(file);
    path.as_os_str().as_encoded_bytes().iter().fold("file://".to_owned(), |iri, &byte| {
        let plain = byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte);
        if plain { format!("{iri}{}", char::from(byte)) } else { format!("{iri}%{byte:02X}") }
    })
}
