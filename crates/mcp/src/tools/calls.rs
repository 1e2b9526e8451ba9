//! From a tool's arguments to a call on the space.

use tupled_model::call::Call;
use tupled_model::error::{Code, Error, clip, invalid, refuse};
use tupled_model::json::Json;
use tupled_model::json::text::{field, members, plain, quoted};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::slips;
use tupled_model::time::Span;
use tupled_model::type_name::is_system;

use super::arguments::{self, Given};
use super::catalogue::{INBOX, OFFSET, RESULTS, Tool, WRITE};
use super::replies;
use crate::agent::Agent;

/// Hosts commonly give up on a tool after a minute.
const LONGEST_WAIT: Span = Span::seconds(30);
/// An agent renews nothing while it thinks.
const DEFAULT_LEASE: &str = "10m";
const DEFAULT_RECORD_TTL: &str = "7d";
/// A host may drop a reply, so `whoami` can give an entry that was taken, even one that asked for no record.
const TAKEN_KEPT_FOR: &str = "1h";
/// The readers of agents that gave no name would otherwise pile up.
const PASSING_READER_TTL: &str = "7d";
const DEFAULT_PAGE: u64 = 10;
const LARGEST_PAGE: u64 = 50;
const MESSAGE: &str = "message";

/// A call that hands out an entry gets the `request_id`, by which that can be undone even after the reply.
pub async fn run(agent: &Agent, tool: &'static Tool, mut given: Given, request_id: &str) -> Result<String, Error> {
    let offset = arguments::remove(&mut given, OFFSET).map_or(Ok(0), |offset| offset.parse());
    let offset = offset.map_err(|_| invalid!("offset must be a whole number, 0 or more"))?;
    let mut call = build(tool, given)?;
    if let Some(label) = call.remove(Param::Reader) {
        if label == INBOX && tool.name != INBOX {
            return Err(invalid!("that reader is your inbox's own; call the tool inbox, or choose another reader"));
        }
        call.set(Param::Reader, agent.profile.reader(&label)?);
        if agent.profile.is_passing() {
            call.set(Param::Ttl, PASSING_READER_TTL);
        }
    }
    if matches!(call.op, Op::Take | Op::Claim) || call.get(Param::Reader).is_some() {
        call.set(Param::RequestId, request_id.to_owned());
    }
    if let (Op::Show | Op::Outcome | Op::Update | Op::Delete, Some(id)) = (call.op, call.get(Param::Id)) {
        check_entry(agent, id).await?;
    }
    let options = Vec::from_iter(tool.options().map(|param| (param.name(), param.kind())));
    let spell = |name: &str, value: &str| format!("the argument {name}, as {value}, beside the pattern");
    let doubt = slips::check(|list| agent.ask(list), &call, options.into_iter(), spell).await?;
    let (op, wait) = (call.op, call.get(Param::Wait).map(String::from));
    let unless = |hint: &str| replies::no_match(None, Some(hint.to_owned()));
    Ok(match agent.call(call).await? {
        Some(reply) => replies::shorten(op, Json::new(&reply), offset),
        None if tool.name == INBOX => unless("you have no unread message; call again with wait to wait for one"),
        None if op == Op::Outcome => unless("it has not ended yet; call again with wait, or use show to see its state"),
        None => replies::no_match(wait.as_deref(), doubt),
    })
}

fn build(tool: &Tool, mut given: Given) -> Result<Call<'static>, Error> {
    match tool.op {
        Op::Write => complete_write(&mut given),
        Op::Read if tool.name == INBOX => {
            given.extend([(Param::Type.name(), quoted(MESSAGE)), (Param::Reader.name(), quoted(INBOX))]);
        }
        Op::Ack if let Some(results) = arguments::remove(&mut given, RESULTS) => {
            return ack_with(given, Json::new(&results));
        }
        _ => {}
    }
    // The values have been checked, and the data may be large.
    let given = Vec::from_iter(given.into_iter().map(|(name, value)| (quoted(name), value)));
    let members = given.iter().map(|(name, value)| (Json::new(name), Json::new(value)));
    let mut call = Call::from_members(tool.op, "", members)?.into_owned();
    call.get(Param::Type).map(check_types).transpose()?;
    call.get(Param::Pattern).map(Json::new).map(check_comparisons).transpose()?;
    bound(&mut call)?;
    Ok(call)
}

/// Agents that share a board choose the same keys, so none overwrites another's entry unless it says so.
fn complete_write(given: &mut Given) {
    let on_conflict = arguments::remove(given, Param::OnConflict.name());
    if arguments::has(given, Param::Key.name()) {
        given.push((Param::OnConflict.name(), on_conflict.unwrap_or_else(|| quoted("error"))));
    }
    if !arguments::has(given, Param::RecordTtl.name()) {
        given.push((Param::RecordTtl.name(), quoted(DEFAULT_RECORD_TTL)));
    }
}

/// Models write `{"w":">640"}` for a comparison.
fn check_comparisons(pattern: Json<'_>) -> Result<(), Error> {
    for (name, value) in pattern.members().map(|(name, value)| (plain(name), value)) {
        let text = value.string().unwrap_or_default();
        match slips::comparison(&text) {
            _ if name.starts_with('$') => {}
            Some((operator, operand)) if let Some(number) = slips::number(operand) => {
                let (name, text) = (quoted(clip(&name)), quoted(clip(&text)));
                return Err(invalid!(
                    r#"pattern: to compare, write {name}:{{"{operator}":{number}}}; for that very text, {name}:{{"$eq":{text}}}"#
                ));
            }
            _ => check_comparisons(value)?,
        }
    }
    Ok(())
}

fn bound(call: &mut Call<'static>) -> Result<(), Error> {
    if let Some(wait) = call.get(Param::Wait) {
        let wait: Span = wait.parse().map_err(|error: Error| error.within("wait"))?;
        call.set(Param::Wait, wait.min(LONGEST_WAIT).to_string());
    }
    match call.op {
        Op::Take => call.set(Param::RecordTtl, TAKEN_KEPT_FOR),
        Op::Claim if call.get(Param::Lease).is_none() => call.set(Param::Lease, DEFAULT_LEASE),
        Op::Update if call.get(Param::Patch).is_none() => {
            if call.get(Param::Priority).or(call.get(Param::Needs)).is_none() {
                return Err(invalid!("update needs the argument patch, priority or needs"));
            }
            call.set(Param::Patch, "{}");
        }
        Op::List => {
            let limit = call.get(Param::Limit).map_or(Ok(DEFAULT_PAGE), str::parse);
            let limit = limit.map_err(|_| invalid!("limit must be from 1 to {LARGEST_PAGE}"))?;
            call.set(Param::Limit, limit.min(LARGEST_PAGE).to_string());
        }
        _ => {}
    }
    Ok(())
}

fn ack_with(ack: Given, results: Json<'_>) -> Result<Call<'static>, Error> {
    if !results.is_array() || !results.elements().all(Json::is_object) {
        return Err(invalid!(r#"write must be an array of entries, such as [{{"type":"done","data":{{}}}}]"#));
    }
    let step = |op: Op, given: Given| members([("op", quoted(op.name()))].into_iter().chain(given));
    let mut steps = vec![step(Op::Ack, ack)];
    for result in results.elements() {
        let mut given = arguments::read(&WRITE, result.text())?;
        check_types(&field(result, Param::Type.name()))?;
        complete_write(&mut given);
        steps.push(step(Op::Write, given));
    }
    Ok(Call::new(Op::Atomic, "").with(Param::Steps, format!("[{}]", steps.join(","))))
}

/// A server with no tokens lets anyone configure a space, so the line is drawn here too.
fn check_types(types: &str) -> Result<(), Error> {
    if types.split(',').any(|name| is_system(name.trim().trim_start_matches('='))) {
        return Err(refuse!(
            NoPerm,
            "sys.* entries configure the space, and are out of these tools' reach; use another type"
        ));
    }
    Ok(())
}

async fn check_entry(agent: &Agent, id: &str) -> Result<(), Error> {
    match agent.ask(Call::new(Op::Show, "").with(Param::Id, id.to_owned())).await {
        Ok(entry) => check_types(&field(Json::new(&entry), "type")),
        // A token that may not read is no admin's, so the server draws the line.
        Err(error) if matches!(error.code, Code::NoPerm | Code::NotFound) => Ok(()),
        Err(error) => Err(error),
    }
}
