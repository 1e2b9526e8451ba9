//! TLS on the same port.

use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tupled_server::{Config, Server, StartError, TlsFiles};

use crate::client::{Peer, assert_contains};
use crate::harness::{Running, config, start_with};

fn certify(folder: &Path, name: &str) -> (TlsFiles, CertificateDer<'static>) {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let files = TlsFiles { certificate: folder.join(format!("{name}.pem")), key: folder.join(format!("{name}.key")) };
    std::fs::write(&files.certificate, made.cert.pem()).unwrap();
    std::fs::write(&files.key, made.signing_key.serialize_pem()).unwrap();
    (files, made.cert.der().clone())
}

fn connect(server: &Running, trusted: &CertificateDer<'static>) -> Peer<StreamOwned<ClientConnection, TcpStream>> {
    let mut roots = RootCertStore::empty();
    roots.add(trusted.clone()).unwrap();
    #[allow(deprecated, reason = "the other provider needs more than a C compiler to build")]
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config =
        builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
    let connection = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    Peer::new(StreamOwned::new(connection, server.socket()))
}

#[test]
fn both_protocols_work_under_tls_and_neither_without_it() {
    let folder = tempfile::tempdir().unwrap();
    let (files, trusted) = certify(folder.path(), "server");
    let server = start_with(Config { tls: Some(files), ..config() });

    let (mut resp, mut http) = (connect(&server, &trusted), connect(&server, &trusted));
    let text = "x".repeat(900_000);
    resp.json(&format!(r#"WRITE main job {{"text":"{text}"}}"#));
    assert_eq!(resp.json("READ main job {}")["data"]["text"], text);
    http.send_request("POST /v1/spaces/main/take", &[], r#"{"type":"job"}"#);
    assert_eq!(http.response().json()["data"]["text"], text);

    resp.send(&["TAKE main job {} wait forever"]);
    http.send_request("POST /v1/spaces/main/take", &[], r#"{"type":"job","wait":"forever"}"#);
    server.await_waiters(2);
    drop((resp, http));
    server.await_waiters(0);

    assert_contains(server.connect().ask("WRITE main job {}"), "tupleds://");
    server.http("GET /v1/spaces", &[], "").assert_refused(400, "INVALID");
    assert_eq!(server.count("job"), 0);
}

#[test]
fn a_wrong_key_or_certificate_is_named_at_start_up() {
    let folder = tempfile::tempdir().unwrap();
    let ((ours, _), (theirs, _)) = (certify(folder.path(), "ours"), certify(folder.path(), "theirs"));
    let missing = folder.path().join("missing");
    for (certificate, key, blamed) in [
        (&ours.certificate, &theirs.key, &theirs.key),
        (&theirs.key, &ours.key, &theirs.key),
        (&ours.certificate, &missing, &missing),
    ] {
        let tls = Some(TlsFiles { certificate: certificate.clone(), key: key.clone() });
        assert!(
            matches!(Server::bind(Config { tls, ..config() }), Err(StartError::Tls { path, .. }) if path == *blamed)
        );
    }
}
