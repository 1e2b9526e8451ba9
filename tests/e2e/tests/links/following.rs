//! `follow` with a scope, on real servers. The link crate's simulation tries it under faults.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tupled::{Code, EventKind, Scope, Space};
use tupled_e2e::{Server, eventually, soon};

use crate::rig::{attempt, command, line, link, run, until_state, url_of};

/// Each event as its space, its kind and its entry's `n`, and the option that goes on from there.
async fn page(space: &Space, options: &str) -> (Vec<String>, String) {
    let page = run(space, &format!("follow job {{}} {options}")).await;
    let text = |event: &Value| format!("{} {} {}", event["space"], event["event"], event["entry"]["data"]["n"]);
    let events = page["events"].as_array().unwrap().iter().map(|event| text(event).replace('"', ""));
    (events.collect(), format!("after {}", page["cursor"].as_str().unwrap()))
}

async fn until_followed(space: &Space) {
    eventually("a follower", async || run(space, "stats").await["followers"].as_u64() > Some(0)).await;
}

#[tokio::test]
async fn a_waiting_follower_is_told_what_happens_anywhere_as_that_space_would_tell_it() {
    let (server, [a, b, c]) = line().await;
    run(&b, r#"write job {"n":1}"#).await;
    let mut events = a.follow::<Value>("job").scope(Scope::All).current(true).await.unwrap();
    let mut next = async || soon("an event", events.next()).await.unwrap();
    let (listed, synced) = (next().await, next().await);
    assert_eq!(
        (listed.event, listed.space.as_deref(), synced.event),
        (EventKind::Current, Some("s1"), EventKind::Synced)
    );
    let mut own = c.follow::<Value>("job").await.unwrap();
    let working = async {
        until_followed(&c).await;
        run(&c, r#"write job {"n":2} record_ttl 1m"#).await;
        let claim = run(&c, "claim job {}").await["claim"].as_str().unwrap().to_owned();
        run(&c, &format!("ack {claim} result 7")).await;
    };
    for mut event in [tokio::join!(next(), working).0, next().await, next().await] {
        assert_eq!(event.space.take(), Some(url_of(&server, "s2")));
        assert_eq!(event, own.next().await.unwrap());
    }
}

#[tokio::test]
async fn a_follower_of_one_name_hears_only_that_space_and_can_be_cancelled() {
    let (_server, [a, b]) = line().await;
    let (_, after) = page(&a, "scope s1").await;
    for (n, space) in [(1, &a), (2, &b)] {
        run(space, &format!(r#"write job {{"n":{n}}}"#)).await;
    }
    let (events, after) = page(&a, &format!("scope s1 {after}")).await;
    assert_eq!(events, ["s1 written 2"]);
    let cancelling = async {
        until_followed(&b).await;
        run(&a, "cancel mine").await
    };
    let waiting = format!("follow job {{}} scope s1 {after} wait 1h request_id mine");
    let (ended, _) = tokio::join!(attempt(&a, &waiting), cancelling);
    assert!(ended.map_or_else(|error| error.code() == Code::Conflict, |page| page["events"] == json!([])));
    for barred in
        [after.as_str(), "scope all after m", "scope all after m!", "scope all after f1-1", "scope s1 where {"]
    {
        let error = attempt(&a, &format!("follow job {{}} {barred}")).await.unwrap_err();
        assert_eq!(error.code(), Code::Invalid, "{barred}");
    }
}

#[tokio::test]
async fn a_space_that_is_linked_later_is_listed_and_one_that_is_unlinked_or_replaced_gives_a_gap() {
    let (near, mut far) = (Server::in_memory().await, Server::in_memory().await);
    let (a, b) = (near.connect().await, far.connect().await);
    run(&b, r#"write job {"n":1}"#).await;
    let (events, after) = page(&a, "scope all current true").await;
    assert_eq!(events, ["local synced null"]);
    let linking = async {
        until_followed(&a).await;
        link(&a, "far", &url_of(&far, "main"), json!({})).await
    };
    let waiting = format!("scope all {after} wait 1m");
    let ((events, after), ()) = tokio::join!(page(&a, &waiting), linking);
    assert_eq!(events, ["far current 1", "local synced null"]);

    far.kill().await;
    until_state(&near.url(), "far", "down").await;
    let away = run(&a, &format!("follow job {{}} scope all {after}")).await;
    assert_eq!([&away["events"], &away["unreachable"]], [&json!([]), &json!(["far"])]);
    far.start().await;
    run(&b, r#"write job {"n":2}"#).await;
    until_state(&near.url(), "far", "up").await;
    let (events, after) = page(&a, &format!("scope all {after}")).await;
    assert_eq!(events, ["far gap null", "far current 2", "local synced null"]);
    run(&a, "purge sys.link {}").await;
    assert_eq!(page(&a, &format!("scope all {after} wait 1m")).await.0, ["far gap null"]);
}

#[tokio::test]
async fn a_space_whose_history_has_run_out_gives_a_gap_and_the_others_go_on() {
    let (near, mut far) = (Server::in_memory().await, Server::stopped());
    far.flags = ["--memory", "--history", "4KiB"].map(String::from).into();
    far.start().await;
    let (a, b) = (near.connect().await, far.connect().await);
    link(&a, "far", &url_of(&far, "main"), json!({})).await;
    until_state(&near.url(), "far", "up").await;
    let (_, after) = page(&a, "scope all").await;
    run(&a, r#"write job {"n":0}"#).await;
    for n in 1..=200 {
        run(&b, &format!(r#"write job {{"n":{n}}}"#)).await;
    }
    let (events, after) = page(&a, &format!("scope all {after}")).await;
    assert_eq!(events, ["far gap null", "local written 0"]);
    let (events, _) = page(&a, &format!("scope all {after}")).await;
    assert!(events.len() < 200 && events.last().unwrap() == "far written 200", "{events:?}");
}

#[tokio::test]
async fn the_event_stream_and_the_command_line_show_each_events_space_and_resume() {
    let (server, [a, b]) = line().await;
    let (_, after) = page(&a, "scope all").await;
    let cursor = after.trim_start_matches("after ");
    run(&b, r#"write job {"n":1}"#).await;
    let words = ["follow", "job", "--scope", "all", "--after", cursor, "--limit", "1"];
    assert_eq!(command(&url_of(&server, "s0"), "", &words).await.unwrap()["space"], "s1");

    let mut stream = TcpStream::connect(server.address()).await.unwrap();
    let head = format!("Host: {}\r\nLast-Event-ID: {cursor}", server.address());
    let request = format!("GET /v1/spaces/s0/events?type=job&scope=all HTTP/1.0\r\n{head}\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut lines = BufReader::new(stream).lines();
    for (n, name) in [(1, "s1"), (2, "local")] {
        let event: Value = loop {
            if let Some(data) = soon("a line", lines.next_line()).await.unwrap().unwrap().strip_prefix("data: ") {
                break serde_json::from_str(data).unwrap();
            }
        };
        assert_eq!([&event["space"], &event["entry"]["data"]["n"]], [&json!(name), &json!(n)]);
        run(&a, r#"write job {"n":2}"#).await;
    }
}
