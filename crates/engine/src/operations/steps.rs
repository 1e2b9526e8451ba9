//! Runs one step, or the steps of an `atomic`.

use std::sync::Arc;

use tupled_model::access::{Access, Right};
use tupled_model::error::Error;
use tupled_model::request::{Action, Order, Step};
use tupled_model::response::Response;
use tupled_model::template::Template;
use tupled_model::token::Id;

use super::allowance::Allowance;
use super::{claims, fetch, rules, update, write};
use crate::draft::Draft;
use crate::gates::Bearing;
use crate::halt::{Attempt, Halt, Shortfall};
use crate::search::{Filter, Purpose};

#[inline]
pub(crate) fn run(draft: &mut Draft, action: &Action, access: &Arc<Access>, among: Option<&[Id]>) -> Attempt<Response> {
    let mut allowance = Allowance::new(&draft.limits);
    if let Action::Step(only) = action {
        return step(draft, only, access, among, &[], &mut allowance);
    }
    let mut results = Vec::with_capacity(action.steps().len());
    for (position, listed) in action.steps().iter().enumerate() {
        results.push(step(draft, listed, access, None, &results, &mut allowance).map_err(|halt| match halt {
            Halt::NoMatch(shortfall) => Halt::NoMatch(Shortfall { step: position, ..shortfall }),
            halt => halt.within(format_args!("step {}", position + 1)),
        })?);
    }
    Ok(Response::Many(results))
}

/// `earlier` holds the results of the steps before it.
#[inline]
fn step(
    draft: &mut Draft,
    step: &Step,
    access: &Arc<Access>,
    among: Option<&[Id]>,
    earlier: &[Response],
    allowance: &mut Allowance,
) -> Attempt<Response> {
    allowance.count_step()?;
    let start = draft.changes().len();
    let outcome = match step {
        Step::Write(write) => write::write(draft, write, access, earlier, allowance),
        Step::Fetch(fetch) => fetch::fetch(draft, fetch, access, among, allowance),
        Step::Ack { claim, result } => Ok(claims::ack(draft, *claim, result.as_ref(), access)?),
        Step::Release(release) => Ok(claims::release(draft, release, earlier, access)?),
        Step::Fail(fail) => Ok(claims::fail(draft, fail, access)?),
        Step::Update(update) => update::update(draft, update, access, earlier, allowance),
        Step::Delete { id, if_version } => Ok(update::delete(draft, *id, *if_version, access)?),
        Step::Absent(template) => absent(draft, template, access),
    };
    if draft.config().has_event_rules() && outcome.is_ok() {
        rules::react(draft, start, allowance).map_err(|halt| match (halt, step) {
            // The reasons quote the entry.
            (Halt::Refused(error), Step::Update(_)) if !access.has(Right::Read) => {
                Halt::Refused(Error { message: "a rule refuses this update".into(), ..error })
            }
            (halt, _) => halt,
        })?;
    }
    outcome
}

pub(crate) fn absent(draft: &mut Draft, template: &Arc<Template>, access: &Arc<Access>) -> Attempt<Response> {
    let filter = Filter { template, purpose: Purpose::Live, caller: None, access, hidden: None };
    if !draft.search(filter, &Order::Oldest, 1, None, Bearing::Free)?.is_empty() {
        return Err(Halt::NO_MATCH);
    }
    if let Some(isolation) = &mut draft.isolation {
        isolation.absent.push(template.clone());
    }
    Ok(Response::Ok)
}
