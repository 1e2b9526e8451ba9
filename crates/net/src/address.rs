//! Where a server is, and how to open a stream to it.

use std::fmt;
use std::net::Ipv6Addr;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::OnceLock;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls;
use tokio_rustls::rustls::pki_types::ServerName;
use tupled_model::call::{DEFAULT_SPACE, check_space_name};
use tupled_model::error::{Code, Error, clip, invalid};

use crate::tls;

const DEFAULT_PORT: u16 = 8875;

/// What a [`Stream`] can do.
pub trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

/// A plain or TLS connection. Flush it after writing.
pub type Stream = Box<dyn Transport>;

/// A parsed URL: `tupled://host:port,host:port/space`, or `tupleds://…` for TLS.
///
/// ```
/// # use tupled_net::Address;
/// let address: Address = "tupleds://one,two:9000/jobs".parse()?;
/// assert_eq!(address.hosts(), ["one:8875", "two:9000"]);
/// assert_eq!(address.space(), "jobs");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Address {
    hosts: Vec<String>,
    space: Option<String>,
    tls: bool,
    ca_file: Option<PathBuf>,
    /// Reading the system's roots is slow, so it is done once, and only for TLS.
    connector: OnceLock<TlsConnector>,
}

impl Address {
    /// Each is `host:port`. There is at least one.
    pub fn hosts(&self) -> &[String] {
        &self.hosts
    }

    /// `main` unless the URL names another.
    pub fn space(&self) -> &str {
        self.named_space().unwrap_or(DEFAULT_SPACE)
    }

    /// The space, if the URL names one.
    pub fn named_space(&self) -> Option<&str> {
        self.space.as_deref()
    }

    /// Whether the scheme is `tupleds`.
    pub fn is_tls(&self) -> bool {
        self.tls
    }

    /// Trusts the certificates in a PEM file in place of the system's. The default is the file in `TUPLED_CA`.
    ///
    /// Connecting is then refused unless the scheme is `tupleds`.
    #[must_use]
    pub fn with_ca_file(self, path: impl Into<PathBuf>) -> Address {
        Address { ca_file: Some(path.into()), connector: OnceLock::new(), ..self }
    }

    /// Connects to `host:port`, with no time limit and no login.
    ///
    /// A host that cannot be reached gives `TRYAGAIN`, and one that cannot be trusted `INVALID`.
    #[doc(hidden)]
    pub async fn open(&self, host: &str) -> Result<Stream, Error> {
        self.check_ca_file()?;
        let unreachable = |cause| Error::new(Code::TryAgain, format!("cannot reach {host}: {cause}"));
        let connector = self.tls.then(|| self.connector()).transpose()?;
        let socket = TcpStream::connect(host).await.map_err(unreachable)?;
        // Dialling a closed local port often enough ends with the kernel joining a socket to itself.
        if socket.local_addr().ok() == socket.peer_addr().ok() {
            return Err(unreachable(std::io::ErrorKind::ConnectionRefused.into()));
        }
        socket.set_nodelay(true).map_err(unreachable)?;
        let Some(connector) = connector else { return Ok(Box::new(socket)) };
        let name = host.rsplit_once(':').map_or(host, |(name, _)| name).trim_matches(['[', ']']);
        let name = ServerName::try_from(name.to_owned())
            .map_err(|_| invalid!("{name} is not a name that a certificate can have"))?;
        match connector.connect(name.clone(), socket).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(cause) => Err(match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(why)) => tls::refusal(host, &name, why),
                Some(why) => {
                    invalid!("TLS with {host} failed ({why}); if the server has no TLS, use tupled://")
                }
                None => unreachable(cause),
            }),
        }
    }

    /// Refuses a CA file beside a plain URL: whoever gave it believes that the connection is encrypted.
    #[doc(hidden)]
    pub fn check_ca_file(&self) -> Result<(), Error> {
        match &self.ca_file {
            Some(path) if !self.tls => Err(invalid!(
                "the CA file {} is given, but tupled:// has no TLS; start the URL with tupleds://, or leave the file out",
                path.display()
            )),
            _ => Ok(()),
        }
    }

    /// Gives the token to send: this one or else `TUPLED_TOKEN`, less the white space around it. An empty one is none.
    ///
    /// It is refused if it would go in clear although `TUPLED_CA` is set.
    #[doc(hidden)]
    pub fn token(&self, given: Option<String>) -> Result<Option<String>, Error> {
        self.check_ca_file()?;
        let token = given.or_else(|| std::env::var("TUPLED_TOKEN").ok()).unwrap_or_default();
        match token.trim() {
            "" => Ok(None),
            _ if !self.tls && tls::ca_file_from_environment().is_some() => Err(invalid!(
                "TUPLED_CA is set, but tupled:// would send the token in clear; start the URL with tupleds://, or unset TUPLED_CA"
            )),
            token => Ok(Some(token.to_owned())),
        }
    }

    fn connector(&self) -> Result<&TlsConnector, Error> {
        if let Some(connector) = self.connector.get() {
            return Ok(connector);
        }
        let connector = tls::connector(self.ca_file.clone().or_else(tls::ca_file_from_environment).as_deref())?;
        Ok(self.connector.get_or_init(|| connector))
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(url: &str) -> Result<Address, Error> {
        if url.contains(['@', '?']) {
            // It may hold a secret, so it is not quoted.
            return Err(invalid!("a URL takes no user, password or query; give a token in TUPLED_TOKEN"));
        }
        let malformed =
            |fault: &str| invalid!("the URL {:?} {fault}; write one like tupled://127.0.0.1:8875/main", clip(url));
        let (tls, rest) = match url.split_once("://") {
            Some(("tupled", rest)) => (false, rest),
            Some(("tupleds", rest)) => (true, rest),
            _ => return Err(malformed("does not start with tupled:// or tupleds://")),
        };
        let (hosts, space) = rest.split_once('/').unwrap_or((rest, ""));
        let space = space.strip_suffix('/').unwrap_or(space);
        let space = (!space.is_empty()).then(|| space.to_owned());
        space.as_deref().map(check_space_name).transpose()?;
        let hosts = hosts.split(',').map(with_port).collect::<Option<_>>();
        let hosts = hosts.ok_or_else(|| malformed("has a bad host or port"))?;
        Ok(Address { hosts, space, tls, ca_file: None, connector: OnceLock::new() })
    }
}

fn with_port(host: &str) -> Option<String> {
    let (name, port) = match host.rsplit_once(':') {
        Some((name, port)) if !host.ends_with(']') => (name, port.parse().ok().filter(|&port| port != 0)?),
        _ => (host, DEFAULT_PORT),
    };
    let valid = match name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
        Some(numbers) => numbers.parse::<Ipv6Addr>().is_ok(),
        None => !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)),
    };
    valid.then(|| format!("{name}:{port}"))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tupled{}://{}/{}", if self.tls { "s" } else { "" }, self.hosts.join(","), self.space())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gets_its_default_port_and_space() {
        for (url, whole) in [
            ("tupled://a", "tupled://a:8875/main"),
            ("tupled://a:1/", "tupled://a:1/main"),
            ("tupled://a:1/b/", "tupled://a:1/b"),
            ("tupleds://[::1],[::1]:2,b.c:3/x-y", "tupleds://[::1]:8875,[::1]:2,b.c:3/x-y"),
        ] {
            assert_eq!(url.parse::<Address>().unwrap().to_string(), whole);
        }
    }

    #[test]
    fn a_malformed_url_is_refused_without_showing_a_password() {
        for rest in ["", "a,", "a:", "a:0", "a:65536", "::1", "[x]", "a b", "a/b/c", "me:secret@a", "a?token=secret"] {
            let error = format!("tupled://{rest}").parse::<Address>().unwrap_err();
            assert_eq!(error.code, Code::Invalid, "{rest}");
            assert!(!error.message.contains("secret"));
        }
        assert!("redis://a".parse::<Address>().is_err());
    }
}
