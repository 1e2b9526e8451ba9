//! An entry's `ETag`.
//!
//! It is the version, and then a hash if the entry shows anything that can change without the version, as a claim does.

use std::collections::BTreeMap;

use axum::http::HeaderName;
use axum::http::header::ETAG;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

/// The members that an id and a version settle. `kept` and `consumed` are those of a write's result.
const SETTLED: &str = "id type data version written_at key priority lane expires_at max_attempts from to origin graph rdf \
     record_ttl time_limit backoff meta on_conflict on_failure content_type body kept consumed";

pub(super) struct EntryTag(String);

impl EntryTag {
    /// Of an entry or of a write's result, if that names one.
    pub fn of(json: &[u8]) -> Option<EntryTag> {
        let members: BTreeMap<&str, &RawValue> = serde_json::from_slice(json).ok()?;
        let version = members.get("version")?.get();
        let is_settled = |(name, value): (&&str, &&RawValue)| match *name {
            "state" => value.get() == r#""ready""#,
            name => SETTLED.split(' ').any(|settled| settled == name),
        };
        Some(EntryTag(match members.iter().all(is_settled) {
            true => version.into(),
            false => format!("{version}-{}", hex::encode(&Sha256::digest(json)[..8])),
        }))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn header(&self) -> [(HeaderName, String); 1] {
        [(ETAG, format!("\"{}\"", self.0))]
    }
}

/// `None` for a tag that this server never made.
pub(super) fn version_in(tag: &str) -> Option<u32> {
    tag.split('-').next()?.parse().ok().filter(|&version| version > 0)
}
