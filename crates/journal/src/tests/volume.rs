//! A real volume that fills up: a small tmpfs, mounted where only the test's own process can see it.

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use tupled_model::log_record::{Action, LogRecord};

use super::model::Change;
use super::{commit, open, wait_until};
use crate::{Journal, Local, Options};

/// Runs the calling test again in a mount namespace, where this gives the volume.
fn small_volume() -> Option<PathBuf> {
    const VOLUME: &str = "TUPLED_TEST_VOLUME";
    if let Some(volume) = std::env::var_os(VOLUME) {
        return Some(volume.into());
    }
    let dir = tempfile::tempdir().unwrap();
    let within_namespace = || {
        let mount = r#"mount -t tmpfs -o size=64m tmpfs "$TUPLED_TEST_VOLUME" && exec "$@""#;
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", mount, "sh"]).env(VOLUME, dir.path());
        command
    };
    if !within_namespace().arg("true").output().is_ok_and(|output| output.status.success()) {
        // Past the harness's capture, so that it is seen.
        writeln!(std::io::stderr(), "skipped: this system does not let a test mount a private volume").unwrap();
        return None;
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let output = within_namespace().arg(std::env::current_exe().unwrap()).args([&test, "--exact"]).output().unwrap();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && report.contains("1 passed"), "{report}");
    None
}

fn change_all(local: &Local, action: Action, keys: Range<u64>, value: &[u8]) {
    let mut change = Change::new("main", 1, &[]);
    keys.for_each(|key| LogRecord { action, key, value }.encode(&mut change.records));
    change.weight = change.records.len() as u64;
    commit(local, &change);
}

fn keys_after_restart(local: Local, dir: &Path) -> usize {
    drop(local);
    open(dir, Options::default()).2.spaces["main"].len()
}

#[test]
fn a_volume_filled_with_entries_can_be_drained_and_then_written_again() {
    let Some(dir) = small_volume() else { return };
    let (local, ..) = open(&dir, Options::default());
    let mut end = 0;
    while local.shortage().is_none() {
        change_all(&local, Action::Put, end..end + 100, &[1; 1000]);
        end += 100;
    }
    assert!(end > 20_000, "only {end} entries fit");
    (100..end).step_by(100).for_each(|key| change_all(&local, Action::Delete, key..key + 100, &[]));
    wait_until("writes are accepted", || local.shortage().is_none());
    change_all(&local, Action::Put, end..end + 100, &[1; 1000]);
    assert_eq!(keys_after_restart(local, &dir), 200);
}

#[test]
fn a_volume_filled_by_another_program_can_be_drained_and_writes_resume_when_it_is_freed() {
    let Some(dir) = small_volume() else { return };
    let (local, ..) = open(&dir, Options::default());
    (0..5000).step_by(100).for_each(|key| change_all(&local, Action::Put, key..key + 100, &[1; 1000]));
    let mut ballast = std::fs::File::create(dir.join("ballast")).unwrap();
    while ballast.write_all(&[0; 4096]).is_ok() {}
    wait_until("writes are refused", || local.shortage().is_some());
    (0..4000).for_each(|key| change_all(&local, Action::Delete, key..key + 1, &[0; 200]));
    ballast.set_len(0).unwrap();
    wait_until("writes are accepted", || local.shortage().is_none());
    assert_eq!(keys_after_restart(local, &dir), 1000);
}

/// Writes until it is refused even with all history folded, and gives the number of keys.
fn fill(local: &Local, keys_at_once: u64, value: &[u8]) -> u64 {
    let mut end = 0;
    loop {
        while local.shortage().is_none() {
            change_all(local, Action::Put, end..end + keys_at_once, value);
            end += keys_at_once;
        }
        wait_until("the log is folded", || local.shortage().is_none() || local.figures().log_bytes < 1 << 20);
        if local.shortage().is_some() {
            return end;
        }
    }
}

#[test]
fn small_changes_to_every_large_entry_of_a_full_volume_fit() {
    let Some(dir) = small_volume() else { return };
    let (local, ..) = open(&dir, Options::default());
    let end = fill(&local, 1, &[1; 100_000]);
    drop(local);
    // With no upkeep meanwhile, so that they all wait to be folded.
    let (local, ..) = open(&dir, Options { min_free_disk: Some(0), history: u64::MAX, ..Options::default() });
    (0..end).for_each(|key| change_all(&local, Action::Patch, key..key + 1, b"claimed"));
    drop(local);

    let (local, ..) = open(&dir, Options { min_free_disk: Some(32 << 20), ..Options::default() });
    wait_until("the log is folded", || local.figures().folds > 0 && local.figures().log_bytes == 0);
    (1..end).for_each(|key| change_all(&local, Action::Delete, key..key + 1, &[]));
    wait_until("writes are accepted", || local.shortage().is_none());
    assert_eq!(keys_after_restart(local, &dir), 1);
}

#[test]
fn a_volume_filled_while_the_server_was_down_lets_it_start_and_be_drained() {
    let Some(dir) = small_volume() else { return };
    let (local, ..) = open(&dir, Options::default());
    (0..200).for_each(|key| change_all(&local, Action::Put, key..key + 1, &[1; 1000]));
    drop(local);
    let mut ballast = std::fs::File::create(dir.join("ballast")).unwrap();
    while ballast.write_all(&[0; 4096]).is_ok() {}

    let (local, ..) = open(&dir, Options::default());
    assert!(local.shortage().is_some());
    (1..200).for_each(|key| change_all(&local, Action::Delete, key..key + 1, &[0; 2000]));
    assert_eq!(keys_after_restart(local, &dir), 1);
}

#[test]
fn a_start_with_a_long_log_and_only_its_spare_room_frees_the_volume() {
    let Some(dir) = small_volume() else { return };
    let (local, ..) = open(&dir, Options { min_free_disk: Some(0), history: u64::MAX, ..Options::default() });
    let mut end = 0;
    while rustix::fs::statvfs(&dir).is_ok_and(|volume| volume.f_bavail * volume.f_frsize > 512 << 10) {
        change_all(&local, Action::Put, end..end + 1, &[1; 100_000]);
        end += 1;
    }
    drop(local);

    let (local, ..) = open(&dir, Options::default());
    (1..end).for_each(|key| change_all(&local, Action::Delete, key..key + 1, &[]));
    wait_until("writes are accepted", || local.shortage().is_none());
    assert_eq!(keys_after_restart(local, &dir), 1);
}
