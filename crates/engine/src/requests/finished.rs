//! Recent acks and commits, at about a bit each, so that repeating one succeeds even with no request id.

use std::cmp::Reverse;

use tupled_model::entry::Claim;
use tupled_model::response::Response;
use tupled_model::token::TxnToken;

use crate::ranks::{Rank, RankSet};

#[derive(Debug, Default)]
pub(crate) struct Finished {
    newer: RankSet,
    older: RankSet,
}

impl Finished {
    pub fn add_ack(&mut self, claim: &Claim) {
        self.newer.insert(ack_rank(claim.fence, claim.again));
    }

    /// What the ack under this fence was answered, if there has been one.
    pub fn ack(&self, fence: u64) -> Option<Response> {
        let again = [false, true].into_iter().find(|again| self.has(ack_rank(fence, *again)))?;
        Some(if again { Response::Again } else { Response::Ok })
    }

    pub fn add_commit(&mut self, txn: TxnToken) {
        self.newer.insert(commit_rank(txn));
    }

    pub fn has_commit(&self, txn: TxnToken) -> bool {
        (1..1 << 60).contains(&txn.epoch) && self.has(commit_rank(txn))
    }

    fn has(&self, rank: Rank) -> bool {
        self.newer.contains(rank) || self.older.contains(rank)
    }

    /// Forgets what was already there at the last call. Says whether anything is left.
    pub fn age(&mut self) -> bool {
        self.older = std::mem::take(&mut self.newer);
        self.older.len() > 0
    }
}

fn ack_rank(fence: u64, again: bool) -> Rank {
    Rank { priority: Reverse(-i64::from(again)), place: fence }
}

/// Epochs are above zero, which keeps commits apart from acks.
fn commit_rank(txn: TxnToken) -> Rank {
    Rank { priority: Reverse(txn.epoch as i64), place: txn.number }
}
