//! What a file holds: as told, or else as its name and its start say.

use std::io::Read;
use std::path::Path;

use clap::ValueEnum;
use tupled_rdf::Syntax;

use super::source::{Source, unreadable};
use crate::failure::{Failure, Outcome};

const HEAD: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "lower")]
pub enum Format {
    Json,
    #[value(alias = "ndjson")]
    Jsonl,
    Csv,
    Tsv,
    #[value(alias = "ttl")]
    Turtle,
    #[value(alias = "nt")]
    NTriples,
    #[value(aliases = ["rdf", "owl", "xml"])]
    RdfXml,
    JsonLd,
    TriG,
    #[value(alias = "nq")]
    NQuads,
}

/// What the other options say of a file that has no telling name.
pub struct Hints {
    pub has_type: bool,
    pub has_graph: bool,
    pub has_table_options: bool,
}

impl Format {
    pub fn syntax(self) -> Option<Syntax> {
        Some(match self {
            Format::Json | Format::Jsonl | Format::Csv | Format::Tsv => return None,
            Format::Turtle => Syntax::Turtle,
            Format::NTriples => Syntax::NTriples,
            Format::RdfXml => Syntax::RdfXml,
            Format::JsonLd => Syntax::JsonLd,
            Format::TriG => Syntax::TriG,
            Format::NQuads => Syntax::NQuads,
        })
    }

    /// By the extension, or the one before `.gz`.
    pub fn named(file: &Path) -> Option<Format> {
        Format::from_str(without_gz(file).extension()?.to_str()?, true).ok()
    }

    pub fn of(source: &Source, told: Option<Format>, named: Option<Format>, hints: &Hints) -> Outcome<Format> {
        let mut head = Vec::new();
        source.text().take(HEAD).read_to_end(&mut head).map_err(unreadable)?;
        if let Some(cause) = not_text(&head) {
            return Err(Failure::invalid(cause));
        }
        Ok(told.unwrap_or_else(|| guess(&String::from_utf8_lossy(&head), named, hints)))
    }
}

pub fn without_gz(file: &Path) -> std::path::PathBuf {
    let is_packed = file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
    if is_packed { file.with_extension("") } else { file.into() }
}

fn not_text(head: &[u8]) -> Option<&'static str> {
    Some(match head {
        [b'P', b'K', 3, 4, ..] => "it is a zip archive or a spreadsheet; unpack it, or save the sheet as CSV",
        [0xD0, 0xCF, 0x11, 0xE0, ..] => "it is a spreadsheet; save the sheet as CSV",
        [0x28, 0xB5, 0x2F, 0xFD, ..] => "it is compressed with zstd; pipe it in from zstdcat",
        [0xFD, b'7', b'z', b'X', b'Z', ..] => "it is compressed with xz; pipe it in from xzcat",
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => "it is compressed with bzip2; pipe it in from bzcat",
        _ if head.get(257..262) == Some(b"ustar") && head.contains(&0) => "it is a tar archive; unpack it",
        _ if head.iter().take(4).any(|byte| *byte == 0) => {
            "it is not text, or is UTF-32, or UTF-16 with no byte-order mark; save it as UTF-8"
        }
        _ => return None,
    })
}

fn guess(head: &str, named: Option<Format>, hints: &Hints) -> Format {
    let is_remark = |line: &str| line.is_empty() || ["#", "//", "```"].iter().any(|mark| line.starts_with(mark));
    let remarks: usize = head.split_inclusive('\n').take_while(|line| is_remark(line.trim())).map(str::len).sum();
    let start = head[remarks..].trim_start();
    let is_json = start.starts_with(['{', '[']);
    let is_xml = start.starts_with('<') && !is_turtle(start);
    match named {
        // Editors and downloads put any RDF under any of its extensions.
        Some(named) if named.syntax().is_some() => match named {
            _ if is_xml && (head.contains("xmlns") || start.starts_with("<?")) => Format::RdfXml,
            Format::RdfXml | Format::JsonLd if is_turtle(start) => turtle_or_quads(start),
            _ if is_json && opens_with_text(start) => Format::JsonLd,
            Format::NTriples | Format::Turtle => turtle_or_quads(start),
            _ => named,
        },
        Some(Format::Csv | Format::Tsv) if !(is_json && opens_with_text(start)) => Format::Csv,
        _ if is_json && (hints.has_graph || (!hints.has_type && is_linked_data(start))) => Format::JsonLd,
        Some(Format::Json | Format::Jsonl) => Format::Json,
        _ if is_json || head.trim_start().starts_with("/*") => Format::Json,
        _ if is_xml && head.contains("22-rdf-syntax-ns#") => Format::RdfXml,
        _ if is_turtle(start) => turtle_or_quads(start),
        _ if hints.has_table_options || (!is_xml && head.contains([',', ';', '\t', '|'])) => Format::Csv,
        _ => Format::Json,
    }
}

/// Brackets, and then the name of a member. Turtle and a table's header may start with a bracket too.
fn opens_with_text(start: &str) -> bool {
    let inside = start.trim_start_matches(|c: char| c == '[' || c.is_whitespace());
    inside.strip_prefix('{').is_some_and(|members| members.trim_start().starts_with('"'))
}

/// An exported entry may have such a member in its data, but starts with its own.
fn is_linked_data(start: &str) -> bool {
    let first_name = start.trim_start_matches(|c: char| matches!(c, '[' | '{') || c.is_whitespace());
    first_name.starts_with("\"@") || (start.contains(r#""@context""#) && !start.contains(r#""data""#))
}

fn is_turtle(start: &str) -> bool {
    let mut words = start.split_whitespace();
    let (first, second) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let iri = first.strip_prefix('<').and_then(|rest| rest.split_once('>')).map(|(iri, _)| iri);
    // A tag with a prefix and no attributes could not declare that prefix.
    iri.is_some_and(|iri| !iri.starts_with(['!', '?']) && (iri.is_empty() || iri.contains([':', '#', '/'])))
        || ["@prefix", "@base", "_:"].iter().any(|word| first.starts_with(word))
        || (first.eq_ignore_ascii_case("prefix") && second.contains(':'))
        || (["base", "graph"].iter().any(|word| first.eq_ignore_ascii_case(word)) && second.starts_with('<'))
}

/// TriG takes in Turtle and N-Triples, so only lines that have a fourth term need another syntax.
fn turtle_or_quads(start: &str) -> Format {
    let lines = start.rsplit_once('\n').map_or(start, |(lines, _)| lines);
    let graphs = tupled_rdf::split(lines, Syntax::NQuads, "urn:tupled:import");
    if graphs.is_ok_and(|graphs| graphs.iter().any(|(iri, _)| iri.is_some())) { Format::NQuads } else { Format::TriG }
}
