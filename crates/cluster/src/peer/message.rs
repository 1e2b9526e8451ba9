//! What one node asks of another, and the answers.

use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, VoteRequest, VoteResponse};

use crate::storage::Mark;
use crate::types::{LogId, Types, Vote};
use crate::wire::{wire_enum, wire_struct};

pub(crate) enum Question {
    Standing,
    /// With whether the leader serves. Raft leaves one that has lost its majority in office.
    Append(AppendEntriesRequest<Types>, bool),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    /// From this leader, to this node, which needs the log up to here.
    TakeOver(Vote, u64, Option<LogId>),
    /// Frames of bytes follow, and an empty one ends them.
    Snapshot(Vote, Mark),
    /// From here on, the stream carries clients' calls.
    Calls,
    /// The position that holds all that has been acknowledged.
    Committed,
    Status,
}

pub(crate) enum Answer {
    /// It cannot, or does not lead.
    Unable,
    Standing(Standing),
    Append(AppendEntriesResponse<Types>),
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
}

wire_enum!(Question:
    0 => Standing,
    1 => Append(request, serves),
    2 => Vote(request),
    3 => PreVote(request),
    4 => TakeOver(from, to, last),
    5 => Snapshot(vote, mark),
    6 => Calls,
    7 => Committed,
    8 => Status,
);
wire_enum!(Answer:
    0 => Unable,
    1 => Standing(standing),
    2 => Append(response),
    3 => Vote(response),
    4 => Done,
    5 => Installed(vote),
    6 => Committed(position),
    7 => Status(json),
);
wire_enum!(AppendEntriesResponse<Types>: 0 => Success, 1 => PartialSuccess(last), 2 => Conflict, 3 => HigherVote(vote));
wire_struct!(Standing: node, cluster, is_seed, list, members, leads, run);
wire_struct!(AppendEntriesRequest<Types>: vote, prev_log_id, leader_commit, entries);
wire_struct!(VoteRequest<Types>: vote, last_log_id, leadership_transfer);
wire_struct!(VoteResponse<Types>: vote, vote_granted, last_log_id);
