//! Outcomes, bodies, needs, limits and schedules, from a shell.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Running, Server, wait_until};

fn write(server: &Server, words: &[&str]) -> String {
    server.text_of(&[&["write"], words, &["--record-ttl", "1h"]].concat(), "id")
}

fn claim(server: &Server, id: &str) -> String {
    server.text_of(&["claim", "*", "--id", id], "claim")
}

fn work(server: &Server, types: &str, script: &str) -> String {
    server.run(&["work", types, "--until-empty", "--", "sh", "-c", script]).ok()
}

fn result(server: &Server, id: &str) -> Value {
    server.json(&["outcome", id])["result"].clone()
}

#[test]
fn a_body_comes_back_byte_for_byte() {
    let server = Server::in_memory();
    // It starts as UTF-16 text does, and must not be decoded as that.
    let bytes: Vec<u8> = [0xFF, 0xFE].into_iter().chain(0..=255).collect();
    server.save("in", &bytes);
    let id = write(&server, &["filed", "{}", "--body", "@in"]);
    server.feed(&["write", "piped", "{}", "--body", "-"], &bytes).ok();
    Running::start(&mut server.shell(&format!("tupled body {id} >a && tupled take piped | tupled body - >b")))
        .finish()
        .ok();
    assert_eq!(["a", "b"].map(|name| fs::read(server.path(name)).unwrap()), [bytes.clone(), bytes]);

    server.run(&["write", "x", "{}", "--body", "in"]).refused(2, "@file");
    server.feed(&["write", "x", "-", "--body", "-"], "{}").refused(2, "only one value");
    server.run(&["body", &write(&server, &["bare", "{}"])]).refused(3, "has no body");
    assert_eq!(server.count(&["x"]), 0);
}

#[test]
fn needs_may_be_spelled_in_any_way_but_never_left_blank() {
    let server = Server::in_memory();
    let [a, b] = [(); 2].map(|()| write(&server, &["part", "{}"]));
    server.save("ids", format!("{a}\n{b}\n"));
    let (commas, list) = (format!("{a},{b}"), json!([a, b]).to_string());
    for needs in [&["--needs", &a, "--needs", &b][..], &["--needs", &commas], &["--needs", &list], &["--needs", "@ids"]]
    {
        let id = write(&server, &[&["whole", "{}"], needs].concat());
        assert_eq!(server.json(&["show", &id])["outstanding"], json!([a, b]));
        assert_eq!(server.json(&["update", &id, "--needs", "[]"])["state"], "ready");
    }
    for blank in [String::new(), format!("{a},")] {
        server.run(&["write", "whole", "{}", "--needs", &blank]).refused(2, "empty id");
    }
}

#[test]
fn the_exit_status_of_outcome_tells_done_from_failed_from_not_yet() {
    let server = Server::in_memory();
    for (word, value) in [("-1", json!(-1)), ("a=b", json!("a=b")), ("[1, 2]", json!([1, 2])), ("", json!(""))] {
        let id = write(&server, &["job", "{}"]);
        server.run(&["outcome", &id, "--wait", "0"]).refused(1, "");
        let waiting = server.spawn(&["outcome", &id]);
        server.json(&["ack", &claim(&server, &id), "--result", word]);
        assert_eq!(waiting.finish().json()["result"], value);
    }
    let [dead, deleted] = [(); 2].map(|()| write(&server, &["job", "{}"]));
    server.json(&["fail", &claim(&server, &dead), "--retry", "false", "--error", "no paper"]);
    server.json(&["delete", &deleted]);
    for (id, why) in [(dead, "no paper"), (deleted, "deleted")] {
        let ended = server.run(&["outcome", &id]);
        assert!(ended.status == Some(6) && ended.stdout.contains(&id) && ended.stderr.contains(why), "{ended:?}");
    }
}

#[test]
fn submit_waits_for_a_worker_and_a_wait_that_runs_out_leaves_the_job() {
    let server = Server::in_memory();
    server.run(&["submit", "slow", "{}", "--wait", "0"]).refused(1, "tupled outcome e");
    server.run(&["submit", "slow", "{}", "--record-ttl", "0"]).refused(2, "no outcome");
    assert_eq!(server.count(&["slow"]), 1);
    let _worker = server.spawn(&["work", "job", "--", "grep", "good"]);
    assert_eq!(server.json(&["submit", "job", "is=good"])["result"], json!({"is": "good"}));
    assert_eq!(server.run(&["submit", "job", "is=bad", "--max-attempts", "1"]).status, Some(6));
}

#[test]
fn a_command_gets_inputs_body_and_progress_as_files_that_are_then_removed() {
    let server = Server::in_memory();
    server.save("in", "bytes");
    let first = write(&server, &["first", "{}"]);
    let second = write(&server, &["second", "{}", "--needs", &first, "--body", "@in", "--backoff", "first=1ms"]);
    assert_eq!(work(&server, "first", r#"test -z "${TUPLED_BODY+set}" && echo 42"#), "42\n");
    let script = r#"if [ -z "$TUPLED_PROGRESS" ]; then tupled renew --progress half >/dev/null; exit 1; fi
        echo "[$(cat "$TUPLED_INPUTS"), $(cat "$TUPLED_PROGRESS"), \"$(cat "$TUPLED_BODY")\", \"$TUPLED_BODY\"]""#;
    work(&server, "second", script);
    let seen = result(&server, &second);
    assert_eq!(seen, json!([[{"id": first, "state": "done", "result": 42}], "half", "bytes", seen[3]]));
    assert!(!fs::exists(seen[3].as_str().unwrap()).unwrap());
}

#[test]
fn output_that_cannot_be_a_result_is_cut_and_the_job_still_succeeds() {
    let server = Server::with(&["--memory", "--max-entry", "4096"]);
    let binary = r"printf 'y\n\377'; head -c 99997 /dev/zero";
    for (script, member, start) in [("yes | head -c 100000", "start", "y\n"), (binary, "base64", "eQr/")] {
        let id = write(&server, &["job", "{}"]);
        assert!(work(&server, "job", script).len() >= 100_000);
        let cut = result(&server, &id);
        assert_eq!((&cut["cut"], &cut["bytes"]), (&json!(true), &json!(100_000)));
        assert!(cut[member].as_str().unwrap().starts_with(start));
    }
    let id = write(&server, &["job", "n=1"]);
    server.run(&["work", "job", "--result", "done", "--until-empty", "--", "cat"]).ok();
    assert_eq!((result(&server, &id), server.count(&["done"])), (json!({"n": 1}), 1));
}

#[test]
fn output_that_is_not_text_is_stored_and_passed_on_byte_for_byte() {
    let server = Server::in_memory();
    let ids = [write(&server, &["job", "{}"]), write(&server, &["job", "{}"])];
    let script = r"printf '\377\n'; sleep 0.1; printf y";
    let words = ["work", "job", "--until-empty", "--concurrency", "2", "--", "sh", "-c", script];
    assert_eq!(server.command(&words).output().unwrap().stdout, b"\xff\ny\xff\ny");
    for id in ids {
        assert_eq!(result(&server, &id), json!({"bytes": 3, "base64": "/wp5"}));
    }
}

#[test]
fn a_retry_counts_the_entries_that_come_back_with_their_need() {
    let server = Server::in_memory();
    let root = write(&server, &["job", "{}"]);
    server.save("parts.jsonl", "{}\n".repeat(3000));
    server.json(&["import", "parts.jsonl", "--type", "job", "--needs", &root]);
    server.json(&["fail", &claim(&server, &root), "--retry", "false"]);
    wait_until("all are dead", || server.count(&["--state", "dead"]) == 3001);
    assert_eq!(server.json(&["retry", "job"])["count"], 3001);
}

#[test]
fn a_time_limit_stops_the_command() {
    let server = Server::in_memory();
    let id = write(&server, &["job", "{}", "--time-limit", "300ms", "--max-attempts", "1"]);
    assert_eq!(server.run(&["work", "job", "--until-empty", "--", "sleep", "1000"]).status, Some(3));
    assert!(server.text_of(&["show", &id], "error").contains("time_limit"));
}

#[test]
fn limits_and_pauses_hold_entries_back_until_they_are_lifted() {
    let server = Server::in_memory();
    let claims = |pattern| server.run(&["claim", "job", pattern, "--wait", "0"]).status == Some(0);
    for who in ["who=a", "who=a", "who=b", "who=b"] {
        server.json(&["write", "job", who, "n=1"]);
    }
    server.run(&["limit", "add", "each", "job"]).refused(2, "--running");
    let own = r#"{"value":"b","running":2}"#;
    server.json(&["limit", "add", "each", "job", "--by", "data.who", "--running", "1", "--override", own]);
    assert!(claims("who=a") && !claims("who=a") && claims("who=b"));
    server.json(&["pause", "job", "who=b", "n=1"]);
    assert!(!claims("who=b"));
    server.run(&["resume", "job", "who=a"]).refused(3, "still paused");
    server.json(&["resume", "job", "n=1", "who=b"]);
    assert!(claims("who=b"));
    server.json(&["pause", "job"]);
    assert_eq!(server.json(&["resume"])["count"], 1);
    assert_eq!(server.json(&["limit", "list"])["key"], "each");
    server.json(&["limit", "remove", "each"]);
    assert!(claims("who=a"));
}

#[test]
fn a_schedule_shows_its_next_times_and_refusals_and_can_be_run_by_hand() {
    let server = Server::in_memory();
    server.run(&["schedule", "add", "never", "job", "--cron", "0 0 31 2 *"]).refused(2, "never fires");
    server.json(&["schedule", "add", "leap", "job", "at=$.time", "--cron", "0 2 29 2 *", "--zone", "Asia/Tokyo"]);
    let next = server.json(&["schedule", "list"])["next"].to_string();
    assert_eq!(next.matches("-02-29T02:00:00+09:00").count(), 3, "{next}");
    server.json(&["schedule", "run", "leap"]);
    assert!(server.json(&["take", "job"])["data"]["at"].as_str().unwrap().ends_with('Z'));
    server.json(&["schedule", "remove", "leap"]);
    server.run(&["schedule", "run", "leap"]).refused(3, "no schedule");

    let clash = r#"{"type":"job","data":{},"key":7,"on_conflict":"error"}"#;
    server.json(&["schedule", "add", "often", "--every", "100ms", "--write", clash]);
    wait_until("a tick is refused", || server.json(&["schedule", "list"])["error"].is_string());
    server.run(&["schedule", "run", "often"]).refused(3, "in use");
}

#[test]
fn types_give_defaults_and_rules_fire_on_any_event() {
    let server = Server::in_memory();
    server.json(&["type", "add", "job", "--defaults", "record_ttl=1h"]);
    server.json(&[
        "rule",
        "add",
        "tell",
        "job",
        "--on",
        "acked,dead",
        "--write",
        r#"{"type":"news","data":["$entry.result"]}"#,
    ]);
    let id = server.text_of(&["write", "job", "{}"], "id");
    work(&server, "job", "echo 7");
    assert_eq!((result(&server, &id), &server.json(&["list", "news"])["data"]), (json!(7), &json!([7])));
}
