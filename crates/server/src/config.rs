//! How a server listens, and whom it lets in.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use tupled_model::error::{Error, Exceeded};
use tupled_model::limits::Limits;

use crate::public_url::PublicUrl;
use crate::tokens::TokenFileError;

pub const DEFAULT_LISTEN: &str = "127.0.0.1:8875";

/// A request that arrives at least this fast, in bytes a second, never runs out of time.
const SLOWEST_UPLOAD: usize = 16 << 10;

#[derive(Clone, Debug)]
pub struct Config {
    /// `HOST:PORT`. Port 0 picks a free one.
    pub listen: String,
    /// The space that MQTT is served for, which `/v1/whoami` reports.
    pub mqtt_space: Option<String>,
    /// A second address, which takes only MQTT.
    pub mqtt_listen: Option<String>,
    /// The token file. Without one, every caller is an admin.
    pub auth: Option<PathBuf>,
    /// Allows listening beyond loopback without tokens.
    pub insecure: bool,
    pub tls: Option<TlsFiles>,
    /// Web origins, such as `https://app.example`, whose pages may use the server.
    pub allow_origins: Vec<String>,
    /// Further names by which HTTP clients may address a server that has no tokens.
    pub allow_hosts: Vec<String>,
    /// Where a reverse proxy serves it. The proxy removes the path prefix from each request.
    pub public_url: Option<PublicUrl>,
    pub max_connections: usize,
    /// Bytes of one request, as it is sent.
    pub max_request: usize,
    /// Commands in one `MULTI`.
    pub max_batch: usize,
    /// How long a request, a TLS handshake or a login may take to arrive.
    pub request_timeout: Duration,
}

#[derive(Clone, Debug)]
pub struct TlsFiles {
    /// PEM: the server's certificate, then any intermediates.
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            listen: DEFAULT_LISTEN.into(),
            mqtt_space: None,
            mqtt_listen: None,
            auth: None,
            insecure: false,
            tls: None,
            allow_origins: Vec::new(),
            allow_hosts: Vec::new(),
            public_url: None,
            max_connections: 20_000,
            max_request: Limits::default().request,
            max_batch: Limits::default().batch,
            request_timeout: Duration::from_secs(30),
        }
    }
}

impl Config {
    /// How long a request may have been arriving, once this much of it has. A trickle earns next to nothing.
    pub(crate) fn patience(&self, received: usize) -> Duration {
        self.request_timeout + Duration::from_secs((received / SLOWEST_UPLOAD) as u64)
    }

    pub(crate) fn too_slow(&self) -> Error {
        let timeout = self.request_timeout;
        let message =
            format!("the request was not complete after {timeout:?}; send it faster, or raise --request-timeout");
        Error::limit(Exceeded::Count, message)
    }

    pub(crate) fn too_large(&self) -> Error {
        let limit = self.max_request;
        let message =
            format!("the request is over the limit of {limit} bytes; send less, or raise the server's --max-request");
        Error::limit(Exceeded::Size, message)
    }
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error("--listen {listen:?} is not an address ({fault}); write HOST:PORT, such as {DEFAULT_LISTEN}")]
    Address { listen: String, fault: io::Error },
    #[error("cannot listen on {listen}: {fault}; stop what uses that address, or choose another with --listen")]
    Bind { listen: String, fault: io::Error },
    #[error(
        "{0} can be reached from other machines, and anyone there would be an admin; \
         require tokens with --auth FILE, or accept that with --insecure"
    )]
    Exposed(String),
    #[error(
        "--allow-origin {0:?} is not an origin; write a scheme and a host with no path, such as https://app.example"
    )]
    Origin(String),
    #[error(
        "--allow-origin '*' would make every web page that is opened here an admin; \
         name the origins, or require tokens with --auth FILE"
    )]
    AnyOrigin,
    #[error("cannot use {} for TLS: {fault}", path.display())]
    Tls { path: PathBuf, fault: String },
    #[error(transparent)]
    Tokens(#[from] TokenFileError),
}
