//! The settings for connecting to a server.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use tupled_model::call::check_space_name;
use tupled_net::Address;

use crate::client::Backend;
use crate::error::{Error, Result};
use crate::identity::Identity;
use crate::remote::Remote;
use crate::space::Space;

/// Settings for a remote [`Space`], from [`Space::builder`].
#[derive(Clone)]
#[must_use]
pub struct Builder {
    address: Result<Address>,
    token: Option<String>,
    identity: Option<Result<Identity>>,
    space: Option<String>,
    timeout: Duration,
    heartbeat: Duration,
}

impl Space {
    /// Connects to a server at a URL such as `tupled://127.0.0.1:8875/main`.
    ///
    /// Separate several hosts with commas, and use `tupleds://` for TLS. `TUPLED_TOKEN`, `TUPLED_AS` and
    /// `TUPLED_CA` are honoured; [`Space::builder`] sets them in code.
    pub async fn connect(url: impl AsRef<str>) -> Result<Space> {
        Space::builder(url).connect().await
    }

    /// Starts the settings for connecting to a server.
    pub fn builder(url: impl AsRef<str>) -> Builder {
        Builder {
            address: url.as_ref().parse().map_err(Error::from),
            token: None,
            identity: None,
            space: None,
            timeout: Duration::from_secs(10),
            heartbeat: Duration::from_secs(10),
        }
    }
}

impl Builder {
    /// The access token. The default is `TUPLED_TOKEN`; an empty one is none. White space around it is dropped.
    pub fn token(self, token: impl Into<String>) -> Builder {
        Builder { token: Some(token.into()), ..self }
    }

    /// Who is calling: an object with any of `instance`, `app`, `device`, `person` and `group`, or its JSON text.
    /// The default is `TUPLED_AS`.
    pub fn identity(self, identity: impl Serialize) -> Builder {
        Builder { identity: Some(Identity::parse(identity, "the identity")), ..self }
    }

    /// Uses this space in place of the one in the URL.
    pub fn space(self, name: impl Into<String>) -> Builder {
        Builder { space: Some(name.into()), ..self }
    }

    /// Trusts the certificates in a PEM file in place of the system's. The default is `TUPLED_CA`.
    /// The URL must start with `tupleds://`.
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
        let name = self.space.or_else(|| address.named_space().map(str::to_owned));
        name.as_deref().map(check_space_name).transpose()?;
        let identity = self.identity.unwrap_or_else(Identity::from_environment)?;
        let token = address.token(self.token)?;
        let remote = Remote::connect(address, token, self.timeout, self.heartbeat).await?;
        Ok(Space::new(Backend::Remote(Box::new(remote)), name, identity))
    }
}
