//! The few seeds that every change must pass.

use std::io::Write;
use std::process::Command;

/// What the command prints, or `None` on a system that cannot run it.
fn simulate(arguments: &[&str]) -> Option<String> {
    let output = Command::new(env!("CARGO_BIN_EXE_simulate")).args(arguments).output().unwrap();
    let [report, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.code() == Some(77) {
        // Past the harness's capture, so that it is seen.
        _ = write!(std::io::stderr(), "skipped: {errors}");
        return None;
    }
    assert!(output.status.success(), "{report}{errors}");
    Some(report)
}

#[test]
fn a_server_keeps_its_promises_through_faults() {
    simulate(&["1-6", "--only", "server"]);
}

#[test]
fn a_cluster_keeps_its_promises_through_faults() {
    simulate(&["1-2", "--only", "cluster"]);
}

#[test]
fn a_seed_replays_exactly() {
    let trace = || simulate(&["9", "--trace", "--jobs", "1"]);
    let (Some(first), Some(second)) = (trace(), trace()) else { return };
    assert_eq!(first.matches("the digest is").count(), 2);
    assert_eq!(first.lines().zip(second.lines()).find(|(first, second)| first != second), None);
}
