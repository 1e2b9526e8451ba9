//! What the server and a worker say to each other. Both are the same program, so this is no stable format, but the
//! framing and [`Asked`] also cross links.
//!
//! A frame is its length and then parts, each after its own length. The first part is a header in JSON,
//! and the rest are the texts that go with it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use arcstr::ArcStr;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tupled_model::access::Access;
use tupled_model::error::Error;

use crate::syntax::Syntax;

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Changes to a space, with a text for each. With `reset`, what the worker had of the space goes first.
    Follow { space: String, reset: bool, changes: Vec<Change> },
    /// The task's texts are followed by so many for each round of questions to linked spaces, and then by the vocabulary.
    Run { task: Task, scope: Box<Scope>, bounds: Bounds, rounds: Option<Vec<usize>> },
    /// Ends the task being run, if it has not ended by itself. It gets no answer of its own.
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Change {
    Graph(Head),
    Mapping { id: u64, name: String },
    Gone(u64),
}

/// All that a worker knows of a graph's entry.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Head {
    pub id: u64,
    pub version: u64,
    pub iri: String,
    pub type_name: String,
    pub ready: bool,
    /// Its priority and place, which sort in the order of delivery.
    pub rank: (Reverse<i64>, u64),
}

/// What a task may see.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Scope {
    pub space: String,
    pub access: Access,
    /// Graphs that open transactions have taken.
    pub hidden: Vec<u64>,
    pub union: bool,
    pub mediation: bool,
    /// What linked spaces add to the vocabulary and mappings.
    #[serde(skip)]
    pub vocabulary: ArcStr,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Bounds {
    pub memory: u64,
    pub output: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    /// Merges documents into the N-Triples of one graph. `None` marks a text that is already stored.
    Parse {
        iri: String,
        syntaxes: Vec<Option<Syntax>>,
        salt: u64,
    },
    /// Rewrites stored graphs, with their derived triples if the scope has mediation.
    Render(Syntax),
    CheckMapping,
    /// Finds the graphs that satisfy a `where`, in the order of delivery.
    Find {
        ready_only: bool,
        most: usize,
    },
    /// Tries a `where`, the first text, on each graph that follows it.
    Test,
    Query(Asked),
    Update(Protocol),
    /// Writes out the vocabulary, for other spaces to mediate by.
    Vocabulary {
        mappings: bool,
    },
    /// Finds the quads that another space's worker wants.
    Excerpt,
    /// Takes out of some wants the terms that the space to be asked may not learn. The first text is the query, or else
    /// the `where`. So many texts of wants follow, and then the excerpts which that space has sent.
    Redact {
        query: Option<Protocol>,
        wanted: usize,
    },
}

/// All that goes with a query's text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Asked {
    pub request: Protocol,
    pub results: ResultSyntax,
    pub rdf: Syntax,
}

/// What the SPARQL Protocol can say beside the text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Protocol {
    pub base: Option<String>,
    pub default_graphs: Vec<String>,
    pub named_graphs: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ResultSyntax {
    Json,
    Xml,
    Csv,
    Tsv,
}

/// Each task fills in the members that concern it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Answer {
    /// A code's name and a message.
    pub refusal: Option<(String, String)>,
    /// The task must be run again, once the linked spaces have been asked for what the text wants.
    pub wants_more: bool,
    /// `Follow`: the triples, graphs and mappings that the worker now has of the space.
    pub size: usize,
    /// `Find`: ids and versions.
    pub found: Vec<(u64, u64)>,
    /// `Find`: whether a graph might match only because some triple is missing.
    pub rests_on_absence: bool,
    /// `Find` and `Query`: whether the outcome may change merely because time passes.
    pub rests_on_time: bool,
    /// `Test`: one for each graph.
    pub verdicts: Vec<bool>,
    /// `Query`: whether the text is RDF, not a table or boolean.
    pub is_rdf: bool,
    /// `Query`: whether there was a solution.
    pub solved: bool,
    /// `Update`: each changed graph's IRI, with a text, and whether it remains.
    pub edits: Vec<(String, bool)>,
    /// `Update`: what its outcome rests on.
    pub reads: Reads,
}

/// The graphs whose change could alter what an update does.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Reads {
    pub everything: bool,
    pub iris: BTreeSet<String>,
    /// Those that have one of these terms, in N-Triples.
    pub terms: BTreeSet<String>,
}

impl Reads {
    /// Each has to be looked for in every graph that changes.
    const MOST_TERMS: usize = 64;

    pub fn add_term(&mut self, term: String) {
        if !self.everything {
            self.terms.insert(term);
            self.everything = self.terms.len() > Reads::MOST_TERMS;
        }
    }
}

/// A task's answer, and the texts that go with it.
pub type Outcome = Result<(Answer, Vec<String>), Error>;

pub fn encode(header: &impl Serialize, texts: &[impl AsRef<str>]) -> Vec<u8> {
    let header = serde_json::to_string(header).expect("a header is plain JSON");
    let parts = || std::iter::once(header.as_str()).chain(texts.iter().map(AsRef::as_ref));
    let length: usize = parts().map(|part| 8 + part.len()).sum();
    let mut frame = Vec::with_capacity(8 + length);
    frame.extend((length as u64).to_be_bytes());
    for part in parts() {
        frame.extend((part.len() as u64).to_be_bytes());
        frame.extend(part.as_bytes());
    }
    frame
}

/// Reads what follows a frame's length.
pub fn decode<T: DeserializeOwned>(mut frame: &[u8]) -> Option<(T, Vec<&str>)> {
    let mut parts = Vec::new();
    while let Some((length, rest)) = frame.split_first_chunk() {
        let (part, rest) = rest.split_at_checked(u64::from_be_bytes(*length) as usize)?;
        parts.push(str::from_utf8(part).ok()?);
        frame = rest;
    }
    let header = serde_json::from_str(parts.first()?).ok()?;
    parts.remove(0);
    Some((header, parts))
}
