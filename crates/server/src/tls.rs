//! Loads the server's certificate and key, at the start and when asked to.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::config::{StartError, TlsFiles};

pub(crate) struct Tls {
    files: TlsFiles,
    acceptor: Mutex<TlsAcceptor>,
}

impl Tls {
    pub fn load(files: TlsFiles) -> Result<Tls, StartError> {
        Ok(Tls { acceptor: Mutex::new(read(&files)?), files })
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.acceptor.lock().clone()
    }

    /// Open connections keep the certificate that they began with.
    pub async fn follow(self: Arc<Tls>, mut reloads: watch::Receiver<()>) {
        while reloads.changed().await.is_ok() {
            match read(&self.files) {
                Ok(acceptor) => {
                    *self.acceptor.lock() = acceptor;
                    tracing::info!("the certificate has been read again");
                }
                Err(fault) => tracing::error!(fault = ?fault.to_string(), "the certificate last read stays in use"),
            }
        }
    }
}

fn read(files: &TlsFiles) -> Result<TlsAcceptor, StartError> {
    let chain = CertificateDer::pem_file_iter(&files.certificate)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|chain| if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) })
        .map_err(|fault| unreadable(&files.certificate, "a certificate", fault))?;
    let key = PrivateKeyDer::from_pem_file(&files.key)
        .map_err(|fault| unreadable(&files.key, "an unencrypted private key", fault))?;
    #[allow(deprecated, reason = "the other provider needs more than a C compiler to build")]
    let config = rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|fault| StartError::Tls {
            path: files.key.clone(),
            fault: format!("{fault}; it must be the key of the first certificate in {}", files.certificate.display()),
        })?;
    Ok(TlsAcceptor::from(Arc::new(config)))
}

fn unreadable(path: &Path, wanted: &str, fault: pem::Error) -> StartError {
    let fault = match fault {
        pem::Error::Io(fault) => fault.to_string(),
        _ => format!("it must hold {wanted} in PEM form"),
    };
    StartError::Tls { path: path.into(), fault }
}
