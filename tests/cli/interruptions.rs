//! Signals, closed pipes and killed processes lose no entry.

use std::io::{BufRead, BufReader, Read};

use rustix::process::Signal;

use crate::harness::{Running, Server, wait_until};

#[test]
fn ctrl_c_at_any_moment_of_a_take_loses_no_entry() {
    let server = Server::durable();
    for round in 0..12 {
        let steps = r#"[{"op":"take","type":"job"}]"#;
        let take = server.spawn(&if round % 2 == 0 { ["take", "job"] } else { ["atomic", steps] });
        server.await_waiters(1);
        if round % 3 == 0 {
            take.signal(Signal::INT);
            server.json(&["write", "job", "{}"]);
        } else {
            // The entry is taken and the reply is unread when the signal comes.
            take.signal(Signal::STOP);
            server.json(&["write", "job", "{}"]);
            take.signal(Signal::INT);
            take.signal(Signal::CONT);
        }
        let ended = take.finish();
        let left = server.json(&["purge", "job"])["count"].take();
        assert!(matches!((ended.status, left.as_u64()), (Some(0), Some(0)) | (Some(130), Some(1))), "{left} {ended:?}");
        assert_eq!(ended.status == Some(0), ended.stdout.contains(r#""type":"job""#), "{ended:?}");
    }
}

#[test]
fn a_wait_ends_when_nobody_is_left_to_read_its_result() {
    let server = Server::in_memory();
    for command in ["take", "claim", "read", "follow"] {
        let mut waiting = server.spawn(&[command, "job"]);
        server.await_waiters(1);
        waiting.stdout = None;
        let ended = waiting.finish();
        assert_eq!((ended.status, &*ended.stderr), (Some(0), ""), "{command}");
        server.await_waiters(0);
    }
}

#[test]
fn entries_that_could_not_be_printed_are_put_back() {
    let server = Server::in_memory();
    server.fill("job", 3000);
    let before = server.list("job");
    let mut take = server.spawn(&["take", "job", "--limit", "3000"]);
    take.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert_eq!(take.finish().stderr, "");
    assert_eq!(server.list("job"), before);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_under_the_output_is_an_error_and_loses_nothing() {
    let server = Server::in_memory();
    server.fill("job", 1);
    Running::start(&mut server.shell("tupled take job >/dev/full")).finish().refused(3, "cannot write the output");
    assert_eq!(server.count(&["job", "--state", "ready"]), 1);
    let atomic = r#"tupled atomic '[{"op":"take","type":"job"}]' >/dev/full"#;
    Running::start(&mut server.shell(atomic)).finish().refused(3, r#""data":{"n":0}"#);
}

#[test]
fn nothing_is_handed_out_to_a_standard_output_that_is_closed() {
    let server = Server::in_memory();
    server.fill("job", 1);
    let before = server.list("job");
    let commands = [
        "take job >&-",
        "take job 1</dev/null",
        "claim job >&-",
        "read job --reader ada >&-",
        r#"atomic '[{"op":"take","type":"job"}]' >&-"#,
        "work job --until-empty -- cat >&-",
        "mcp >&-",
    ];
    for command in commands {
        Running::start(&mut server.shell(&format!("tupled {command}"))).finish().refused(3, "output is closed");
    }
    assert_eq!((server.list("job"), server.count(&["sys"])), (before, 0));
    Running::start(
        &mut server.shell("tupled write job n=1 >&- && tupled take job >/dev/null && tupled take job 1<>/dev/null"),
    )
    .finish()
    .ok();
    assert_eq!(server.count(&[]), 0);
}

#[test]
fn a_listing_ends_quietly_on_a_closed_pipe() {
    let server = Server::in_memory();
    server.fill("job", 3000);
    for command in ["list", "export"] {
        let mut listing = server.spawn(&[command]);
        BufReader::new(listing.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let ended = listing.finish();
        assert_eq!((ended.status, &*ended.stderr), (Some(0), ""));
    }
}

#[test]
fn a_hang_up_while_a_take_prints_puts_its_entries_back() {
    let server = Server::in_memory();
    server.fill("job", 3000);
    let mut take = server.spawn(&["take", "job", "--limit", "3000"]);
    take.stdout.as_mut().unwrap().read_exact(&mut [0; 10]).unwrap();
    take.signal(Signal::HUP);
    assert_eq!((take.wait().unwrap().code(), server.count(&["job"])), (Some(129), 3000));
}

#[test]
fn cancel_ends_another_commands_wait() {
    let server = Server::in_memory();
    let take = server.spawn(&["take", "job", "--request-id", "mine"]);
    server.await_waiters(1);
    server.json(&["cancel", "mine"]);
    take.finish().refused(1, "");
}

#[test]
fn fifty_claims_at_once_with_some_killed_have_one_holder_at_a_time() {
    let server = Server::in_memory();
    let claim = ["claim", "lock", "--lease", "1h"];
    let mut claimers: Vec<_> = (0..40).map(|_| server.spawn(&claim)).collect();
    server.await_waiters(40);
    // These die at any point of starting or waiting.
    let doomed: Vec<_> = (0..10).map(|_| server.spawn(&claim)).collect();
    drop(doomed);
    claimers.drain(..5);
    server.await_waiters(35);
    let id = server.text_of(&["write", "lock", "{}", "--max-attempts", "0"], "id");
    let mut last_fence = None;
    while !claimers.is_empty() {
        let mut ended = Vec::new();
        wait_until("someone holds the lock", || {
            ended = (0..claimers.len()).filter(|&at| claimers[at].try_wait().unwrap().is_some()).collect();
            !ended.is_empty()
        });
        assert_eq!(ended.len(), 1, "two claims hold at once");
        let entry = claimers.swap_remove(ended[0]).finish().json();
        assert!(entry["fence"].as_u64() > last_fence);
        last_fence = entry["fence"].as_u64();
        let token = entry["claim"].as_str().unwrap();
        // Some holders vanish, and their lease has to run out.
        let lapses = claimers.len() % 7 == 0;
        server.json(&if lapses { vec!["renew", token, "--lease", "50ms"] } else { vec!["release", token] });
    }
    wait_until("the lock is free", || server.json(&["show", &id])["state"] == "ready");
}
