//! Clients that send too much, too slowly, or never read.

use std::time::Duration;

use tupled_server::Config;

use crate::client::{assert_contains, assert_starts, command, parse};
use crate::harness::{config, eventually, start, start_with};

#[test]
fn an_oversized_request_is_refused_before_it_arrives_and_the_refusal_survives_the_rest() {
    let server = start_with(Config { max_request: 4096, ..config() });
    let big = format!(r#"{{"text":"{}"}}"#, "x".repeat(8 << 20));
    for request in ["*1\r\n$5000\r\n".into(), "*100000\r\n".into(), command(&format!("WRITE main a {big}"))] {
        let mut client = server.connect();
        client.send_raw(request);
        let error = client.reply();
        assert_starts(&error, "-LIMIT ");
        assert_contains(&error, "--max-request");
    }
    server.http("POST /v1/spaces/main/write", &[], &big).assert_refused(413, "LIMIT");

    let mut client = server.connect();
    client.send_raw("POST /v1/spaces/main/write HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n");
    client.send_raw(format!("400\r\n{}\r\n", " ".repeat(1024)).repeat(5));
    client.response().assert_refused(413, "LIMIT");
    assert_eq!(server.http("GET /healthz", &[&format!("X: {}", "x".repeat(1 << 20))], "").status, 431);
    assert_eq!(server.count("*"), 0);
}

#[test]
fn an_oversized_entry_is_refused_and_the_connection_goes_on() {
    let server = start();
    let mut client = server.connect();
    let write = |length| format!(r#"WRITE main a {{"text":"{}"}}"#, "x".repeat(length));
    assert_starts(client.ask(&write(2 << 20)), "-LIMIT ");
    assert_eq!(client.json(&write(1_000_000))["version"], 1);
    assert_eq!(client.json("TAKE main a {}")["data"]["text"].as_str().unwrap().len(), 1_000_000);
}

#[test]
fn a_request_that_stalls_is_refused_but_an_idle_connection_is_kept() {
    let server = start_with(Config { request_timeout: Duration::from_millis(1000), ..config() });
    let [mut silent, mut idle, mut resp, mut head, mut body] = [(); 5].map(|()| server.connect());
    assert_eq!(idle.ask("PING"), "+PONG");
    resp.send_raw("*2\r\n$4\r\nECHO\r\n$5\r\nhe");
    head.send_raw("GET /healthz HTTP/1.1\r\nHost: loc");
    body.send_raw("POST /v1/spaces/main/write HTTP/1.1\r\nContent-Length: 9\r\n\r\n{");
    assert_contains(resp.rest(), "--request-timeout");
    assert_eq!(head.rest(), "");
    body.response().assert_refused(408, "LIMIT");
    assert_eq!([idle.ask("PING"), silent.ask("PING")], ["+PONG", "+PONG"]);
}

#[test]
fn connections_over_the_limit_are_told_so_until_a_place_is_free() {
    let server = start_with(Config { max_connections: 2, ..config() });
    let [mut first, mut second] = [(); 2].map(|()| server.connect());
    assert_eq!([first.ask("PING"), second.ask("PING")], ["+PONG", "+PONG"]);
    assert_contains(server.connect().ask("PING"), "--max-connections");
    server.http("GET /v1/spaces", &[], "").assert_refused(429, "LIMIT");
    drop(first);
    eventually(|| server.connect().ask("PING") == "+PONG");
}

#[test]
fn a_huge_pipeline_may_be_sent_before_any_reply_is_read() {
    // More each way than the sockets' own buffers and the server's input buffer can hold.
    let server = start_with(Config { max_request: 1 << 20, ..config() });
    let mut client = server.connect();
    let text = "x".repeat(10_000);
    client.send_raw(command(&format!("ECHO {text}")).repeat(3000));
    (0..3000).for_each(|_| assert_eq!(client.reply(), text));
}

#[test]
fn a_client_that_stops_reading_is_put_off_and_then_catches_up() {
    let server = start();
    server.inspect(&format!(r#"write main big {{"text":"{}"}}"#, "x".repeat(500_000)));
    let mut client = server.connect();
    client.send_raw((command("WRITE main mark {}") + &command("READ main big {}")).repeat(400));
    // Each reply that is read lets about one more be made, so the server is never far ahead.
    for read in 0..400 {
        assert_eq!(parse(&client.reply())["version"], 1);
        assert!(client.reply().len() > 500_000);
        assert!(server.count("mark") < read + 100);
    }
}

#[test]
fn a_limit_says_which_sort_it_is_on_both_protocols() {
    let server = start();
    let mut client = server.connect();
    client.json(r#"WRITE main sys.space {"max_entries":1} key settings"#);
    client.json("WRITE main a {}");
    for (sort, command, route, body) in [
        ("storage", "WRITE main a {}", "POST /v1/spaces/main/write", r#"{"type":"a","data":{}}"#),
        ("size", "TAKE main a {} limit 10001", "POST /v1/spaces/main/take", r#"{"type":"a","limit":10001}"#),
    ] {
        let error = &server.http(route, &[], body).json()["error"];
        assert_eq!(error["exceeded"], sort);
        assert_eq!(client.ask(command), format!("-LIMIT [{sort}] {}", error["message"].as_str().unwrap()));
    }
}
