//! Moves the oldest of the log into the checkpoint: when, and how much.

use std::io::Read;

use redb::WriteTransaction;

use super::checkpoint::{Account, Accounts, Folded, Head, after_clear, weight};
use super::database::Database;
use super::log::Log;
use super::rows::{GO_ON, STOP};
use super::{Entry, Filter};
use crate::Summary;
use crate::backup::{BackupReader, Frame};
use crate::batch::{Chunks, advance};
use crate::error::{At, Fault};

/// What folding leaves alone, and how much it does at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// Each space keeps its newest chunks unfolded until their weights add up to this.
    pub history: u64,
    /// Bytes folded together, within which a short-lived key never reaches the checkpoint.
    pub window: u64,
}

impl Retention {
    pub const DEFAULT: Retention = Retention { history: 64 << 20, window: 4 << 20 };

    /// Folds whatever there is, to free the disk.
    pub const NOTHING: Retention = Retention { history: 0, window: 0 };

    /// For this long after a fold, cutting is left to the commits, which would otherwise queue behind it.
    pub const CUT_DELAY: std::time::Duration = std::time::Duration::from_secs(1);

    /// Folding takes room before it frees any. With less than this, what is left is better spent on commits.
    pub const ROOM_TO_FOLD: u64 = 1 << 20;

    /// For a disk that is nearly full. History holds on to entries that are gone, so draining would free nothing if it
    /// were kept, and each record may cause a whole run to be copied before the old one is freed.
    pub fn when_short(free: u64) -> Retention {
        Retention { history: 0, window: (free / 1024).clamp(4 << 10, Retention::DEFAULT.window) }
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
        Retention { history, window }: Retention,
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
        checkpoint.write(|transaction| {
            let (mut budget, mut shed) = (window, 0);
            for (space, account) in &mut self.accounts.0 {
                if budget > 0 && account.kept > 0 && excess(account, history) > 0 {
                    shed += account.fold_kept(transaction, space, history, &mut budget)?;
                }
            }
            // A crowded log is always shortened, however much was kept.
            let wanted = if crowded { u64::MAX } else { window.saturating_sub(shed) };
            if crowded || budget > 0 && wanted > 0 {
                self.absorb_log(transaction, (log, checkpoint), counts, history, window, wanted)?;
            }
            self.accounts.store(transaction)?;
            self.head.write(transaction)
        })?;
        Ok(true)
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
