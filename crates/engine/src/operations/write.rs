//! `write`: keys, replacement, and the rules that it fires.

use arcstr::ArcStr;
use tupled_model::access::{Access, Right};
use tupled_model::entry::{Claim, Entry, Serial, State};
use tupled_model::error::{Error, clip, invalid, refuse};
use tupled_model::event::EventKind;
use tupled_model::form::Cause;
use tupled_model::json::Json;
use tupled_model::request::{OnConflict, Write};
use tupled_model::response::{Effect, Response, Written};
use tupled_model::time::Time;
use tupled_model::token::Id;

use super::allowance::Allowance;
use super::compose::{compose, import};
use super::needs::{fate_of, require_no_cycle};
use crate::config::{Rule, require_authority};
use crate::draft::Draft;
use crate::halt::Attempt;
use crate::store::Fate;

/// The rules that have led to a write.
pub(super) type Chain = Vec<ArcStr>;

const DEEPEST_CHAIN: usize = 8;

/// An entry that a write is about to store.
enum Prepared {
    New(Entry),
    Replacement(Entry),
    Kept(Entry),
}

#[inline]
pub(crate) fn write(
    draft: &mut Draft,
    write: &Write,
    access: &Access,
    earlier: &[Response],
    allowance: &mut Allowance,
) -> Attempt<Response> {
    let mut entry = compose(draft, write, access, earlier)?;
    if let Some(imported) = &write.imported {
        entry = import(draft, &entry, imported).map_err(|error| error.within("imported"))?;
        if entry.is_expired(draft.now().time) {
            return Ok(Response::Expired);
        }
    }
    if let Some(attachment) = &write.departure {
        set_departing(draft, &mut entry, attachment, access)?;
    }
    let prepared = prepare(draft, entry, write, access, allowance)?;
    let mut written = if write.imported.is_some() || write.departure.is_some() {
        let (start, written) = (draft.changes().len(), store(draft, prepared));
        draft.take_unheard(start);
        written
    } else if draft.config().has_rules() {
        fire(draft, prepared, allowance, &mut Chain::new())?
    } else {
        store(draft, prepared)
    };
    if let Some(iri) = write.entry.iri() {
        // A graph that was kept for its key may have another IRI.
        written.graph = Some(draft.get(written.id).and_then(Entry::iri).unwrap_or(iri).clone());
    }
    Ok(Response::Written(written))
}

/// An entry that is for another space must not replace one of this space's.
#[cold]
fn set_departing(draft: &mut Draft, entry: &mut Entry, attachment: &ArcStr, access: &Access) -> Result<(), Error> {
    if let Some(old) = rival(draft, entry, access)? {
        require_at_home(&old)?;
        let name = unique_part(entry);
        return Err(refuse!(
            Conflict,
            "{name} is in use here by entry {}, so no other can pass through; delete that",
            old.id
        ));
    }
    let status = entry.status_mut();
    (status.state, status.attachment) = (State::Moving, Some(attachment.clone()));
    Ok(())
}

/// Checks a new entry, and settles what becomes of one that already has its key or IRI.
#[inline]
fn prepare(
    draft: &mut Draft,
    mut entry: Entry,
    write: &Write,
    access: &Access,
    allowance: &mut Allowance,
) -> Attempt<Prepared> {
    draft.check(&entry)?;
    require_authority(&entry, access)?;
    allowance.count_written(entry.content_len())?;
    let Some(old) = rival(draft, &entry, access)? else {
        let done = (write.on_conflict == OnConflict::Once).then(|| draft.contents().done_with_key_of(&entry)).flatten();
        return Ok(done.map_or(Prepared::New(entry), |record| Prepared::Kept(record.clone())));
    };
    match write.on_conflict {
        OnConflict::Keep | OnConflict::Once => {
            draft.observe_read(old.id);
            Ok(Prepared::Kept(old))
        }
        OnConflict::Error => {
            let name = unique_part(&entry);
            Err(refuse!(Conflict, "{name} is in use by entry {}; choose another, or another on_conflict", old.id)
                .into())
        }
        OnConflict::Replace => {
            require_at_home(&old)?;
            if write.has_ttl {
                require_may_expire(&old, entry.expires_at(), access)?;
            } else if require_may_expire(&old, entry.expires_at(), access).is_err() {
                // Nor may a default ttl end it sooner.
                entry.expire_at(old.expires_at());
            }
            let entry = replacement(&old, entry);
            require_no_cycle(draft, &entry)?;
            Ok(Prepared::Replacement(entry))
        }
    }
}

/// The entry that has this one's key or IRI.
#[inline]
pub(crate) fn rival(draft: &mut Draft, entry: &Entry, access: &Access) -> Result<Option<Entry>, Error> {
    if (entry.key().is_none() && entry.iri().is_none()) || entry.state().is_record() {
        return Ok(None);
    }
    let mut found: Option<Entry> = None;
    for id in draft.rivals(entry) {
        let Some(rival) = draft.get(id) else {
            draft.remove(EventKind::Expired, id);
            continue;
        };
        if rival.type_name() != entry.type_name() {
            return Err(refuse!(Conflict, "an entry of another type holds this graph's IRI; choose another IRI"));
        } else if !rival.is_open_to(access) {
            return Err(refuse!(NoPerm, "{} is in use by an entry that this token may not change", unique_part(entry)));
        } else if found.replace(rival.clone()).is_some() {
            return Err(refuse!(
                Conflict,
                "the key and the graph's IRI belong to two different entries; delete one of them"
            ));
        }
    }
    Ok(found)
}

/// `new` as it is to be stored in the place of `old`.
pub(crate) fn replacement(old: &Entry, mut new: Entry) -> Entry {
    let serial = Serial(std::mem::replace(&mut new.id, old.id).0);
    let was = old.status();
    let alive = was.state != State::Dead;
    let has_same_parts = old.labels().graph == new.labels().graph && old.job().body == new.job().body;
    let unchanged = alive && has_same_parts && is_same(old.data(), new.data());
    let same_lane = alive && old.lane() == new.lane();
    let claimed_in = was.claim.as_ref().and_then(|claim| claim.former_lane.as_deref().or(old.lane()));
    let former_lane = claimed_in.filter(|name| Some(*name) != new.lane()).map(ArcStr::from);
    let claim_limit = was.claim.as_ref().map(|_| old.claim_limit()).filter(|limit| *limit != new.claim_limit());
    let status = new.status_mut();
    if claim_limit.is_some() {
        status.run_mut().claim_limit = claim_limit;
    }
    (status.version, status.locked) = (was.version + 1, was.locked);
    status.lane_place = if same_lane { was.lane_place } else { serial };
    let visible = status.reader_position != Serial::PENDING;
    status.place = if was.place == Serial::PENDING && visible { serial } else { was.place };
    if visible {
        status.reader_position = serial;
    }
    if (unchanged || was.claim.is_some()) && status.state != State::Dead {
        (status.attempts, status.error, status.holder) = (was.attempts, was.error.clone(), was.holder.clone());
        if let Some(was) = &was.run {
            let run = status.run_mut();
            // An imported entry's own progress goes with its own needs.
            (run.progress, run.errors) = (run.progress.take().or_else(|| was.progress.clone()), was.errors.clone());
            (run.started_at, run.gates) = (was.started_at, was.gates.clone());
        }
        if let Some(claim) = &was.claim {
            (status.state, status.claim) = (State::Claimed, Some(Claim { again: true, former_lane, ..*claim }));
        }
    }
    new
}

/// Comparing by value sorts the members of every object, so large data is compared only as text.
fn is_same(old: &str, new: &str) -> bool {
    old == new || (old.len() <= 64 << 10 && Json::new(old).same(Json::new(new)))
}

#[inline]
fn store(draft: &mut Draft, prepared: Prepared) -> Written {
    let (Prepared::New(entry) | Prepared::Replacement(entry) | Prepared::Kept(entry)) = &prepared;
    let mut written = Written { id: entry.id, version: entry.status().version, graph: None, effect: Effect::Stored };
    match prepared {
        Prepared::New(record) if record.state().is_record() => draft.put(None, record),
        Prepared::New(entry) => draft.put(EventKind::Written, entry),
        Prepared::Replacement(entry) => draft.put(EventKind::Updated, entry),
        Prepared::Kept(old) => {
            written.effect = match old.state() {
                State::Dead => Effect::KeptDead,
                State::Done => Effect::KeptDone,
                _ => Effect::Kept,
            }
        }
    }
    written
}

/// Stores an entry unless a rule consumes it, then all that its rules write.
fn fire(draft: &mut Draft, prepared: Prepared, allowance: &mut Allowance, chain: &mut Chain) -> Attempt<Written> {
    let (Prepared::New(entry) | Prepared::Replacement(entry)) = &prepared else { return Ok(store(draft, prepared)) };
    let (rules, entry) = (draft.rules_for(entry, None)?, entry.clone());
    let written = match rules.iter().any(|rule| rule.consume) {
        true => Written { id: Id(draft.next_serial()), version: 1, graph: None, effect: Effect::Consumed },
        false => store(draft, prepared),
    };
    let cause = Cause { data: Json::new(entry.data()), entry: None, writer: entry.labels().from.as_ref() };
    rules.iter().try_for_each(|rule| write_outputs(draft, rule, cause, allowance, chain))?;
    Ok(written)
}

pub(super) fn write_outputs(
    draft: &mut Draft,
    rule: &Rule,
    cause: Cause<'_>,
    allowance: &mut Allowance,
    chain: &mut Chain,
) -> Attempt {
    chain.push(rule.name.clone());
    if chain.len() > DEEPEST_CHAIN {
        let names = chain.iter().map(|name| format!("{:?}", clip(name))).collect::<Vec<_>>().join(" -> ");
        return Err(
            invalid!("rules loop, or chain over {DEEPEST_CHAIN} deep: {names}; narrow or remove one of them").into()
        );
    }
    for form in &rule.forms {
        let prepared = form.write(cause, &draft.limits).map_err(Into::into).and_then(|write| {
            allowance.count_step()?;
            let entry = compose(draft, &write, Access::full(), &[])?;
            // Its end would be a new event at once, which could fire the same rule without limit.
            if cause.entry.is_some() && (entry.is_expired(draft.now().time) || fate_of(draft, &entry) == Fate::Die) {
                return Err(invalid!(
                    "its output would die or expire at once; give it on_failure run, or a longer ttl"
                )
                .into());
            }
            prepare(draft, entry, &write, Access::full(), allowance)
        });
        let prepared = prepared.map_err(|halt| halt.within(format_args!("rule {:?}", clip(&rule.name))))?;
        fire(draft, prepared, allowance, chain)?;
    }
    chain.pop();
    Ok(())
}

/// Names what makes an entry unique.
fn unique_part(entry: &Entry) -> String {
    match (entry.key(), entry.iri()) {
        (Some(key), _) => format!("the key {:?}", clip(key)),
        (None, iri) => format!("the graph <{}>", iri.map_or("", |iri| clip(iri))),
    }
}

/// Bringing an entry's expiry forward removes it, as `delete` does.
pub(crate) fn require_may_expire(entry: &Entry, at: Time, access: &Access) -> Result<(), Error> {
    if at >= entry.expires_at() || access.has(Right::Take) {
        return Ok(());
    }
    Err(refuse!(NoPerm, "that ttl would end entry {} sooner, which needs the take permission", entry.id))
}

pub(crate) fn require_at_home(entry: &Entry) -> Result<(), Error> {
    if entry.state() == State::Moving {
        return Err(refuse!(
            TryAgain,
            "entry {} is on its way to another space; try again, or look for it there",
            entry.id
        ));
    }
    Ok(())
}
