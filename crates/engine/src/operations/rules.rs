//! Rules with `on`, which fire in the same atomic step as an event.

use tupled_model::entry::{Entry, Labels, State, Status, Text};
use tupled_model::error::Error;
use tupled_model::event::EventKind;
use tupled_model::form::Cause;
use tupled_model::json::{Json, Object, written};
use tupled_model::token::Id;

use super::allowance::Allowance;
use super::write::{Chain, write_outputs};
use crate::budget::Budget;
use crate::config::Rule;
use crate::draft::{Draft, refusal};
use crate::halt::Attempt;

/// Fires the rules for the changes from `start` on. An output that is refused refuses a write or an update that caused it.
#[inline]
pub(crate) fn react(draft: &mut Draft, start: usize, allowance: &mut Allowance) -> Attempt {
    if !draft.config().has_event_rules() || draft.isolation.is_some() {
        return Ok(());
    }
    react_within(draft, start, Some(allowance), &mut Chain::new())
}

/// For changes that no caller is there to be refused for.
#[inline]
pub(crate) fn react_to_rest(draft: &mut Draft) {
    if draft.config().has_event_rules() {
        _ = react_within(draft, 0, None, &mut Chain::new());
    }
}

fn react_within(draft: &mut Draft, start: usize, mut allowance: Option<&mut Allowance>, chain: &mut Chain) -> Attempt {
    for position in start..draft.changes().len() {
        let Some((event, entry)) = draft.take_unheard(position) else { continue };
        match allowance.as_deref_mut() {
            Some(allowance) if matches!(event, EventKind::Written | EventKind::Updated) => {
                for rule in draft.rules_for(&entry, Some(event))? {
                    fire(draft, &rule, &entry, allowance, chain)?;
                }
            }
            _ => fire_regardless(draft, event, &entry, chain),
        }
    }
    Ok(())
}

/// The event has happened, so its rules are neither short of room nor able to undo it.
fn fire_regardless(draft: &mut Draft, event: EventKind, entry: &Entry, chain: &Chain) {
    let (left, start) = (std::mem::replace(&mut draft.budget.left, Budget::UNLIMITED), draft.changes().len());
    for rule in draft.rules_for(entry, Some(event)).unwrap_or_default() {
        let savepoint = draft.savepoint();
        if let Err(halt) = fire(draft, &rule, entry, &mut Allowance::new(&draft.limits), &mut chain.clone()) {
            draft.roll_back_to(savepoint);
            report_failure(draft, &rule, event, entry, &refusal(halt));
        }
    }
    draft.exempt(start);
    draft.budget.left = left;
}

fn fire(draft: &mut Draft, rule: &Rule, entry: &Entry, allowance: &mut Allowance, chain: &mut Chain) -> Attempt {
    let (members, start) = (shown(draft, entry), draft.changes().len());
    let writer = entry.labels().from.as_ref();
    let cause = Cause { data: Json::new(entry.data()), entry: Some(Json::new(&members)), writer };
    write_outputs(draft, rule, cause, allowance, chain)?;
    chain.push(rule.name.clone());
    react_within(draft, start, Some(allowance), chain)?;
    chain.pop();
    Ok(())
}

fn shown(draft: &Draft, entry: &Entry) -> String {
    written(|out| entry.render_listed(draft.now(), false, &mut Object::new(out)))
}

fn report_failure(draft: &mut Draft, rule: &Rule, event: EventKind, cause: &Entry, error: &Error) {
    let members = Some(shown(draft, cause)).filter(|members| members.len() < draft.limits.entry / 2);
    let data = written(|out| {
        let mut data = Object::new(out);
        data.string("rule", &rule.name).word("event", event.name()).word("id", cause.id.spelled());
        data.optional_raw("entry", members.as_deref());
    });
    let status = Status { state: State::Dead, error: Some(error.message.as_str().into()), ..Status::default() };
    let (id, text) = (Id(draft.next_serial()), Text { data: &data, ..Text::default() });
    draft.put_unheard(
        EventKind::Written,
        Entry::new(id, draft.now().time, text, &Labels::of_type("rule.failure"), status),
    );
}
