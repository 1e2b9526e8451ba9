//! An RDF file as steps: one for each of its graphs.

use std::io::Read;
use std::path::Path;

use tupled_engine::type_name::check_type_name;
use tupled_rdf::Syntax;

use super::batches::{Step, Steps};
use super::options::WriteOptions;
use super::source::Source;
use crate::failure::{Failure, Outcome};
use crate::values::quoted;

pub fn syntax_of(file: &Path) -> Option<Syntax> {
    Syntax::from_extension(file.extension()?.to_str()?)
}

/// `graph` names the triples that the file puts in no named graph.
pub fn steps(
    source: &Source,
    syntax: Syntax,
    type_name: &str,
    graph: Option<&str>,
    options: &WriteOptions,
) -> Outcome<Steps> {
    check_type_name(type_name)?;
    let mut bytes = Vec::new();
    source
        .reader()
        .read_to_end(&mut bytes)
        .map_err(|error| Failure::invalid(error.to_string()).within(&source.name))?;
    let text = tupled_rdf::decode(&bytes).map_err(|error| error.within(&source.name))?;
    let base = graph.map_or_else(|| file_iri(&source.name), String::from);
    let graphs = tupled_rdf::split(&text, syntax, &base).map_err(|error| error.within(&source.name))?;
    let common = format!(r#""op":"write","type":{},"format":"ntriples"{}"#, quoted(type_name), options.members()?);
    let (graph, end) = (graph.map(String::from), source.size);
    Ok(Box::new(graphs.into_iter().map(move |(iri, triples)| {
        let name = iri.or(graph.clone()).map(|iri| format!(r#","graph":{}"#, quoted(&iri))).unwrap_or_default();
        Ok(Step { text: format!(r#"{{{common}{name},"data":{}}}"#, quoted(&triples)), line: 0, depth: 0, end })
    })))
}

/// What relative IRIs in the file are resolved against.
fn file_iri(name: &str) -> String {
    let path = std::path::absolute(name).unwrap_or_else(|_| name.into());
    path.as_os_str().as_encoded_bytes().iter().fold("file://".to_owned(), |iri, &byte| {
        let plain = byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte);
        if plain { format!("{iri}{}", char::from(byte)) } else { format!("{iri}%{byte:02X}") }
    })
}
