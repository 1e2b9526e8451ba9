//! The tools as `tools/list` gives them.

use rmcp::model::{JsonObject, ListToolsResult, ToolAnnotations};
use serde_json::{Value, json};
use tupled_model::operation::Op;
use tupled_model::parameter::Kind;
use tupled_model::parameter::Param::{
    self, After, Data, Delay, Id, Key, Lease, Limit, Needs, OnConflict, Patch, Pattern, Progress, Reader, RecordTtl,
    To, Ttl, Type, Wait,
};

use super::catalogue::{FORMER_NAME, INBOX, OFFSET, TOOLS, Tool, WRITE};

pub fn list() -> ListToolsResult {
    ListToolsResult::with_all_items(TOOLS.iter().map(describe).collect())
}

fn describe(tool: &Tool) -> rmcp::model::Tool {
    let mut properties: JsonObject = tool.params().map(|param| (param.name().into(), schema(tool.op, param))).collect();
    properties.extend(tool.extra.map(|(name, _)| (name.into(), extra_schema(name))));
    let input = JsonObject::from_iter([
        ("type".into(), "object".into()),
        ("properties".into(), properties.into()),
        ("required".into(), tool.required().map(Param::name).collect()),
        ("additionalProperties".into(), false.into()),
    ]);
    let moves_reader = tool.name == INBOX || tool.params().any(|param| param == Reader);
    let annotations = ToolAnnotations::new()
        .read_only(!tool.op.changes() && !moves_reader)
        // A write can replace the entry that has its key.
        .destructive(matches!(tool.op, Op::Write | Op::Take | Op::Ack | Op::Update | Op::Delete))
        .open_world(false);
    rmcp::model::Tool::new(tool.name, tool.description, input).with_annotations(annotations)
}

fn schema(op: Op, param: Param) -> Value {
    let mut schema = shape(param);
    schema["description"] = help(op, param).into();
    schema
}

fn shape(param: Param) -> Value {
    match param.kind() {
        Kind::Json if param == Needs => json!({"type": "array", "items": {"type": "string"}}),
        Kind::Json if matches!(param, Param::Result | Progress) => json!({"type": "string"}),
        // An array is accepted too, but some models refuse every tool if one schema has a union or an untyped part.
        Kind::Json => json!({"type": "object"}),
        Kind::Integer => json!({"type": "integer"}),
        Kind::Boolean => json!({"type": "boolean"}),
        Kind::Choice(choices) => json!({"type": "string", "enum": choices}),
        Kind::Text | Kind::Duration | Kind::Bytes => json!({"type": "string"}),
    }
}

fn extra_schema(name: &str) -> Value {
    match name {
        OFFSET => {
            json!({"type": "integer", "description": "To read on in long data, the `next_offset` of the last reply"})
        }
        FORMER_NAME => {
            json!({"type": "string", "description": "Only if you had another name before a restart: that name"})
        }
        _ => {
            let properties: JsonObject = WRITE.params().map(|param| (param.name().into(), shape(param))).collect();
            json!({
                "type": "array",
                "description": "Entries to write, such as a reply or the next task, each with the arguments of write",
                "items": {"type": "object", "properties": properties, "required": ["type", "data"]},
            })
        }
    }
}

fn help(op: Op, param: Param) -> &'static str {
    match (op, param) {
        (Op::Write, Type) => "A dotted name, such as `task.review`",
        (Op::Write, Key) => "A unique name within the type, so that two agents cannot both create this entry",
        (_, OnConflict) => {
            "If the key is in use: `error` unless given, `keep` the entry there, `replace` it, or `once`, which also \
             keeps one that is done"
        }
        (_, Type) => "`task` matches that type and subtypes such as `task.review`; `a,b` matches either; `*` all",
        (_, Data) => "The entry's content",
        (Op::Claim | Op::List, Pattern) => {
            r#"Fields that the data must have, such as {"lang":"rust","size":{"$lte":3}}. Operators: $eq $ne $in $nin $lt $lte $gt $gte $exists $type $prefix $regex $contains $subset $and $or $not"#
        }
        (_, Pattern) => "Fields that the data must have, as in list",
        (_, Patch) => "The fields to set; null removes one",
        (_, Key) => "Only the entry with this key",
        (Op::Read | Op::Take | Op::Claim | Op::Retry | Op::Explain, Id) => "Only the entry with this id",
        (Op::Write, Needs) => "The ids of tasks that must be done first. Its holder gets their results as `inputs`",
        (_, Needs) => "The ids of all the tasks that must be done before this one is handed out",
        (_, RecordTtl) => "How long its outcome is kept; 7d unless given",
        (_, Param::Result) => "What the work came to, as text or JSON",
        (_, Progress) => "How far the work has got, as text or JSON. Others, and whoever claims it next, can see it",
        (Op::Outcome, Wait) => "How long to wait for it to end, such as `20s`: 30s at most, and no wait unless given",
        (_, Wait) => "How long to wait for a match, such as `20s`: 30s at most, and no wait unless given",
        (Op::Claim, Lease) => "How long the work may take, such as `30m`; 10m unless given",
        (_, Lease) => "How much longer, such as `30m`; the last lease again unless given",
        (_, Delay) => "How long until others can get it, such as `5m`",
        (_, Ttl) => "Remove it after this long, such as `1h`",
        (_, To) => r#"Whom it is for: {"instance":"NAME"}, a role such as {"app":"reviewer"}, or an entry's `from`"#,
        (_, Reader) => "A label for this search. Each call with it gives the next entry that you have not had",
        (_, Limit) => "Entries in a page: 10 unless given, and 50 at most",
        (_, After) => "The `next` of the last page",
        _ => param.help(),
    }
}
