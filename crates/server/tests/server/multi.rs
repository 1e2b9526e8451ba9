//! `MULTI`, `EXEC` and `DISCARD`.

use std::sync::Arc;

use tupled_hub::Hub;
use tupled_model::access::Right::{Admin, Read};
use tupled_model::limits::Limits;
use tupled_server::{Config, tokens};

use crate::client::{Peer, assert_contains, assert_starts};
use crate::harness::{Running, TokenFile, config, eventually, start, start_with};

const WRITE: &str = "WRITE main job {}";

#[track_caller]
fn queue(client: &mut Peer, commands: &[&str]) {
    client.send(&[&["MULTI"], commands].concat());
    assert_eq!(client.reply(), "+OK");
    commands.iter().for_each(|_| assert_eq!(client.reply(), "+QUEUED"));
}

/// The replies in the array that `EXEC` gives.
#[track_caller]
fn exec(client: &mut Peer) -> Vec<String> {
    client.send(&["EXEC"]);
    let count: usize = client.line().strip_prefix('*').unwrap().parse().unwrap();
    (0..count).map(|_| client.reply()).collect()
}

#[test]
fn queued_commands_run_only_at_exec_in_order_and_wait_for_nothing() {
    let server = start();
    let mut client = server.connect();
    let take = "TAKE main job {} wait forever";
    queue(&mut client, &[WRITE, "PING", take, take, "SHOW main e999999", "WRITE other job {}", "SPACES"]);
    assert_eq!(server.count("job"), 0);
    let replies = exec(&mut client);
    let parts = [r#""version":1"#, "+PONG", r#""type":"job""#, "$-1", "-NOTFOUND ", r#""version":1"#, "other"];
    assert_eq!(replies.len(), parts.len());
    replies.iter().zip(parts).for_each(|(reply, part)| assert_contains(reply, part));
    assert_eq!(client.ask("EXEC"), "-ERR EXEC without MULTI");
    queue(&mut client, &[]);
    assert_eq!(client.ask("EXEC"), "[]");
}

#[test]
fn a_multi_that_is_discarded_or_left_open_runs_nothing() {
    let server = start();
    let mut client = server.connect();
    queue(&mut client, &[WRITE]);
    assert_starts(client.ask("MULTI"), "-ERR ");
    assert_eq!(client.ask("DISCARD"), "+OK");
    assert_eq!(client.ask("DISCARD"), "-ERR DISCARD without MULTI");
    queue(&mut client, &[WRITE]);
    client.send(&["QUIT"]);
    assert_eq!(client.rest(), "+OK\r\n");
    assert_eq!(server.count("job"), 0);
}

#[test]
fn a_command_that_cannot_be_queued_stops_all_the_others() {
    let server = start();
    let mut client = server.connect();
    for refused in ["GET key", "TAKE main", "TAKE main job {} wiat 1s", "HELLO 3", "CLIENT SETNAME x"] {
        queue(&mut client, &[WRITE]);
        assert_starts(client.ask(refused), "-");
        assert_eq!(client.ask(WRITE), "+QUEUED");
        assert_starts(client.ask("EXEC"), "-EXECABORT ");
    }
    assert_eq!(server.count("job"), 0);
}

#[test]
fn a_multi_is_bounded_in_commands_and_in_bytes() {
    let server = start_with(Config { max_batch: 3, max_request: 4096, ..config() });
    let mut client = server.connect();
    let large = format!(r#"WRITE main job {{"text":"{}"}}"#, "x".repeat(3000));
    for (fitting, surplus, flag) in
        [(&[WRITE; 3][..], "PING", "--max-batch"), (&[&*large][..], &*large, "--max-request")]
    {
        queue(&mut client, fitting);
        let refusal = client.ask(surplus);
        assert!(refusal.starts_with("-LIMIT ") && refusal.contains(flag), "{refusal}");
        assert_starts(client.ask("EXEC"), "-EXECABORT ");
    }
    assert_eq!(server.count("job"), 0);
}

#[test]
fn an_exec_whose_replies_grow_too_large_takes_no_more_entries() {
    let limits = Limits { request: 4096, ..Limits::default() };
    let hub = Hub::in_memory(tupled_hub::Config { limits, ..Default::default() });
    let server = Running::new(config(), hub.clone(), Arc::new(hub), Vec::new());
    (0..3).for_each(|_| drop(server.inspect(&format!(r#"write main job {{"text":"{}"}}"#, "x".repeat(3000)))));
    let mut client = server.connect();
    queue(&mut client, &["TAKE main job {}"; 3]);
    assert_starts(&exec(&mut client)[2], "-LIMIT ");
    assert_eq!(server.count("job"), 1);
}

#[test]
fn exec_is_checked_against_the_token_as_it_is_then() {
    let file = TokenFile::new();
    let (reader, admin) = (file.add("reader", &[Read], &[], &[]), file.add("ops", &[Admin], &[], &[]));
    let server = start_with(file.config());
    let (mut reader, mut client, mut probe) = (server.login(&reader), server.login(&admin), server.login(&admin));
    queue(&mut reader, &[WRITE]);
    assert_starts(&exec(&mut reader)[0], "-NOPERM ");
    queue(&mut client, &[WRITE]);
    tokens::remove(&file.path, "ops").unwrap();
    eventually(|| probe.ask("PING") != "+PONG");
    assert_starts(client.ask("EXEC"), "-NOAUTH ");
    assert_eq!(server.count("job"), 0);
}
