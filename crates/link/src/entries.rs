//! How links change a space's entries: holding one for a hand-off, taking one in, and keeping a copy.

use arcstr::ArcStr;
use tupled_engine::{Draft, Space};
use tupled_model::entry::{Entry, Serial, State};
use tupled_model::error::{Error, clip, invalid, refuse};
use tupled_model::event::EventKind;
use tupled_model::json;
use tupled_model::limits::at_most;
use tupled_model::time::{Span, Time};
use tupled_model::token::Id;
use tupled_model::type_name::is_within;

use crate::handoff::parcel::{Authority, Purpose, Rivalry};

const LARGEST_DETAILS: usize = 1 << 20;
/// Two equal ttls can arrive this far apart, having been shifted between the clocks by different messages.
const SLACK: Span = Span::seconds(5);

fn change(space: &mut Space, change: impl FnOnce(&mut Draft)) {
    _ = space.edit(|draft| {
        change(draft);
        Ok(())
    });
}

pub fn start_move(space: &mut Space, mut entry: Entry, attachment: ArcStr) {
    let status = entry.status_mut();
    (status.state, status.attachment) = (State::Moving, Some(attachment));
    change(space, |draft| draft.set(None, entry));
}

pub fn remove(space: &mut Space, id: Id, event: EventKind) {
    change(space, |draft| draft.unset(event, id));
}

/// Whether no other entry has its key.
pub fn has_no_rival(space: &mut Space, entry: &Entry) -> bool {
    space.edit(|draft| Ok(draft.rivals(entry).into_iter().all(|rival| rival == entry.id))).unwrap_or(false)
}

pub fn finish_move(space: &mut Space, id: Id, to: &str) {
    change(space, |draft| draft.unset_moved(id, to));
}

/// With `death`, the entry is dead, and a new reason replaces its error.
pub fn undo_move(space: &mut Space, mut entry: Entry, attachment: Option<ArcStr>, death: Option<Option<ArcStr>>) {
    let (status, mut event) = (entry.status_mut(), EventKind::Released);
    status.attachment = attachment;
    status.state = if status.ready_at == Time(0) { State::Ready } else { State::Delayed };
    if let Some(reason) = death {
        (status.state, status.ready_at, status.error) = (State::Dead, Time(0), reason.or(status.error.take()));
        for line in [&mut status.place, &mut status.reader_position] {
            if *line == Serial::PENDING {
                *line = Serial::OWN;
            }
        }
        event = EventKind::Dead;
    }
    change(space, |draft| draft.set(Some(event), entry));
}

/// Gives another space's entry a new id, and resets what has a meaning only there. Every other member stays.
fn localise(draft: &mut Draft, mut entry: Entry) -> Entry {
    let old_id = std::mem::replace(&mut entry.id, Id(draft.next_serial()));
    entry.labels_mut().origin.get_or_insert_with(|| old_id.to_string().into());
    let status = entry.status_mut();
    (status.place, status.reader_position, status.lane_place) = (Serial::OWN, Serial::OWN, Serial::OWN);
    (status.version, status.locked) = (status.version.clamp(1, 1 << 62), false);
    if status.claim.take().is_some() {
        status.holder = None;
    }
    if status.run().gates.is_some() {
        status.run_mut().gates = None;
    }
    let ready_at = std::mem::take(&mut status.ready_at);
    if matches!(status.state, State::Ready | State::Delayed | State::Claimed | State::Moving) {
        if ready_at > draft.now().time {
            status.delay_until(ready_at);
        } else {
            (status.state, status.ready_since) = (State::Ready, status.ready_since.max(ready_at));
        }
    }
    entry
}

/// `None` means that it expired on the way, or gave way to another. `TRYAGAIN` is the only refusal that may pass by itself.
pub fn take_in(
    space: &mut Space,
    sent: Entry,
    purpose: Purpose,
    authorities: &[Option<&Authority>],
) -> Result<Option<Id>, Error> {
    let (rivalry, authorities) = (purpose.rivalry(), || authorities.iter().flatten());
    if let Some(reason) = &space.read_only {
        return Err(refuse!(NoPerm, "{reason}"));
    }
    space.edit(|draft| {
        let mut entry = localise(draft, sent);
        require_allowed(draft, &entry)?;
        if entry.is_expired(draft.now().time) {
            return Ok(None);
        }
        let (event, entry) = match draft.rival(&entry)? {
            None if rivalry == Rivalry::Keep && draft.is_done_already(&entry) => return Ok(None),
            None => (EventKind::Written, entry),
            Some(old) if !authorities().all(|authority| authority.bounds.covers(&old)) => {
                return Err(refuse!(NoPerm, "{} by an entry that the sender may not change", in_use(&entry)));
            }
            Some(_) if rivalry == Rivalry::Keep => return Ok(None),
            Some(old) => {
                Draft::require_at_home(&old)?;
                if rivalry == Rivalry::Refuse {
                    return Err(refuse!(Conflict, "{}", in_use(&entry)));
                } else if authorities().any(|authority| authority.lacks_take) {
                    keep_expiry(&old, &mut entry, purpose)?;
                }
                (EventKind::Updated, Draft::replacement(&old, entry))
            }
        };
        let id = entry.id;
        draft.set(Some(event), entry);
        draft.require_room().map(|()| Some(id))
    })
}

fn in_use(entry: &Entry) -> String {
    let name = clip(entry.key().or(entry.iri().map(ArcStr::as_str)).unwrap_or_default());
    format!("the key or graph {name:?} is already in use there")
}

/// Bringing an entry's expiry forward removes it. As in a write here, a default ttl gives way and one that was asked for
/// is refused.
fn keep_expiry(old: &Entry, new: &mut Entry, purpose: Purpose) -> Result<(), Error> {
    let is_default = matches!(purpose, Purpose::Write { has_default_ttl: true, .. });
    if !is_default && new.expires_at().after(SLACK) < old.expires_at() {
        return Err(refuse!(NoPerm, "its ttl would end the entry there sooner, which needs the take permission"));
    } else if new.expires_at() < old.expires_at() {
        new.expire_at(old.expires_at());
    }
    Ok(())
}

/// Refuses what a write here could not have stored.
fn require_allowed(draft: &mut Draft, entry: &Entry) -> Result<(), Error> {
    let is_covered = |types: &ArcStr| types.split(',').any(|name| is_within(entry.type_name(), name));
    if !entry.labels().lane_types.as_ref().is_none_or(is_covered) {
        return Err(invalid!("the entry is of a type that its writer could not use"));
    }
    let (limits, job) = (draft.limits(), entry.job());
    if entry.state() == State::Blocked || job.needs_here().next().is_some() {
        return Err(invalid!("the entry needs others, which have not come with it"));
    }
    let size = entry.data().len() + job.body.as_ref().map_or(0, |body| body.len());
    at_most("the entry's size in bytes", size, limits.entry, "--max-entry")?;
    at_most("the graph's size in bytes", entry.content_len(), limits.request, "--max-request")?;
    if entry.weight() - entry.content_len() > LARGEST_DETAILS + limits.entry {
        return Err(invalid!("the entry's error or its record of travel is too long"));
    }
    json::check(entry.data(), limits.nesting)?;
    draft.require_declared(entry)
}

/// Stores a copy of another space's entry in place of the copy `old`. Its attachment is the original's id.
pub fn put_copy(space: &mut Space, old: Option<Id>, original: Entry) -> Result<Id, Error> {
    let attachment = original.id.to_string().into();
    space.edit(|draft| {
        let (mut entry, mut event) = (localise(draft, original), EventKind::Written);
        entry.status_mut().attachment = Some(attachment);
        if entry.labels().job.is_some() {
            // Its needs are the original's to wait for, and a record never crosses a link.
            let job = entry.job_mut();
            (job.needs, job.carried, job.record_ttl) = (None, None, None);
        }
        match old.map(|id| (id, draft.get(id).cloned())) {
            Some((_, Some(old))) if old.type_name() == entry.type_name() => {
                take_place_of(&old, &mut entry);
                let same_status = entry.status() == old.status();
                if same_status && entry.text() == old.text() && entry.labels() == old.labels() {
                    return Ok(old.id);
                }
                event = EventKind::Updated;
            }
            Some((id, Some(_))) => draft.unset(EventKind::Deleted, id),
            Some((id, None)) => draft.unset(EventKind::Expired, id),
            None => {}
        }
        // The original holds its key now, so any other holder is a copy of something that has gone.
        draft.rivals(&entry).into_iter().for_each(|stale| draft.unset(EventKind::Deleted, stale));
        let id = entry.id;
        draft.set(Some(event), entry);
        draft.require_room().map(|()| id)
    })
}

fn take_place_of(old: &Entry, copy: &mut Entry) {
    let serial = Serial(std::mem::replace(&mut copy.id, old.id).0);
    let (was, status) = (old.status(), copy.status_mut());
    for (line, before) in [(&mut status.place, was.place), (&mut status.reader_position, was.reader_position)] {
        if *line != Serial::PENDING {
            *line = if before == Serial::PENDING { serial } else { before };
        }
    }
    if status.version != was.version && status.reader_position != Serial::PENDING {
        status.reader_position = serial;
    } else if status.state == was.state {
        // A delay ends at each space by its own timer, and hearing of the original's changes nothing.
        status.ready_since = was.ready_since;
    }
}
