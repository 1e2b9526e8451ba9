//! Makes the entry that a write is to store.

use tupled_model::access::Access;
use tupled_model::entry::{Entry, State};
use tupled_model::error::{Error, refuse};
use tupled_model::request::{Timing, Write};
use tupled_model::response::Response;
use tupled_model::time::Span;
use tupled_model::token::Id;
use tupled_model::type_name::is_system;

use super::import::restore_members;
use super::needs::{conform, fate_of, hold_new, set_needs};
use crate::draft::Draft;
use crate::store::Fate;

/// Gives the entry its id, its times, its needs and the space's defaults.
#[inline]
pub(super) fn compose(draft: &mut Draft, write: &Write, access: &Access, earlier: &[Response]) -> Result<Entry, Error> {
    let mut entry = write.entry.clone();
    (entry.id, entry.written_at) = (Id(draft.next_serial()), draft.now().time);
    let (defaults, mut ttl) = (draft.config().defaults_for(entry.type_name()), draft.config().settings.default_ttl);
    if write.timing.is_none() && defaults.is_none() && ttl.is_none() {
        return Ok(entry);
    }
    // An imported entry is to have just what it had.
    let takes_defaults = write.imported.is_none() && !is_system(entry.type_name());
    if let Some(defaults) = defaults.filter(|_| takes_defaults) {
        defaults.fill(&mut entry, write.has_priority);
        ttl = defaults.ttl.or(ttl);
    }
    let default_ttl =
        ttl.filter(|ttl| *ttl != Span::ZERO && !write.has_ttl && takes_defaults && entry.retained_topic().is_none());
    let delay = write
        .timing
        .as_ref()
        .map_or(Ok(Span::ZERO), |timing| set_timing(draft, &mut entry, timing, access, earlier))?;
    if entry.job().needs.is_some() && fate_of(draft, &entry) != Fate::Run {
        hold_new(&mut entry, delay, default_ttl);
        return Ok(entry);
    }
    let ready_at = entry.written_at.after(delay);
    default_ttl.into_iter().for_each(|ttl| entry.expire_at(ready_at.after(ttl)));
    if delay == Span::ZERO {
        entry.share()
    } else {
        entry.status_mut().delay_until(ready_at)
    }
    Ok(entry)
}

/// Gives the delay.
fn set_timing(
    draft: &Draft,
    entry: &mut Entry,
    timing: &Timing,
    access: &Access,
    earlier: &[Response],
) -> Result<Span, Error> {
    let (delay, ttl) = timing.spans(draft.now())?;
    if let Some(ttl) = ttl {
        entry.status_mut().ttl = ttl;
    }
    if !timing.needs.is_empty() {
        set_needs(draft, entry, &timing.needs, earlier, access)?;
    }
    Ok(delay)
}

/// What the option `imported` makes of it.
pub(super) fn import(draft: &mut Draft, entry: &Entry, members: &str) -> Result<Entry, Error> {
    let mut entry = restore_members(entry, members, draft.now(), &draft.limits)?;
    if entry.state().is_record() {
        return Ok(entry);
    } else if let Some(id) = entry.job().needs_here().find(|id| draft.contents().any(*id).is_none()) {
        return Err(refuse!(NotFound, "needs: there is no entry {id}; import that first, and give its new id"));
    }
    match (fate_of(draft, &entry), entry.state()) {
        (Fate::Die, State::Dead) => conform(draft, &mut entry, Fate::Die),
        (_, State::Dead) => {}
        (Fate::Run, _) if entry.run().held_delay == Span::ZERO && entry.run().held_ttl.is_none() => {}
        (fate, _) => {
            let (delay, ttl) = (entry.run().held_delay, entry.run().held_ttl);
            hold_new(&mut entry, delay, ttl);
            if fate == Fate::Run {
                conform(draft, &mut entry, fate);
            }
        }
    }
    Ok(entry)
}
