//! The settings for connecting to a server.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use tupled_engine::call::check_space_name;

use crate::remote::Remote;
use crate::space::Backend;
use crate::{Address, Error, Result, Space};

/// Settings for a remote [`Space`], from [`Space::builder`].
#[derive(Clone)]
#[must_use]
pub struct Builder {
    address: Result<Address>,
    token: Option<String>,
    identity: Option<Result<String>>,
    space: Option<String>,
    timeout: Duration,
    heartbeat: Duration,
}

impl Builder {
    pub(crate) fn new(url: &str) -> Builder {
        Builder {
            address: url.parse(),
            token: None,
            identity: None,
            space: None,
            timeout: Duration::from_secs(10),
            heartbeat: Duration::from_secs(10),
        }
    }

    /// The access token. The default is `TUPLED_TOKEN`; an empty one is none.
    pub fn token(self, token: impl Into<String>) -> Builder {
        Builder { token: Some(token.into()), ..self }
    }

    /// Who is calling: an object with any of `instance`, `app`, `device`, `person` and `group`, or its JSON text.
    /// The default is `TUPLED_AS`.
    pub fn identity(self, identity: impl Serialize) -> Builder {
        Builder { identity: Some(identity_text(identity, "the identity")), ..self }
    }

    /// Uses this space in place of the one in the URL.
    pub fn space(self, name: impl Into<String>) -> Builder {
        Builder { space: Some(name.into()), ..self }
    }

    /// Trusts the certificates in a PEM file in place of the system's. The default is `TUPLED_CA`.
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Builder {
        Builder { address: self.address.map(|address| address.with_ca_file(path)), ..self }
    }

    /// How long to keep trying a server that cannot be reached, when connecting and in each call: 10 s unless given.
    ///
    /// Whatever this is, a wait that has begun outlasts an outage of 100 s, and a change that may have been applied
    /// is resent for as long, to learn its result.
    pub fn timeout(self, timeout: Duration) -> Builder {
        Builder { timeout, ..self }
    }

    /// How long the server may be silent before its connection is replaced: 10 s unless given, and twice as long
    /// during a wait. It is kept between 100 ms and 10 s.
    pub fn heartbeat(self, heartbeat: Duration) -> Builder {
        Builder { heartbeat: heartbeat.clamp(Duration::from_millis(100), Duration::from_secs(10)), ..self }
    }

    /// Connects and logs in.
    pub async fn connect(self) -> Result<Space> {
        let address = self.address?;
        let name = self.space.unwrap_or_else(|| address.space().to_owned());
        check_space_name(&name)?;
        let identity = self.identity.or_else(identity_from_environment).transpose()?;
        let token = self.token.or_else(|| std::env::var("TUPLED_TOKEN").ok()).filter(|token| !token.is_empty());
        let remote = Remote::connect(address, token, self.timeout, self.heartbeat).await?;
        Ok(Space::new(Backend::Remote(Box::new(remote)), &name, identity))
    }
}

pub(crate) fn identity_from_environment() -> Option<Result<String>> {
    std::env::var("TUPLED_AS").ok().filter(|text| !text.is_empty()).map(|text| identity_text(text, "TUPLED_AS"))
}

pub(crate) fn identity_text(identity: impl Serialize, source: &str) -> Result<String> {
    let value = match serde_json::to_value(identity) {
        Ok(Value::String(text)) => serde_json::from_str(&text),
        other => other,
    };
    match value {
        Ok(object @ Value::Object(_)) => Ok(object.to_string()),
        _ => Err(Error::invalid(format!(r#"{source} must be a JSON object, such as {{"app":"viewer"}}"#))),
    }
}
