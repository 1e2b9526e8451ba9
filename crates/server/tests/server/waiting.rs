//! Waits, and what ends them.

use std::io::Write;
use std::net::Shutdown;

use tupled_server::Config;

use crate::client::{assert_contains, assert_starts, command, parse};
use crate::harness::{config, start, start_with};

#[test]
fn replies_before_a_wait_are_sent_and_commands_behind_it_keep_their_turn() {
    let server = start();
    let mut client = server.connect();
    client.send(&["WRITE main before {}", "TAKE main job {} wait forever", "WRITE main behind {}"]);
    assert_eq!(parse(&client.reply())["version"], 1);
    server.await_waiters(1);
    assert_eq!(server.count("behind"), 0);
    server.inspect("write main job {}");
    assert_eq!(parse(&client.reply())["type"], "job");
    assert_eq!(parse(&client.reply())["version"], 1);
}

#[test]
fn a_wait_that_runs_out_gives_nil() {
    let server = start();
    assert_eq!(server.connect().ask("TAKE main job {} wait 20ms"), "$-1");
    assert_eq!(server.http("POST /v1/spaces/main/take", &[], r#"{"type":"job","wait":"20ms"}"#).status, 204);
}

#[test]
fn hanging_up_removes_the_waiter_however_much_is_pipelined_behind_it() {
    for behind in [0, 1, 200_000] {
        let server = start();
        let mut client = server.connect();
        client.send(&["CLAIM main job {} wait forever"]);
        server.await_waiters(1);
        client.send_raw(command("WRITE main behind {}").repeat(behind));
        drop(client);
        server.await_waiters(0);
        server.inspect("write main job {}");
        let entry = server.inspect("read main job {}");
        assert_eq!((&entry["state"], entry.get("attempts")), (&"ready".into(), None));
        assert_eq!(server.count("behind"), 0);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_write_sent_right_after_a_hang_up_keeps_its_entry() {
    let server = start();
    let (mut writer, mut poster) = (server.connect(), server.connect());
    for round in 0..100 {
        let mut taker = server.connect();
        if round % 2 == 0 {
            taker.send(&["PING", "TAKE main job {} wait forever"]);
            assert_eq!(taker.reply(), "+PONG");
        } else {
            taker.send_request("POST /v1/spaces/main/take", &[], r#"{"type":"job","wait":"forever"}"#);
        }
        server.await_waiters(1);
        drop(taker);
        if round % 4 < 2 {
            writer.json("WRITE main job {}");
        } else {
            poster.send_request("POST /v1/spaces/main/write", &[], r#"{"type":"job","data":{}}"#);
            assert_eq!(poster.response().status, 200);
        }
        assert_eq!(writer.json("TAKE main job {}")["type"], "job");
    }
}

#[test]
fn a_wait_ends_when_more_is_sent_behind_it_than_can_be_held() {
    let server = start_with(Config { max_request: 4096, ..config() });
    let mut client = server.connect();
    client.send(&["TAKE main job {} wait forever"]);
    server.await_waiters(1);
    client.send_raw(command("PING").repeat(300_000));
    assert_starts(client.reply(), "-LIMIT ");
    server.await_waiters(0);
}

#[test]
fn hanging_up_on_http_removes_the_waiter() {
    for behind in ["", "\r\n", "GET /healthz HTTP/1.1\r\n\r\n"] {
        let server = start();
        let mut client = server.connect();
        client.send_request("POST /v1/spaces/main/take", &[], r#"{"type":"job","wait":"forever"}"#);
        server.await_waiters(1);
        client.stream.get_ref().write_all(behind.as_bytes()).unwrap();
        drop(client);
        server.await_waiters(0);
        server.inspect("write main job {}");
        assert_eq!(server.count("job"), 1);
    }
}

#[test]
fn a_request_pipelined_behind_an_http_wait_is_answered_after_it() {
    let server = start();
    let mut client = server.connect();
    client.send_request("POST /v1/spaces/main/take", &[], r#"{"type":"job","wait":"forever"}"#);
    server.await_waiters(1);
    client.send_request("GET /healthz", &[], "");
    client.send_request("GET /v1/whoami", &[], "");
    server.inspect("write main job {}");
    assert_eq!(client.response().json()["type"], "job");
    assert_eq!(client.response().json()["ok"], true);
    assert_eq!(client.response().json()["auth"], false);
}

#[test]
fn a_repeat_and_a_cancel_do_not_queue_behind_their_wait() {
    let server = start();
    let mut client = server.connect();
    let take = "TAKE main job {} wait forever request_id pick";
    client.send(&[take]);
    server.await_waiters(1);
    client.send(&[take]);
    assert_starts(client.reply(), "-TRYAGAIN ");
    client.send(&[take, "CANCEL main pick", "PING"]);
    assert_starts(client.reply(), "-TRYAGAIN ");
    assert_eq!([client.reply(), client.reply(), client.reply()], ["$-1", r#"{"ok":true}"#, "+PONG"]);
    server.await_waiters(0);
}

#[test]
fn a_cancel_sent_just_before_hanging_up_still_counts() {
    let server = start();
    let mut client = server.connect();
    client.send(&["TAKE main job {} wait forever request_id pick", "CANCEL main pick"]);
    client.stream.get_ref().shutdown(Shutdown::Write).unwrap();
    assert_eq!([client.reply(), client.reply()], ["$-1", r#"{"ok":true}"#]);
}

#[test]
fn dropping_a_space_tells_its_waiters_and_followers() {
    let server = start();
    let (mut taker, mut follower) = (server.connect(), server.connect());
    taker.send(&["TAKE main job {} wait forever"]);
    follower.send_request("GET /v1/spaces/main/events", &[], "");
    assert_eq!(follower.response().status, 200);
    server.await_waiters(2);
    server.inspect("drop main");
    assert_starts(taker.reply(), "-");
    follower.events_until("event: error\ndata: {\"error\":");
    assert_eq!(follower.chunk(), None);
}

#[test]
fn stopping_answers_every_wait_and_closes_every_connection() {
    let mut server = start();
    let [mut taker, mut poster, mut follower, mut idle] = [(); 4].map(|()| server.connect());
    assert_eq!(idle.ask("PING"), "+PONG");
    taker.send(&["TAKE main job {} wait forever"]);
    poster.send_request("POST /v1/spaces/main/take", &[], r#"{"type":"job","wait":"forever"}"#);
    follower.send_request("GET /v1/spaces/main/events", &[], "");
    server.await_waiters(3);
    server.stop();
    assert_starts(taker.rest(), "-TRYAGAIN ");
    poster.response().assert_refused(503, "TRYAGAIN");
    assert_contains(follower.rest(), "TRYAGAIN");
    assert_eq!(idle.rest(), "");
}
