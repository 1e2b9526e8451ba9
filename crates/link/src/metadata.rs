//! What links keep durably in a space, beside its entries. The top byte of a value's number says what kind it is, and 14 is a ledger.

use std::fmt;
use std::ops::ControlFlow;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tupled_engine::Space;
use tupled_model::entry::{Entry, State};
use tupled_model::limits::Limits;
use tupled_model::template::Template;
use tupled_model::token::Id;

const SUBJECT_BITS: u32 = 56;
const SUBJECT: u64 = (1 << SUBJECT_BITS) - 1;

/// A space's name for life. A space that is dropped, or loses its memory, comes back as another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u64")]
pub struct SiteId(pub u64);

impl SiteId {
    pub fn random() -> SiteId {
        SiteId(random() & SUBJECT)
    }

    pub fn parse(text: &str) -> Option<SiteId> {
        u64::from_str_radix(text.strip_prefix('s')?, 16).ok()?.try_into().ok()
    }
}

impl TryFrom<u64> for SiteId {
    type Error = &'static str;

    fn try_from(number: u64) -> Result<SiteId, Self::Error> {
        (number <= SUBJECT).then_some(SiteId(number)).ok_or("a space's id is out of range")
    }
}

impl fmt::Display for SiteId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s{:014x}", self.0)
    }
}

pub fn random() -> u64 {
    getrandom::u64().expect("the system has a source of random numbers")
}

/// The subject of a value about something with a name.
pub fn subject(name: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(name.as_bytes()) & SUBJECT
}

/// Stored as JSON, so that a later version can add members.
pub trait Metadata: Serialize + DeserializeOwned {
    const KIND: u64;

    fn load(space: &Space, subject: u64) -> Option<Self> {
        serde_json::from_slice(space.metadata(Self::KIND << SUBJECT_BITS | subject)?).ok()
    }

    fn load_all(space: &Space) -> Vec<(u64, Self)> {
        let values = space.metadata_in(Self::KIND << SUBJECT_BITS..=Self::KIND << SUBJECT_BITS | SUBJECT);
        values.filter_map(|(number, value)| Some((number & SUBJECT, serde_json::from_slice(value).ok()?))).collect()
    }

    fn store(&self, space: &mut Space, subject: u64) {
        let (number, value) = (Self::KIND << SUBJECT_BITS | subject, serde_json::to_vec(self).expect("it is JSON"));
        if space.metadata(number) != Some(value.as_slice()) {
            space.set_metadata(number, Some(&value));
        }
    }

    fn remove(space: &mut Space, subject: u64) {
        space.set_metadata(Self::KIND << SUBJECT_BITS | subject, None);
    }
}

#[derive(Serialize, Deserialize)]
pub struct Identity {
    pub id: SiteId,
    /// If the space has another history now, it may have forgotten hand-offs.
    pub history: u64,
}

/// A space that has been a neighbour, by its id.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Peer {
    pub name: String,
    /// The link of ours that last led to it.
    pub link: Option<String>,
    /// The name of its own link to us, while it has one.
    pub guest: Option<String>,
    #[serde(default)]
    pub keeps_data: bool,
}

/// What a link knows that its entry must not show, by the link's name.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Private {
    /// The rest holds only for this URL, so that a token never goes where it was not meant to.
    pub url: String,
    pub token: Option<String>,
    pub peer: Option<SiteId>,
}

/// Marks a space as a mirror.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Reflection {
    pub space: String,
    pub link: String,
    /// What the cursor follows: the other space and the template.
    pub source: String,
    pub cursor: Option<String>,
}

impl Metadata for Identity {
    const KIND: u64 = 10;
}

impl Metadata for Peer {
    const KIND: u64 = 11;
}

impl Metadata for Private {
    const KIND: u64 = 12;
}

impl Metadata for Reflection {
    const KIND: u64 = 13;
}

pub fn template(types: &str) -> Template {
    Template::parse(types, "{}", &Limits::default()).expect("the types are well formed")
}

/// In order of id, under one hold of the lock, so there must be few.
pub fn entries(space: &mut Space, types: &str, state: Option<State>) -> Vec<Entry> {
    let (template, mut after, mut found) = (template(types), Id(0), Vec::new());
    let mut keep = |entry: &Entry| {
        found.push(entry.clone());
        ControlFlow::Continue(())
    };
    while !space.walk_slice(&template, state, &mut after, &mut keep) {}
    found
}
