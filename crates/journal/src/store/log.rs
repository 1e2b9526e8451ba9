//! The log: entries by position, and the caller's metadata.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use redb::{ReadTransaction, ReadableTable, TableDefinition, WriteTransaction};
use tupled_model::codec::{Decoder, put_bytes};
use tupled_model::log_record::Damaged;

use super::database::Database;
use super::entry::Entry;
use super::file::Files;
use super::rows::{self, Flow, GO_ON, Rows, STOP};
use super::tail::Tail;
use crate::error::{At, Fault};

const ENTRIES: &str = "entries";
const METADATA: TableDefinition<&str, &[u8]> = TableDefinition::new("metadata");

/// One row: the folder's id, the tail's generation, the position cut up to, and the entries' bytes.
const HEAD: TableDefinition<(), [u64; 4]> = TableDefinition::new("head");

/// Each commit to redb removes this much of what was released, beyond twice what it adds.
const CUT_BYTES: u64 = 256 << 10;

pub(super) struct Log {
    database: Database,
    pub id: u64,
    /// Held for the whole of a commit. Readers never take it.
    tail: Mutex<Tail>,
    /// The entries in the tail, as the rows that they will be.
    recent: Mutex<Vec<(u64, Arc<[u8]>)>>,
    last: AtomicU64,
    cut: AtomicU64,
    released: AtomicU64,
    bytes: AtomicU64,
}

impl Log {
    pub fn create(files: &Files, id: u64) -> Result<(), Fault> {
        Tail::create(&files.tail).at(files.tail.path())?;
        Database::open(&files.log)?.write(|transaction| {
            transaction.open_table(rows::table(ENTRIES))?;
            transaction.open_table(METADATA)?;
            transaction.open_table(HEAD)?.insert((), [id, id >> 2 | 1 << 62, 0, 0])?;
            Ok(())
        })
    }

    pub fn open(files: &Files) -> Result<Log, Fault> {
        let database = Database::open(&files.log)?;
        let transaction = database.read()?;
        let [id, generation, cut, bytes] =
            transaction.open_table(HEAD)?.get(())?.ok_or(Damaged("it has no head"))?.value();
        let mut recent = Vec::new();
        let tail = Tail::open(&files.tail, generation, |entry| recent.push(to_row(entry))).at(files.tail.path())?;
        let stored = rows::last(&transaction.open_table(rows::table(ENTRIES))?)?;
        let last = recent.last().map(|(position, _)| *position).or(stored).unwrap_or(cut);
        Ok(Log {
            database,
            id,
            tail: Mutex::new(tail),
            recent: Mutex::new(recent),
            last: last.into(),
            cut: cut.into(),
            released: cut.into(),
            bytes: bytes.into(),
        })
    }

    pub fn path(&self) -> &Path {
        self.database.path()
    }

    pub fn last(&self) -> u64 {
        self.last.load(Relaxed)
    }

    pub fn cut(&self) -> u64 {
        self.cut.load(Relaxed)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub fn had_broken_end(&self) -> bool {
        self.tail.lock().was_broken
    }

    /// A commit that is under way will prove the last one as well as a seal would.
    pub fn seal(&self) -> Result<(), Fault> {
        let Some(mut tail) = self.tail.try_lock() else { return Ok(()) };
        Ok(tail.seal().at(tail.path())?)
    }

    /// Whether appending this now would take one small write and one sync.
    pub fn is_quick(&self, entry: Entry<'_>) -> bool {
        self.tail.try_lock().is_some_and(|tail| tail.fits(&[entry]))
    }

    pub fn append(&self, entries: &[Entry<'_>]) -> Result<(), Fault> {
        let mut tail = self.tail.lock();
        let last = entries.iter().fold(self.last(), |before, entry| {
            assert!(entry.position > before, "position {} is appended after {before}", entry.position);
            entry.position
        });
        if tail.fits(entries) {
            tail.append(entries).at(tail.path())?;
            self.recent.lock().extend(entries.iter().copied().map(to_row));
        } else {
            self.commit(&mut tail, |_, rows, bytes| {
                for entry in entries {
                    *bytes += rows::insert(rows, entry.position, &[&row_head(entry.note), entry.batch])?;
                }
                Ok(())
            })?;
        }
        self.last.store(last, Relaxed);
        Ok(())
    }

    pub fn truncate(&self, keep: u64) -> Result<(), Fault> {
        let mut tail = self.tail.lock();
        if keep < self.last() {
            let mut last = None;
            self.commit(&mut tail, |_, rows, bytes| {
                *bytes -= rows::remove(rows, keep + 1..=u64::MAX)?;
                last = rows::last(rows)?;
                Ok(())
            })?;
            self.last.store(last.unwrap_or(self.cut()), Relaxed);
        }
        Ok(())
    }

    pub fn metadata(&self, name: &str) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self.database.read()?.open_table(METADATA)?.get(name)?.map(|value| value.value().to_vec()))
    }

    pub fn set_metadata(&self, name: &str, value: Option<&[u8]>) -> Result<(), Fault> {
        self.commit(&mut self.tail.lock(), |transaction, _, _| {
            let mut metadata = transaction.open_table(METADATA)?;
            match value {
                Some(value) => metadata.insert(name, value)?,
                None => metadata.remove(name)?,
            };
            Ok(())
        })
    }

    pub fn release(&self, up_to: u64) {
        self.released.fetch_max(up_to.min(self.last()), Relaxed);
    }

    pub fn has_more_to_cut(&self) -> bool {
        self.cut() < self.released.load(Relaxed)
    }

    /// Moves the tail's entries to redb, and cuts a little.
    pub fn step(&self) -> Result<(), Fault> {
        self.commit(&mut self.tail.lock(), |_, _, _| Ok(()))
    }

    /// Commits wait meanwhile, so it is done only when there is little to move.
    pub fn shrink(&self, room: u64) -> Result<(), Fault> {
        if self.bytes() < 8 << 20 { self.database.shrink(self.bytes(), room) } else { Ok(()) }
    }

    pub fn squeeze(&self, room: u64) -> Result<(), Fault> {
        self.database.squeeze(self.bytes(), room)
    }

    pub fn view(&self, from: u64) -> Result<LogView, Fault> {
        // With the lock held, an entry that is leaving the tail is seen in one place or both.
        let recent = self.recent.lock();
        let start = recent.partition_point(|(position, _)| *position < from);
        Ok(LogView { transaction: self.database.read()?, recent: recent[start..].to_vec() })
    }

    /// One durable redb transaction, which also empties the tail. `change` keeps the count of bytes true.
    fn commit(
        &self,
        tail: &mut Tail,
        change: impl FnOnce(&WriteTransaction, &mut Rows<'_>, &mut u64) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (mut cut, mut bytes) = (self.cut(), self.bytes());
        let recent = self.recent.lock().clone();
        self.database.write(|transaction| {
            let mut rows = transaction.open_table(rows::table(ENTRIES))?;
            for (position, row) in &recent {
                bytes += rows::insert(&mut rows, *position, &[row])?;
            }
            change(transaction, &mut rows, &mut bytes)?;
            let released = self.released.load(Relaxed);
            if cut < released {
                cut = end_of_step(&rows, released, CUT_BYTES + 2 * bytes.saturating_sub(self.bytes()))?;
                bytes -= rows::remove(&mut rows, 0..=cut)?;
            }
            transaction.open_table(HEAD)?.insert((), [self.id, tail.next_generation(), cut, bytes])?;
            Ok(())
        })?;
        tail.begin_next_generation().at(tail.path())?;
        self.recent.lock().clear();
        self.cut.store(cut, Relaxed);
        self.bytes.store(bytes, Relaxed);
        Ok(())
    }
}

/// The position by which the oldest entries add up to `budget`, or else `released`.
fn end_of_step(rows: &Rows<'_>, released: u64, mut budget: u64) -> Result<u64, Fault> {
    for item in rows.range(..=(released, u32::MAX))? {
        let (key, part) = item?;
        budget = budget.saturating_sub(part.value().len() as u64);
        if budget == 0 {
            return Ok(key.value().0);
        }
    }
    Ok(released)
}

fn row_head(note: &[u8]) -> Vec<u8> {
    let mut head = Vec::new();
    put_bytes(&mut head, note);
    head
}

fn to_row(entry: Entry<'_>) -> (u64, Arc<[u8]>) {
    (entry.position, [&row_head(entry.note), entry.batch].concat().into())
}

/// The log as it was at one moment.
pub(super) struct LogView {
    transaction: ReadTransaction,
    recent: Vec<(u64, Arc<[u8]>)>,
}

impl LogView {
    pub fn scan(&self, positions: RangeInclusive<u64>, mut visit: impl FnMut(Entry<'_>) -> Flow) -> Result<(), Fault> {
        let mut seen = 0;
        let mut visit_once = |position, row: &[u8]| {
            if position <= seen {
                return GO_ON;
            }
            seen = position;
            let mut fields = Decoder(row);
            visit(Entry { position, note: fields.bytes()?, batch: fields.0 })
        };
        let mut scan_both = || {
            let stored = self.transaction.open_table(rows::table(ENTRIES))?;
            if rows::scan(&stored, positions.clone(), &mut visit_once)?.is_break() {
                return STOP;
            }
            for (position, row) in self.recent.iter().filter(|(position, _)| positions.contains(position)) {
                if visit_once(*position, row)?.is_break() {
                    return STOP;
                }
            }
            GO_ON
        };
        scan_both().map(drop)
    }
}
