//! Claims: how they start, are renewed, and end.

use arcstr::ArcStr;
use tupled_model::access::Access;
use tupled_model::entry::{Claim, Entry, OUTBOUND, Serial, State};
use tupled_model::error::{Error, refuse};
use tupled_model::event::EventKind;
use tupled_model::identity::Identity;
use tupled_model::job::Backoff;
use tupled_model::json::{Json, Object, written};
use tupled_model::request::{Fail, Release};
use tupled_model::response::Response;
use tupled_model::time::{Span, Time};
use tupled_model::token::ClaimToken;

use super::needs::{conform, fate_of, require_no_cycle, set_needs};
use super::readiness::{make_ready, require_outlasts};
use crate::change::Kind;
use crate::draft::Draft;
use crate::store::Fate;

const DEFAULT_MAX_ATTEMPTS: u32 = 20;
const MOST_ERRORS: usize = 5;

#[inline]
pub(super) fn claim(
    draft: &mut Draft,
    mut entry: Entry,
    lease: Span,
    counted: bool,
    holder: Option<&Identity>,
    access: &Access,
) -> Entry {
    draft.counters.fence += 1;
    let (fence, since, job) = (draft.counters.fence, draft.now().time, entry.job());
    let (until, is_recorded) = (since.after(job.time_limit.map_or(lease, |most| most.min(lease))), job.leaves_record());
    let status = entry.status_mut();
    (status.state, status.holder) = (State::Claimed, holder.cloned());
    status.attempts = status.attempts.saturating_add(counted.into());
    let owner = holder.map_or(0, |_| access.digest());
    status.claim = Some(Claim { fence, since, until, lease, owner, counted, again: false, former_lane: None });
    if is_recorded || status.run.is_some() {
        let run = status.run_mut();
        (run.started_at, run.gates, run.claim_limit) = (if is_recorded { since } else { Time(0) }, None, None);
    }
    draft.put(EventKind::Claimed, entry.clone());
    entry
}

/// When the time limit ends the entry's claim.
fn deadline(entry: &Entry) -> Time {
    entry.status().claim.as_ref().map_or(Time::NEVER, |claim| claim.since.after(entry.claim_limit()))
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
pub(super) fn ack(
    draft: &mut Draft,
    token: ClaimToken,
    result: Option<&ArcStr>,
    access: &Access,
) -> Result<Response, Error> {
    let entry = claimed(draft, token, access)?;
    if entry.runs_again() {
        run_again(draft, Kind::AckedAgain, entry.clone());
        return Ok(Response::Again);
    }
    draft.remove_noting(EventKind::Acked, token.id, result);
    Ok(Response::Ok)
}

pub(crate) fn renew(
    draft: &mut Draft,
    token: ClaimToken,
    lease: Option<Span>,
    progress: Option<&ArcStr>,
    access: &Access,
) -> Result<Response, Error> {
    let mut entry = claimed(draft, token, access)?.clone();
    let latest = deadline(&entry).max(draft.grace_until);
    let claim = entry.status_mut().claim.as_mut().expect("it is claimed");
    claim.lease = lease.unwrap_or(claim.lease);
    claim.until = draft.now().time.after(claim.lease).min(latest);
    let response = Response::LeaseUntil(claim.until);
    if progress.is_some() {
        entry.run_mut().progress = progress.cloned();
    }
    draft.put(progress.map(|_| EventKind::Progress), entry);
    Ok(response)
}

pub(super) fn release(
    draft: &mut Draft,
    release: &Release,
    earlier: &[Response],
    access: &Access,
) -> Result<Response, Error> {
    let mut entry = claimed(draft, release.claim, access)?.clone();
    require_comeback(draft, &entry, release.delay)?;
    // A replacement runs afresh, so what its old data fanned out to is no concern of it.
    let needs = release.needs.as_ref().filter(|_| !entry.runs_again());
    if let Some(needs) = needs {
        set_needs(draft, &mut entry, needs, earlier, access)?;
        require_no_cycle(draft, &entry)?;
        entry.status_mut().version += 1;
    }
    let blocks = needs.is_some() && fate_of(draft, &entry) != Fate::Run;
    give_back(draft, entry, release.delay, if blocks { EventKind::Updated } else { EventKind::Released });
    Ok(Response::Ok)
}

/// Refuses a holder's delay if that is all that would keep the entry from being offered again.
fn require_comeback(draft: &Draft, entry: &Entry, delay: Span) -> Result<(), Error> {
    let now = draft.now().time;
    if entry.runs_again() || entry.expires_at() <= now { Ok(()) } else { require_outlasts(entry, now.after(delay)) }
}

/// Ends a claim without counting its attempt.
pub(crate) fn give_back(draft: &mut Draft, mut entry: Entry, delay: Span, event: EventKind) {
    if entry.runs_again() {
        run_again(draft, EventKind::Released.into(), entry);
        return;
    }
    let status = entry.status_mut();
    let counted = status.claim.as_ref().is_some_and(|claim| claim.counted);
    (status.attempts, status.holder) = (status.attempts.saturating_sub(counted.into()), None);
    unclaim(draft, &mut entry, delay);
    draft.put(event, entry);
}

pub(super) fn fail(draft: &mut Draft, fail: &Fail, access: &Access) -> Result<Response, Error> {
    let entry = claimed(draft, fail.claim, access)?.clone();
    if let Some(delay) = fail.delay.filter(|_| fail.retry && has_attempts_left(draft, &entry)) {
        require_comeback(draft, &entry, delay)?;
    }
    let delay = fail.delay.unwrap_or_else(|| pause(draft, &entry));
    let error = fail.error.clone().unwrap_or(arcstr::literal!("the holder reported a failure"));
    Ok(Response::State(end_attempt(draft, entry, error, fail.retry.then_some(delay))))
}

fn pause(draft: &mut Draft, entry: &Entry) -> Span {
    let backoff = entry.job().backoff.as_ref().and_then(|json| Backoff::parse(Json::new(json)).ok());
    backoff.unwrap_or_default().pause(entry.status().attempts, draft.random.f64())
}

pub(crate) fn lapse(draft: &mut Draft, entry: Entry) {
    let is_overtime = entry.status().claim.as_ref().is_some_and(|claim| claim.until >= deadline(&entry));
    if let Some(most) = entry.job().time_limit.filter(|_| is_overtime) {
        let delay = pause(draft, &entry);
        end_attempt(draft, entry, format!("the attempt ran over its time_limit of {most}").into(), Some(delay));
        return;
    }
    let error = arcstr::literal!("the lease lapsed: its holder stopped, or did not renew in time");
    end_attempt(draft, entry, error, Some(Span::ZERO));
}

fn has_attempts_left(draft: &Draft, entry: &Entry) -> bool {
    let most = entry.labels().max_attempts.or(draft.config().settings.max_attempts).unwrap_or(DEFAULT_MAX_ATTEMPTS);
    let counted = entry.status().claim.as_ref().is_some_and(|claim| claim.counted);
    most == 0 || entry.status().attempts < most || !counted
}

/// With no `delay`, there is to be no other attempt.
fn end_attempt(draft: &mut Draft, mut entry: Entry, error: ArcStr, delay: Option<Span>) -> State {
    if entry.runs_again() {
        return run_again(draft, EventKind::Released.into(), entry);
    }
    let delay = delay.filter(|_| has_attempts_left(draft, &entry));
    if entry.job().leaves_record() {
        note_error(draft, &mut entry, &error);
    }
    let status = entry.status_mut();
    status.error = Some(error);
    match delay {
        Some(delay) => unclaim(draft, &mut entry, delay),
        None => (status.state, status.claim, status.ready_at) = (State::Dead, None, Time(0)),
    }
    let state = entry.state();
    draft.put(if state == State::Dead { EventKind::Dead } else { EventKind::Released }, entry);
    state
}

fn note_error(draft: &Draft, entry: &mut Entry, error: &str) {
    let now = draft.now();
    let newest = written(|out| _ = Object::new(out).time("at", now, now.time).string("error", error));
    let earlier = Json::new(entry.run().errors.as_deref().unwrap_or("[]")).elements().map(Json::text);
    let all: Vec<&str> = earlier.chain([newest.as_str()]).collect();
    entry.run_mut().errors = Some(format!("[{}]", all[all.len().saturating_sub(MOST_ERRORS)..].join(",")).into());
}

/// Ends a claim whose entry was replaced. What became of the old data has no bearing on the new.
fn run_again(draft: &mut Draft, kind: Kind, mut entry: Entry) -> State {
    let status = entry.status_mut();
    (status.attempts, status.error, status.holder) = (0, None, None);
    if status.run.is_some() {
        let run = status.run_mut();
        (run.started_at, run.progress, run.errors) = (Time(0), None, None);
    }
    unclaim(draft, &mut entry, Span::ZERO);
    let state = entry.state();
    draft.put(kind, entry);
    state
}

fn unclaim(draft: &mut Draft, entry: &mut Entry, delay: Span) {
    let (now, fate) = (draft.now().time, entry.job().needs.is_some().then(|| fate_of(draft, entry)));
    let status = entry.status_mut();
    (status.claim, status.ready_at) = (None, status.ready_at.max(now.after(delay)));
    if status.run().gates.is_some() {
        status.run_mut().gates = None;
    }
    if let Some(fate) = fate {
        let delay = status.run().held_delay.max(now.until(status.ready_at));
        (status.state, status.ready_at, status.run_mut().held_delay) = (State::Blocked, Time(0), delay);
        // A death is a step of its own, with its own event.
        conform(draft, entry, if fate == Fate::Die { Fate::Wait } else { fate });
    } else if status.ready_at > now {
        status.state = State::Delayed;
    } else {
        make_ready(draft, status);
    }
}

/// What `retry` does to one entry. It does nothing while a need has failed, and says whether it did.
pub(super) fn revive(draft: &mut Draft, mut entry: Entry) -> bool {
    let fate = draft.store().flows().and_then(|flows| flows.fate(entry.id));
    let (was_dead, status) = (entry.state() == State::Dead, entry.status_mut());
    if was_dead && fate == Some(Fate::Die) {
        return false;
    } else if was_dead {
        (status.place, status.lane_place) = (Serial::PENDING, Serial(draft.next_serial()));
    }
    (status.attempts, status.error, status.holder) = (0, None, None);
    match fate.filter(|_| was_dead) {
        Some(fate) => conform(draft, &mut entry, fate),
        None => make_ready(draft, status),
    }
    if was_dead && entry.status().attachment.as_ref().is_some_and(|text| text.starts_with(OUTBOUND)) {
        entry.status_mut().state = State::Moving;
    }
    draft.put(if entry.state() == State::Ready { EventKind::Ready } else { EventKind::Updated }, entry);
    true
}
