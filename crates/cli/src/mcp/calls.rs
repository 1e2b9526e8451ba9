//! From a tool's arguments to a call on the space.

use tupled_model::call::Call;
use tupled_model::error::{Code, Error, clip};
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::time::Span;
use tupled_model::type_name::is_system;

use super::tools::{OFFSET, RESULTS, Tool};
use super::{arguments, replies};
use crate::connection::{Link, unique_name};
use crate::failure::{Failure, Outcome};
use crate::values::{self, field, plain, quoted};
use crate::{pairs, slips};

/// Hosts commonly give up on a tool after a minute.
const LONGEST_WAIT: Span = Span::seconds(30);
/// An agent renews nothing while it thinks.
const DEFAULT_LEASE: &str = "10m";
const DEFAULT_PAGE: u64 = 10;
const LARGEST_PAGE: u64 = 50;

pub struct Request {
    tool: &'static Tool,
    call: Call<'static>,
    offset: usize,
}

impl Request {
    pub fn parse(tool: &'static Tool, arguments: &str) -> Outcome<Request> {
        let mut given = arguments::read(tool, arguments)?;
        let mut extra = |name| given.extract_if(.., |(known, _)| *known == name).next().map(|(_, value)| value);
        let (results, offset) = (extra(RESULTS), extra(OFFSET));
        let mut call = Call::from_json(tool.op, "", values::members(given).as_bytes())?;
        if let Some(missing) = tool.required().find(|&param| call.get(param).is_none()) {
            return Err(Failure::invalid(format!("{} needs the argument {}", tool.op.name(), missing.name())));
        }
        call.get(Param::Type).map(check_types).transpose()?;
        call.get(Param::Pattern).map(Json::new).map(check_comparisons).transpose()?;
        bound(&mut call)?;
        if let Some(results) = results {
            call = ack_with(&call, Json::new(&results))?;
        }
        let offset = offset.map_or(Ok(0), |offset| offset.parse());
        let offset = offset.map_err(|_| Failure::invalid("offset must be a whole number, 0 or more"))?;
        Ok(Request { tool, call, offset })
    }

    /// If it hands out an entry, gives it an id by which that can be undone even after the reply.
    pub fn make_undoable(&mut self) -> Option<String> {
        let hands_out = matches!(self.call.op, Op::Take | Op::Claim) || self.call.get(Param::Reader).is_some();
        hands_out.then(|| unique_name("mcp")).inspect(|id| self.call.set(Param::RequestId, id.clone()))
    }

    pub async fn send(self, link: &Link) -> Outcome<String> {
        let Request { tool, call, offset } = self;
        if let (Op::Show | Op::Outcome | Op::Update | Op::Delete, Some(id)) = (call.op, call.get(Param::Id)) {
            check_entry(link, id).await?;
        }
        let options = tool.options.iter().map(|param| (param.name(), param.kind()));
        let spell = |name: &str, value: &str| format!("the argument {name}, as {value}, beside the pattern");
        let doubt = slips::check(link, &call, options, spell).await?;
        Ok(match link.request(call.clone()).await? {
            Some(reply) => replies::shorten(call.op, Json::new(&reply), offset),
            None if call.op == Op::Outcome => replies::no_match(
                None,
                Some("it has not ended yet; call again with wait, or use show to see its state".into()),
            ),
            None => replies::no_match(call.get(Param::Wait), doubt),
        })
    }
}

/// Models write `{"w":">640"}` for a comparison.
fn check_comparisons(pattern: Json<'_>) -> Outcome {
    for (name, value) in pattern.members().map(|(name, value)| (plain(name), value)) {
        let text = value.string().unwrap_or_default();
        match pairs::comparison(&text) {
            _ if name.starts_with('$') => {}
            Some((operator, operand)) if let Some(number) = pairs::number(operand) => {
                let (name, text) = (quoted(clip(&name)), quoted(clip(&text)));
                return Err(Failure::invalid(format!(
                    r#"pattern: to compare, write {name}:{{"{operator}":{number}}}; for that very text, {name}:{{"$eq":{text}}}"#
                )));
            }
            _ => check_comparisons(value)?,
        }
    }
    Ok(())
}

fn bound(call: &mut Call<'static>) -> Outcome {
    if let Some(wait) = call.get(Param::Wait) {
        let wait: Span = wait.parse().map_err(|error: Error| error.within("wait"))?;
        call.set(Param::Wait, wait.min(LONGEST_WAIT).to_string());
    }
    match call.op {
        Op::Claim if call.get(Param::Lease).is_none() => call.set(Param::Lease, DEFAULT_LEASE),
        Op::List => {
            let limit = call.get(Param::Limit).map_or(Ok(DEFAULT_PAGE), str::parse);
            let limit = limit.map_err(|_| Failure::invalid(format!("limit must be from 1 to {LARGEST_PAGE}")))?;
            call.set(Param::Limit, limit.min(LARGEST_PAGE).to_string());
        }
        _ => {}
    }
    Ok(())
}

fn ack_with(ack: &Call<'_>, results: Json<'_>) -> Outcome<Call<'static>> {
    let misshapen = || Failure::invalid(r#"write must be an array of entries, such as [{"type":"done","data":{}}]"#);
    if !results.is_array() {
        return Err(misshapen());
    }
    let mut first = vec![("op", quoted("ack")), ("claim", quoted(ack.get(Param::Claim).unwrap_or_default()))];
    first.extend(ack.get(Param::Result).map(|result| ("result", result.to_owned())));
    let mut steps = vec![values::members(first)];
    for result in results.elements() {
        let (Some(type_name), Some(data), 2) = (result.field("type"), result.field("data"), result.members().count())
        else {
            return Err(misshapen());
        };
        check_types(&plain(type_name))?;
        let data = arguments::typed(Param::Data.name(), Param::Data.kind(), data)?;
        steps.push(format!(r#"{{"op":"write","type":{},"data":{}}}"#, type_name.text(), data));
    }
    Ok(Call::new(Op::Atomic, "").with(Param::Steps, format!("[{}]", steps.join(","))))
}

/// A server with no tokens lets anyone configure a space, so the line is drawn here too.
fn check_types(types: &str) -> Outcome {
    if types.split(',').any(|name| is_system(name.trim().trim_start_matches('='))) {
        let message = "sys.* entries configure the space, and are out of these tools' reach; use another type";
        return Err(Error::new(Code::NoPerm, message).into());
    }
    Ok(())
}

async fn check_entry(link: &Link, id: &str) -> Outcome {
    match link.ask(Call::new(Op::Show, "").with(Param::Id, id.to_owned())).await {
        Ok(entry) => check_types(&field(Json::new(&entry), "type")),
        // A token that may not read is no admin's, so the server draws the line.
        Err(error) if matches!(error.code, Code::NoPerm | Code::NotFound) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
