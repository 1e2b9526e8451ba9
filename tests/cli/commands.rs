//! How `work` starts its commands, passes on what they print, and ends them.

use std::io::Read;

use rustix::process::Signal;

use crate::harness::{Running, Server, wait_until};
use crate::work::{await_end, saved_process};

#[test]
fn lines_of_different_jobs_never_mix() {
    let server = Server::in_memory();
    server.fill("job", 4);
    // Each stops in the middle of its lines until all have, and never ends the last.
    let script =
        r#"printf '["%s",' $TUPLED_ID; printf '[1,' >&2; tupled read go >/dev/null; printf '1]\n[2]'; echo '2]' >&2"#;
    let worker = server.spawn(&["work", "job", "--concurrency", "4", "--until-empty", "--", "sh", "-c", script]);
    server.await_waiters(5);
    server.json(&["write", "go", "{}"]);
    let ended = worker.finish();
    assert_eq!(ended.stderr, "[1,2]\n".repeat(4));
    assert_eq!(ended.lines().len(), 8);
}

#[test]
fn a_lone_commands_output_comes_as_it_is_printed() {
    let server = Server::in_memory();
    server.fill("job", 1);
    let script = "printf half; tupled read go >/dev/null";
    let mut worker = server.spawn(&["work", "job", "--until-empty", "--", "sh", "-c", script]);
    worker.stdout.as_mut().unwrap().read_exact(&mut [0; 4]).unwrap();
    server.json(&["write", "go", "{}"]);
    assert_eq!(worker.finish().ok(), "\n");
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_costs_no_attempt() {
    let server = Server::in_memory();
    server.json(&["write", "job", "{}", "--max-attempts", "1"]);
    let before = server.list("job");
    Running::start(&mut server.shell("tupled work job --until-empty -- cat >/dev/full"))
        .finish()
        .refused(3, "cannot write");
    assert_eq!(server.list("job"), before);
}

/// `timeout` moves to a process group of its own.
#[cfg(target_os = "linux")]
const FAMILY: &str = r#"timeout 1000 sh -c 'trap "" TERM HUP; echo $$ >pid; exec sleep 1000' >/dev/null 2>&1 &"#;

#[test]
#[cfg(target_os = "linux")]
fn what_a_command_leaves_running_ends_with_its_job() {
    let server = Server::in_memory();
    server.fill("job", 1);
    let worker = server.spawn(&["work", "job", "--", "sh", "-c", &format!("{FAMILY} tupled read go")]);
    let child = saved_process(&server);
    server.json(&["write", "go", "{}"]);
    await_end(child);
    wait_until("it is acked", || server.count(&["job"]) == 0);
    drop(worker);
}

#[test]
#[cfg(target_os = "linux")]
fn a_commands_children_end_however_the_worker_does() {
    for (signal, status) in [(Signal::HUP, Some(129)), (Signal::KILL, None)] {
        let server = Server::in_memory();
        server.fill("job", 1);
        let worker = server.spawn(&["work", "job", "--lease", "1h", "--", "sh", "-c", &format!("{FAMILY} wait")]);
        let child = saved_process(&server);
        worker.signal(signal);
        await_end(child);
        assert_eq!(worker.finish().status, status);
        assert_eq!(server.count(&["job", "--state", "ready"]), u64::from(status.is_some()));
    }
}

#[test]
fn a_worker_under_nohup_outlasts_a_hang_up() {
    let server = Server::in_memory();
    server.fill("job", 1);
    let worker = Running::start(&mut server.shell("exec nohup tupled work job --until-empty -- tupled read go"));
    server.await_waiters(2);
    worker.signal(Signal::HUP);
    server.json(&["write", "go", "{}"]);
    assert_eq!(worker.finish().json()["type"], "go");
}

#[test]
fn a_low_limit_on_open_files_fails_no_job() {
    let server = Server::in_memory();
    let work = "exec tupled work job --concurrency 20 --until-empty -- sh -c";
    server.fill("job", 20);
    let script = format!("ulimit -Sn 48; {work} 'tupled read go >/dev/null; ulimit -n'");
    let worker = Running::start(&mut server.shell(&script));
    server.await_waiters(21);
    server.json(&["write", "go", "{}"]);
    assert_eq!(worker.finish().ok(), "48\n".repeat(20));

    server.fill("job", 20);
    let ended =
        Running::start(&mut server.shell(&format!("ulimit -n 48; {work} 'sleep 0.1; echo $TUPLED_ATTEMPT'"))).finish();
    assert!(ended.stderr.contains("raise `ulimit -n`"), "{ended:?}");
    assert_eq!(ended.ok(), "1\n".repeat(20));
}

#[test]
#[cfg(target_os = "linux")]
fn a_limit_on_open_files_that_allows_no_command_ends_the_worker() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let server = Server::in_memory();
    let worker = server.spawn(&["work", "job", "--", "true"]);
    server.await_waiters(1);
    let limit = Rlimit { current: Some(8), maximum: Some(8) };
    prlimit(Some(Pid::from_child(&worker)), Resource::Nofile, limit).unwrap();
    server.fill("job", 1);
    worker.finish().refused(2, "raise `ulimit -n`");
    assert_eq!(server.count(&["job", "--state", "ready"]), 1);
}

#[test]
fn a_script_that_cannot_run_is_refused_with_the_cause() {
    let server = Server::in_memory();
    server.json(&["write", "job", "{}", "--max-attempts", "1"]);
    let work = || server.run(&["work", "job", "--until-empty", "--", "./script"]);
    server.save("script", "#!/bin/sh\n");
    work().refused(2, "chmod +x");
    server.shell("chmod +x script").status().unwrap();
    let cases = [
        ("#!/bin/sh\r\ntrue\r\n", r#""/bin/sh\r" is missing, since the \r of a Windows line end"#),
        ("#!/usr/bin/env sh\r\ntrue\r\n", r#""sh\r" is missing, since the \r of a Windows line end"#),
        ("#! /no/such/shell -e\n", r#"interpreter "/no/such/shell" is missing"#),
        ("#!/usr/bin/env no-such-shell\n", r#"interpreter "no-such-shell" is missing"#),
        ("\u{FEFF}#!/bin/sh\n", "byte-order mark"),
    ];
    for (script, cause) in cases {
        server.save("script", script);
        work().refused(2, cause);
    }
    server.save("script", "#!/usr/bin/env sh\necho $TUPLED_ATTEMPT\n");
    assert_eq!(work().ok(), "1\n");
}
