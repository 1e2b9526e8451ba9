//! The operations that can be steps, alone or in the list of an `atomic`.

use super::values::{Recent, Values};
use super::{jobs, searches, write};
use crate::access::Right;
use crate::call::Call;
use crate::error::{Error, clip, invalid};
use crate::identity::Identity;
use crate::json::{self, Json};
use crate::limits::at_most;
use crate::operation::Op;
use crate::parameter::Param;
use crate::request::{Fail, Fetch, Release, Step, Update, Verb};
use crate::token::ClaimToken;

const STEPS: [&str; 10] = ["read", "take", "claim", "ack", "release", "fail", "write", "update", "delete", "absent"];
const LONGEST_ERROR: usize = 16 << 10;

#[inline]
pub(super) fn step(values: Values<'_, '_>, recent: &mut Recent, caller: Option<&Identity>) -> Result<Step, Error> {
    let op = values.call.op;
    values.access.require(match op {
        Op::Read => Right::Read,
        Op::Write | Op::Update => Right::Write,
        _ => Right::Take,
    })?;
    let if_version = || values.integer(Param::IfVersion, 0..=u64::MAX);
    let claim = || ClaimToken::parse(values.required(Param::Claim)?);
    Ok(match op {
        Op::Write => Step::Write(write::write(values, recent, caller)?),
        Op::Ack => Step::Ack { claim: claim()?, result: jobs::value(values, Param::Result)? },
        Op::Release => Step::Release(Box::new(Release {
            claim: claim()?,
            delay: values.span(Param::Delay)?.unwrap_or_default(),
            needs: jobs::needs(values)?,
        })),
        Op::Fail => Step::Fail(Box::new(Fail {
            claim: claim()?,
            // Reporting a failure must always work, so a long message is cut, not refused.
            error: values.get(Param::Error).map(|error| error[..error.floor_char_boundary(LONGEST_ERROR)].into()),
            delay: values.span(Param::Delay)?,
            retry: values.boolean(Param::Retry)?.unwrap_or(true),
        })),
        Op::Delete => Step::Delete { id: values.id()?, if_version: if_version()? },
        Op::Update => Step::Update(Box::new(Update {
            id: values.id()?,
            patch: if values.get(Param::Patch).is_some() { values.data(Param::Patch)?.into() } else { "{}".into() },
            if_version: if_version()?,
            claim: values.get(Param::Claim).map(ClaimToken::parse).transpose()?,
            ttl: values.moment(Param::Ttl, Param::ExpiresAt)?,
            delay: values.moment(Param::Delay, Param::ReadyAt)?,
            record_ttl: values.span(Param::RecordTtl)?,
            needs: jobs::needs(values)?,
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
    let mut elements = Json::new(&steps).elements();
    let allowed: Vec<_> = elements.by_ref().take(values.limits.batch).collect();
    let count = allowed.len() + elements.count();
    if count == 0 {
        return Err(invalid!(r#"steps must be an array of one or more steps, such as [{{"op":"take","type":"job"}}]"#));
    }
    at_most("the number of steps", count, values.limits.batch, "--max-batch")?;
    let (mut listed, mut names) = (Vec::with_capacity(count), foldhash::HashMap::default());
    for (position, json) in allowed.into_iter().enumerate() {
        let within = |error: Error| error.within(format_args!("step {}", position + 1));
        let (step, name) =
            listed_step(json, Values { steps: Some(&names), ..values }, recent, caller).map_err(within)?;
        if let Some(name) = name.filter(|name| !name.is_null()) {
            let text = name.string().filter(|_| matches!(step, Step::Write(_)));
            let text = text.ok_or_else(|| within(invalid!("only a write has a name, which is a string")))?;
            if names.insert(text.into_owned(), position).is_some() {
                return Err(within(invalid!("an earlier step has the name {}; choose another", clip(name.text()))));
            }
        }
        listed.push(step);
    }
    Ok(listed)
}

/// With its `name`, which is found on the way, since each look for a member passes over the data.
fn listed_step<'a>(
    json: Json<'a>,
    outer: Values<'_, '_>,
    recent: &mut Recent,
    caller: Option<&Identity>,
) -> Result<(Step, Option<Json<'a>>), Error> {
    let given = json.field("op").and_then(Json::string).unwrap_or_default();
    let Some(name) = STEPS.into_iter().find(|name| name.eq_ignore_ascii_case(&given)) else {
        return Err(invalid!("a step is an object whose \"op\" is one of {}", STEPS.join(", ")));
    };
    // `absent` takes a template and nothing more, as `explain` does.
    let op = Op::from_name(name.as_bytes()).unwrap_or(Op::Explain);
    let mut own_name = None;
    let members = json.members().filter(|(key, value)| match key.string().as_deref() {
        Some("name") => {
            own_name = Some(*value);
            false
        }
        key => key != Some("op"),
    });
    let call = Call::from_members(op, "", members).map_err(|error| Error {
        message: error.message.replacen("explain", name, usize::from(op == Op::Explain)),
        ..error
    })?;
    let barred = [Param::Wait, Param::Txn, Param::RequestId, Param::Reader, Param::Scope, Param::Where];
    if let Some(param) = barred.into_iter().find(|param| call.get(*param).is_some()) {
        return Err(invalid!("{} is not allowed in a step of atomic", param.name()));
    }
    let (access, limits, compiling) = (outer.access, outer.limits, outer.compiling);
    let values = Values { call: &call, access, limits, compiling, steps: outer.steps };
    if op == Op::Explain {
        access.require(Right::Read).or_else(|refusal| access.require(Right::Take).map_err(|_| refusal))?;
        return searches::template(values, recent).map(|template| (Step::Absent(template), own_name));
    }
    let own = values.caller(recent)?;
    Ok((step(values, recent, own.as_ref().or(caller))?, own_name))
}

pub(super) fn fits_transaction(step: &Step) -> Result<(), Error> {
    match step {
        Step::Fetch(Fetch { verb: Verb::Claim { .. }, .. }) => {
            Err(invalid!("claim cannot join a transaction; use take"))
        }
        Step::Fetch(Fetch { reader: Some(_), .. }) => Err(invalid!("a reader cannot join a transaction")),
        Step::Fetch(Fetch { record_ttl: Some(_), .. }) => {
            Err(invalid!("a take with record_ttl cannot join a transaction; leave that out"))
        }
        Step::Release(_) | Step::Fail(_) => Err(invalid!("{} cannot join a transaction", step.name())),
        _ => Ok(()),
    }
}
