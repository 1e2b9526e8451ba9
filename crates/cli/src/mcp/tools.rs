//! The tools on offer, described for a model that has read nothing else.

use rmcp::model::{JsonObject, ToolAnnotations};
use serde_json::{Value, json};
use tupled_model::error::clip;
use tupled_model::operation::Op;
use tupled_model::parameter::Kind;
use tupled_model::parameter::Param::{
    self, After, By, Claim, Data, Delay, Error, Id, IfVersion, Key, Lease, Limit, Mediation, Needs, Order, Patch,
    Pattern, Priority, Progress, Reader, RecordTtl, Retry, State, To, Ttl, Type, Wait,
};

/// Lets `ack` write its results in the same atomic step.
pub const RESULTS: &str = "write";
/// Lets `show` read on in data that was cut short.
pub const OFFSET: &str = "offset";

pub struct Tool {
    pub op: Op,
    pub options: &'static [Param],
    description: &'static str,
}

const fn tool(op: Op, options: &'static [Param], description: &'static str) -> Tool {
    Tool { op, options, description }
}

pub static TOOLS: [Tool; 15] = [
    tool(
        Op::Write,
        &[Key, Priority, Delay, Ttl, To, RecordTtl, Needs],
        "Put an entry on the board: a task, a message, a result or a note. Returns its id.",
    ),
    tool(Op::Read, &[Wait, Id, Key, Order, Reader], "Get one matching entry and leave it on the board."),
    tool(
        Op::Take,
        &[Wait, Id, Key, Order],
        "Remove one matching entry for good and return it. Use it for messages and results; for work, use claim.",
    ),
    tool(
        Op::Claim,
        &[Wait, Lease, Id, Key, Order],
        "Reserve one matching entry so that nobody else gets it, and return it with a `claim` token. Then do the work \
         and call ack, or else release or fail. If the lease ends first, the entry goes back to the others.",
    ),
    tool(
        Op::Ack,
        &[Param::Result],
        "Finish a claimed entry, which removes it. Its `result` goes to whoever asks for its outcome, and to the entries \
         that need it. Entries given in `write` appear in the same step.",
    ),
    tool(
        Op::Renew,
        &[Lease, Progress],
        "Extend a claim's lease. Call it before `lease_until` if the work is not done yet.",
    ),
    tool(Op::Release, &[Delay, Needs], "Give a claimed entry back for someone else, with no attempt counted."),
    tool(
        Op::Fail,
        &[Error, Retry],
        "Report that a claimed entry could not be done. It comes back after a delay, or is set aside as dead.",
    ),
    tool(Op::Show, &[], "Get one entry by its id, whatever its state, with more of its data than list gives."),
    tool(
        Op::Outcome,
        &[Wait],
        "Find out how a task ended: the `state` done with its `result`, or dead with its `error`, or another way in \
         which it went. The task must have been written with a `record_ttl`.",
    ),
    tool(
        Op::Update,
        &[IfVersion, Claim, Priority],
        "Change some fields of an entry's data. If it is claimed, give the `claim`, which stays in force.",
    ),
    tool(Op::Delete, &[], "Remove one entry by its id, even if someone has claimed it: this cancels their work."),
    tool(
        Op::List,
        &[State, Limit, After],
        "Look over the matching entries in every state, oldest first, without reserving any. Long data is cut short.",
    ),
    tool(
        Op::Count,
        &[State, By],
        "Count matching entries. With type `*` and by `type`, it shows what the board holds.",
    ),
    tool(
        Op::Query,
        &[Wait, Mediation],
        "Run a SPARQL 1.1 query over the entries that are RDF graphs. Long results are cut short, so use LIMIT.",
    ),
];

pub fn find(name: &str) -> Result<&'static Tool, String> {
    TOOLS.iter().find(|tool| tool.op.name() == name).ok_or_else(|| {
        let names: Vec<_> = TOOLS.iter().map(|tool| tool.op.name()).collect();
        format!("there is no tool {:?}; the tools are {}", clip(name), names.join(", "))
    })
}

impl Tool {
    pub fn params(&self) -> impl Iterator<Item = Param> {
        self.op.describe().arguments.iter().chain(self.options).copied()
    }

    pub fn required(&self) -> impl Iterator<Item = Param> {
        self.op.describe().arguments.iter().copied().filter(|&param| param != Pattern)
    }

    /// The name of the argument that is the tool's own, not the operation's.
    pub fn extra(&self) -> Option<&'static str> {
        match self.op {
            Op::Ack => Some(RESULTS),
            Op::Show => Some(OFFSET),
            _ => None,
        }
    }

    pub fn describe(&self) -> rmcp::model::Tool {
        let mut properties: JsonObject =
            self.params().map(|param| (param.name().into(), schema(self.op, param))).collect();
        properties.extend(self.extra().map(|name| (name.into(), extra_schema(name))));
        let input = JsonObject::from_iter([
            ("type".into(), "object".into()),
            ("properties".into(), properties.into()),
            ("required".into(), self.required().map(Param::name).collect()),
            ("additionalProperties".into(), false.into()),
        ]);
        let annotations = ToolAnnotations::new()
            .read_only(!self.op.changes() && !self.options.contains(&Reader))
            // A write replaces the entry that has its key.
            .destructive(matches!(self.op, Op::Write | Op::Take | Op::Ack | Op::Update | Op::Delete))
            .open_world(false);
        rmcp::model::Tool::new(self.op.name(), self.description, input).with_annotations(annotations)
    }
}

fn schema(op: Op, param: Param) -> Value {
    let mut schema = match param.kind() {
        Kind::Json if param == Needs => json!({"type": "array", "items": {"type": "string"}}),
        Kind::Json if matches!(param, Param::Result | Progress) => json!({"type": "string"}),
        // An array is accepted too, but some models refuse every tool if one schema has a union or an untyped part.
        Kind::Json => json!({"type": "object"}),
        Kind::Integer => json!({"type": "integer"}),
        Kind::Boolean => json!({"type": "boolean"}),
        Kind::Choice(choices) => json!({"type": "string", "enum": choices}),
        Kind::Text | Kind::Duration | Kind::Bytes => json!({"type": "string"}),
    };
    schema["description"] = help(op, param).into();
    schema
}

fn extra_schema(name: &str) -> Value {
    if name == OFFSET {
        return json!({"type": "integer", "description": "To read on in long data, the `next_offset` of the last reply"});
    }
    let properties = json!({"type": schema(Op::Write, Type), "data": schema(Op::Write, Data)});
    json!({
        "type": "array",
        "description": "Entries to write, such as the result of the work",
        "items": {"type": "object", "properties": properties, "required": ["type", "data"]},
    })
}

fn help(op: Op, param: Param) -> &'static str {
    match (op, param) {
        (Op::Write, Type) => "A dotted name, such as `task.review`",
        (Op::Write, Key) => "A unique name within the type. Writing the same key again replaces the entry",
        (_, Type) => "`task` matches that type and subtypes such as `task.review`; `a,b` matches either; `*` all",
        (_, Data) => "The entry's content",
        (_, Pattern) => {
            r#"Fields that the data must have, such as {"lang":"rust","size":{"$lte":3}}. Operators: $eq $ne $in $nin $lt $lte $gt $gte $exists $type $prefix $regex $contains $subset $and $or $not"#
        }
        (_, Patch) => "The fields to set; null removes one",
        (_, Key) => "Only the entry with this key",
        (Op::Read | Op::Take | Op::Claim, Id) => "Only the entry with this id",
        (Op::Write, Needs) => {
            "The ids of tasks that must be done first, each written with a `record_ttl`. Whoever claims this entry gets \
             their results as `inputs`"
        }
        (_, Needs) => {
            "The ids of tasks, each with a `record_ttl`, that must be done before this one is handed out again"
        }
        (_, RecordTtl) => "Keep its outcome for this long, such as `1h`, so that outcome and `needs` can name it",
        (_, Param::Result) => "What the work came to, as text or JSON",
        (_, Progress) => "How far the work has got, as text or JSON. Others, and whoever claims it next, can see it",
        (Op::Outcome, Wait) => "How long to wait for it to end, such as `20s`: 30s at most, and no wait unless given",
        (_, Wait) => "How long to wait for a match, such as `20s`: 30s at most, and no wait unless given",
        (Op::Claim, Lease) => "How long the work may take, such as `30m`; 10m unless given",
        (_, Lease) => "How much longer, such as `30m`; the last lease again unless given",
        (_, Delay) => "How long until others can get it, such as `5m`",
        (_, Ttl) => "Remove it after this long, such as `1h`",
        (_, To) => r#"Only an agent with this identity can get it, such as {"app":"reviewer"}"#,
        (_, Reader) => "Your name as a reader: each call then gives the next entry that you have not had",
        (_, Limit) => "Entries in a page: 10 unless given, and 50 at most",
        (_, After) => "The `next` of the last page",
        _ => param.help(),
    }
}
