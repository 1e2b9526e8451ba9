use std::io::{BufRead, BufReader};

use rustix::process::{Pid, Signal, test_kill_process};
use serde_json::{Value, json};

use crate::harness::{Running, Server, wait_until};

/// Runs one job that may not be tried again. Gives its result's data, or else the dead entry.
fn outcome_of(script: &str) -> Value {
    let server = Server::in_memory();
    server.json(&["write", "job", "n=1", "--max-attempts", "1"]);
    let ended = server.run(&["work", "job", "--result", "done", "--until-empty", "--", "sh", "-c", script]);
    let [mut entry] = server.list("*").try_into().unwrap();
    assert_eq!(ended.status, Some(if entry["type"] == "done" { 0 } else { 3 }), "{ended:?}");
    if entry["type"] == "done" { entry["data"].take() } else { entry }
}

fn reason_of(script: &str) -> String {
    let entry = outcome_of(script);
    assert_eq!(entry["state"], "dead", "{entry}");
    entry["error"].as_str().unwrap().to_owned()
}

/// Waits for a script to save the id of a process.
pub fn saved_process(server: &Server) -> Pid {
    let read = || std::fs::read_to_string(server.path("pid")).ok()?.strip_suffix('\n')?.parse().ok();
    wait_until("the command runs", || read().is_some());
    Pid::from_raw(read().unwrap()).unwrap()
}

pub fn await_end(process: Pid) {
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
    assert_eq!(outcome_of("sleep 1000 >/dev/null & echo 7")["output"], 7);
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
    server.run(&["work", "job", "--result", "done", "--until-empty", "--", "echo", "text"]).refused(3, "1 entry died");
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
fn a_result_that_is_too_large_is_not_waited_for_whatever_the_refusal_names() {
    let server = Server::in_memory();
    let doubled = r#"{"type":"audit","data":{"a":"$.output","b":"$.output"}}"#;
    server.json(&["rule", "add", "max_entries", "done", "--write", doubled]);
    server.fill("job", 1);
    let script = "head -c 600000 /dev/zero | tr '\\0' x";
    server.run(&["work", "job", "--result", "done", "--until-empty", "--", "sh", "-c", script]).refused(3, "died");
    let reason = server.text_of(&["list"], "error");
    assert!(reason.contains("max_entries") && reason.contains("--max-entry"), "{reason}");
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
#[cfg(target_os = "linux")]
fn what_a_command_leaves_running_is_stopped_however_brief_the_command() {
    // With `set -m`, the child has a process group of its own.
    for start in ["", "set -m;", "set -m; sleep 0.1;"] {
        let server = Server::in_memory();
        server.fill("job", 1);
        let script = format!("exec >/dev/null 2>&1; {start} sleep 1000 & echo $! >pid");
        let ended = server.run(&["work", "job", "--until-empty", "--", "bash", "-c", &script]);
        assert!(ended.stderr.contains("stopped what its command left running"), "{ended:?}");
        await_end(saved_process(&server));
    }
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
    assert_eq!(outcome_of("(echo a; sleep 6; echo b) &")["output"], "a\nb\n");
}

#[test]
fn output_that_is_cut_off_is_never_acked() {
    assert!(reason_of("(echo a; sleep 1000; echo b) &").contains("the output is cut off"));
}

#[test]
fn a_result_leaves_out_an_input_that_does_not_fit() {
    let server = Server::in_memory();
    server.save("big.json", json!({"text": "x".repeat((1 << 20) - 20)}).to_string());
    let deep = "[".repeat(64) + &"]".repeat(64);
    let ids = ["@big.json", &deep].map(|data| server.text_of(&["write", "job", data], "id"));
    server.run(&["work", "job", "--result", "done", "--until-empty", "--", "echo", "7"]).ok();
    let results: Vec<_> = server.list("*").into_iter().map(|mut result| result["data"].take()).collect();
    assert_eq!(results, ids.map(|id| json!({"job": id, "output": 7})));
}

#[test]
fn until_empty_fails_if_entries_died_during_the_run_in_anyones_hands() {
    let server = Server::in_memory();
    server.json(&["write", "job", "n=1", "--max-attempts", "1"]);
    server.run(&["work", "job", "--until-empty", "--", "false"]).refused(3, "1 entry died");

    server.json(&["write", "job", "n=2"]);
    let later = server.run(&["work", "job", "--until-empty", "--", "true"]);
    assert!(later.status == Some(0) && later.stderr.contains("before this worker started"), "{later:?}");

    server.json(&["write", "job", "n=3"]);
    let claim = server.text_of(&["claim", "job"], "claim");
    let worker = server.spawn(&["work", "job", "--until-empty", "--", "true"]);
    server.await_waiters(2);
    server.json(&["fail", &claim, "--retry", "false"]);
    worker.finish().refused(3, "1 entry died");
}

#[test]
fn until_empty_covers_linked_spaces_with_scope_all() {
    let (near, far) = (Server::durable(), Server::durable());
    near.json(&["link", "add", "far", &far.url()]);
    far.fill("job", 5);
    far.json(&["write", "job", "n=5", "--delay", "1s"]);
    wait_until("they are linked", || near.count(&["job", "--scope", "all"]) == 6);
    near.run(&["work", "job", "--scope", "all", "--result", "done", "--until-empty", "--", "cat"]).ok();
    assert_eq!((near.count(&["done"]), near.count(&["job", "--scope", "all"])), (6, 0));
}

#[test]
fn an_entry_shows_which_host_and_process_hold_it_unless_the_worker_names_its_instance() {
    let server = Server::in_memory();
    let holder = |identity: &[&str]| {
        server.fill("job", 1);
        let show = ["--until-empty", "--", "sh", "-c", "tupled show $TUPLED_ID"];
        let worker = server.spawn(&[&["work", "job"], identity, &show].concat());
        (worker.id(), worker.finish().json()["holder"].take())
    };
    let (process, anonymous) = holder(&[]);
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    assert_eq!(anonymous, json!({"instance": format!("{host}:{process}")}));
    let (process, named) = holder(&["--as", "app=resizer"]);
    assert_eq!(named, json!({"app": "resizer", "instance": format!("{host}:{process}")}));
    assert_eq!(holder(&["--as", "instance=mine"]).1, json!({"instance": "mine"}));
}

#[test]
fn an_entry_that_is_rewritten_while_it_runs_gets_a_second_run_and_result() {
    let server = Server::in_memory();
    server.json(&["write", "job", "n=1", "--key", "k"]);
    let script = "tupled read go >/dev/null; cat";
    let worker = server.spawn(&["work", "job", "--result", "done", "--until-empty", "--", "sh", "-c", script]);
    server.await_waiters(2);
    server.json(&["write", "job", "n=2", "--key", "k"]);
    server.json(&["write", "go", "{}"]);
    worker.finish().ok();
    let outputs: Vec<_> = server.list("done").iter().map(|result| result["data"]["output"]["n"].clone()).collect();
    assert_eq!(outputs, [1, 2]);
}

#[test]
fn a_closed_pipe_ends_the_worker_quietly_and_costs_no_attempts() {
    let server = Server::in_memory();
    server.fill("job", 5);
    Running::start(&mut server.shell("tupled work job --until-empty -- yes | true")).finish().ok();
    let jobs = server.list("job");
    assert!(jobs.len() == 5 && jobs.iter().all(|job| job["state"] == "ready" && job["attempts"].is_null()), "{jobs:?}");
}
