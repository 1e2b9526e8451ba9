use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::harness::{Running, Server};

#[test]
fn data_may_be_json_pairs_a_file_or_standard_input() {
    let server = Server::in_memory();
    let data = r#"{"z":1.0,"big":18446744073709551615,"size":{"w":640,"h":-2},"name":"a=b c","zip":"007","t":[1]}"#;
    server.save("plain.json", data);
    let utf16: Vec<u8> = format!("\u{FEFF}{data}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    server.save("windows.json", utf16);
    let pairs = ["z=1.0", "big=18446744073709551615", "size.w=640", "size.h=-2", "name=a=b c", "zip=007", "t=[1]"];
    for words in [&[data][..], &["@plain.json"], &["@windows.json"], &["-"], &pairs] {
        server.feed(&[&["write", "job"], words].concat(), if words == ["-"] { data } else { "" }).ok();
        let taken = server.run(&["take", "job", "size.w=640", "--wait", "0"]).ok();
        assert!(taken.contains(&format!(r#""data":{data},"#)), "{words:?} gave {taken}");
    }
}

#[test]
fn options_take_negative_numbers_either_spelling_and_bare_booleans() {
    let server = Server::in_memory();
    server.json(&["write", "job", "n=1", "--priority", "-5", "--max_attempts", "3", "--key", "-1"]);
    server.json(&["write", "job", "n=2", "--max-attempts", "4"]);
    let first = server.json(&["read", "job", "--order", "data.n"]);
    assert_eq!((&first["priority"], &first["max_attempts"], &first["key"]), (&json!(-5), &json!(3), &json!("-1")));
    assert_eq!(server.json(&["read", "job", "--order", "-data.n"])["data"]["n"], 2);
    for dry in
        [&["--dry-run", "job"][..], &["job", "--dry_run"], &["--dry-run", "true", "job"], &["job", "--dry-run=true"]]
    {
        assert_eq!(server.json(&[&["purge"], dry].concat()), json!({"count": 2}));
    }
    let claim = server.text_of(&["claim", "job"], "claim");
    assert_eq!(server.json(&["fail", &claim, "--error", "--- boom", "--retry", "false"])["state"], "dead");
    assert_eq!(server.json(&["purge", "job", "--dry-run", "false"])["count"], 2);
    assert_eq!(server.count(&[]), 0);
}

#[test]
fn the_space_and_identity_come_from_options_on_either_side_or_the_environment() {
    let server = Server::in_memory();
    server.json(&["--space", "a", "--as=app=pen", "write", "note", "{}", "--to", "app=ink", "--to", "device=d"]);
    assert_eq!(server.count(&[]), 0);
    assert_eq!(server.count(&["--url", &format!("{}/a", server.url())]), 1);
    server.run(&["take", "note", "--space", "a", "--wait", "0"]).refused(1, "");
    let mut take = server.command(&["take", "note", "--space", "a", "--wait", "0"]);
    let taken = Running::start(take.env("TUPLED_AS", r#"{"app":"ink","device":"d"}"#)).finish().json();
    assert_eq!(taken["from"], json!({"app": "pen"}));
}

#[test]
fn bad_input_names_its_place_and_changes_nothing() {
    let server = Server::in_memory();
    server.save("latin1.json", b"{\"a\":\"\xE9\"}");
    let cases: [(&[&str], &str); 14] = [
        (&["write", "job", r#"{"a":tru}"#], "data: bad JSON at column 6"),
        (&["write", "job", "hello"], "name=value"),
        (&["write", "job", r#"{"a":"#, "1}"], "single quotes"),
        (&["write", "job", "a=1", "a=2"], "earlier pair"),
        (&["write", "job", r#"{"a":1,"a":2}"#], "twice"),
        (&["write", "job", "@missing.json"], "missing.json"),
        (&["write", "job", "@latin1.json"], "not UTF-8"),
        (&["write", "job", "7"], "INVALID"),
        (&["write", "no good", "{}"], "INVALID"),
        (&["write", "job", "{}", "--ttl", "30"], "write 30s"),
        (&["write", "job", "{}", "--priorty", "1"], "--priority"),
        (&["count", "job", r#"{"n":{"$gtee":1}}"#], "$gtee"),
        (&["count", "job", "n>=1"], "$gte"),
        (&["count", "--url", "nonsense://"], "INVALID"),
    ];
    for (arguments, words) in cases {
        server.run(arguments).refused(2, words);
    }
    assert_eq!(server.count(&[]), 0);
}

#[test]
fn each_kind_of_ending_has_its_exit_status() {
    let mut server = Server::in_memory();
    let missed = server.run(&["take", "job", "--wait", "50ms"]);
    assert_eq!((missed.status, &*missed.stdout, &*missed.stderr), (Some(1), "", ""));
    let id = server.text_of(&["write", "job", "{}", "--key", "k"], "id");
    server.run(&["write", "job", "{}", "--key", "k", "--on-conflict", "error"]).refused(3, "CONFLICT");
    let claim = server.text_of(&["claim", "job"], "claim");
    server.json(&["delete", &id]);
    server.run(&["delete", &id]).refused(3, "NOTFOUND");
    server.run(&["delete", "e999999"]).refused(3, "NOTFOUND");
    server.run(&["ack", &claim]).refused(3, "LOST");
    server.kill();
    server.run(&["take", "job"]).refused(4, "tupled serve");
}

#[test]
fn a_token_comes_from_a_file_and_its_limits_give_status_5() {
    let issuer = Server::in_memory();
    let tokens = issuer.path("tokens").display().to_string();
    let token = issuer.run(&["token", "add", "w", "--file", &tokens, "--allow", "write"]).ok();
    let server = Server::with(&["--memory", "--auth", &tokens]);
    server.save("token", token);
    server.run(&["write", "job", "{}"]).refused(5, "NOAUTH");
    server.json(&["write", "job", "{}", "--token-file", "token"]);
    server.feed(&["import", "-", "--type", "job", "--token-file", "token"], "{}\n{}").ok();
    server.run(&["take", "job", "--token-file", "token"]).refused(5, "NOPERM");
}

#[test]
fn a_take_waits_for_its_match_through_a_restart() {
    let mut server = Server::durable();
    let take = server.spawn(&["take", "job", "n=2"]);
    server.await_waiters(1);
    server.kill();
    server.start();
    server.fill("job", 3);
    assert_eq!(take.finish().json()["data"], json!({"n": 2}));
    assert_eq!(server.count(&[]), 2);
}

#[test]
fn a_transaction_spans_commands() {
    let server = Server::in_memory();
    let txn = server.text_of(&["begin"], "txn");
    server.json(&["write", "job", "{}", "--txn", &txn]);
    server.json(&["renew", &txn]);
    server.json(&["renew", "--txn", &txn]);
    assert_eq!(server.count(&[]), 0);
    server.json(&["commit", &txn]);
    assert_eq!(server.count(&[]), 1);
}

#[test]
fn list_pages_to_the_end_or_to_its_limit() {
    let server = Server::with(&["--memory", "--max-batch", "300"]);
    server.fill("job", 1250);
    let numbers =
        |entries: Vec<Value>| entries.iter().map(|entry| entry["data"]["n"].as_u64().unwrap()).collect::<Vec<_>>();
    assert_eq!(numbers(server.list("job")), Vec::from_iter(0..1250));
    assert_eq!(numbers(server.run(&["list", "--limit", "1001"]).lines()), Vec::from_iter(0..1001));
    assert_eq!(server.run(&["list", "other"]).ok(), "");
}

#[test]
fn follow_prints_each_event_as_it_happens_through_a_restart() {
    let mut server = Server::durable();
    server.json(&["write", "light", "n=0"]);
    let mut follow = server.spawn(&["follow", "light", "--current", "--limit", "4"]);
    let mut lines = BufReader::new(follow.stdout.take().unwrap()).lines();
    let mut next = || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap()["event"].take();
    assert_eq!([next(), next()], ["current", "synced"]);
    server.json(&["write", "light", "n=1"]);
    assert_eq!(next(), "written");
    server.kill();
    server.start();
    server.json(&["take", "light"]);
    assert_eq!(next(), "taken");
    follow.finish().ok();
    assert_eq!(server.run(&["follow", "--after", "start", "--wait", "0"]).lines().len(), 3);
}

#[test]
fn completions_know_the_operations() {
    let server = Server::in_memory();
    for shell in ["bash", "zsh", "fish"] {
        let script = server.run(&["completions", shell]).ok();
        assert!(script.contains("on-conflict") && script.contains("until-empty"), "{shell}");
    }
}
