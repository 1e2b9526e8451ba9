//! Reaching a server, or saying plainly why not.

use std::time::Duration;

use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tupled::blocking::Block;
use tupled::{Code, Space};
use tupled_e2e::{Proxy, Server, soon, tupled};

#[tokio::test]
async fn a_server_that_is_down_gives_tryagain_and_is_used_again_when_it_returns() {
    let mut server = Server::stopped();
    let builder = Space::builder(server.url()).timeout(Duration::from_millis(50));
    let error = soon("the refusal", builder.clone().connect()).await.unwrap_err();
    assert_eq!(error.code(), Code::TryAgain);
    assert!(error.message().contains(&server.address().to_string()), "{error}");

    server.start().await;
    let space = builder.connect().await.unwrap();
    server.kill().await;
    assert_eq!(space.count("job").await.unwrap_err().code(), Code::TryAgain);
    server.start().await;
    space.write("job", [1]).await.unwrap();
}

#[tokio::test]
async fn calls_move_to_the_next_host() {
    let (down, server) = (Server::stopped(), Server::in_memory().await);
    let (first, second) = (Proxy::to(server.address()).await, Proxy::to(server.address()).await);
    let url = format!("tupled://{},{},{}/jobs", down.address(), first.address(), second.address());
    let space = Space::connect(url).await.unwrap();
    space.write("job", [1]).await.unwrap();
    assert_eq!((space.name(), first.connections(), second.connections()), ("jobs", 1, 0));
    first.refuse();
    space.write("job", [2]).await.unwrap();
    assert_eq!(space.count("job").await.unwrap().count, 2);
}

#[tokio::test]
async fn another_kind_of_server_is_named_as_such() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let connect = Space::connect(format!("tupled://{}", listener.local_addr().unwrap()));
    let answer = async {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await.unwrap();
        socket
    };
    let error = tokio::join!(connect, answer).0.unwrap_err();
    assert!(error.code() == Code::Invalid && error.message().contains("check the port"), "{error}");
}

#[tokio::test]
async fn a_token_is_checked_on_connecting_and_sent_on_every_connection() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tokens");
    let file = file.to_str().unwrap();
    let added = tupled().args(["token", "add", "reader", "--allow", "read", "--file", file]).output().await.unwrap();
    let token = String::from_utf8(added.stdout).unwrap();
    let server = Server::with_flags(&["--memory", "--auth", file]).await;
    let connect = |token: &str| Space::builder(server.url()).token(token).connect();

    for refused in ["", "wrong"] {
        assert_eq!(connect(refused).await.unwrap_err().code(), Code::NoAuth);
    }
    let space = connect(token.trim()).await.unwrap();
    assert_eq!(space.read::<Value>("job").wait("1ms").await, Ok(None));
    assert_eq!(space.write("job", [1]).await.unwrap_err().code(), Code::NoPerm);
}

#[tokio::test]
async fn tls_needs_a_certificate_that_is_trusted_for_that_name() {
    let folder = tempfile::tempdir().unwrap();
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let save = |name: &str, pem: String| {
        let path = folder.path().join(name);
        std::fs::write(&path, pem).unwrap();
        path.to_str().unwrap().to_owned()
    };
    let (cert, key) = (save("cert.pem", made.cert.pem()), save("key.pem", made.signing_key.serialize_pem()));
    let server = Server::with_flags(&["--memory", "--tls-cert", &cert, "--tls-key", &key]).await;
    let builder = |host: &str| Space::builder(format!("tupleds://{host}:{}", server.address().port()));

    let space = builder("127.0.0.1").ca_file(&cert).connect().await.unwrap();
    let large = ["x".repeat(500_000)];
    space.write("job", &large).await.unwrap();
    assert_eq!(space.take::<[String; 1]>("job").await.unwrap().data, large);

    for untrusted in [builder("127.0.0.1"), builder("localhost").ca_file(&cert), builder("127.0.0.1").ca_file(&key)] {
        let error = untrusted.connect().await.unwrap_err();
        assert!(error.code() == Code::Invalid && error.message().contains("certificate"), "{error}");
    }
    let plain = Space::builder(server.url()).timeout(Duration::ZERO).connect().await.unwrap_err();
    assert!(plain.message().contains("tupleds://"), "{plain}");
}

#[tokio::test]
async fn an_oversized_request_is_refused_and_harms_no_other_call() {
    let server = Server::with_flags(&["--memory", "--max-request", "1MiB"]).await;
    let space = server.connect().await;
    let large = space.write("job", ["x".repeat(8 << 20)]);
    let (large, small) = tokio::join!(soon("the refusal", large), space.write("job", [1]));
    assert_eq!(large.unwrap_err().code(), Code::Limit);
    small.unwrap();
}

#[test]
fn blocking_threads_share_a_remote_space() {
    let server = Server::in_memory().block();
    let space = Space::connect(server.url()).block().unwrap();
    std::thread::scope(|threads| {
        threads.spawn(|| {
            let job = space.claim::<[u32; 2]>("sum").block().unwrap();
            let sum = job.data[0] + job.data[1];
            job.reply("answer", sum).block().unwrap();
        });
        assert_eq!(space.call::<u32>("sum", [2, 3], "answer").block().unwrap().data.output, 5);
    });
    space.close().block();
}

#[tokio::test]
async fn a_folder_passes_between_an_embedded_space_and_a_server() {
    let mut server = Server::stopped();
    let embedded = Space::open(server.data()).unwrap();
    embedded.write("job", [1]).await.unwrap();
    assert!(Space::open(server.data()).is_err(), "the folder is in use");
    drop(embedded);

    server.start().await;
    server.connect().await.write("job", [2]).await.unwrap();
    server.kill().await;
    let jobs = Space::open(server.data()).unwrap().take::<[u32; 1]>("job").limit(5).await.unwrap();
    assert_eq!(jobs.iter().map(|job| job.data).collect::<Vec<_>>(), [[1], [2]]);
}
