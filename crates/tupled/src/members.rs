//! The types of the members that only jobs have.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::choice::State;
use crate::encode::from_json;
use crate::error::Result;
use crate::payload::RawJson;
use crate::time::Timestamp;

/// A JSON value exactly as it was written, such as a result.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json(RawJson);

impl Json {
    /// Reads it as your own type, or gives `INVALID`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        from_json(self.text())
    }

    /// Its text, with no white space between the parts.
    pub fn text(&self) -> &str {
        &self.0.0
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

/// How one of an entry's needs ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Input {
    /// The need's id.
    pub id: String,
    /// [`State::Done`], unless the entry has [`OnFailure::Run`](crate::OnFailure::Run).
    pub state: State,
    /// The need's type, only in a list with `bodies`.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// `None` if its ack gave none or `null`, or it is `too_large` or `withheld`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Json>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The results together are over the limit on a reply, and this one is left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub too_large: bool,
    /// The caller may not read the need, so any result is left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withheld: bool,
}

/// One of an entry's last failures.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FailedAttempt {
    /// When it failed.
    pub at: Timestamp,
    /// Why.
    pub error: Option<String>,
}

/// A body is base64 inside JSON.
pub(crate) mod body {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    pub fn serialize<S: Serializer>(body: &Option<Vec<u8>>, serializer: S) -> Result<S::Ok, S::Error> {
        body.as_ref().map(|body| BASE64_STANDARD.encode(body)).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<u8>>, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?;
        text.map(|text| BASE64_STANDARD.decode(text)).transpose().map_err(de::Error::custom)
    }
}
