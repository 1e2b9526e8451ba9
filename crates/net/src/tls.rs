//! Which certificates a client trusts.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{WebPkiServerVerifier, verify_server_name};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    self, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tupled_model::error::{Code, Error, invalid};

pub(crate) fn ca_file_from_environment() -> Option<PathBuf> {
    std::env::var_os("TUPLED_CA").filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Trusts the certificates in the file, or else the system's.
pub(crate) fn connector(ca_file: Option<&Path>) -> Result<TlsConnector, Error> {
    let mut roots = RootCertStore::empty();
    let named = ca_file.map(read_certificates).transpose()?.unwrap_or_default();
    match ca_file {
        Some(_) => roots.add_parsable_certificates(named.iter().cloned()),
        None => roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
    };
    #[allow(deprecated, reason = "the other provider needs more than a C compiler to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let usual =
        WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build().map_err(|_| {
            Error::new(
                Code::Invalid,
                match ca_file {
                    Some(path) => format!("{} holds no PEM certificate", path.display()),
                    None => {
                        "this system trusts no certificate; name a PEM file of those to trust in TUPLED_CA".to_owned()
                    }
                },
            )
        })?;
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|cause| invalid!("cannot set up TLS: {cause}"))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { usual, named }))
        .with_no_client_auth();
    Ok(Arc::new(config).into())
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|cause| invalid!("cannot read certificates from {}: {cause}", path.display()))
}

/// Says why the certificate of `host` is refused, and what would mend it.
pub(crate) fn refusal(host: &str, name: &ServerName<'_>, why: &CertificateError) -> Error {
    let why = if is_an_authority(why) { &CertificateError::UnknownIssuer } else { why };
    let mend = if matches!(why, CertificateError::UnknownIssuer | CertificateError::BadSignature) {
        "to trust a private authority or a self-signed certificate, name its PEM file in TUPLED_CA".to_owned()
    } else {
        let kind = if matches!(name, ServerName::IpAddress(_)) { "IP" } else { "DNS" };
        format!(
            "this makes one to serve and to name in TUPLED_CA: openssl req -x509 -newkey rsa:2048 -nodes -days 365 \
             -subj /CN=tupled -addext subjectAltName={kind}:{} -keyout key.pem -out cert.pem",
            name.to_str()
        )
    };
    invalid!("the certificate of {host} is refused ({why}); {mend}")
}

fn is_an_authority(why: &CertificateError) -> bool {
    matches!(why, CertificateError::Other(other)
        if matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)))
}

/// The usual checks, but a server may present the very authority that the user named, as OpenSSL allows.
///
/// `openssl req -x509` marks what it makes as an authority. Accepting it gives its key no new power, since that key
/// could sign itself a certificate for any name.
#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    named: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let is_named = || self.named.iter().any(|named| named.as_ref() == presented.as_ref());
        match self.usual.verify_server_cert(presented, chain, name, ocsp, now) {
            // The dates are checked before this refusal is given, and the name after.
            Err(rustls::Error::InvalidCertificate(why)) if is_an_authority(&why) && is_named() => {
                verify_server_name(&ParsedCertificate::try_from(presented)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
