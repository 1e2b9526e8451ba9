//! Backups, and what a restore makes of them.

use std::io::{self, Write};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use tupled_model::log_record::{Action, LogRecord};
use tupled_model::time::Now;

use super::model::{Change, Model, Workload};
use super::{commit, contents, open, settle, small_options, wait_until};
use crate::{BackupWriter, Journal, Options, Replay, StoreError, Sync, restore, verify_backup};

fn restored(backup: &[u8]) -> Model {
    let dir = tempfile::tempdir().unwrap();
    assert_eq!(restore(&mut &backup[..], dir.path()).unwrap(), verify_backup(&mut &backup[..]).unwrap());
    let (_local, recovered, found) = open(dir.path(), small_options());
    assert!(recovered.new_history);
    Model { now: recovered.now, ..found }
}

fn small_backup() -> Vec<u8> {
    let mut backup = Vec::new();
    let mut writer = BackupWriter::new(&mut backup);
    for (space, action, key) in [("a", Action::Put, 1), ("a", Action::Patch, 1), ("b", Action::Put, 5)] {
        writer.checkpoint(space, LogRecord { action, key, value: space.as_bytes() }).unwrap();
    }
    writer.chunk(Change::put("b", 6, b"new").chunk()).unwrap();
    let summary = writer.finish(Now::at(99)).unwrap();
    assert_eq!((summary.spaces, summary.records, summary.chunks, summary.bytes), (2, 4, 1, backup.len() as u64));
    backup
}

#[test]
fn a_backup_written_from_memory_restores() {
    let found = restored(&small_backup());
    assert_eq!(found.spaces["a"], [(1, (b"a".to_vec(), Some(b"a".to_vec())))].into());
    assert_eq!((found.spaces["b"].len(), found.now), (2, Now::at(99)));
}

#[test]
fn a_backup_during_appends_is_one_moment_and_holds_all_that_came_before() {
    let dir = tempfile::tempdir().unwrap();
    let options = Options { sync: Sync::Every(Duration::from_secs(3600)), ..small_options() };
    let (local, ..) = open(dir.path(), options);
    let (appended, done) = (AtomicU64::new(0), AtomicBool::new(false));
    let (changes, backups) = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let (mut workload, mut changes) = (Workload::new(7), Vec::new());
            while !done.load(SeqCst) {
                let change = workload.change();
                settle(&local, local.append(change.chunk())).unwrap();
                changes.push(change);
                if appended.fetch_add(1, SeqCst) % 10 == 0 {
                    std::thread::sleep(Duration::from_millis(1));
                }
            }
            changes
        });
        let take = |round| {
            wait_until("more is appended", || appended.load(SeqCst) > round * 300);
            wait_until("more is folded", || round == 0 || local.figures().folds >= round);
            let (before, mut backup) = (appended.load(SeqCst), Vec::new());
            (before, local.backup(&mut backup), backup)
        };
        let backups: Vec<_> = (0..4).map(take).collect();
        done.store(true, SeqCst);
        (writer.join().unwrap(), backups)
    });
    for (before, summary, backup) in backups {
        let found = restored(&backup);
        assert_eq!(summary.unwrap(), verify_backup(&mut &backup[..]).unwrap());
        assert!(found.now.time.0 >= before);
        found.assert_matches(&Model::of(&changes[..found.now.time.0 as usize]), small_options().history);
    }
}

#[test]
fn a_backup_with_any_bit_flipped_or_cut_anywhere_is_refused() {
    let backup = small_backup();
    let refused = |bytes: &[u8]| matches!(verify_backup(&mut &bytes[..]), Err(StoreError::BadBackup { .. }));
    for offset in 0..backup.len() {
        assert!(refused(&backup[..offset]), "cut at {offset}");
        for bit in 0..8 {
            let mut flipped = backup.clone();
            flipped[offset] ^= 1 << bit;
            assert!(refused(&flipped), "bit {bit} at {offset}");
        }
    }
    assert!(refused(&[&backup[..], b"\n"].concat()));
}

#[test]
fn a_backup_in_a_newer_format_is_refused() {
    let mut start = b"tupledbackup\x03\0\0\0".to_vec();
    start.extend(crc32fast::hash(&start).to_le_bytes());
    assert!(matches!(verify_backup(&mut &start[..]), Err(StoreError::NewerBackup { found: 3, known: 2 })));
}

#[test]
fn a_refused_restore_leaves_nothing_behind() {
    let (dir, backup) = (tempfile::tempdir().unwrap(), small_backup());
    for bad in [&backup[..backup.len() - 1], b"{\"not\":\"a backup\"}", b""] {
        for target in [dir.path().to_owned(), dir.path().join("made/on/the/way")] {
            assert!(matches!(restore(&mut &bad[..], &target), Err(StoreError::BadBackup { .. })));
            assert_eq!(std::fs::read_dir(dir.path()).unwrap().count(), 0);
        }
    }
}

#[test]
fn a_restore_never_overwrites_data() {
    let dir = tempfile::tempdir().unwrap();
    let (local, ..) = open(dir.path(), small_options());
    commit(&local, &Change::put("main", 1, b"precious"));
    assert!(matches!(restore(&mut &small_backup()[..], dir.path()), Err(StoreError::InUse { .. })));
    drop(local);
    for _ in ["with its format file", "without"] {
        let before = contents(dir.path());
        assert!(matches!(restore(&mut &small_backup()[..], dir.path()), Err(StoreError::Occupied { .. })));
        assert!(contents(dir.path()) == before);
        let _ = std::fs::remove_file(dir.path().join("format"));
    }
}

#[test]
fn a_backup_whose_reader_hangs_up_fails_with_that_cause_and_harms_nothing() {
    struct HangsUp(usize);
    impl Write for HangsUp {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 = self.0.checked_sub(bytes.len()).ok_or(io::ErrorKind::BrokenPipe)?;
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let dir = tempfile::tempdir().unwrap();
    let (local, ..) = open(dir.path(), small_options());
    (1..=9).for_each(|key| commit(&local, &Change::put("main", key, &[1; 100_000])));
    for accepted in [0, 1000, 899_000] {
        assert_eq!(local.backup(&mut HangsUp(accepted)).unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    }
    assert!(local.backup(&mut io::sink()).unwrap().bytes > 900_000);
}
