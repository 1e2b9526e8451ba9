//! Power cuts and flipped bits, on the simulated disk.

use std::path::Path;

use fastrand::Rng;
use tupled_model::log_record::Action;

use super::disk::{Disk, Image, NAMES};
use super::model::{Change, Model, Workload, batch};
use super::{commit, small_options};
use crate::{Entry, Local, Retention, Store, StoreError};

const RETENTION: Retention = Retention { history: 4000, window: 6000, ..Retention::DEFAULT };

fn append(store: &Store, position: u64, changes: &[Change]) {
    store.append(&[Entry { position, note: &[], batch: &batch(changes) }]).unwrap();
}

/// The state after each commit, and how many disk calls had been made when it was acknowledged.
type Acknowledged = Vec<(usize, Model)>;

/// Every crash must leave the last acknowledged state, or the one that was being committed.
fn assert_survives(disk: &Disk, start: Image, states: &Acknowledged, history: u64) {
    disk.each_crash(start, &mut Rng::with_seed(1), |calls, image| {
        let store = Disk::holding(image).open().unwrap_or_else(|error| panic!("after {calls} calls: {error}"));
        let found = Model::replayed(&store);
        let acknowledged = states.iter().rposition(|(made, _)| *made <= calls).unwrap();
        let expected = states[acknowledged..].iter().take(2).find(|(_, state)| state.now == found.now);
        found.assert_matches(&expected.unwrap_or_else(|| panic!("a commit is lost after {calls} calls")).1, history);
    });
}

#[test]
fn acknowledged_changes_survive_a_crash_at_any_disk_call() {
    let disk = Disk::formatted();
    let start = disk.image();
    let (mut workload, mut all) = (Workload::new(3), Vec::new());
    let mut states = vec![(0, Model::default())];
    let mut store = disk.open().unwrap();
    for position in 1..=40 {
        let mut changes = workload.changes(if position % 13 == 0 { 70 } else { 3 });
        if position == 30 {
            changes.push(Change::new("calm", changes[2].now.time.0, &[(Action::Clear, 0, b"")]));
        }
        append(&store, position, &changes);
        all.extend(changes);
        states.push((disk.calls(), Model::of(&all)));
        if position % 2 == 0 {
            store.seal().unwrap();
        }
        while position % 3 == 0 && store.fold(u64::MAX, &|_| true, RETENTION).unwrap() {
            store.release(u64::MAX);
        }
        if position == 20 {
            assert!(store.cut().unwrap() || store.cut_position() > 0);
            drop(store);
            store = disk.open().unwrap();
        }
    }
    assert!(store.figures().folds > 3 && store.cut_position() > 20);
    drop(store);
    assert_survives(&disk, start, &states, RETENTION.history);
}

#[test]
fn a_crash_while_the_files_shrink_loses_nothing() {
    let disk = Disk::formatted();
    let store = disk.open().unwrap();
    let mut all: Vec<_> = (1..=40).map(|key| Change::put("main", key, &[7; 30_000])).collect();
    all.extend((1..40).map(|key| Change::new("main", 40 + key, &[(Action::Delete, key, b"")])));
    for (position, changes) in (1..).zip(all.chunks(40)) {
        append(&store, position, changes);
        store.fold_all(u64::MAX, &|_| true, Retention::NOTHING).unwrap();
    }
    store.release(u64::MAX);
    while store.cut().unwrap() {}
    let start = disk.image();

    let disk = Disk::holding(start.clone());
    let store = disk.open().unwrap();
    store.make_room(u64::MAX, &|_| true, 0, false).unwrap();
    assert!(store.figures().file_bytes < 1 << 20, "{:?}", store.figures());
    assert_survives(&disk, start, &vec![(0, Model::of(&all))], 0);
}

#[test]
fn a_crash_while_a_snapshot_is_installed_leaves_the_old_state_or_the_new() {
    let changes = Workload::new(5).changes(60);
    let source = Disk::formatted().open().unwrap();
    append(&source, 9, &changes);
    source.fold_all(9, &|_| true, RETENTION).unwrap();
    let mut snapshot = Vec::new();
    source.view().unwrap().snapshot(9, &|_| true, &mut snapshot).unwrap();

    let disk = Disk::formatted();
    let start = disk.image();
    let store = disk.open().unwrap();
    let stale = [Change::put("stale", 1, b"old")];
    append(&store, 1, &stale);
    let mut states = vec![(0, Model::default()), (disk.calls(), Model::of(&stale))];
    store.fold_all(1, &|_| true, RETENTION).unwrap();
    store.install(9, b"note", &mut &snapshot[..]).unwrap();
    states.push((disk.calls(), Model::of(&changes)));
    drop(store);
    assert_survives(&disk, start, &states, RETENTION.history);
}

#[test]
fn a_settled_change_survives_a_crash_while_the_threads_run() {
    let disk = Disk::formatted();
    let start = disk.image();
    let (local, _) = Local::start(disk.open().unwrap(), Path::new("."), &small_options()).unwrap();
    let changes = Workload::new(8).changes(100);
    let mut states = vec![(0, Model::default())];
    for count in 1..=changes.len() {
        commit(&local, &changes[count - 1]);
        states.push((disk.calls(), Model::of(&changes[..count])));
    }
    super::wait_until("it has folded", || local.figures().folds > 0);
    local.close();
    assert_survives(&disk, start, &states, small_options().history);
}

/// What a killed server leaves: a checkpoint, a log and a tail, with the last commit of each still exposed.
fn killed() -> (Image, Vec<Change>) {
    let disk = Disk::formatted();
    let store = disk.open().unwrap();
    let changes = Workload::new(11).changes(130);
    append(&store, 1, &changes[..60]);
    store.fold_all(1, &|_| true, RETENTION).unwrap();
    store.release(1);
    append(&store, 2, &changes[60..100]);
    store.set_metadata("empties the tail", None).unwrap();
    (3..).zip(changes[100..].chunks(1)).for_each(|(position, change)| append(&store, position, change));
    (disk.image(), changes)
}

#[test]
fn after_a_crash_a_flipped_bit_costs_at_most_the_last_commit_or_is_refused() {
    let (image, changes) = killed();
    let (whole, all_but_one) = (Model::of(&changes), Model::of(&changes[..changes.len() - 1]));
    let mut random = Rng::with_seed(2);
    for (file, name) in NAMES.iter().enumerate() {
        let used: Vec<_> = (0..image[file].len()).filter(|offset| image[file][*offset] != 0).collect();
        let mut refusals = 0;
        for round in 0..100 {
            let mut flipped = image.clone();
            let offset = if round < 30 { random.usize(..320) } else { used[random.usize(..used.len())] };
            flipped[file][offset] ^= 1 << random.u8(..8);
            let disk = Disk::holding(flipped);
            match disk.open() {
                Ok(store) => {
                    let found = Model::replayed(&store);
                    let torn = *name == "log.tail" && found.now != whole.now;
                    assert!(!torn || store.had_broken_end(), "a commit was dropped in silence at {offset}");
                    found.assert_matches(if torn { &all_but_one } else { &whole }, RETENTION.history);
                }
                Err(error) => {
                    assert!(matches!(error, StoreError::Damaged { .. }), "{name} at {offset}: {error}");
                    assert!(error.to_string().contains(name), "{name} at {offset}: {error}");
                    assert_eq!(disk.calls(), 0, "a refused folder was written to");
                    refusals += 1;
                }
            }
        }
        assert!(refusals > 10, "only {refusals} flips in {name} were refused");
    }
}

#[test]
fn damage_to_any_byte_of_the_last_small_commit_is_reported() {
    let disk = Disk::formatted();
    let store = disk.open().unwrap();
    append(&store, 1, &[Change::put("main", 1, b"first")]);
    let before = disk.image();
    append(&store, 2, &[Change::put("main", 2, b"second")]);
    let image = disk.image();
    assert!(!Disk::holding(image.clone()).open().unwrap().had_broken_end());
    for offset in (0..image[1].len()).filter(|offset| image[1][*offset] != before[1][*offset]) {
        let mut flipped = image.clone();
        flipped[1][offset] ^= 4;
        let store = Disk::holding(flipped).open().unwrap();
        assert!(store.had_broken_end() && store.last_position() == 1, "at {offset}");
    }
}

#[test]
fn once_it_is_sealed_damage_to_the_last_small_commit_is_refused_even_if_no_trace_of_it_is_left() {
    let disk = Disk::formatted();
    let store = disk.open().unwrap();
    append(&store, 1, &[Change::put("main", 1, b"first")]);
    store.seal().unwrap();
    let before = disk.image();
    append(&store, 2, &[Change::put("main", 2, b"second")]);
    let changed = Vec::from_iter(
        (0..before[1].len()).zip(&disk.image()[1]).filter_map(|(at, now)| (before[1][at] != *now).then_some(at)),
    );
    store.seal().unwrap();
    let image = disk.image();
    let assert_refused = |damage: &dyn Fn(&mut [u8])| {
        let mut damaged = image.clone();
        damage(&mut damaged[1]);
        let refusal = Disk::holding(damaged).open().err().expect("it opened").to_string();
        assert!(refusal.contains("log.tail") && refusal.contains("had been synced"), "{refusal}");
    };
    changed.iter().for_each(|at| assert_refused(&|tail| tail[*at] ^= 4));
    assert_refused(&|tail| changed.iter().for_each(|at| tail[*at] = before[1][*at]));
    assert_eq!(Disk::holding(image).open().unwrap().last_position(), 2);
}

#[test]
fn a_quiet_journal_seals_its_last_commit_against_a_power_cut() {
    let disk = Disk::formatted();
    let start = disk.image();
    let (local, _) = Local::start(disk.open().unwrap(), Path::new("."), &small_options()).unwrap();
    commit(&local, &Change::put("main", 1, b"the last"));
    super::wait_until("damage is refused", || {
        let mut image = disk.synced(start.clone());
        let offset = image[1].windows(8).position(|bytes| bytes == b"the last").unwrap();
        image[1][offset] ^= 1;
        Disk::holding(image).open().is_err()
    });
}

#[test]
fn damage_to_the_last_large_commit_is_refused() {
    let disk = Disk::formatted();
    let store = disk.open().unwrap();
    append(&store, 1, &[Change::put("main", 1, &[b'x'; 40_000])]);
    let mut image = disk.image();
    let offset = image[0].windows(64).position(|bytes| bytes == [b'x'; 64]).unwrap();
    image[0][offset] ^= 1;
    let refusal = Disk::holding(image).open().err().expect("it opened").to_string();
    assert!(refusal.contains("a commit that log.redb has lost"), "{refusal}");
}
