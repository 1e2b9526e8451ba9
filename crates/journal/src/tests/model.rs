//! The slow, obvious journal that the real one must agree with, and work to give them both.

use std::collections::BTreeMap;

use fastrand::Rng;
use tupled_model::log_record::{Action, Chunk, Damaged, LogRecord, LogRecords};
use tupled_model::time::Now;

use crate::{Replay, Store, push_chunk};

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub space: String,
    pub now: Now,
    pub weight: u64,
    pub records: Vec<u8>,
}

impl Change {
    pub fn new(space: &str, time: u64, records: &[(Action, u64, &[u8])]) -> Change {
        let mut bytes = Vec::new();
        records.iter().for_each(|&(action, key, value)| LogRecord { action, key, value }.encode(&mut bytes));
        Change { space: space.into(), now: Now::at(time), weight: bytes.len() as u64, records: bytes }
    }

    pub fn put(space: &str, key: u64, value: &[u8]) -> Change {
        Change::new(space, key, &[(Action::Put, key, value)])
    }

    pub fn chunk(&self) -> Chunk<'_> {
        Chunk { space: &self.space, now: self.now, weight: self.weight, records: &self.records }
    }
}

pub fn batch(changes: &[Change]) -> Vec<u8> {
    let mut batch = Vec::new();
    changes.iter().for_each(|change| push_chunk(&mut batch, change.chunk()));
    batch
}

/// Each key's last `Put`, and the last `Patch` since.
pub type Keys = BTreeMap<u64, (Vec<u8>, Option<Vec<u8>>)>;

#[derive(Clone, Default)]
pub struct Model {
    pub spaces: BTreeMap<String, Keys>,
    /// Each space's chunks since its last `Clear`.
    pub chunks: BTreeMap<String, Vec<Change>>,
    pub now: Now,
}

impl Model {
    pub fn of<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Model {
        let mut model = Model::default();
        changes.into_iter().for_each(|change| model.chunk(change.chunk()).unwrap());
        model
    }

    pub fn replayed(store: &Store) -> Model {
        let mut model = Model::default();
        model.now = store.view().unwrap().replay(u64::MAX, &|entry| entry.note != b"skip", &mut model).unwrap();
        model
    }

    /// Asserts that a replayed model has the keys of `whole`, and its newest chunks up to `history`.
    #[track_caller]
    pub fn assert_matches(&self, whole: &Model, history: u64) {
        assert!(self.spaces == whole.spaces, "the keys differ");
        for (space, all) in &whole.chunks {
            let kept = self.chunks.get(space).map_or(&[][..], Vec::as_slice);
            assert!(all.ends_with(kept), "the chunks of {space} are not its newest");
            let weight: u64 = kept.iter().map(|change| change.weight).sum();
            assert!(kept.len() == all.len() || weight >= history, "{space} has only {weight} of history");
        }
    }

    fn apply(&mut self, space: &str, LogRecord { action, key, value }: LogRecord<'_>) {
        let keys = self.spaces.entry(space.into()).or_default();
        match action {
            Action::Put => drop(keys.insert(key, (value.into(), None))),
            Action::Patch => {
                if let Some(known) = keys.get_mut(&key) {
                    known.1 = Some(value.into());
                }
            }
            Action::Delete => drop(keys.remove(&key)),
            Action::Clear => {
                keys.clear();
                self.chunks.remove(space);
            }
        }
        if keys.is_empty() {
            self.spaces.remove(space);
        }
    }
}

impl Replay for Model {
    fn checkpoint(&mut self, space: &str, record: LogRecord<'_>) -> Result<(), Damaged> {
        assert!(!self.chunks.contains_key(space), "a checkpoint came after a chunk");
        let last = self.spaces.get(space).and_then(Keys::last_key_value);
        match record.action {
            Action::Put => assert!(last.is_none_or(|(key, _)| *key < record.key), "keys are out of order"),
            Action::Patch => assert!(last.is_some_and(|(key, known)| *key == record.key && known.1.is_none())),
            other => panic!("a checkpoint holds a {other:?}"),
        }
        self.apply(space, record);
        Ok(())
    }

    fn chunk(&mut self, Chunk { space, now, weight, records }: Chunk<'_>) -> Result<(), Damaged> {
        let mut last = None;
        for record in LogRecords(records) {
            self.apply(space, record?);
            last = Some(record?.action);
        }
        if last != Some(Action::Clear) {
            let change = Change { space: space.into(), now, weight, records: records.into() };
            self.chunks.entry(space.into()).or_default().push(change);
        }
        self.now = now;
        Ok(())
    }
}

/// One busy space and two quiet ones. Most keys are short-lived, and a few values span several of redb's pages.
pub struct Workload {
    pub random: Rng,
    next_key: u64,
    time: u64,
}

impl Workload {
    pub fn new(seed: u64) -> Workload {
        Workload { random: Rng::with_seed(seed), next_key: 1, time: 0 }
    }

    pub fn change(&mut self) -> Change {
        self.time += 1;
        let space = ["busy", "busy", "busy", "busy", "busy", "busy", "calm", "idle"][self.random.usize(..8)];
        let mut records = vec![(Action::Put, 0, self.time.to_le_bytes().to_vec())];
        for _ in 0..self.random.usize(..8) {
            let reach = if self.random.bool() { 8 } else { self.next_key };
            let old = self.next_key.saturating_sub(self.random.u64(..=reach));
            let (action, key) = match self.random.u32(..600) {
                0 => (Action::Clear, 0),
                1..4 => (Action::Put, u64::MAX - self.random.u64(..3)),
                4..40 => (Action::Put, old),
                40..150 => (Action::Patch, old),
                150..330 => (Action::Delete, old),
                _ => {
                    self.next_key += 1;
                    (Action::Put, self.next_key)
                }
            };
            let length = match self.random.u32(..400) {
                0 => self.random.usize(60_000..140_000),
                1..5 => self.random.usize(7000..9000),
                _ => self.random.usize(..260),
            };
            records.push((action, key, vec![self.random.u8(..); length]));
        }
        let records: Vec<_> = records.iter().map(|(action, key, value)| (*action, *key, &value[..])).collect();
        let mut change = Change::new(space, self.time, &records);
        change.now.skew = self.random.i64(-1..2);
        change.weight = change.weight * self.random.u64(2..8) / 4;
        change
    }

    pub fn changes(&mut self, count: usize) -> Vec<Change> {
        (0..count).map(|_| self.change()).collect()
    }
}
