//! Folders that must be refused, and left as they are.

use std::collections::BTreeMap;
use std::path::Path;

use fastrand::Rng;
use tupled_model::log_record::{Action, Chunk, Damaged, LogRecord, LogRecords};

use super::disk::NAMES;
use super::model::{Change, Model, Workload};
use super::{commit, contents, folder_of, open, small_options, wait_until};
use crate::{Local, Replay, Retention, Store, StoreError, check};

/// The files of a server that has folded some changes and stopped cleanly.
fn stopped() -> (BTreeMap<String, Vec<u8>>, Vec<Change>) {
    let dir = tempfile::tempdir().unwrap();
    let (local, ..) = open(dir.path(), small_options());
    let changes = Workload::new(2).changes(150);
    changes[..130].iter().for_each(|change| commit(&local, change));
    wait_until("it has folded", || local.figures().folds > 0);
    changes[130..].iter().for_each(|change| commit(&local, change));
    drop(local);
    (contents(dir.path()), changes)
}

/// The refusal that both a server and a check give.
#[track_caller]
fn refusal(dir: &Path) -> String {
    let before = contents(dir);
    let opened = Local::open(dir, small_options(), &mut Model::default()).err().expect("it opened").to_string();
    assert_eq!(check(dir, &mut Model::default()).unwrap_err().to_string(), opened);
    assert!(contents(dir) == before, "a refused folder was changed");
    opened
}

#[test]
fn a_flipped_bit_is_refused_with_the_file_and_the_mend_or_is_in_unused_room() {
    let (files, changes) = stopped();
    let (whole, mut random) = (Model::of(&changes), Rng::with_seed(3));
    for name in ["log.redb", "checkpoint.redb"] {
        let used: Vec<_> = (0..files[name].len()).filter(|offset| files[name][*offset] != 0).collect();
        let mut refusals = 0;
        for _ in 0..60 {
            let mut flipped = files.clone();
            flipped.get_mut(name).unwrap()[used[random.usize(..used.len())]] ^= 1 << random.u8(..8);
            let (dir, mut found) = (folder_of(&flipped), Model::default());
            if check(dir.path(), &mut found).is_ok() {
                found.assert_matches(&whole, small_options().history);
            } else {
                let message = refusal(dir.path());
                assert!(message.contains(name) && message.contains("tupled restore"), "{message}");
                refusals += 1;
            }
        }
        assert!(refusals > 0, "no flip in {name} was refused");
    }
}

#[test]
fn a_file_that_is_missing_cut_short_or_from_another_folder_is_refused() {
    let ((files, _), (others, _)) = (stopped(), stopped());
    for name in NAMES.into_iter().chain(["format"]) {
        let mut missing = files.clone();
        missing.remove(name);
        assert!(refusal(folder_of(&missing).path()).contains(&format!("{name}\" is damaged (it is missing")));
        for length in [0, 10, files[name].len() / 2] {
            let mut short = files.clone();
            short.get_mut(name).unwrap().truncate(length);
            let message = refusal(folder_of(&short).path());
            assert!(message.contains(&format!("{name}\" is damaged")), "{message}");
        }
    }
    let mut mixed = files.clone();
    mixed.insert("log.redb".into(), others["log.redb"].clone());
    assert!(refusal(folder_of(&mixed).path()).contains("belongs with another log"));
}

#[test]
fn files_copied_at_different_times_are_refused() {
    let (old, _) = stopped();
    let dir = folder_of(&old);
    let (local, ..) = open(dir.path(), small_options());
    commit(&local, &Change::put("main", 1, b"newer"));
    drop(local);
    let store = Store::open(dir.path()).unwrap();
    store.fold_all(u64::MAX, &|_| true, Retention::NOTHING).unwrap();
    store.release(u64::MAX);
    while store.cut().unwrap() {}
    drop(store);
    for name in ["log.redb", "checkpoint.redb"] {
        let mut mixed = contents(dir.path());
        mixed.insert(name.into(), old[name].clone());
        let message = refusal(folder_of(&mixed).path());
        assert!(message.contains(name), "{message}");
    }
}

#[test]
fn a_second_server_on_a_folder_is_refused_and_the_first_is_unharmed() {
    let dir = tempfile::tempdir().unwrap();
    let (first, ..) = open(dir.path(), small_options());
    assert!(refusal(dir.path()).contains("is in use by another tupled"));
    commit(&first, &Change::put("main", 1, b"value"));
    first.close();
    assert_eq!(open(dir.path(), small_options()).2.spaces["main"].len(), 1);
}

#[test]
fn a_newer_format_is_refused() {
    let (mut files, _) = stopped();
    assert_eq!(files["format"], b"tupled data format 2\n");
    files.insert("format".into(), b"tupled data format 3\nand more\n".into());
    assert!(refusal(folder_of(&files).path()).contains("format 3, and this tupled reads up to format 2"));
}

#[test]
fn a_folder_of_format_1_is_marked_2_by_a_server_that_accepts_it_and_by_nothing_else() {
    let (mut files, changes) = stopped();
    files.insert("format".into(), b"tupled data format 1\n".into());
    let dir = folder_of(&files);
    check(dir.path(), &mut Model::default()).unwrap();
    let refuse = |_: &Store| Err::<(), _>(StoreError::Clustered { dir: dir.path().into() });
    assert!(Store::open_if(dir.path(), refuse).is_err());
    assert!(contents(dir.path()) == files);

    let (_local, _, found) = open(dir.path(), small_options());
    found.assert_matches(&Model::of(&changes), small_options().history);
    assert_eq!(contents(dir.path())["format"], b"tupled data format 2\n");
}

#[test]
fn a_folder_whose_values_cannot_be_read_is_refused_unchanged() {
    struct Fussy;
    impl Replay for Fussy {
        fn checkpoint(&mut self, _: &str, _: LogRecord<'_>) -> Result<(), Damaged> {
            Err(Damaged("an unknown value"))
        }
        fn chunk(&mut self, _: Chunk<'_>) -> Result<(), Damaged> {
            Err(Damaged("an unknown value"))
        }
    }
    let (files, _) = stopped();
    let dir = folder_of(&files);
    let message = Local::open(dir.path(), small_options(), &mut Fussy).err().unwrap().to_string();
    assert!(message.contains("checkpoint.redb\" is damaged (an unknown value)"), "{message}");
    assert!(contents(dir.path()) == files);
}

#[test]
fn a_check_replays_a_crashed_folder_and_changes_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let (local, ..) = open(dir.path(), crate::Options::default());
    // A `Clear` is folded at once, by a thread that would race with the copy below.
    let clears = |change: &Change| LogRecords(&change.records).any(|record| record.unwrap().action == Action::Clear);
    let changes: Vec<_> = Workload::new(9).changes(80).into_iter().filter(|change| !clears(change)).take(50).collect();
    changes.iter().for_each(|change| commit(&local, change));
    let files = contents(dir.path());
    let (crashed, mut found) = (folder_of(&files), Model::default());
    let summary = check(crashed.path(), &mut found).unwrap();
    found.assert_matches(&Model::of(&changes), u64::MAX);
    assert_eq!((summary.spaces, summary.chunks, summary.now), (3, 50, changes[49].now));
    assert!(contents(crashed.path()) == files);

    let nowhere = crashed.path().join("nowhere");
    assert!(matches!(check(&nowhere, &mut found), Err(StoreError::NoData { .. })) && !nowhere.exists());
}

#[test]
fn a_first_start_that_was_interrupted_begins_again_but_an_interrupted_restore_is_refused() {
    let half_made = |marker: &str| folder_of(&[(marker.into(), vec![]), ("log.redb".into(), vec![0; 999])].into());
    assert!(open(half_made("format.creating").path(), small_options()).2.spaces.is_empty());
    assert!(refusal(half_made("format.restoring").path()).contains("was interrupted"));
}

#[test]
fn a_single_server_refuses_the_folder_of_a_cluster() {
    let dir = tempfile::tempdir().unwrap();
    Store::open(dir.path()).unwrap().set_metadata(Store::CLUSTER, Some(b"id")).unwrap();
    let opened = Local::open(dir.path(), small_options(), &mut Model::default());
    assert!(matches!(opened, Err(StoreError::Clustered { .. })));
}

/// What a failed sync leaves is a cached page that the disk lacks, so the cure is to read none from the cache.
#[cfg(target_os = "linux")]
#[test]
fn a_start_and_a_check_read_the_disk_and_not_its_cache() {
    use std::fs::File;
    let read_from_disk = |work: &dyn Fn()| {
        let so_far = || {
            let figures = std::fs::read_to_string("/proc/thread-self/io").unwrap_or_default();
            figures.lines().find_map(|line| line.strip_prefix("read_bytes: ")?.parse::<u64>().ok()).unwrap_or(0)
        };
        let before = so_far();
        work();
        so_far() - before
    };
    let dir = tempfile::tempdir().unwrap();
    let (store, batch) =
        (Store::open(dir.path()).unwrap(), super::model::batch(&[Change::put("main", 1, &[7; 1 << 20])]));
    store.append(&[crate::Entry { position: 1, note: &[], batch: &batch }]).unwrap();
    store.fold_all(1, &|_| true, Retention::NOTHING).unwrap();
    drop(store);

    let path = dir.path().join("checkpoint.redb");
    rustix::fs::fadvise(File::open(&path).unwrap(), 0, None, rustix::fs::Advice::DontNeed).unwrap();
    if read_from_disk(&|| drop(std::fs::read(&path))) == 0 {
        return eprintln!("skipped: the temporary folder has no disk behind it");
    }
    assert!(read_from_disk(&|| _ = check(dir.path(), &mut Model::default()).unwrap()) >= 1 << 20);
    assert!(read_from_disk(&|| drop(Store::open(dir.path()).unwrap())) >= 1 << 20);
}
