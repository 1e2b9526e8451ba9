//! `read`, `take` and `claim`.

use std::sync::Arc;

use tupled_model::access::Access;
use tupled_model::entry::{Entry, State};
use tupled_model::error::Error;
use tupled_model::event::EventKind;
use tupled_model::request::{Fetch, Verb};
use tupled_model::response::Response;
use tupled_model::token::Id;

use super::allowance::{Allowance, PAGE_BYTES};
use super::claims;
use super::inputs::{Audience, add_inputs};
use crate::budget::SLICE;
use crate::change::Kind;
use crate::draft::Draft;
use crate::gates::Bearing;
use crate::halt::{Attempt, Halt, Shortfall};
use crate::search::{Filter, Purpose};

const THERE: &str = "a search finds only what is there";

/// False for a link's read of what it could move, which skips all that a take would.
#[inline]
fn only_looks(fetch: &Fetch) -> bool {
    fetch.verb == Verb::Read && fetch.template.narrowing.movable_except.is_none()
}

#[inline]
pub(crate) fn filter<'a>(fetch: &'a Fetch, access: &'a Arc<Access>) -> Filter<'a> {
    let purpose = if only_looks(fetch) { Purpose::Read } else { Purpose::Take };
    Filter { template: &fetch.template, purpose, caller: fetch.caller.as_ref(), access, hidden: None }
}

#[inline]
pub(super) fn fetch(
    draft: &mut Draft,
    fetch: &Fetch,
    access: &Arc<Access>,
    among: Option<&[Id]>,
    allowance: &mut Allowance,
) -> Attempt<Response> {
    let bearing = draft.store().bearing_on(&fetch.template.types);
    if bearing != Bearing::Free && !only_looks(fetch) {
        return fetch_through_gates(draft, fetch, access, among, bearing, allowance);
    }
    let ids = draft.search(filter(fetch, access), &fetch.order, fetch.limit.unwrap_or(1), among, Bearing::Free)?;
    if ids.len() < fetch.min {
        return Err(Halt::NoMatch(Shortfall { step: 0, entries: fetch.min - ids.len() }));
    }
    Ok(hand_out(draft, fetch, &ids, access, allowance)?)
}

/// One at a time, since each entry can close a gate or pass on a turn.
fn fetch_through_gates(
    draft: &mut Draft,
    fetch: &Fetch,
    access: &Arc<Access>,
    among: Option<&[Id]>,
    bearing: Bearing,
    allowance: &mut Allowance,
) -> Attempt<Response> {
    let (mut given, mut bytes, mut set_aside) = (Vec::new(), 0, Vec::new());
    let savepoint = draft.savepoint();
    while given.len() < fetch.limit.unwrap_or(1) && (given.len() < fetch.min || bytes <= PAGE_BYTES) {
        let id = match draft.search(filter(fetch, access), &fetch.order, 1, among, bearing) {
            Ok(ids) if !ids.is_empty() => ids[0],
            Err(stalled) if given.len() < fetch.min => return Err(stalled.into()),
            _ => break,
        };
        if fetch.verb != Verb::Read {
            draft.charge_gates(id, bearing == Bearing::Fair);
        }
        // Until the batch is complete, what is read must not be found again, and nor must the next in a taken entry's lane.
        let waits = |entry: &&Entry| fetch.verb == Verb::Read || (fetch.verb == Verb::Take && entry.lane().is_some());
        let one = match draft.store().get(id).filter(|_| fetch.limit.is_some()).filter(waits).cloned() {
            Some(entry) => {
                let mut held = entry.clone();
                held.status_mut().state = State::Moving;
                draft.put(Kind::Transient, held);
                set_aside.push(entry.clone());
                if fetch.verb == Verb::Read { Response::Entry(entry) } else { Response::Taken(entry) }
            }
            None => hand_out_one(draft, fetch, id, access),
        };
        allowance.count_given(one.shown_len())?;
        if fetch.limit.is_none() {
            return Ok(one);
        }
        bytes += one.shown_len();
        given.push(one);
        // A stall would undo the batch, and with it the setting aside of all that the batch has closed a gate on.
        draft.budget.left = draft.budget.left.saturating_add(if given.len() == 1 { 64 * SLICE } else { 8 });
    }
    if given.len() < fetch.min {
        // An opening gate can bring any number, so nothing is said of how many it lacks.
        return Err(Halt::NoMatch(Shortfall { step: 0, entries: 1 }));
    }
    if fetch.verb == Verb::Read {
        draft.roll_back_to(savepoint);
    }
    for entry in set_aside.into_iter().filter(|_| fetch.verb == Verb::Take) {
        let id = entry.id;
        draft.put(Kind::Transient, entry);
        take(draft, fetch, id);
    }
    Ok(Response::Many(given))
}

/// Hands out as many as fit in a reply.
#[inline]
pub(super) fn hand_out(
    draft: &mut Draft,
    fetch: &Fetch,
    ids: &[Id],
    access: &Access,
    allowance: &mut Allowance,
) -> Result<Response, Error> {
    let (mut given, mut bytes) = (Vec::new(), 0);
    for id in ids {
        if given.len() >= fetch.min && bytes > PAGE_BYTES {
            break;
        }
        let one = hand_out_one(draft, fetch, *id, access);
        let weight = one.entry().map_or(0, |entry| entry.shown_len());
        allowance.count_given(weight)?;
        if fetch.limit.is_none() {
            return Ok(one);
        }
        bytes += weight;
        given.push(one);
    }
    Ok(Response::Many(given))
}

#[inline]
fn hand_out_one(draft: &mut Draft, fetch: &Fetch, id: Id, access: &Access) -> Response {
    match fetch.verb {
        Verb::Read => {
            draft.observe_read(id);
            Response::Entry(draft.store().get(id).expect(THERE).clone())
        }
        Verb::Take => {
            let mut entry = take(draft, fetch, id).clone();
            add_inputs(draft, &mut entry, access, Audience::Worker);
            Response::Taken(entry)
        }
        Verb::Claim { lease, counted } => {
            let entry = draft.store().get(id).expect(THERE).clone();
            let mut entry = claims::claim(draft, entry, lease, counted, fetch.caller.as_ref(), access);
            add_inputs(draft, &mut entry, access, Audience::Worker);
            Response::Claimed(entry, draft.counters.history)
        }
    }
}

#[inline]
fn take<'a>(draft: &'a mut Draft, fetch: &Fetch, id: Id) -> &'a Entry {
    let taken = match fetch.record_ttl {
        Some(ttl) => draft.take_on_record(id, fetch.caller.as_ref(), ttl),
        None => draft.remove(EventKind::Taken, id),
    };
    taken.expect(THERE)
}
