//! `COMMAND` and `COMMAND DOCS`, from which redis-cli makes its hints and help.

use tupled_model::operation::{OPERATIONS, Op, Operation};
use tupled_model::parameter::{Kind, Param};

use super::reply::Replies;

fn chosen(names: &[&[u8]]) -> Vec<Option<&'static Operation>> {
    match names {
        [] => OPERATIONS.iter().map(Some).collect(),
        _ => names.iter().map(|name| Op::from_name(name).map(Op::describe)).collect(),
    }
}

pub(super) fn info<'a>(names: &[&[u8]], out: &'a mut Replies) -> &'a mut Replies {
    let operations = chosen(names);
    out.array(operations.len());
    for operation in operations {
        let Some(operation) = operation else {
            out.nil();
            continue;
        };
        // A negative arity means "at least".
        let words = 1 + usize::from(operation.op.has_space()) + operation.arguments.len();
        out.array(10).bulk(operation.name).integer(-(words as i64));
        out.array(1).status(if operation.op.changes() { "write" } else { "readonly" });
        // It has no keys, categories, tips, key specifications or subcommands.
        out.integer(0).integer(0).integer(0).array(0).array(0).array(0).array(0);
    }
    out
}

pub(super) fn docs<'a>(names: &[&[u8]], out: &'a mut Replies) -> &'a mut Replies {
    let operations: Vec<_> = chosen(names).into_iter().flatten().collect();
    out.map(operations.len());
    for operation in operations {
        out.bulk(operation.name).map(4);
        out.bulk("summary").bulk(operation.summary).bulk("since").bulk("0.1.0").bulk("group").bulk("tupled");
        let space = operation.op.has_space().then_some("space");
        let arguments: Vec<_> = space.into_iter().chain(operation.arguments.iter().map(|param| param.name())).collect();
        out.bulk("arguments").array(arguments.len() + operation.options().count());
        for name in arguments {
            out.map(2).bulk("name").bulk(name).bulk("type").bulk("string");
        }
        operation.options().for_each(|param| option(param, out));
    }
    out
}

fn option(param: Param, out: &mut Replies) {
    let value = match param.kind() {
        Kind::Text => "text".into(),
        Kind::Json => "json".into(),
        Kind::Bytes => "bytes".into(),
        Kind::Duration => "duration".into(),
        Kind::Integer => "integer".into(),
        Kind::Boolean => "true|false".into(),
        Kind::Choice(choices) => choices.join("|"),
    };
    out.map(4).bulk("name").bulk(value).bulk("type").bulk("string");
    out.bulk("token").bulk(param.name().to_ascii_uppercase()).bulk("flags").array(1).status("optional");
}
