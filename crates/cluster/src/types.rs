//! What openraft is told about our log.

use std::fmt;

use bytes::Bytes;
use openraft::type_config::alias;

openraft::declare_raft_types!(
    /// A node's id is random and lives in its folder, so a node that has lost its folder is a stranger.
    /// A batch's response says whether it was accepted.
    pub(crate) Types: D = Batch, R = bool, NodeId = u64, Node = String
);

pub(crate) type Entry = alias::EntryOf<Types>;
pub(crate) type LeaderId = alias::LeaderIdOf<Types>;
pub(crate) type LogId = alias::LogIdOf<Types>;
pub(crate) type Membership = openraft::Membership<u64, String>;
pub(crate) type StoredMembership = alias::StoredMembershipOf<Types>;
pub(crate) type Vote = alias::VoteOf<Types>;

/// A batch's place in the run of one hub.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    /// Random, and new for each hub.
    pub epoch: u64,
    /// 0 is the empty batch that opens the epoch.
    pub sequence: u64,
}

impl Place {
    /// Raft may drop one proposal and commit the next, whose changes then rest on some that never happened.
    pub fn follows(self, last: Place) -> bool {
        self.sequence == 0 || (self.epoch == last.epoch && self.sequence - 1 == last.sequence)
    }
}

/// Changes that the leader has already made in memory.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Batch {
    pub place: Place,
    pub chunks: Bytes,
}

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "batch {:x}.{} of {} bytes", self.place.epoch, self.place.sequence, self.chunks.len())
    }
}

/// It leaves users' data out of the logs.
impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(crate) fn chunks_of(entry: &Entry) -> &[u8] {
    match &entry.payload {
        openraft::EntryPayload::Normal(batch) => &batch.chunks,
        _ => &[],
    }
}

/// Raft counts from 0, and the store from 1. No entry at all is position 0.
pub(crate) fn position(id: Option<LogId>) -> u64 {
    id.map_or(0, |id| id.index + 1)
}

/// Never 0, which stands for none.
pub(crate) fn random_id() -> u64 {
    getrandom::u64().expect("the system has a source of random numbers").max(1)
}
