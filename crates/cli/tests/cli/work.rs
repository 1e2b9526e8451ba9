use std::io::{BufRead, BufReader};

use rustix::process::{Pid, Signal, test_kill_process};
use serde_json::{Value, json};

use crate::harness::{Running, Server, wait_until};

/// Runs one job that may not be tried again. Gives its result's data, or else the dead entry.
fn outcome_of(script: &str) -> Value {
    let server = Server::in_memory();
    server.json(&["write", "job", "n=1", "--max-attempts", "1"]);
    server.run(&["work", "job", "--result", "done", "--until-empty", "--", "sh", "-c", script]).ok();
    let [mut entry] = server.list("*").try_into().unwrap();
    if entry["type"] == "done" { entry["data"].take() } else { entry }
}

fn reason_of(script: &str) -> String {
    let entry = outcome_of(script);
    assert_eq!(entry["state"], "dead", "{entry}");
    entry["error"].as_str().unwrap().to_owned()
}

/// Waits for a script to save the id of a process.
fn saved_process(server: &Server) -> Pid {
    let read = || std::fs::read_to_string(server.path("pid")).ok()?.strip_suffix('\n')?.parse().ok();
    wait_until("the command runs", || read().is_some());
    Pid::from_raw(read().unwrap()).unwrap()
}

fn await_end(process: Pid) {
    // An orphan stays a zombie where the first process does not reap.
    let status = format!("/proc/{}/stat", process.as_raw_nonzero());
    let is_zombie = || std::fs::read_to_string(&status).is_ok_and(|status| status.contains(") Z "));
    wait_until("the command is gone", || test_kill_process(process).is_err() || is_zombie());
}

#[test]
fn a_result_holds_the_job_its_exact_input_and_its_output() {
    let server = Server::in_memory();
    let data = r#"{"z":18446744073709551615,"a":1.0}"#;
    let id = server.text_of(&["write", "job.a", data, "--space", "s"], "id");
    server.json(&["write", "job.a", "a=2", "--space", "s"]);
    let script =
        r#"tupled renew "$TUPLED_CLAIM" >&2 && echo "[$(cat), \"$TUPLED_ID $TUPLED_TYPE $0\", $TUPLED_ATTEMPT]""#;
    let work = ["work", "job", "a=1", "--space", "s", "--result", "done", "--result-ttl", "1h", "--until-empty"];
    server.run(&[&work[..], &["--", "sh", "-c", script, "$HOME;*"]].concat()).ok();
    let result = server.run(&["take", "done", "--space", "s"]).ok();
    let expected = format!(r#""data":{{"job":"{id}","input":{data},"output":[{data},"{id} job.a $HOME;*",1]}}"#);
    assert!(result.contains(&expected) && result.contains("expires_at"), "{result}");
    assert_eq!(server.count(&["--space", "s"]), 1);
}

#[test]
fn output_that_is_not_json_is_kept_as_text() {
    assert_eq!(outcome_of(r"printf 'a\000b 😀\n'")["output"], "a\0b 😀\n");
    assert_eq!(outcome_of("true")["output"], "");
    assert_eq!(outcome_of("sleep 1000 & echo 7")["output"], 7);
}

#[test]
fn a_failure_is_reported_with_the_end_of_standard_error_whatever_its_bytes() {
    assert_eq!(reason_of(r"printf 'a\000b\377c\n' >&2; exit 3"), "exit status 3: a\0b\u{FFFD}c");
    assert_eq!(reason_of("kill -9 $$"), "killed by signal 9");
    let long = reason_of("head -c 300000 /dev/zero | tr '\\0' x >&2; echo the end >&2; exit 1");
    assert!(long.ends_with("xxthe end") && long.len() < 2100, "{long}");
}

#[test]
fn a_result_that_cannot_be_stored_makes_the_entry_dead_with_the_reason() {
    assert!(reason_of(r"printf 'ok\377'").contains("not UTF-8, at byte 3"));
    assert!(reason_of("head -c 2000000 /dev/zero | tr '\\0' x").contains("--max-entry"));
    assert!(reason_of("head -c 20000000 /dev/zero").contains("over 8 MiB"));
    let server = Server::in_memory();
    server.json(&["type", "add", "done", r#"output={"$type":"integer"}"#]);
    server.fill("job", 1);
    server.run(&["work", "job", "--result", "done", "--until-empty", "--", "echo", "text"]).ok();
    let entry = server.json(&["list"]);
    assert_eq!((&entry["state"], &entry["attempts"]), (&json!("dead"), &json!(1)));
}

#[test]
fn a_result_that_has_no_room_waits_for_some_under_a_renewed_claim() {
    let server = Server::in_memory();
    let id = server.text_of(&["write", "job", "n=1"], "id");
    server.json(&["rule", "add", "audit", "done", "--write", r#"{"type":"audit","data":{}}"#]);
    server.json(&["settings", "max_entries=1"]);
    let mut worker = server.spawn(&["work", "job", "--result", "done", "--until-empty", "--", "cat"]);
    let mut log = BufReader::new(worker.stderr.take().unwrap()).lines();
    let note = log.next().unwrap().unwrap();
    assert!(note.contains("max_entries") && note.contains("trying until"), "{note}");
    let first = server.text_of(&["show", &id], "lease_until");
    wait_until("the lease moves on", || server.text_of(&["show", &id], "lease_until") > first);

    server.json(&["settings", "max_entries=2"]);
    worker.finish().ok();
    assert_eq!(log.count(), 0);
    assert_eq!(["job", "done", "audit"].map(|name| server.count(&[name])), [0, 1, 1]);
}

#[test]
fn a_failed_attempt_is_tried_again() {
    let server = Server::in_memory();
    server.save("big.json", json!({"unread": "x".repeat(500_000)}).to_string());
    server.json(&["write", "job", "@big.json"]);
    let ended = server.run(&["work", "job", "--until-empty", "--", "sh", "-c", "echo ran; [ $TUPLED_ATTEMPT = 2 ]"]);
    assert!(ended.stderr.contains("failed on attempt 1"), "{ended:?}");
    assert_eq!((&*ended.ok(), server.count(&[])), ("ran\nran\n", 0));
}

#[test]
fn a_command_that_cannot_start_costs_no_entry_an_attempt() {
    let server = Server::in_memory();
    server.fill("job", 5);
    server.save("script", "#!/no/such/interpreter\n");
    server.shell("chmod +x script").status().unwrap();
    for program in ["no-such-program", "./server.log", "./script"] {
        server.run(&["work", "job", "--concurrency", "3", "--", program]).refused(2, "cannot run");
    }
    server.run(&["work", "job", "--result", "job.done", "--", "true"]).refused(2, "=job");
    let untouched = |entry: &Value| entry["state"] == "ready" && entry["attempts"].as_u64().unwrap_or(0) == 0;
    assert_eq!(server.list("job").iter().filter(|entry| untouched(entry)).count(), 5);
}

#[test]
fn commands_run_side_by_side_up_to_the_concurrency_and_sigterm_lets_them_finish() {
    let server = Server::in_memory();
    server.fill("job", 5);
    let script = ["--", "tupled", "read", "go"];
    let worker = server.spawn(&[&["work", "job", "--concurrency", "3", "--result", "done"][..], &script].concat());
    server.await_waiters(3);
    assert_eq!(server.count(&["job", "--state", "claimed"]), 3);
    worker.signal(Signal::TERM);
    server.json(&["write", "go", "{}"]);
    worker.finish().ok();
    assert_eq!((server.count(&["done"]), server.count(&["job", "--state", "ready"])), (3, 2));
}

#[test]
fn a_claim_is_renewed_while_its_command_runs() {
    let server = Server::in_memory();
    let id = server.text_of(&["write", "job", "{}"], "id");
    let worker = server.spawn(&["work", "job", "--until-empty", "--", "tupled", "read", "go"]);
    server.await_waiters(2);
    let first = server.text_of(&["show", &id], "lease_until");
    wait_until("the lease moves on", || server.text_of(&["show", &id], "lease_until") > first);
    assert_eq!(server.json(&["show", &id])["attempts"], 1);
    server.json(&["write", "go", "{}"]);
    worker.finish().ok();
}

const STUBBORN_FAMILY: &str = "trap '' TERM; sleep 1000 & echo $! >pid; wait";

#[test]
fn deleting_the_entry_stops_the_command_and_its_children() {
    let server = Server::in_memory();
    let id = server.text_of(&["write", "job", "{}"], "id");
    let worker = server.spawn(&["work", "job", "--result", "done", "--until-empty", "--", "sh", "-c", STUBBORN_FAMILY]);
    let child = saved_process(&server);
    server.json(&["delete", &id]);
    await_end(child);
    worker.finish().ok();
    assert_eq!(server.count(&[]), 0);
}

#[test]
fn a_second_signal_stops_the_commands_and_releases_their_entries() {
    let server = Server::in_memory();
    server.fill("job", 1);
    let worker = server.spawn(&["work", "job", "--", "sh", "-c", STUBBORN_FAMILY]);
    let child = saved_process(&server);
    worker.signal(Signal::TERM);
    worker.signal(Signal::INT);
    await_end(child);
    assert!(matches!(worker.finish().status, Some(130 | 143)));
    assert_eq!(server.count(&["job", "--state", "ready"]), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_does_not_outlive_a_killed_worker() {
    let server = Server::in_memory();
    server.fill("job", 1);
    let worker = server.spawn(&["work", "job", "--", "sh", "-c", "echo $$ >pid; exec sleep 1000"]);
    let command = saved_process(&server);
    drop(worker);
    await_end(command);
}

#[test]
fn output_that_trails_the_command_is_part_of_its_result() {
    assert_eq!(outcome_of("(sleep 1.5; echo 7) &")["output"], 7);
}

#[test]
fn a_closed_pipe_ends_the_worker_quietly_and_costs_no_attempts() {
    let server = Server::in_memory();
    server.fill("job", 5);
    Running::start(&mut server.shell("tupled work job --until-empty -- yes | true")).finish().ok();
    let jobs = server.list("job");
    assert!(jobs.len() == 5 && jobs.iter().all(|job| job["state"] == "ready" && job["attempts"].is_null()), "{jobs:?}");
}
