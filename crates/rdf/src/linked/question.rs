//! What this layer says to itself across links. Each message is framed as a worker's is, with texts after a header.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tupled_model::error::Error;

use crate::message::{self, Asked};
use crate::position::Position;
use crate::refusals::malformed;
use crate::vocabularies::Digest;

pub const TOPIC: &str = "rdf";

#[derive(Serialize, Deserialize)]
pub enum Question {
    /// Only whether the space can be reached.
    Presence,
    /// Its vocabulary and mappings. The text is left out if the asker knows its digest.
    Vocabulary { known: Vec<Digest> },
    /// The quads that each text after the first wants, mediated if there is a vocabulary. The first is that, or empty.
    /// The answer has an excerpt for each, and then any wants that follow from them.
    Excerpt { vocabulary: Option<Digest> },
    /// A whole query, over this space alone.
    Query { asked: Asked, mediation: Option<bool> },
    /// Answered once the graphs may have changed since then.
    Change(Position),
}

/// The header of an answer. Each question fills in the members that concern it.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub position: Position,
    /// How many milliseconds ago a graph last moved away.
    pub departure: Option<u64>,
    pub digest: Digest,
    /// Nothing was looked up, since the question must come with its vocabulary.
    pub lacks_vocabulary: bool,
    pub is_rdf: bool,
    pub solved: bool,
}

pub fn decode<T: DeserializeOwned>(frame: &[u8]) -> Result<(T, Vec<&str>), Error> {
    frame.get(size_of::<u64>()..).and_then(message::decode).ok_or_else(malformed)
}
