//! The store against the model, used as a replicated log would use it.

use std::ops::ControlFlow;

use tupled_model::log_record::Action;

use super::disk::Disk;
use super::model::{Change, Model, Workload, batch};
use crate::{Entry, Filter, Retention, Store, StoreError};

const COUNTS: Filter<'static> = &|entry| entry.note != b"skip";

fn append(store: &Store, changes: &[Change]) {
    let position = store.last_position().max(store.folded().position) + 1;
    store.append(&[Entry { position, note: &[], batch: &batch(changes) }]).unwrap();
}

fn tidy(store: &Store, retention: Retention) {
    while store.fold(u64::MAX, COUNTS, retention).unwrap() {}
    store.release(u64::MAX);
    while store.cut().unwrap() {}
}

struct Logged {
    note: Vec<u8>,
    changes: Vec<Change>,
}

fn model_of(log: &[Logged]) -> Model {
    Model::of(log.iter().filter(|entry| entry.note != b"skip").flat_map(|entry| &entry.changes))
}

fn assert_reads_back(store: &Store, log: &[Logged]) {
    let mut next = store.cut_position() + 1;
    let outcome = store.read(0..=u64::MAX, |entry| {
        let logged = &log[next as usize - 1];
        assert!(entry == Entry { position: next, note: &logged.note, batch: &batch(&logged.changes) });
        next += 1;
        ControlFlow::Continue(())
    });
    outcome.unwrap();
    assert_eq!((next - 1, store.last_position()), (log.len() as u64, log.len() as u64));
}

fn agrees_with_the_model(seed: u64) {
    let mut workload = Workload::new(seed);
    let mut random = workload.random.fork();
    let retention = Retention {
        history: [0, 3000, 30_000, 200_000][random.usize(..4)],
        window: [0, 2000, 50_000][random.usize(..3)],
        room: [u64::MAX, 40 << 10, 400 << 10][seed as usize % 3],
    };
    let mut disk = Disk::formatted();
    let mut store = disk.open().unwrap();
    let (mut log, mut committed) = (Vec::<Logged>::new(), 0);
    for _ in 0..250 {
        match random.u32(..100) {
            0..55 => {
                let first = log.len();
                for _ in 0..random.usize(1..4) {
                    let note = [&b""[..], b"term 7", b"term 8", b"skip"][random.usize(..4)].to_vec();
                    log.push(Logged { note, changes: workload.changes(random.usize(..8)) });
                }
                let batches: Vec<_> = log[first..].iter().map(|entry| batch(&entry.changes)).collect();
                let entries = (first..).zip(&batches).map(|(index, batch)| Entry {
                    position: index as u64 + 1,
                    note: &log[index].note,
                    batch,
                });
                store.append(&entries.collect::<Vec<_>>()).unwrap();
            }
            55..75 => {
                committed = random.usize(committed..=log.len());
                while store.fold(committed as u64, COUNTS, retention).unwrap() && random.u8(..8) > 0 {}
            }
            75..77 => store.fold_all(committed as u64, COUNTS, retention).unwrap(),
            77..85 => store.release(random.u64(..=log.len() as u64 + 5)),
            85..89 => drop(store.cut().unwrap()),
            89..93 => {
                log.truncate(random.usize(committed..=log.len()));
                store.truncate(log.len() as u64).unwrap();
            }
            93..96 => {
                disk = Disk::holding(disk.image());
                store = disk.open().unwrap();
            }
            96..98 => {
                let mut snapshot = Vec::new();
                store.view().unwrap().snapshot(committed as u64, COUNTS, &mut snapshot).unwrap();
                store.install(committed as u64, b"snapshot", &mut &snapshot[..]).unwrap();
            }
            _ => {
                let (view, mut found) = (store.view().unwrap(), Model::default());
                let up_to = random.usize(committed..=log.len());
                let now = view.replay(up_to as u64, COUNTS, &mut found).unwrap();
                let expected = model_of(&log[..up_to]);
                found.assert_matches(&expected, retention.history);
                assert_eq!(now, expected.now);
                assert_reads_back(&store, &log);
            }
        }
        assert!(store.cut_position() <= store.folded().position && store.folded().position <= committed as u64);
    }
    assert_reads_back(&store, &log);
    Model::replayed(&store).assert_matches(&model_of(&log), retention.history);

    tidy(&store, Retention::NOTHING);
    let found = Model::replayed(&store);
    found.assert_matches(&model_of(&log), 0);
    assert_eq!((found.chunks.len(), found.now, store.log_bytes()), (0, model_of(&log).now, 0));
}

#[test]
fn the_store_agrees_with_a_plain_model() {
    for seed in 0..24 {
        println!("seed {seed}");
        agrees_with_the_model(seed);
    }
}

#[test]
fn a_quiet_space_keeps_its_history_while_a_busy_one_has_the_log_cut() {
    let retention = Retention { history: 10_000, window: 20_000, ..Retention::DEFAULT };
    let store = Disk::formatted().open().unwrap();
    let mut all = Vec::new();
    for key in 1..=600 {
        let changes = [Change::put("quiet", key, b"q"), Change::put("busy", key, &[1; 2000])];
        append(&store, &changes);
        all.extend(changes);
        tidy(&store, retention);
    }
    assert!(store.cut_position() > 550);
    let found = Model::replayed(&store);
    found.assert_matches(&Model::of(&all), retention.history);
    assert_eq!(found.chunks["quiet"].len(), 600);
    assert!(found.chunks["busy"].len() < 30);
}

#[test]
fn chunks_that_weigh_nothing_are_still_folded_in_the_end() {
    let store = Disk::formatted().open().unwrap();
    for key in 1..=300 {
        append(&store, &[Change { weight: 0, ..Change::put("main", key, &[1; 1000]) }]);
        tidy(&store, Retention { history: 5000, window: 2000, ..Retention::DEFAULT });
    }
    let found = Model::replayed(&store);
    assert_eq!(found.spaces["main"].len(), 300);
    assert!(found.chunks["main"].len() < 50);
}

#[test]
fn values_of_every_size_around_a_row_part_come_back_whole() {
    let store = Disk::formatted().open().unwrap();
    let sizes = (65_440..65_476).chain(130_912..130_934).chain([0, 3 << 20]);
    let all: Vec<_> = (1..).zip(sizes).map(|(key, size)| Change::put("main", key, &vec![key as u8; size])).collect();
    all.chunks(1).for_each(|change| append(&store, change));
    let whole = Model::of(&all);
    for history in [u64::MAX, 0] {
        Model::replayed(&store).assert_matches(&whole, u64::MAX);
        store.fold_all(u64::MAX, COUNTS, Retention { history, window: 1 << 20, ..Retention::DEFAULT }).unwrap();
    }
    Model::replayed(&store).assert_matches(&whole, 0);
}

#[test]
fn a_view_is_unmoved_by_later_appends_and_folds() {
    let store = Disk::formatted().open().unwrap();
    let changes = Workload::new(4).changes(200);
    changes[..100].chunks(5).for_each(|some| append(&store, some));
    let view = store.view().unwrap();
    changes[100..].chunks(5).for_each(|some| append(&store, some));
    tidy(&store, Retention::NOTHING);
    store.make_room(u64::MAX, &|_| true, 0, false).unwrap();
    let mut found = Model::default();
    view.replay(u64::MAX, COUNTS, &mut found).unwrap();
    found.assert_matches(&Model::of(&changes[..100]), u64::MAX);
}

#[test]
fn a_bad_snapshot_changes_nothing_and_a_good_one_leaves_metadata_alone() {
    let changes = Workload::new(6).changes(300);
    let source = Disk::formatted().open().unwrap();
    append(&source, &changes);
    let mut snapshot = Vec::new();
    source.view().unwrap().snapshot(1, COUNTS, &mut snapshot).unwrap();

    let disk = Disk::formatted();
    let store = disk.open().unwrap();
    let mut own = vec![Change::put("own", 1, b"mine")];
    append(&store, &own);
    store.set_metadata("vote", Some(b"3")).unwrap();
    tidy(&store, Retention::NOTHING);
    let cut_short = store.install(50, b"", &mut &snapshot[..snapshot.len() - 1]);
    assert!(matches!(cut_short, Err(StoreError::BadBackup { .. })));
    assert!(matches!(store.install(0, b"", &mut &snapshot[..]), Err(StoreError::BadBackup { .. })));
    own.push(Change::new("own", 2, &[(Action::Patch, 1, b"still")]));
    append(&store, &own[1..]);
    tidy(&store, Retention::NOTHING);
    Model::replayed(&store).assert_matches(&Model::of(&own), 0);

    store.install(50, b"term 9", &mut &snapshot[..]).unwrap();
    drop(store);
    let store = disk.open().unwrap();
    Model::replayed(&store).assert_matches(&Model::of(&changes), u64::MAX);
    assert_eq!((store.folded().position, store.folded().note), (50, b"term 9".to_vec()));
    assert_eq!(store.metadata("vote").unwrap(), Some(b"3".to_vec()));
}
