//! From a tool's arguments to a call on the space.

use tupled_engine::call::Call;
use tupled_engine::error::{Code, Error, clip, closest};
use tupled_engine::json::{self, Json};
use tupled_engine::operation::Op;
use tupled_engine::parameter::{Kind, Param};
use tupled_engine::time::Span;
use tupled_engine::type_name::is_system;

use super::replies;
use super::tools::{OFFSET, RESULTS, Tool};
use crate::connection::Link;
use crate::failure::{Failure, Outcome};
use crate::values::{self, field, plain, quoted};

/// Hosts commonly give up on a tool after a minute.
const LONGEST_WAIT: Span = Span::seconds(30);
/// An agent renews nothing while it thinks.
const DEFAULT_LEASE: &str = "10m";
const DEFAULT_PAGE: u64 = 10;
const LARGEST_PAGE: u64 = 50;

pub struct Request {
    call: Call<'static>,
    offset: usize,
}

impl Request {
    pub fn parse(tool: &Tool, arguments: &str) -> Outcome<Request> {
        let arguments =
            json::compact(arguments.as_bytes(), json::DEEPEST).map_err(|error| error.within("arguments"))?;
        let arguments = Json::new(&arguments);
        let mut call = call(tool, arguments)?;
        call.get(Param::Type).map(check_types).transpose()?;
        bound(&mut call)?;
        let extra = |name| arguments.field(name).filter(|value| !value.is_null());
        if let Some(results) = extra(RESULTS) {
            call = ack_with(call.get(Param::Claim).unwrap_or_default(), results)?;
        }
        let offset = extra(OFFSET).map_or(Some(0), Json::integer);
        Ok(Request {
            call,
            offset: offset.ok_or_else(|| Failure::invalid("offset must be a whole number, 0 or more"))?,
        })
    }

    pub async fn send(self, link: &Link) -> Outcome<String> {
        let Request { call, offset } = self;
        if let (Op::Show | Op::Update | Op::Delete, Some(id)) = (call.op, call.get(Param::Id)) {
            check_entry(link, id).await?;
        }
        Ok(match link.request(call.clone()).await? {
            Some(reply) => replies::shorten(call.op, Json::new(&reply), offset),
            None => replies::no_match(call.get(Param::Wait)),
        })
    }
}

fn call(tool: &Tool, arguments: Json<'_>) -> Outcome<Call<'static>> {
    let names: Vec<_> = tool.params().map(Param::name).chain(tool.extra()).collect();
    let mut given = Vec::new();
    for (name, value) in arguments.members().filter(|(_, value)| !value.is_null()) {
        let name = plain(name);
        match tool.params().find(|param| param.name() == name) {
            // Models often send an object as a string of JSON, and no string is of any use here.
            Some(param) if param.kind() == Kind::Json && value.is_string() => {
                given.push((name, unquoted(param, value)?))
            }
            Some(_) => given.push((name, value.text().to_owned())),
            None if tool.extra() == Some(name.as_str()) => {}
            None => {
                let mend = closest(&name, names.iter().copied())
                    .map_or_else(|| format!("it takes {}", names.join(", ")), |meant| format!("did you mean {meant}?"));
                return Err(Failure::invalid(format!("{} has no argument {:?}; {mend}", tool.op.name(), clip(&name))));
            }
        }
    }
    let call = Call::from_json(tool.op, "", values::members(given).as_bytes())?;
    match tool.required().find(|&param| call.get(param).is_none()) {
        Some(missing) => Err(Failure::invalid(format!("{} needs the argument {}", tool.op.name(), missing.name()))),
        None => Ok(call),
    }
}

fn unquoted(param: Param, value: Json<'_>) -> Outcome<String> {
    match json::check(&plain(value), json::DEEPEST) {
        Ok(inner) if inner.starts_with(['{', '[']) => Ok(inner.into_owned()),
        _ => Err(Failure::invalid(format!(r#"{} must be a JSON object, such as {{"text":"…"}}"#, param.name()))),
    }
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

fn ack_with(claim: &str, results: Json<'_>) -> Outcome<Call<'static>> {
    let misshapen = || Failure::invalid(r#"write must be an array of entries, such as [{"type":"done","data":{}}]"#);
    if !results.is_array() {
        return Err(misshapen());
    }
    let mut steps = vec![format!(r#"{{"op":"ack","claim":{}}}"#, quoted(claim))];
    for result in results.elements() {
        let (Some(type_name), Some(data), 2) = (result.field("type"), result.field("data"), result.members().count())
        else {
            return Err(misshapen());
        };
        check_types(&plain(type_name))?;
        steps.push(format!(r#"{{"op":"write","type":{},"data":{}}}"#, type_name.text(), data.text()));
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
