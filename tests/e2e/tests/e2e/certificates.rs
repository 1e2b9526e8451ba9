//! Certificates as users make them, and CA files that would not be used.

use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};
use tupled::{Code, Error, Result, Space};
use tupled_e2e::{Server, tupled};

const PLAIN: &str = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem";

fn run(command: &str, folder: &Path) {
    let mut words = command.split(' ');
    let output = std::process::Command::new(words.next().unwrap()).args(words).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// Makes what `openssl req -x509` does, an authority, with these dates.
fn make_authority(folder: &Path, years: (i32, i32)) {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    (params.not_before, params.not_after) = (date_time_ymd(years.0, 1, 1), date_time_ymd(years.1, 1, 1));
    let key = KeyPair::generate().unwrap();
    std::fs::write(folder.join("cert.pem"), params.self_signed(&key).unwrap().pem()).unwrap();
    std::fs::write(folder.join("key.pem"), key.serialize_pem()).unwrap();
}

/// Serves the certificate in one folder, and trusts the one in another.
async fn connect(served: &Path, trusted: &Path, host: &str) -> Result<()> {
    let [cert, key] = ["cert.pem", "key.pem"].map(|name| served.join(name).to_str().unwrap().to_owned());
    let server = Server::with_flags(&["--memory", "--tls-cert", &cert, "--tls-key", &key]).await;
    let builder = Space::builder(format!("tupleds://{host}:{}", server.address().port()));
    builder.ca_file(trusted.join("cert.pem")).connect().await?.write("job", [1]).await.map(drop)
}

#[track_caller]
fn assert_refused(error: Error, cause: &str) {
    assert!(error.code() == Code::Invalid && error.message().contains(cause), "{error}");
}

#[tokio::test]
async fn a_certificate_that_names_no_host_is_refused_with_a_command_that_makes_a_good_one() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    run(PLAIN, folder);
    let error = connect(folder, folder, "127.0.0.1").await.unwrap_err();
    run(&error.message()[error.message().find("openssl").expect("it gives a command")..], folder);
    connect(folder, folder, "127.0.0.1").await.unwrap();
}

#[tokio::test]
async fn a_server_may_present_the_named_authority_only_for_its_names_and_dates() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [ours, other] = folders.each_ref().map(|folder| folder.path());
    make_authority(ours, (2000, 3000));
    make_authority(other, (2000, 3000));
    connect(ours, ours, "127.0.0.1").await.unwrap();
    assert_refused(connect(ours, ours, "localhost").await.unwrap_err(), "not valid for name");
    assert_refused(connect(other, ours, "127.0.0.1").await.unwrap_err(), "name its PEM file");
    make_authority(ours, (2000, 2001));
    assert_refused(connect(ours, ours, "127.0.0.1").await.unwrap_err(), "expired");
    make_authority(ours, (2999, 3000));
    assert_refused(connect(ours, ours, "127.0.0.1").await.unwrap_err(), "not valid yet");
}

#[tokio::test]
async fn a_ca_file_beside_a_plain_url_is_refused() {
    let server = Server::in_memory().await;
    assert_refused(Space::builder(server.url()).ca_file("ca.pem").connect().await.unwrap_err(), "tupleds://");

    let mut count = tupled();
    count.args(["count", "job", "--url", &server.url()]).env("TUPLED_CA", "ca.pem");
    assert!(count.output().await.unwrap().status.success(), "with no token, the variable is for other servers");
    for command in [["count", "job"], ["link", "list"]] {
        let mut tupled = tupled();
        tupled.args(command).args(["--url", &server.url()]).env("TUPLED_CA", "ca.pem").env("TUPLED_TOKEN", "secret");
        let output = tupled.output().await.unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("token in clear"), "{output:?}");
    }
}
