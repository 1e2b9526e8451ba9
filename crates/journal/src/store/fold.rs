//! Moves the oldest of the log into the checkpoint: when, and how much.

use std::io::Read;

use redb::WriteTransaction;

use super::checkpoint::{Account, Accounts, Folded, Head, after_clear, weight};
use super::database::Database;
use super::entry::{Entry, Filter};
use super::log::Log;
use super::rows::{GO_ON, STOP};
use crate::backup::{BackupReader, Frame, Summary};
use crate::batch::{Chunks, advance};
use crate::error::{At, Fault};

/// What folding leaves alone, and how much it does at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// Each space keeps its newest chunks unfolded until their weights add up to this.
    pub history: u64,
    /// Bytes folded together, within which a short-lived key never reaches the checkpoint.
    pub window: u64,
    /// The disk's free bytes. A fold copies what it changes before it frees anything, and stops well short of this.
    pub room: u64,
}

impl Retention {
    pub const DEFAULT: Retention = Retention { history: 64 << 20, window: 4 << 20, room: u64::MAX };

    /// Folds whatever there is, to free the disk.
    pub const NOTHING: Retention = Retention { history: 0, window: 0, room: u64::MAX };

    /// For this long after a fold, cutting is left to the commits, which would otherwise queue behind it.
    pub const CUT_DELAY: std::time::Duration = std::time::Duration::from_secs(1);

    /// For a disk that is nearly full. History holds on to entries that are gone, so draining would free nothing if it
    /// were kept.
    pub(super) fn when_short(room: u64) -> Retention {
        Retention { history: 0, window: (room / 64).clamp(64 << 10, Retention::DEFAULT.window), room }
    }

    /// A log longer than this means that folding has fallen far behind, and that appends should wait for it.
    pub fn backlog_limit(&self) -> u64 {
        self.history.saturating_mul(2).saturating_add(self.window.max(1 << 16).saturating_mul(32))
    }
}

/// What is known of the checkpoint, and of the log that waits to join it.
pub(super) struct Ledger {
    pub head: Head,
    pub accounts: Accounts,
    /// The chunks up to here are counted in the accounts.
    surveyed: u64,
    surveyed_bytes: u64,
    /// The position of the last `Clear` surveyed. The space's data takes up room until it is folded.
    cleared_at: u64,
}

/// The weight that could be folded, leaving `history`.
fn excess(account: &Account, history: u64) -> u64 {
    let unfolded = account.kept + account.logged;
    if unfolded - account.oldest >= history { unfolded - history } else { 0 }
}

fn size(entry: &Entry<'_>) -> u64 {
    (1 + entry.note.len() + entry.batch.len()) as u64
}

impl Ledger {
    pub fn new(head: Head, accounts: Accounts) -> Ledger {
        Ledger { surveyed: head.folded.position, surveyed_bytes: 0, cleared_at: 0, head, accounts }
    }

    /// Counts newer entries. Whether a chunk is still history depends on those after it.
    pub fn survey(&mut self, log: &Log, up_to: u64, counts: Filter<'_>) -> Result<(), Fault> {
        if up_to.min(log.last()) <= self.surveyed {
            return Ok(());
        }
        log.view(self.surveyed + 1)?.scan(self.surveyed + 1..=up_to, |entry| {
            for chunk in Chunks(if counts(entry) { entry.batch } else { &[] }) {
                let chunk = chunk?;
                self.accounts.of(chunk.space).logged += weight(&chunk);
                if after_clear(&chunk)?.is_some() {
                    self.cleared_at = entry.position;
                }
            }
            self.surveyed = entry.position;
            self.surveyed_bytes += size(&entry);
            GO_ON
        })
    }

    /// Folds one window if that is due, or if `drain` and the log is not empty. Says whether it did.
    pub fn fold(
        &mut self,
        (log, checkpoint): (&Log, &Database),
        counts: Filter<'_>,
        Retention { history, window, room }: Retention,
        drain: bool,
    ) -> Result<bool, Fault> {
        // Changes that are scattered over a large checkpoint rewrite a run each, unless many come together.
        let due = (self.accounts.bytes() / 32).clamp(window, window.saturating_mul(8)).max(1);
        let window = if window == 0 { Retention::DEFAULT.window } else { due };
        // With several busy spaces the log is full before any has history to spare, and their chunks are kept.
        let log_limit = if drain { 0 } else { history.saturating_mul(2).saturating_add(due) };
        let crowded = self.surveyed_bytes > log_limit || self.cleared_at > self.head.folded.position;
        if !crowded && self.accounts.0.values().map(|account| excess(account, history)).sum::<u64>() < due {
            return Ok(false);
        }
        // A record of a few bytes has its whole run copied, which may be the largest of entries. So unless there is
        // room to copy everything, the window is taken in slices, and what they write is watched.
        let may_write = room / 4;
        let is_tight = self.accounts.bytes().saturating_add(window).saturating_mul(2) > may_write;
        let slice = if is_tight { (room >> 16).clamp(1, window) } else { window };
        let written_before = checkpoint.bytes_written();
        checkpoint.write(|transaction| {
            let mut left = window;
            loop {
                let taken = self.fold_slice(transaction, (log, checkpoint), counts, history, slice, crowded)?;
                left = left.saturating_sub(taken);
                if !is_tight || taken == 0 || left == 0 || checkpoint.bytes_written() - written_before > may_write {
                    return self.head.write(transaction);
                }
            }
        })?;
        Ok(true)
    }

    /// Folds about `slice` bytes of kept history, and then of the log. Returns how many it took.
    fn fold_slice(
        &mut self,
        transaction: &WriteTransaction,
        files: (&Log, &Database),
        counts: Filter<'_>,
        history: u64,
        slice: u64,
        crowded: bool,
    ) -> Result<u64, Fault> {
        let (mut from_kept, mut shed, surveyed_before) = (0, 0, self.surveyed_bytes);
        for (space, account) in &mut self.accounts.0 {
            if from_kept < slice && account.kept > 0 && excess(account, history) > 0 {
                let (weight, bytes) = account.fold_kept(transaction, space, history, slice - from_kept)?;
                (shed, from_kept) = (shed + weight, from_kept + bytes);
            }
        }
        // A crowded log is always shortened, however much was kept.
        let wanted = if crowded { u64::MAX } else { slice.saturating_sub(shed) };
        if crowded || from_kept < slice && wanted > 0 {
            self.absorb_log(transaction, files, counts, history, slice, wanted)?;
        }
        self.accounts.store(transaction)?;
        Ok(from_kept.max(surveyed_before - self.surveyed_bytes))
    }

    /// Takes over the oldest entries, until they come to `budget` bytes or `wanted` weight has been folded.
    fn absorb_log(
        &mut self,
        transaction: &WriteTransaction,
        (log, checkpoint): (&Log, &Database),
        counts: Filter<'_>,
        history: u64,
        mut budget: u64,
        mut wanted: u64,
    ) -> Result<(), Fault> {
        let folded = &mut self.head.folded;
        let from = folded.position + 1;
        let mut absorb = |entry: Entry<'_>| {
            for chunk in Chunks(if counts(entry) { entry.batch } else { &[] }) {
                let chunk = chunk?;
                let account = self.accounts.of(chunk.space);
                account.logged -= weight(&chunk);
                if !account.absorb(transaction, chunk, account.logged >= history)? {
                    wanted = wanted.saturating_sub(weight(&chunk));
                }
                advance(&mut folded.now, chunk.now);
            }
            folded.position = entry.position;
            entry.note.clone_into(&mut folded.note);
            self.surveyed_bytes -= size(&entry);
            budget = budget.saturating_sub(size(&entry));
            if budget == 0 || wanted == 0 { STOP } else { GO_ON }
        };
        let view = log.view(from).at(log.path())?;
        Ok(view.scan(from..=self.surveyed, |entry| Ok(absorb(entry).at(checkpoint.path())?)).at(log.path())?)
    }

    /// Replaces the checkpoint with a snapshot, in one transaction.
    pub fn install(
        &mut self,
        checkpoint: &Database,
        position: u64,
        note: &[u8],
        input: &mut dyn Read,
    ) -> Result<Summary, Fault> {
        let mut reader = BackupReader::new(input)?;
        let (ledger, summary) = checkpoint.write(|transaction| {
            for table in transaction.list_tables()?.collect::<Vec<_>>() {
                transaction.delete_table(table)?;
            }
            let (mut accounts, mut queued) = (Accounts::default(), 0);
            let summary = loop {
                match reader.next_frame()? {
                    Frame::Records { space, records } => {
                        accounts.of(space).fold(records);
                        queued += records.len() as u64;
                    }
                    Frame::Chunks(batch) => {
                        for chunk in Chunks(batch) {
                            let chunk = chunk?;
                            accounts.of(chunk.space).absorb(transaction, chunk, false)?;
                        }
                        queued += batch.len() as u64;
                    }
                    Frame::End(summary) => break summary,
                }
                if queued >= Retention::DEFAULT.window {
                    accounts.store(transaction)?;
                    queued = 0;
                }
            };
            accounts.store(transaction)?;
            let folded = Folded { position, note: note.into(), now: summary.now };
            let head = Head { id: self.head.id, installed: position, folded };
            head.write(transaction)?;
            Ok((Ledger::new(head, accounts), summary))
        })?;
        *self = ledger;
        Ok(summary)
    }
}
