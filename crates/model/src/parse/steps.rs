//! The operations that can be steps, alone or in the list of an `atomic`.

use super::values::{Recent, Values};
use super::{searches, write};
use crate::access::Right;
use crate::call::Call;
use crate::error::{Error, invalid};
use crate::identity::Identity;
use crate::json::{self, Json};
use crate::limits::at_most;
use crate::operation::Op;
use crate::parameter::Param;
use crate::request::{Fetch, Step, Update, Verb};
use crate::token::ClaimToken;

const STEPS: [&str; 8] = ["read", "take", "claim", "ack", "write", "update", "delete", "absent"];

#[inline]
pub(super) fn step(values: Values<'_, '_>, recent: &mut Recent, caller: Option<&Identity>) -> Result<Step, Error> {
    let op = values.call.op;
    values.access.require(match op {
        Op::Read => Right::Read,
        Op::Write | Op::Update => Right::Write,
        _ => Right::Take,
    })?;
    let if_version = || values.integer(Param::IfVersion, 0..=u64::MAX);
    Ok(match op {
        Op::Write => Step::Write(write::write(values, recent, caller)?),
        Op::Ack => Step::Ack(ClaimToken::parse(values.required(Param::Claim)?)?),
        Op::Delete => Step::Delete { id: values.id()?, if_version: if_version()? },
        Op::Update => Step::Update(Box::new(Update {
            id: values.id()?,
            patch: if values.get(Param::Patch).is_some() { values.data(Param::Patch)?.into() } else { "{}".into() },
            if_version: if_version()?,
            claim: values.get(Param::Claim).map(ClaimToken::parse).transpose()?,
            ttl: values.span(Param::Ttl)?,
            delay: values.span(Param::Delay)?,
            priority: values.integer(Param::Priority, i64::MIN..=i64::MAX)?,
        })),
        _ => Step::Fetch(searches::fetch(values, recent, caller)?),
    })
}

pub(super) fn steps(
    values: Values<'_, '_>,
    recent: &mut Recent,
    caller: Option<&Identity>,
) -> Result<Vec<Step>, Error> {
    let steps = json::check(values.required(Param::Steps)?, json::DEEPEST)
        .map_err(|fault| Error::from(fault).within("steps"))?;
    let count = Json::new(&steps).elements().count();
    if count == 0 {
        return Err(invalid!(r#"steps must be an array of one or more steps, such as [{{"op":"take","type":"job"}}]"#));
    }
    at_most("the number of steps", count, values.limits.batch, "--max-batch")?;
    let step = |(position, step)| {
        listed_step(step, values, recent, caller).map_err(|error| error.within(format_args!("step {position}")))
    };
    (1..).zip(Json::new(&steps).elements()).map(step).collect()
}

fn listed_step(
    json: Json<'_>,
    outer: Values<'_, '_>,
    recent: &mut Recent,
    caller: Option<&Identity>,
) -> Result<Step, Error> {
    let name = json.field("op").and_then(Json::string).unwrap_or_default().to_ascii_lowercase();
    if !STEPS.contains(&name.as_str()) {
        return Err(invalid!("a step is an object whose \"op\" is one of {}", STEPS.join(", ")));
    }
    // `absent` takes a template and nothing more, as `explain` does.
    let op = Op::from_name(name.as_bytes()).unwrap_or(Op::Explain);
    let members = json.members().filter(|(key, _)| key.string().is_none_or(|key| key != "op"));
    let call = Call::from_members(op, "", members).map_err(|error| Error {
        message: error.message.replacen("explain", &name, usize::from(op == Op::Explain)),
        ..error
    })?;
    let barred = [Param::Wait, Param::Txn, Param::RequestId, Param::Reader, Param::Scope, Param::Where];
    if let Some(param) = barred.into_iter().find(|param| call.get(*param).is_some()) {
        return Err(invalid!("{} is not allowed in a step of atomic", param.name()));
    }
    let (access, limits, compiling) = (outer.access, outer.limits, outer.compiling);
    let values = Values { call: &call, access, limits, compiling };
    if op == Op::Explain {
        access.require(Right::Read).or_else(|refusal| access.require(Right::Take).map_err(|_| refusal))?;
        return searches::template(values, recent).map(Step::Absent);
    }
    let own = values.caller(recent)?;
    step(values, recent, own.as_ref().or(caller))
}

pub(super) fn fits_transaction(step: &Step) -> Result<(), Error> {
    match step {
        Step::Fetch(Fetch { verb: Verb::Claim { .. }, .. }) => {
            Err(invalid!("claim cannot join a transaction; use take"))
        }
        Step::Fetch(Fetch { reader: Some(_), .. }) => Err(invalid!("a reader cannot join a transaction")),
        _ => Ok(()),
    }
}
