//! What one node asks of another, and the answers.

use openraft::raft::{AppendEntriesRequest, AppendError, AppendResult, ConflictHint, VoteRequest, VoteResponse};

use crate::holdings::Held;
use crate::storage::Mark;
use crate::types::{LogId, Types, Vote};
use crate::wire::{wire_enum, wire_struct};

pub(crate) enum Question {
    Standing,
    /// With whether the leader serves. Raft leaves one that has lost its majority in office.
    Append(AppendEntriesRequest<Types>, bool, Held),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    /// From this leader, to this node, which needs the log up to here.
    TakeOver(Vote, u64, Option<LogId>),
    /// With the room that it needs. Once that is granted, frames of bytes follow, and an empty one ends them.
    Snapshot(Vote, Mark, u64),
    /// From here on, the stream carries clients' calls.
    Calls,
    /// The position that holds all that has been acknowledged.
    Committed,
    Status,
    /// A node on an old copy of its folder may catch up.
    Readmit,
}

pub(crate) enum Answer {
    /// It cannot, or does not lead.
    Unable,
    Standing(Standing),
    /// The last entry that matches.
    Appended(Option<LogId>),
    Conflict(LogId, Option<Vec<LogId>>),
    HigherVote(Vote),
    Vote(VoteResponse<Types>),
    Done,
    Installed(Vote),
    Committed(u64),
    /// As JSON.
    Status(String),
}

/// Who a node is.
#[derive(Clone, Debug)]
pub(crate) struct Standing {
    pub node: u64,
    pub cluster: Option<u64>,
    /// It has a single server's data, and no cluster yet.
    pub is_seed: bool,
    /// Its `--cluster`.
    pub list: Vec<String>,
    /// As far as it knows.
    pub members: Vec<(u64, String)>,
    pub leads: bool,
    /// Random for each process, which tells a node from a copy of its folder.
    pub run: u64,
    /// Its folder is an old copy.
    pub is_outdated: bool,
}

impl From<AppendResult<Types>> for Answer {
    fn from(result: AppendResult<Types>) -> Answer {
        match result {
            Ok(matching) => Answer::Appended(matching),
            Err(AppendError::Conflict { log_id, hint }) => Answer::Conflict(log_id, hint.map(|hint| hint.log_ids)),
            Err(AppendError::HigherVote(vote)) => Answer::HigherVote(vote),
        }
    }
}

impl Answer {
    pub fn into_appended(self) -> Option<AppendResult<Types>> {
        Some(match self {
            Answer::Appended(matching) => Ok(matching),
            Answer::Conflict(log_id, hint) => Err(AppendError::Conflict { log_id, hint: hint.map(ConflictHint::new) }),
            Answer::HigherVote(vote) => Err(AppendError::HigherVote(vote)),
            _ => return None,
        })
    }
}

wire_enum!(Question:
    0 => Standing,
    1 => Append(request, serves, held),
    2 => Vote(request),
    3 => PreVote(request),
    4 => TakeOver(from, to, last),
    5 => Snapshot(vote, mark, room),
    6 => Calls,
    7 => Committed,
    8 => Status,
    9 => Readmit,
);
wire_enum!(Answer:
    0 => Unable,
    1 => Standing(standing),
    2 => Appended(matching),
    3 => Vote(response),
    4 => Done,
    5 => Installed(vote),
    6 => Committed(position),
    7 => Status(json),
    8 => Conflict(log_id, hint),
    9 => HigherVote(vote),
);
wire_struct!(Standing: node, cluster, is_seed, list, members, leads, run, is_outdated);
wire_struct!(AppendEntriesRequest<Types>: vote, prev_log_id, leader_commit, entries);
wire_struct!(VoteRequest<Types>: vote, last_log_id, leadership_transfer_from);
wire_struct!(VoteResponse<Types>: vote, vote_granted, last_log_id);
