//! The tools on offer, described for a model that has read nothing else.

use tupled_model::error::clip;
use tupled_model::operation::Op;
use tupled_model::parameter::Kind;
use tupled_model::parameter::Param::{
    self, After, By, Claim, Data, Delay, Error, Id, IfVersion, Key, Lease, Limit, Mediation, Needs, OnConflict, Order,
    Patch, Pattern, Priority, Progress, Reader, RecordTtl, Retry, Sparql, State, To, Ttl, Type, Wait,
};

pub const WHOAMI: &str = "whoami";
pub const INBOX: &str = "inbox";

/// Lets `ack` write its results in the same atomic step.
pub const RESULTS: &str = "write";
/// Lets `show` read on in data that was cut short.
pub const OFFSET: &str = "offset";
/// Lets `whoami` find the claims of an agent that has come back under a new name.
pub const FORMER_NAME: &str = "was";

pub struct Tool {
    pub name: &'static str,
    pub op: Op,
    params: &'static [Param],
    /// The argument that is the tool's own, not the operation's.
    pub extra: Option<(&'static str, Kind)>,
    pub description: &'static str,
}

const fn tool(name: &'static str, op: Op, params: &'static [Param], description: &'static str) -> Tool {
    Tool { name, op, params, extra: None, description }
}

pub const WRITE: Tool = tool(
    "write",
    Op::Write,
    &[Type, Data, Key, OnConflict, Priority, Delay, Ttl, To, RecordTtl, Needs],
    "Put an entry on the board: a task, a message, a result or a note. Returns its id.",
);

pub static TOOLS: [Tool; 19] = [
    tool(
        WHOAMI,
        Op::List,
        &[],
        "Get your name, and the entries that you hold, each with its `claim` and `progress`. Call it when you start, \
         and carry on with what you hold. `taken` has your last takes, in case a reply never reached you.",
    )
    .with(FORMER_NAME, Kind::Text),
    tool(
        INBOX,
        Op::Read,
        &[Wait],
        "Get your next unread message. To send one, write an entry of type `message`, with `to` unless it is for all.",
    ),
    WRITE,
    tool(
        "read",
        Op::Read,
        &[Type, Pattern, Wait, Id, Key, Order, Reader],
        "Get one matching entry and leave it on the board.",
    ),
    tool(
        "take",
        Op::Take,
        &[Type, Pattern, Wait, Id, Key, Order],
        "Remove one matching entry for good and return it. Use it for results; for work, use claim.",
    ),
    tool(
        "claim",
        Op::Claim,
        &[Type, Pattern, Wait, Lease, Id, Key, Order],
        "Reserve one matching entry so that nobody else gets it, and return it with a `claim` token. Then do the work \
         and call ack, or else release or fail. If the lease ends first, the entry goes back to the others.",
    ),
    tool(
        "ack",
        Op::Ack,
        &[Claim, Param::Result],
        "Finish a claimed entry, which removes it. Its `result` goes to whoever asks for its outcome, and to the entries \
         that need it. Entries given in `write` appear in the same step.",
    )
    .with(RESULTS, Kind::Json),
    tool(
        "renew",
        Op::Renew,
        &[Claim, Lease, Progress],
        "Extend a claim's lease, and leave notes for whoever may have to carry on. Call it before `lease_until`.",
    ),
    tool(
        "release",
        Op::Release,
        &[Claim, Delay, Needs],
        "Give a claimed entry back for someone else, with no attempt counted.",
    ),
    tool(
        "fail",
        Op::Fail,
        &[Claim, Error, Retry],
        "Report that a claimed entry could not be done. It comes back after a delay, or is set aside as dead.",
    ),
    tool("retry", Op::Retry, &[Type, Pattern, Id, Key], "Put the matching dead entries back to be tried again."),
    tool("show", Op::Show, &[Id], "Get one entry by its id, whatever its state, with more of its data than list gives.")
        .with(OFFSET, Kind::Integer),
    tool(
        "outcome",
        Op::Outcome,
        &[Id, Wait],
        "Find out how a task ended: the `state` done with its `result`, or dead with its `error`, or another way in \
         which it went.",
    ),
    tool(
        "update",
        Op::Update,
        &[Id, Patch, IfVersion, Claim, Priority, Needs],
        "Change some fields of an entry's data. If it is claimed, give the `claim`, which stays in force.",
    ),
    tool("delete", Op::Delete, &[Id], "Remove one entry by its id, even if someone has claimed it: this cancels their work."),
    tool(
        "list",
        Op::List,
        &[Type, Pattern, State, Limit, After],
        "Look over the matching entries, oldest first, without reserving any. Long data is cut short. The type `agent` \
         shows who is here.",
    ),
    tool(
        "count",
        Op::Count,
        &[Type, Pattern, State, By],
        "Count matching entries. With type `*` and by `type`, it shows what the board holds.",
    ),
    tool(
        "explain",
        Op::Explain,
        &[Type, Pattern, Id, Key],
        "Find out why a claim gets nothing: which tasks, holders or limits are in the way, or what fails to match.",
    ),
    tool(
        "query",
        Op::Query,
        &[Sparql, Wait, Mediation],
        "Run a SPARQL 1.1 query over the entries that are RDF graphs. Long results are cut short, so use LIMIT.",
    ),
];

pub fn find(name: &str) -> Result<&'static Tool, String> {
    TOOLS.iter().find(|tool| tool.name == name).ok_or_else(|| {
        let names: Vec<_> = TOOLS.iter().map(|tool| tool.name).collect();
        format!("there is no tool {:?}; the tools are {}", clip(name), names.join(", "))
    })
}

impl Tool {
    const fn with(self, name: &'static str, kind: Kind) -> Tool {
        Tool { extra: Some((name, kind)), ..self }
    }

    pub fn params(&self) -> impl Iterator<Item = Param> {
        self.params.iter().copied()
    }

    pub fn required(&self) -> impl Iterator<Item = Param> {
        self.params().filter(|param| self.op.describe().arguments.contains(param) && ![Pattern, Patch].contains(param))
    }

    pub fn options(&self) -> impl Iterator<Item = Param> {
        self.params().filter(|param| !self.op.describe().arguments.contains(param))
    }
}
