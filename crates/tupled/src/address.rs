//! Where a server is, and how to open a stream to it.

use std::fmt;
use std::net::Ipv6Addr;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore};
use tupled_engine::call::{DEFAULT_SPACE, check_space_name};
use tupled_engine::error::clip;

use crate::{Code, Error, Result};

const DEFAULT_PORT: u16 = 8875;

/// What a [`Stream`] can do.
pub trait Transport: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Transport for T {}

/// A plain or TLS connection. Flush it after writing.
pub type Stream = Box<dyn Transport>;

/// A parsed URL: `tupled://host:port,host:port/space`, or `tupleds://…` for TLS.
///
/// ```
/// let address: tupled::Address = "tupleds://one,two:9000/jobs".parse()?;
/// assert_eq!(address.hosts(), ["one:8875", "two:9000"]);
/// assert_eq!(address.space(), "jobs");
/// # Ok::<(), tupled::Error>(())
/// ```
#[derive(Clone)]
pub struct Address {
    hosts: Vec<String>,
    space: String,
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
        &self.space
    }

    /// Whether the scheme is `tupleds`.
    pub fn is_tls(&self) -> bool {
        self.tls
    }

    /// Trusts the certificates in a PEM file in place of the system's. The default is the file in `TUPLED_CA`.
    #[must_use]
    pub fn with_ca_file(self, path: impl Into<PathBuf>) -> Address {
        Address { ca_file: Some(path.into()), connector: OnceLock::new(), ..self }
    }

    /// Connects to `host:port`, with no time limit and no login.
    ///
    /// A host that cannot be reached gives [`Code::TryAgain`], and one that cannot be trusted [`Code::Invalid`].
    #[doc(hidden)]
    pub async fn open(&self, host: &str) -> Result<Stream> {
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
            .map_err(|_| Error::invalid(format!("{name} is not a name that a certificate can have")))?;
        match connector.connect(name, socket).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(cause) => Err(match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(why)) => Error::invalid(format!(
                    "the certificate of {host} is refused ({why}); to trust a private authority, name its PEM file in TUPLED_CA"
                )),
                Some(why) => {
                    Error::invalid(format!("TLS with {host} failed ({why}); if the server has no TLS, use tupled://"))
                }
                None => unreachable(cause),
            }),
        }
    }

    fn connector(&self) -> Result<&TlsConnector> {
        if let Some(connector) = self.connector.get() {
            return Ok(connector);
        }
        #[allow(deprecated, reason = "the other provider needs more than a C compiler to build")]
        let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(|cause| Error::invalid(format!("cannot set up TLS: {cause}")))?
            .with_root_certificates(self.roots()?)
            .with_no_client_auth();
        Ok(self.connector.get_or_init(|| Arc::new(config).into()))
    }

    fn roots(&self) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        let named = std::env::var_os("TUPLED_CA").filter(|path| !path.is_empty()).map(PathBuf::from);
        let Some(path) = self.ca_file.clone().or(named) else {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            return Ok(roots);
        };
        let certificates = CertificateDer::pem_file_iter(&path)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .map_err(|cause| Error::invalid(format!("cannot read certificates from {}: {cause}", path.display())))?;
        match roots.add_parsable_certificates(certificates) {
            (0, _) => Err(Error::invalid(format!("{} holds no PEM certificate", path.display()))),
            _ => Ok(roots),
        }
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(url: &str) -> Result<Address> {
        if url.contains(['@', '?']) {
            // It may hold a secret, so it is not quoted.
            return Err(Error::invalid("a URL takes no user, password or query; give a token in TUPLED_TOKEN"));
        }
        let malformed = |fault: &str| {
            Error::invalid(format!("the URL {:?} {fault}; write one like tupled://127.0.0.1:8875/main", clip(url)))
        };
        let (tls, rest) = match url.split_once("://") {
            Some(("tupled", rest)) => (false, rest),
            Some(("tupleds", rest)) => (true, rest),
            _ => return Err(malformed("does not start with tupled:// or tupleds://")),
        };
        let (hosts, space) = rest.split_once('/').unwrap_or((rest, ""));
        let space = space.strip_suffix('/').unwrap_or(space);
        let space = if space.is_empty() { DEFAULT_SPACE } else { space };
        check_space_name(space)?;
        let hosts = hosts.split(',').map(with_port).collect::<Option<_>>();
        let hosts = hosts.ok_or_else(|| malformed("has a bad host or port"))?;
        Ok(Address { hosts, space: space.to_owned(), tls, ca_file: None, connector: OnceLock::new() })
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
        write!(f, "tupled{}://{}/{}", if self.tls { "s" } else { "" }, self.hosts.join(","), self.space)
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
            assert_eq!(error.code(), Code::Invalid, "{rest}");
            assert!(!error.message().contains("secret"));
        }
        assert!("redis://a".parse::<Address>().is_err());
    }
}
