//! The journal of a single server, threads and all.

use std::path::Path;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tupled_model::error::{Code, Exceeded};
use tupled_model::log_record::{Action, LogRecord};
use tupled_model::time::Now;

use super::disk::Disk;
use super::model::{Change, Model, Workload};
use super::{commit, open, settle, small_options, wait_until};
use crate::{Journal, Local, LogPosition, Options, Sync};

const HOURLY: Sync = Sync::Every(Duration::from_secs(3600));

fn start(disk: &Arc<Disk>, options: Options) -> (Local, bool) {
    Local::start(disk.open().unwrap(), Path::new("."), &options).unwrap()
}

fn is_settled(local: &Local, ticket: LogPosition) -> bool {
    local.settle(ticket).as_mut().poll(&mut Context::from_waker(Waker::noop())) == Poll::Ready(Ok(()))
}

#[test]
fn changes_and_history_outlive_restarts() {
    let dir = tempfile::tempdir().unwrap();
    let (mut workload, mut all) = (Workload::new(1), Vec::new());
    for _ in 0..4 {
        let (local, recovered, found) = open(&dir.path().join("new/data"), small_options());
        found.assert_matches(&Model::of(&all), small_options().history);
        assert_eq!((recovered.now, recovered.new_history), (Model::of(&all).now, false));
        for changes in workload.changes(300).chunks(10) {
            let ticket = changes.iter().map(|change| local.append(change.chunk())).last().unwrap();
            settle(&local, ticket).unwrap();
            all.extend_from_slice(changes);
        }
        wait_until("it has folded", || local.figures().folds > 0);
    }
}

#[test]
fn what_piles_up_during_one_sync_goes_into_the_next() {
    let disk = Disk::formatted();
    let (local, _) = start(&disk, Options::default());
    let gate = disk.gates[1].write();
    let first = local.append(Change::put("main", 1, b"first").chunk());
    wait_until("the first commit has begun", || !is_settled(&local, first) && local.figures().commits == 1);
    let tickets: Vec<_> = (2..100).map(|key| local.append(Change::put("main", key, b"more").chunk())).collect();
    assert!(!is_settled(&local, first) && !tickets.iter().any(|ticket| is_settled(&local, *ticket)));
    drop(gate);
    tickets.iter().for_each(|ticket| settle(&local, *ticket).unwrap());
    assert_eq!(local.figures().commits, 2);
}

#[test]
fn callers_that_come_and_go_are_all_answered() {
    let disk = Disk::formatted();
    let (local, _) = start(&disk, small_options());
    std::thread::scope(|scope| {
        for (space, count) in [("a", 2000), ("b", 300), ("c", 100), ("d", 100)] {
            let local = &local;
            scope.spawn(move || {
                for key in 1..=count {
                    commit(local, &Change::put(space, key, b"value"));
                    if count < 2000 && key % 10 == 0 {
                        std::thread::yield_now();
                    }
                }
            });
        }
    });
    local.close();
    let found = Model::replayed(&disk.open().unwrap());
    assert_eq!(found.spaces.values().map(|keys| keys.len()).collect::<Vec<_>>(), [2000, 300, 100, 100]);
}

#[test]
fn a_lone_caller_often_gives_way_to_others_on_its_thread() {
    let (local, _) = start(&Disk::formatted(), Options::default());
    (1..=50).for_each(|key| commit(&local, &Change::put("alone", key, b"")));
    let gives_way = |key| {
        let ticket = local.append(Change::put("alone", key, b"").chunk());
        let at_once = is_settled(&local, ticket);
        settle(&local, ticket).unwrap();
        !at_once
    };
    assert!((51..=100).filter(|key| gives_way(*key)).count() >= 10);
}

#[test]
fn a_change_whose_caller_has_gone_is_still_committed() {
    for sync in [Sync::Always, Sync::Every(Duration::from_millis(20))] {
        let disk = Disk::formatted();
        let (local, _) = start(&disk, Options { sync, ..Options::default() });
        local.append(Change::put("main", 1, b"stray").chunk());
        wait_until("it is stored", || !Model::replayed(&Disk::holding(disk.image()).open().unwrap()).spaces.is_empty());
    }
}

#[test]
fn closing_syncs_and_later_settles_are_in_doubt() {
    let dir = tempfile::tempdir().unwrap();
    let (local, ..) = open(dir.path(), Options { sync: HOURLY, ..Options::default() });
    local.append(Change::put("main", 1, b"before").chunk());
    local.close();
    local.close();
    let late = local.append(Change::put("main", 2, b"after").chunk());
    assert_eq!(settle(&local, late).unwrap_err().code, Code::InDoubt);
    assert!(local.backup(&mut Vec::new()).is_err());
    let (_reopened, recovered, found) = open(dir.path(), Options::default());
    assert_eq!(found.spaces["main"].keys().collect::<Vec<_>>(), [&1]);
    assert!(!recovered.new_history);
}

#[test]
fn with_periodic_syncs_replies_wait_only_when_too_much_has_piled_up() {
    let disk = Disk::formatted();
    let (local, _) = start(&disk, Options { sync: HOURLY, ..Options::default() });
    let gates = (disk.gates[0].write(), disk.gates[1].write());
    let value = vec![1; 1 << 20];
    let tickets: Vec<_> = (1..=9).map(|key| local.append(Change::put("main", key, &value).chunk())).collect();
    assert!(is_settled(&local, tickets[6]) && !is_settled(&local, tickets[8]));
    drop(gates);
    settle(&local, tickets[8]).unwrap();
}

#[test]
fn a_crash_that_may_have_lost_replies_calls_for_a_new_history_until_one_has_started() {
    let disk = Disk::formatted();
    let (_crashed, new_history) = start(&disk, Options { sync: HOURLY, ..Options::default() });
    assert!(!new_history);
    let disk = Disk::holding(disk.image());
    assert!(start(&disk, Options::default()).1);
    let (local, new_history) = start(&disk, Options::default());
    assert!(new_history, "a clean close is not enough");
    local.append(Change::put("main", 0, b"epoch 2").chunk());
    local.history_started();

    let disk = Disk::holding(disk.image());
    assert!(!start(&disk, Options::default()).1);
    assert_eq!(Model::replayed(&disk.open().unwrap()).spaces["main"][&0].0, b"epoch 2");
}

#[test]
fn settles_are_held_back_while_folding_is_far_behind() {
    let disk = Disk::formatted();
    let (local, _) = start(&disk, small_options());
    let limit = small_options().retention().backlog_limit();
    let gate = disk.gates[2].write();
    let mut key = 0;
    while local.figures().log_bytes <= limit {
        key += 1;
        commit(&local, &Change::put("main", key, &[1; 100_000]));
    }
    let held = local.append(Change::put("main", key + 1, b"held").chunk());
    for _ in 0..50 {
        assert!(!is_settled(&local, held));
        std::thread::sleep(Duration::from_millis(2));
    }
    drop(gate);
    settle(&local, held).unwrap();
    assert!(local.figures().log_bytes <= limit);
}

#[test]
fn disk_use_and_replay_follow_the_live_data_while_very_many_keys_pass() {
    let dir = tempfile::tempdir().unwrap();
    let options = Options { history: 200_000, fold_window: 100_000, ..small_options() };
    let (local, ..) = open(dir.path(), options.clone());
    commit(&local, &Change::put("main", 1, b"kept"));
    let mut largest = 0;
    for round in 1..=1000 {
        let mut change = Change::new("main", round, &[]);
        for key in round * 500..(round + 1) * 500 {
            LogRecord { action: Action::Put, key, value: &[7; 130] }.encode(&mut change.records);
            LogRecord { action: Action::Delete, key: (key - 500).max(2), value: &[] }.encode(&mut change.records);
        }
        change.weight = change.records.len() as u64;
        commit(&local, &change);
        largest = largest.max(local.figures().file_bytes);
    }
    assert!(largest < 16 << 20, "78 MB passed, and the files grew to {largest}");
    wait_until("the log is short", || local.figures().log_bytes < 600_000);
    drop(local);
    let (_local, _, found) = open(dir.path(), options);
    assert_eq!((found.spaces["main"].len(), &found.spaces["main"][&1].0[..]), (501, &b"kept"[..]));
    assert!(found.chunks["main"].len() < 10);
}

#[test]
fn a_cleared_space_gives_its_room_back_and_leaves_only_the_time() {
    let dir = tempfile::tempdir().unwrap();
    let options = Options { history: 40 << 20, ..Options::default() };
    let (local, ..) = open(dir.path(), options.clone());
    let huge = Change::put("main", 1, &vec![9; 65 << 20]);
    commit(&local, &huge);
    drop(local);
    let (local, _, found) = open(dir.path(), options.clone());
    assert!(found.chunks["main"] == [huge]);

    commit(&local, &Change::new("main", 77, &[(Action::Clear, 0, b"")]));
    wait_until("the files are small", || local.figures().file_bytes < 2 << 20);
    drop(local);
    let (_local, recovered, found) = open(dir.path(), options);
    assert_eq!((recovered.now, found.now, found.spaces.len()), (Now::at(77), Now::default(), 0));
}

#[test]
fn on_a_nearly_full_disk_writes_are_refused_and_draining_frees_room() {
    let dir = tempfile::tempdir().unwrap();
    let (local, ..) = open(dir.path(), small_options());
    (1..=80).for_each(|key| commit(&local, &Change::put("main", key, &[1; 100_000])));
    assert_eq!(local.shortage(), None);
    drop(local);

    let (local, ..) = open(dir.path(), Options { min_free_disk: Some(u64::MAX), ..Options::default() });
    let refusal = local.shortage().unwrap();
    assert_eq!((refusal.code, refusal.exceeded), (Code::Limit, Some(Exceeded::Storage)));
    assert!(refusal.message.contains("--min-free-disk"));
    (1..=80).for_each(|key| commit(&local, &Change::new("main", 99, &[(Action::Delete, key, b"")])));
    wait_until("the files are small", || local.figures().file_bytes < 3 << 20);
}

#[test]
fn a_failing_disk_stops_the_process_with_the_reason() {
    const IN_CHILD: &str = "TUPLED_TEST_FAILING_DISK";
    if std::env::var_os(IN_CHILD).is_some() {
        let disk = Disk::formatted();
        let (local, _) = start(&disk, Options::default());
        *disk.failing.lock() = true;
        commit(&local, &Change::put("main", 1, b"never acknowledged"));
        return;
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let output = child.args(["a_failing_disk_stops_the_process", "--nocapture"]).env(IN_CHILD, "1").output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(74), "{message}");
    assert!(message.contains("log.tail") && message.contains("free space"), "{message}");
}
