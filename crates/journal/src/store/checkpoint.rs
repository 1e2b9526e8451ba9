//! The checkpoint's tables: for each space, its folded records and the chunks kept as its history.

use std::collections::BTreeMap;

use redb::{ReadTransaction, ReadableTable, TableDefinition, WriteTransaction};
use tupled_model::codec::{Decoder, put_number};
use tupled_model::log_record::{Action, Chunk, Damaged, LogRecords};
use tupled_model::time::Now;

use super::rows::{self, GO_ON, PART_BYTES, STOP};
use super::runs;
use crate::batch::{Chunks, push_chunk, push_now, read_now};
use crate::error::Fault;
use crate::interface::Replay;

const HEAD: TableDefinition<(), &[u8]> = TableDefinition::new("head");

/// The stored part of each [`Account`]: `kept`, `oldest` and `bytes`.
const SPACES: TableDefinition<&str, [u64; 3]> = TableDefinition::new("spaces");

fn folded_table(space: &str) -> String {
    format!("folded/{space}")
}

fn kept_table(space: &str) -> String {
    format!("kept/{space}")
}

/// How far the checkpoint reaches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Folded {
    /// The checkpoint holds all that counts of the log up to here.
    pub position: u64,
    /// The note of the entry at `position`, or the one given with a snapshot.
    pub note: Vec<u8>,
    /// The time of the newest chunk up to `position`.
    pub now: Now,
}

#[derive(Clone, Default)]
pub(super) struct Head {
    pub id: u64,
    /// The position of the last snapshot, which the log may never have reached.
    pub installed: u64,
    pub folded: Folded,
}

impl Head {
    pub fn read(transaction: &ReadTransaction) -> Result<Head, Fault> {
        let table = transaction.open_table(HEAD)?;
        let row = table.get(())?.ok_or(Damaged("it has no head"))?;
        let mut fields = Decoder(row.value());
        let (id, installed, position, now) =
            (fields.number()?, fields.number()?, fields.number()?, read_now(&mut fields)?);
        Ok(Head { id, installed, folded: Folded { position, note: fields.0.to_vec(), now } })
    }

    pub fn write(&self, transaction: &WriteTransaction) -> Result<(), Fault> {
        let mut row = Vec::new();
        for number in [self.id, self.installed, self.folded.position] {
            put_number(&mut row, number);
        }
        push_now(&mut row, self.folded.now);
        row.extend_from_slice(&self.folded.note);
        transaction.open_table(HEAD)?.insert((), &row[..])?;
        transaction.open_table(SPACES)?;
        Ok(())
    }
}

/// What a chunk counts for against the history. A chunk that claims to weigh little or nothing still
/// fills the disk, so it cannot stay for ever. The ceiling keeps sums from overflowing.
pub(super) fn weight(chunk: &Chunk<'_>) -> u64 {
    chunk.weight.max(chunk.records.len() as u64 / 4 + 8).min(1 << 40)
}

fn batch_weight(batch: &[u8]) -> Result<u64, Damaged> {
    Chunks(batch).try_fold(0, |sum, chunk| Ok(sum + weight(&chunk?)))
}

/// The records after a chunk's last `Clear`, if it has one.
pub(super) fn after_clear<'a>(chunk: &Chunk<'a>) -> Result<Option<&'a [u8]>, Damaged> {
    let (mut records, mut after) = (LogRecords(chunk.records), None);
    while let Some(record) = records.next() {
        if record?.action == Action::Clear {
            after = Some(records.0);
        }
    }
    Ok(after)
}

pub(super) fn replay(transaction: &ReadTransaction, replay: &mut dyn Replay) -> Result<(), Fault> {
    for item in transaction.open_table(SPACES)?.iter()? {
        let (name, _) = item?;
        let space = name.value();
        rows::each(&transaction.open_table(rows::table(&folded_table(space)))?, |run| {
            LogRecords(run).try_for_each(|record| replay.checkpoint(space, record?))
        })?;
        rows::each(&transaction.open_table(rows::table(&kept_table(space)))?, |batch| {
            Chunks(batch).try_for_each(|chunk| replay.chunk(chunk?))
        })?;
    }
    Ok(())
}

/// One space's figures, and its changes on their way to the file.
#[derive(Default)]
pub(super) struct Account {
    /// The weight of its kept chunks.
    pub kept: u64,
    /// The weight of the oldest row of those. A row is folded whole.
    pub oldest: u64,
    pub bytes: u64,
    /// The weight of its chunks in the surveyed part of the log.
    pub logged: u64,
    to_fold: Vec<u8>,
    to_keep: Vec<u8>,
    changed: bool,
}

impl Account {
    /// Queues records. The space must have no kept chunks, which would be older.
    pub fn fold(&mut self, records: &[u8]) {
        self.to_fold.extend_from_slice(records);
        self.changed = true;
    }

    /// Takes over a chunk. It is folded if nothing older is kept and `may_fold`; the result says whether it is kept.
    pub fn absorb(&mut self, transaction: &WriteTransaction, chunk: Chunk<'_>, may_fold: bool) -> Result<bool, Fault> {
        let mut records = chunk.records;
        if let Some(rest) = after_clear(&chunk)? {
            transaction.delete_table(rows::table(&folded_table(chunk.space)))?;
            transaction.delete_table(rows::table(&kept_table(chunk.space)))?;
            *self = Account { logged: self.logged, changed: true, ..Account::default() };
            if rest.is_empty() {
                return Ok(false);
            }
            records = rest;
        }
        if may_fold && self.kept == 0 {
            self.fold(records);
            return Ok(false);
        }
        // Roughly, so that most rows are one part.
        if self.to_keep.len() + chunk.records.len() + 128 > PART_BYTES {
            self.store_kept(transaction, chunk.space)?;
        }
        push_chunk(&mut self.to_keep, chunk);
        self.kept += weight(&chunk);
        self.changed = true;
        Ok(true)
    }

    /// Queues the oldest kept rows for folding, while `history` remains and `budget` bytes last. Returns their weight
    /// and their bytes.
    pub fn fold_kept(
        &mut self,
        transaction: &WriteTransaction,
        space: &str,
        history: u64,
        budget: u64,
    ) -> Result<(u64, u64), Fault> {
        let mut kept = transaction.open_table(rows::table(&kept_table(space)))?;
        let (before, mut bytes, mut last) = (self.kept, 0, None);
        let _ = rows::scan(&kept, 0..=u64::MAX, |number, batch| {
            self.oldest = batch_weight(batch)?;
            if bytes >= budget || self.kept + self.logged - self.oldest < history {
                return STOP;
            }
            for chunk in Chunks(batch) {
                let chunk = chunk?;
                self.fold(after_clear(&chunk)?.unwrap_or(chunk.records));
            }
            self.kept -= std::mem::take(&mut self.oldest);
            bytes += batch.len() as u64;
            last = Some(number);
            GO_ON
        })?;
        if let Some(last) = last {
            self.bytes -= rows::remove(&mut kept, 0..=last)?;
        }
        Ok((before - self.kept, bytes))
    }

    fn store_kept(&mut self, transaction: &WriteTransaction, space: &str) -> Result<(), Fault> {
        let mut kept = transaction.open_table(rows::table(&kept_table(space)))?;
        if !self.to_keep.is_empty() {
            let last = rows::last(&kept)?;
            if last.is_none() {
                self.oldest = batch_weight(&self.to_keep)?;
            }
            self.bytes += rows::insert(&mut kept, last.map_or(0, |last| last + 1), &[&self.to_keep])?;
            self.to_keep.clear();
        }
        Ok(())
    }

    fn store(&mut self, transaction: &WriteTransaction, space: &str) -> Result<(), Fault> {
        self.store_kept(transaction, space)?;
        self.to_keep = Vec::new();
        let mut folded = transaction.open_table(rows::table(&folded_table(space)))?;
        runs::merge(&mut folded, &std::mem::take(&mut self.to_fold), &mut self.bytes)?;
        let mut spaces = transaction.open_table(SPACES)?;
        if self.bytes > 0 {
            spaces.insert(space, [self.kept, self.oldest, self.bytes])?;
        } else {
            spaces.remove(space)?;
            transaction.delete_table(folded)?;
            transaction.delete_table(rows::table(&kept_table(space)))?;
        }
        self.changed = false;
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Accounts(pub BTreeMap<String, Account>);

impl Accounts {
    pub fn read(transaction: &ReadTransaction) -> Result<Accounts, Fault> {
        let mut accounts = Accounts::default();
        for item in transaction.open_table(SPACES)?.iter()? {
            let (space, figures) = item?;
            let [kept, oldest, bytes] = figures.value();
            accounts.0.insert(space.value().into(), Account { kept, oldest, bytes, ..Account::default() });
        }
        Ok(accounts)
    }

    pub fn of(&mut self, space: &str) -> &mut Account {
        if !self.0.contains_key(space) {
            self.0.insert(space.into(), Account::default());
        }
        self.0.get_mut(space).expect("it was just inserted")
    }

    pub fn bytes(&self) -> u64 {
        self.0.values().map(|account| account.bytes).sum()
    }

    /// Writes what is queued.
    pub fn store(&mut self, transaction: &WriteTransaction) -> Result<(), Fault> {
        for (space, account) in self.0.iter_mut().filter(|(_, account)| account.changed) {
            account.store(transaction, space)?;
        }
        self.0.retain(|_, account| account.bytes > 0 || account.logged > 0);
        Ok(())
    }
}
