//! Claims: how they start, are renewed, and end.

use arcstr::ArcStr;
use tupled_model::access::Access;
use tupled_model::entry::{Claim, Entry, Serial, State, Status};
use tupled_model::error::{Error, refuse};
use tupled_model::event::EventKind;
use tupled_model::identity::Identity;
use tupled_model::request::Fail;
use tupled_model::response::Response;
use tupled_model::time::{Span, Time};
use tupled_model::token::ClaimToken;

use crate::change::Kind;
use crate::draft::Draft;

const DEFAULT_MAX_ATTEMPTS: u32 = 20;
const LONGEST_BACKOFF: Span = Span::seconds(300);

#[inline]
pub(super) fn claim(
    draft: &mut Draft,
    mut entry: Entry,
    lease: Span,
    counted: bool,
    holder: Option<&Identity>,
) -> Response {
    draft.counters.fence += 1;
    let (fence, until) = (draft.counters.fence, draft.now().time.after(lease));
    let status = entry.status_mut();
    (status.state, status.holder) = (State::Claimed, holder.cloned());
    status.attempts = status.attempts.saturating_add(counted.into());
    status.claim = Some(Claim { fence, until, lease, counted, again: false, former_lane: None });
    draft.put(EventKind::Claimed, entry.clone());
    Response::Claimed(entry, draft.counters.history)
}

/// The entry on which this claim is still in force.
#[inline]
pub(super) fn claimed<'a>(draft: &'a Draft, token: ClaimToken, access: &Access) -> Result<&'a Entry, Error> {
    if token.history != draft.counters.history {
        return Err(refuse!(
            Lost,
            "the claim is from another space, or from before this one was restored or dropped; claim again"
        ));
    }
    let Some(entry) = draft.store().get(token.id) else {
        return Err(refuse!(Lost, "the claim has ended: entry {} is gone; stop working on it", token.id));
    };
    match &entry.status().claim {
        _ if !entry.is_open_to(access) => Err(refuse!(NoPerm, "this token may not use that entry")),
        Some(claim) if claim.fence == token.fence && claim.until > draft.now().time => Ok(entry),
        _ => Err(refuse!(
            Lost,
            "the claim on entry {} has ended; claim it again, and renew in time or ask for a longer lease",
            token.id
        )),
    }
}

#[inline]
pub(super) fn ack(draft: &mut Draft, token: ClaimToken, access: &Access) -> Result<Response, Error> {
    let entry = claimed(draft, token, access)?;
    if entry.runs_again() {
        run_again(draft, Kind::AckedAgain, entry.clone());
        return Ok(Response::Again);
    }
    draft.remove(EventKind::Acked, token.id);
    Ok(Response::Ok)
}

pub(crate) fn renew(
    draft: &mut Draft,
    token: ClaimToken,
    lease: Option<Span>,
    access: &Access,
) -> Result<Response, Error> {
    let mut entry = claimed(draft, token, access)?.clone();
    let claim = entry.status_mut().claim.as_mut().expect("it is claimed");
    claim.lease = lease.unwrap_or(claim.lease);
    claim.until = draft.now().time.after(claim.lease);
    let response = Response::LeaseUntil(claim.until);
    draft.put(Kind::Quiet, entry);
    Ok(response)
}

pub(crate) fn release(draft: &mut Draft, token: ClaimToken, delay: Span, access: &Access) -> Result<Response, Error> {
    let entry = claimed(draft, token, access)?.clone();
    give_back(draft, entry, delay);
    Ok(Response::Ok)
}

/// Ends a claim without counting its attempt.
pub(crate) fn give_back(draft: &mut Draft, mut entry: Entry, delay: Span) {
    if entry.runs_again() {
        run_again(draft, EventKind::Released.into(), entry);
        return;
    }
    let status = entry.status_mut();
    let counted = status.claim.as_ref().is_some_and(|claim| claim.counted);
    (status.attempts, status.holder) = (status.attempts.saturating_sub(counted.into()), None);
    unclaim(draft, status, delay);
    draft.put(EventKind::Released, entry);
}

pub(crate) fn fail(draft: &mut Draft, fail: &Fail, access: &Access) -> Result<Response, Error> {
    let entry = claimed(draft, fail.claim, access)?.clone();
    let doublings = entry.status().attempts.saturating_sub(1).min(16);
    let delay = fail.delay.unwrap_or(Span::seconds(1 << doublings).min(LONGEST_BACKOFF));
    let error = fail.error.clone().unwrap_or(arcstr::literal!("the holder reported a failure"));
    Ok(Response::State(end_attempt(draft, entry, error, fail.retry.then_some(delay))))
}

pub(crate) fn lapse(draft: &mut Draft, entry: Entry) {
    let error = arcstr::literal!("the lease lapsed: its holder stopped, or did not renew in time");
    end_attempt(draft, entry, error, Some(Span::ZERO));
}

/// With no `delay`, there is to be no other attempt.
fn end_attempt(draft: &mut Draft, mut entry: Entry, error: ArcStr, delay: Option<Span>) -> State {
    if entry.runs_again() {
        return run_again(draft, EventKind::Released.into(), entry);
    }
    let most = entry.labels().max_attempts.or(draft.config().settings.max_attempts).unwrap_or(DEFAULT_MAX_ATTEMPTS);
    let status = entry.status_mut();
    status.error = Some(error);
    let counted = status.claim.as_ref().is_some_and(|claim| claim.counted);
    match delay.filter(|_| most == 0 || status.attempts < most || !counted) {
        Some(delay) => unclaim(draft, status, delay),
        None => (status.state, status.claim, status.ready_at) = (State::Dead, None, Time(0)),
    }
    let state = status.state;
    draft.put(if state == State::Dead { EventKind::Dead } else { EventKind::Released }, entry);
    state
}

/// Ends a claim whose entry was replaced. What became of the old data has no bearing on the new.
fn run_again(draft: &mut Draft, kind: Kind, mut entry: Entry) -> State {
    let status = entry.status_mut();
    (status.attempts, status.error, status.holder) = (0, None, None);
    unclaim(draft, status, Span::ZERO);
    let state = status.state;
    draft.put(kind, entry);
    state
}

fn unclaim(draft: &mut Draft, status: &mut Status, delay: Span) {
    let now = draft.now().time;
    (status.claim, status.ready_at) = (None, status.ready_at.max(now.after(delay)));
    if status.ready_at > now { status.state = State::Delayed } else { make_ready(draft, status) }
}

/// An entry gets its place when it first becomes ready, and keeps it from then on.
pub(crate) fn make_ready(draft: &mut Draft, status: &mut Status) {
    if !matches!(status.state, State::Ready | State::Claimed) || status.reader_position == Serial::PENDING {
        status.ready_since = draft.now().time;
    }
    (status.state, status.claim, status.ready_at) = (State::Ready, None, Time(0));
    for serial in
        [&mut status.place, &mut status.reader_position].into_iter().filter(|serial| **serial == Serial::PENDING)
    {
        *serial = Serial(draft.next_serial());
    }
}

/// What `retry` does to one entry.
pub(super) fn revive(draft: &mut Draft, mut entry: Entry) {
    let status = entry.status_mut();
    if status.state == State::Dead {
        (status.place, status.lane_place) = (Serial::PENDING, Serial(draft.next_serial()));
    }
    (status.attempts, status.error, status.holder) = (0, None, None);
    make_ready(draft, status);
    draft.put(EventKind::Ready, entry);
}
