//! The data of `sys.space` and `sys.reader`.

use serde::Deserialize;
use tupled_model::time::Span;

use super::members::span;

/// What `sys.space` says.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(deserialize_with = "span")]
    pub default_ttl: Option<Span>,
    pub max_attempts: Option<u32>,
    /// 0 is no limit.
    pub max_entries: Option<usize>,
    pub default_graph: DefaultGraph,
    pub mediation: bool,
    /// It is parsed apart, as that of `sys.type` is.
    defaults: serde::de::IgnoredAny,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DefaultGraph {
    #[default]
    Union,
    Own,
}

/// A reader's template and position, as its `sys.reader` entry holds them.
#[derive(Debug, Default, Deserialize, serde::Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reader {
    #[serde(rename = "type")]
    pub types: String,
    pub pattern: Box<serde_json::value::RawValue>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Box<serde_json::value::RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub graph: Option<String>,
    /// Empty if it has none. Format 1 did not store it, so such a reader is bound by its next use.
    #[serde(default, rename = "where", skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    /// The name of the token that it belongs to. With none, the first token to use it gets it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub token: String,
    /// The last position in the line that it has had.
    #[serde(default)]
    pub position: Option<String>,
    /// Earlier positions whose reads were cancelled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owed: Vec<String>,
}
