//! Who is calling.

use std::sync::LazyLock;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::error::{Error, Result};

static THIS_PROCESS: LazyLock<String> =
    LazyLock::new(|| format!("{}:{}", gethostname::gethostname().to_string_lossy(), std::process::id()));

/// The JSON text of `as`.
#[derive(Clone)]
pub(crate) struct Identity {
    /// What the user gave.
    pub caller: Option<String>,
    /// For a claim: the same, with an `instance` that names the host and the process unless the user gave one.
    pub holder: String,
}

impl Identity {
    fn new(mut members: Map<String, Value>) -> Identity {
        let caller = (!members.is_empty()).then(|| Value::from(members.clone()).to_string());
        members.entry("instance").or_insert_with(|| THIS_PROCESS.as_str().into());
        Identity { caller, holder: Value::from(members).to_string() }
    }

    /// From an object, or its JSON text.
    pub fn parse(identity: impl Serialize, source: &str) -> Result<Identity> {
        let value = match serde_json::to_value(identity) {
            Ok(Value::String(text)) => serde_json::from_str(&text),
            other => other,
        };
        match value {
            Ok(Value::Object(members)) => Ok(Identity::new(members)),
            _ => Err(Error::invalid(format!(r#"{source} must be a JSON object, such as {{"app":"viewer"}}"#))),
        }
    }

    pub fn from_environment() -> Result<Identity> {
        let text = std::env::var("TUPLED_AS").ok().filter(|text| !text.is_empty());
        text.map_or_else(|| Ok(Identity::default()), |text| Identity::parse(text, "TUPLED_AS"))
    }
}

impl Default for Identity {
    fn default() -> Identity {
        Identity::new(Map::new())
    }
}
