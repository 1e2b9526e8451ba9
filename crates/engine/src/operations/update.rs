//! The operations on one entry by its id: `show`, `outcome`, `update` and `delete`.

use tupled_model::access::{Access, Right};
use tupled_model::entry::{Entry, Serial, State};
use tupled_model::error::{Error, invalid, refuse};
use tupled_model::event::EventKind;
use tupled_model::json::{Json, merge_patch};
use tupled_model::limits::at_most;
use tupled_model::request::{Needed, Update};
use tupled_model::response::{Effect, Response, Written};
use tupled_model::time::{Span, Time};
use tupled_model::token::Id;

use super::allowance::Allowance;
use super::claims::claimed;
use super::inputs::add_outstanding;
use super::needs::{conform, fate_of, require_no_cycle, set_needs};
use super::readers::follow_token;
use super::readiness::{make_ready, require_outlasts};
use super::write::{require_at_home, require_may_expire};
use crate::config::{READER, require_authority};
use crate::draft::Draft;
use crate::halt::{Attempt, Halt};
use crate::store::Fate;

pub(crate) fn show(draft: &Draft, id: Id, access: &Access) -> Result<Response, Error> {
    let mut entry = find(draft, id, access)?.clone();
    add_outstanding(draft, &mut entry);
    Ok(Response::Entry(entry))
}

pub(crate) fn outcome(draft: &Draft, id: Id, access: &Access) -> Attempt<Response> {
    // An entry that is past its time, and has yet to be removed, is about to have an outcome.
    let entry = draft.store().get(id).filter(|entry| entry.job().leaves_record() && entry.is_open_to(access));
    match entry.map_or_else(|| find(draft, id, access), Ok)? {
        entry if !entry.job().leaves_record() => {
            Err(invalid!("entry {id} has no record_ttl, so nothing will be left of it; write it with one").into())
        }
        entry if entry.state().is_pending() => Err(Halt::NO_MATCH),
        entry => Ok(Response::Entry(entry.clone())),
    }
}

/// An entry or a record.
fn find<'a>(draft: &'a Draft, id: Id, access: &Access) -> Result<&'a Entry, Error> {
    match draft.get(id).or_else(|| draft.contents().record(id)) {
        Some(entry) if entry.is_open_to(access) => Ok(entry),
        Some(_) => Err(refuse!(NoPerm, "this token may not use that entry")),
        None => Err(refuse!(
            NotFound,
            "the space {} has no entry with that id; it may have been taken, deleted or expired",
            draft.name
        )),
    }
}

fn find_to_change<'a>(draft: &'a Draft, id: Id, if_version: Option<u64>, access: &Access) -> Result<&'a Entry, Error> {
    let entry = find(draft, id, access)?;
    require_at_home(entry)?;
    let version = entry.status().version;
    match if_version.filter(|wanted| *wanted != version) {
        Some(wanted) => {
            Err(refuse!(Conflict, "entry {id} is at version {version}, not {wanted}; get it again, then retry"))
        }
        None => Ok(entry),
    }
}

pub(super) fn delete(draft: &mut Draft, id: Id, if_version: Option<u64>, access: &Access) -> Result<Response, Error> {
    match find_to_change(draft, id, if_version, access)?.state() {
        State::Claimed if if_version.is_some() => {
            return Err(refuse!(
                Conflict,
                "entry {id} has been claimed; to cancel the running job, leave out if_version"
            ));
        }
        state if state.is_record() => draft.remove_record(id),
        _ => _ = draft.remove(EventKind::Deleted, id),
    }
    Ok(Response::Ok)
}

pub(super) fn update(
    draft: &mut Draft,
    update: &Update,
    access: &Access,
    earlier: &[Response],
    allowance: &mut Allowance,
) -> Attempt<Response> {
    if let Some(claim) = update.claim
        && claimed(draft, claim, access)?.id != update.id
    {
        return Err(invalid!("that claim is on another entry").into());
    }
    let mut entry = find_to_change(draft, update.id, update.if_version, access)?.clone();
    if entry.state().is_record() {
        return Err(refuse!(NotFound, "entry {} has gone, and its record cannot be changed", entry.id).into());
    }
    let may_see = access.has(Right::Read) || (update.claim.is_some() && access.has(Right::Take));
    // Taken strictly, an empty patch would turn a tuple into an empty object.
    if update.patch != "{}" {
        entry = patched(draft, &entry, update, allowance)?;
        draft.check(&entry).map_err(|halt| match halt {
            // The reasons quote the data.
            Halt::Refused(_) if !may_see => invalid!("the patched data would break a declared type").into(),
            halt => halt,
        })?;
    }
    require_authority(&entry, access)?;
    if entry.type_name() == READER {
        entry = follow_token(draft, entry)?;
    }
    retime(draft, &mut entry, update, access)?;
    if update.record_ttl.is_some() {
        entry.job_mut().record_ttl = update.record_ttl;
    }
    if let Some(needs) = &update.needs {
        replace_needs(draft, &mut entry, needs, earlier, access)?;
    }
    let position = Serial(draft.next_serial());
    let status = entry.status_mut();
    (status.version, status.priority) = (status.version + 1, update.priority.unwrap_or(status.priority));
    status.reader_position =
        if matches!(status.state, State::Delayed | State::Blocked) { Serial::PENDING } else { position };
    let response = if may_see {
        allowance.count_given(entry.shown_len())?;
        Response::Entry(entry.clone())
    } else {
        Response::Written(Written {
            id: entry.id,
            version: entry.status().version,
            graph: None,
            effect: Effect::Stored,
        })
    };
    draft.put(EventKind::Updated, entry);
    Ok(response)
}

fn replace_needs(
    draft: &mut Draft,
    entry: &mut Entry,
    needs: &[Needed],
    earlier: &[Response],
    access: &Access,
) -> Result<(), Error> {
    if entry.is_held() {
        return Err(refuse!(Conflict, "entry {} is claimed; its holder can give it needs with release", entry.id));
    }
    set_needs(draft, entry, needs, earlier, access)?;
    require_no_cycle(draft, entry)?;
    match (fate_of(draft, entry), entry.state()) {
        (_, State::Dead) if entry.run().failed_need.is_none() => {}
        // A death is a step of its own, with its own event.
        (Fate::Die, state) if state != State::Dead => conform(draft, entry, Fate::Wait),
        (fate, _) => conform(draft, entry, fate),
    }
    Ok(())
}

fn patched(draft: &mut Draft, entry: &Entry, update: &Update, allowance: &mut Allowance) -> Result<Entry, Error> {
    if entry.state() == State::Claimed && update.claim.is_none() {
        return Err(refuse!(
            Conflict,
            "entry {} is claimed, so its worker would never see the change; give the claim, or write its key again to have it run once more",
            entry.id
        ));
    }
    let mut data = String::with_capacity(entry.data().len() + update.patch.len());
    merge_patch(Json::new(entry.data()), Json::new(&update.patch), &mut data);
    let body = entry.job().body.as_ref().map_or(0, |body| body.len());
    at_most("the patched data's size in bytes", data.len() + body, draft.limits.entry, "--max-entry")?;
    allowance.count_written(data.len())?;
    draft.budget.charge(data.len() / 256);
    Ok(entry.with_data(&data))
}

fn retime(draft: &mut Draft, entry: &mut Entry, update: &Update, access: &Access) -> Result<(), Error> {
    let now = draft.now().time;
    let [ttl, delay] = [update.ttl, update.delay].map(|moment| moment.map(|moment| moment.from(draft.now())));
    if let Some(ttl) = ttl {
        if entry.run().held_ttl.is_some() {
            entry.run_mut().held_ttl = None;
        }
        require_may_expire(entry, now.after(ttl), access)?;
        entry.expire_at(now.after(ttl));
    }
    let postpones = delay.is_some_and(|delay| delay != Span::ZERO);
    if let Some(types) = access.type_bounds().filter(|_| postpones && entry.lane().is_some()) {
        entry.labels_mut().lane_types = Some(types);
    }
    let status = entry.status_mut();
    match (delay, status.state) {
        (None, _) | (_, State::Dead) => {}
        (Some(delay), State::Blocked) => status.run_mut().held_delay = delay,
        (Some(Span::ZERO), State::Claimed) => status.ready_at = Time(0),
        (Some(delay), State::Claimed) => status.ready_at = now.after(delay),
        (Some(Span::ZERO), _) => make_ready(draft, status),
        (Some(delay), _) => (status.state, status.ready_at) = (State::Delayed, now.after(delay)),
    }
    let is_retimed = postpones || ttl.is_some_and(|ttl| ttl != Span::ZERO);
    // A blocked entry's delay has yet to start.
    let held_until = (entry.state() == State::Blocked).then(|| now.after(entry.run().held_delay));
    if is_retimed { require_outlasts(entry, held_until.unwrap_or(entry.status().ready_at)) } else { Ok(()) }
}
