use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tupled::Code;
use tupled_e2e::{Direction, Proxy, Server, soon};

use crate::rig::*;

/// A neighbour that answers every connection with these bytes, and then says no more.
async fn impostor(reply: &'static [u8]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("tupled://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            tokio::spawn(async move {
                _ = stream.read(&mut [0; 4096]).await;
                _ = stream.write_all(reply).await;
                _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
            });
        }
    });
    url
}

async fn get(server: &Server, path: &str, headers: &str) -> String {
    let (mut stream, mut reply) = (TcpStream::connect(server.address()).await.unwrap(), String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\n{headers}\r\n").as_bytes()).await.unwrap();
    soon("a reply", stream.read_to_string(&mut reply)).await.unwrap();
    reply
}

#[tokio::test]
async fn a_link_that_cannot_work_says_why_in_words() {
    let (server, [a, b]) = line().await;
    let newer = b"HTTP/1.1 426 x\r\nContent-Length: 70\r\n\r\n{\"error\":{\"code\":\"INVALID\",\"message\":\"the versions are incompatible\"}}";
    let nobody = Server::stopped();
    for (name, url, state, words) in [
        ("me", url_of(&server, "s0"), "refused", "this space itself"),
        ("twin", url_of(&server, "s1"), "refused", "duplicate of the link s1"),
        ("newer", impostor(newer).await, "refused", "versions are incompatible"),
        ("redis", impostor(b"-ERR unknown command\r\n").await, "refused", "not a tupled server"),
        ("huge", impostor(b"HTTP/1.1 101 x\r\n\r\n\xff\xff\xff\xff").await, "refused", "--max-request"),
        ("noise", impostor(b"HTTP/1.1 101 x\r\n\r\n\0\0\0\x02\x7f\x7f").await, "refused", "makes no sense"),
        ("nobody", nobody.url(), "down", "cannot reach"),
    ] {
        link(&a, name, &url, json!({})).await;
        let problem = until_state(&url_of(&server, "s0"), name, state).await;
        assert!(problem.contains(words), "{name}: {problem}");
    }
    run(&b, r#"write job {"n":1}"#).await;
    assert_eq!(run(&a, "take job {} scope all wait 1m").await["data"]["n"], 1);

    let refusal = get(&server, "/v1/spaces/s0/link", "Upgrade: tupled-link/1\r\n").await;
    assert!(refusal.contains("426") && refusal.contains("speaks tupled-link/2, not tupled-link/1"), "{refusal}");
    let metrics = get(&server, "/metrics", "").await;
    assert!(metrics.contains(r#"tupled_link_up{space="s0",link="nobody",direction="out"} 0"#), "{metrics}");
    assert!(metrics.contains(r#"tupled_link_received_entries_total{space="s0",link="s1",direction="out"} 1"#));
}

#[tokio::test]
async fn a_malformed_link_is_refused_and_names_the_fault() {
    let server = Server::in_memory().await;
    let space = server.connect().await;
    for (data, words) in [
        (r#"{"url":"http://127.0.0.1:1"}"#, "tupled://"),
        (r#"{"url":"tupled://127.0.0.1:1","foward":[]}"#, "foward"),
        (r#"{"url":"tupled://127.0.0.1:1","share":["sys.rule"]}"#, "never cross"),
        (r#"{"url":"tupled://127.0.0.1:1","forward":[{"type":"a","pattern":{"$no":1}}]}"#, "forward: pattern"),
        (r#"{"url":"tupled://127.0.0.1:1","mirror":{"into":"main"}}"#, "other than this one"),
        (r#"{"url":"tupled://127.0.0.1:1","token":"a\r\nb"}"#, "one short word"),
    ] {
        let error = attempt(&space, &format!("write sys.link {data} key x")).await.unwrap_err();
        assert!(error.code() == Code::Invalid && error.message().contains(words), "{data}: {error}");
    }
    assert_eq!(count(&space, "sys.link {}").await, 0);
}

#[tokio::test]
async fn a_neighbour_that_falls_silent_stalls_no_local_work_and_is_named() {
    let (here, there) = (Server::in_memory().await, Server::in_memory().await);
    let (a, b, proxy) = (here.connect().await, there.connect().await, Proxy::to(there.address()).await);
    link(&a, "b", &proxy.url(), json!({})).await;
    until_state(&here.url(), "b", "up").await;
    run(&b, r#"write job {"n":1}"#).await;
    proxy.partition(Direction::Both);
    run(&a, r#"write job {"n":2}"#).await;
    assert_eq!(run(&a, "take job {} scope all").await["data"]["n"], 2);
    assert_eq!(run(&a, "take job {} scope all").await, Value::Null);
    assert_eq!(run(&a, "count job {} scope all").await, json!({"count": 0, "unreachable": ["b"]}));
    proxy.heal();
    assert_eq!(run(&a, "take job {} scope all wait 1m").await["data"]["n"], 1);
}
