//! Gives an entry its needs, and keeps its state in line with them.

use foldhash::HashMap;
use tupled_model::access::Access;
use tupled_model::entry::{Entry, Serial, State};
use tupled_model::error::{Error, invalid, refuse};
use tupled_model::event::EventKind;
use tupled_model::job::Need;
use tupled_model::json::Json;
use tupled_model::request::Needed;
use tupled_model::response::Response;
use tupled_model::time::{Span, Time};
use tupled_model::token::Id;

use super::readiness::make_ready;
use crate::change::Kind;
use crate::draft::Draft;
use crate::store::{Fate, Standing};

/// Replaces an entry's list. `earlier` holds the results of the steps before this one.
pub(super) fn set_needs(
    draft: &Draft,
    entry: &mut Entry,
    needed: &[Needed],
    earlier: &[Response],
    access: &Access,
) -> Result<(), Error> {
    if !needed.is_empty() && entry.lane().is_some() {
        return Err(invalid!("entry {} is in a lane, so it cannot have needs too", entry.id));
    }
    let needs = needed.iter().map(|needed| resolve(draft, *needed, earlier, access).map_err(|e| e.within("needs")));
    let needs = needs.collect::<Result<Vec<_>, _>>()?;
    let job = entry.job_mut();
    (job.needs, job.carried) = ((!needs.is_empty()).then(|| needs.into()), None);
    Ok(())
}

fn resolve(draft: &Draft, needed: Needed, earlier: &[Response], access: &Access) -> Result<Need, Error> {
    let id = match needed {
        Needed::Entry(id) => id,
        Needed::Step(position) if let Some(Response::Written(written)) = earlier.get(position) => written.id,
        Needed::Step(_) => Id(0),
    };
    match draft.get(id).or_else(|| draft.contents().record(id)) {
        None if let Needed::Step(position) = needed => {
            Err(refuse!(NotFound, "what step {} wrote has been consumed or removed", position + 1))
        }
        None => Err(refuse!(
            NotFound,
            "there is no entry or record {id}; give it a record_ttl that lasts until it is named"
        )),
        Some(need) if !need.is_open_to(access) => Err(refuse!(NoPerm, "this token may not read {id}")),
        Some(need) if need.state() == State::Moving => Err(refuse!(TryAgain, "{id} is on its way to another space")),
        Some(need) if matches!(needed, Needed::Entry(_)) && !need.job().leaves_record() => {
            Err(invalid!("entry {id} has no record_ttl, so it could not be named once done; give it one"))
        }
        Some(_) => Ok(Need::new(id, false)),
    }
}

/// For an entry that is about to be stored, and that others may already need.
pub(crate) fn require_no_cycle(draft: &mut Draft, entry: &Entry) -> Result<(), Error> {
    let id = entry.id;
    if !draft.contents().is_needed(id) && entry.job().needs_here().all(|need| need != id) {
        return Ok(());
    }
    // Each entry that has been reached, with the one that needs it.
    let (mut reached, mut unexplored) = (HashMap::default(), vec![entry]);
    while let Some(dependant) = unexplored.pop().filter(|_| !reached.contains_key(&id)) {
        for need in dependant.job().needs_here() {
            if let std::collections::hash_map::Entry::Vacant(slot) = reached.entry(need) {
                slot.insert(dependant.id);
                unexplored.extend(draft.store().get(need));
            }
        }
    }
    draft.budget.charge(reached.len() / 4);
    let Some(&last) = reached.get(&id) else { return Ok(()) };
    let mut cycle: Vec<Id> = std::iter::successors(Some(last), |at| (*at != id).then(|| reached[at])).collect();
    cycle.reverse();
    let mut names: Vec<String> = cycle.iter().take(16).map(Id::to_string).collect();
    names.extend((cycle.len() > 16).then(|| "…".into()));
    Err(invalid!("needs: that would be a cycle, {} -> {id}; drop one of those needs", names.join(" -> ")))
}

/// What the needs of an entry that is not yet stored allow.
pub(super) fn fate_of(draft: &Draft, entry: &Entry) -> Fate {
    let (job, mut has) = (entry.job(), [false; 3]);
    let here = job.needs_here().map(|need| Standing::of(draft.contents().any(need)));
    here.chain(job.carried_inputs().map(Standing::of_input)).for_each(|standing| has[standing as usize] = true);
    Fate::of(has[Standing::Outstanding as usize], has[Standing::Failed as usize], job.runs_on_failure)
}

/// Puts an entry that is not held into the state that its needs call for.
pub(super) fn conform(draft: &mut Draft, entry: &mut Entry, fate: Fate) {
    let (now, was) = (draft.now().time, entry.state());
    let failure = (fate == Fate::Die).then(|| failure(draft, entry));
    if fate == Fate::Run && !matches!(was, State::Blocked | State::Dead) {
        return;
    }
    let status = entry.status_mut();
    if was == State::Dead {
        status.error = None;
    } else if was == State::Delayed {
        status.run_mut().held_delay = now.until(status.ready_at);
    }
    if status.run().failed_need.is_some() {
        status.run_mut().failed_need = None;
    }
    status.ready_at = Time(0);
    match failure {
        Some((root, error)) => {
            (status.state, status.error, status.run_mut().failed_need) = (State::Dead, Some(error.into()), Some(root));
        }
        None if fate == Fate::Wait => status.state = State::Blocked,
        None => unblock(draft, entry),
    }
}

fn unblock(draft: &mut Draft, entry: &mut Entry) {
    let (delay, ttl) = (entry.run().held_delay, entry.run().held_ttl);
    let ready_at = draft.now().time.after(delay);
    if delay != Span::ZERO || ttl.is_some() {
        let run = entry.run_mut();
        (run.held_delay, run.held_ttl) = (Span::ZERO, None);
    }
    ttl.into_iter().for_each(|ttl| entry.expire_at(ready_at.after(ttl)));
    let status = entry.status_mut();
    if delay == Span::ZERO {
        make_ready(draft, status)
    } else {
        (status.state, status.ready_at) = (State::Delayed, ready_at)
    }
}

/// Keeps an entry that has never been ready out of every line until its needs let it go.
pub(super) fn hold_new(entry: &mut Entry, delay: Span, default_ttl: Option<Span>) {
    if delay != Span::ZERO || default_ttl.is_some() {
        let run = entry.run_mut();
        (run.held_delay, run.held_ttl) = (delay, default_ttl);
    }
    let status = entry.status_mut();
    (status.state, status.place, status.reader_position) = (State::Blocked, Serial::PENDING, Serial::PENDING);
}

/// The entry whose failure began it all, and the error for this one.
fn failure(draft: &Draft, entry: &Entry) -> (Id, String) {
    let (job, contents) = (entry.job(), draft.contents());
    let ending = |id| match contents.any(id).map(Entry::state) {
        Some(State::Dead) => "died".to_owned(),
        Some(State::Expired) => "expired".into(),
        Some(state) if state.is_record() => format!("was {}", state.name()),
        _ => "failed".into(),
    };
    let here = job.needs_here().find(|need| Standing::of(contents.any(*need)) == Standing::Failed);
    let carried = || job.carried_inputs().find(|input| Standing::of_input(*input) == Standing::Failed);
    let need = here.or_else(|| Some(Id::parse(&carried()?.field("id").and_then(Json::string)?))).unwrap_or_default();
    match contents.any(need).and_then(|need| need.run().failed_need) {
        Some(root) => (root, format!("it needs {need}, which depends on {root}, which {}", ending(root))),
        None => (need, format!("it needs {need}, which {}", ending(need))),
    }
}

/// Brings one entry into line with its needs, or lets go of one input. Says whether there was any to do.
pub(crate) fn settle_next(draft: &mut Draft) -> bool {
    let next =
        draft.store().flows().and_then(|flows| flows.next_unsettled().and_then(|id| Some((id, flows.fate(id)?))));
    let Some((mut entry, fate)) = next.and_then(|(id, fate)| Some((draft.store().get(id)?.clone(), fate))) else {
        let Some(id) = draft.pop_spent_input() else { return false };
        if !draft.contents().is_needed(id) {
            draft.discard(Kind::Quiet, id);
        }
        return true;
    };
    conform(draft, &mut entry, fate);
    let event = match entry.state() {
        State::Ready => EventKind::Ready,
        State::Dead => EventKind::Dead,
        _ => EventKind::Updated,
    };
    draft.put(event, entry);
    true
}
