//! `write`: keys, replacement, and the rules that it fires.

use arcstr::ArcStr;

use super::Space;
use super::steps::Allowance;
use crate::access::{Access, Right};
use crate::config::{Rule, require_authority};
use crate::entry::{Claim, Entry, Serial, State, Status};
use crate::error::{Error, clip, invalid, refuse};
use crate::history::EventKind;
use crate::json::{Json, Object};
use crate::request::{OnConflict, Write};
use crate::time::{Span, Time};
use crate::token::Id;
use crate::type_name::is_system;

const DEEPEST_CHAIN: usize = 8;

pub(super) struct Written {
    pub id: Id,
    pub version: u64,
    /// `kept` or `consumed`.
    pub remark: Option<&'static str>,
}

/// An entry that a write is about to store.
enum Prepared {
    New(Entry),
    Replacement(Entry),
    Kept(Written),
}

impl Space {
    #[inline]
    pub(super) fn write(
        &mut self,
        write: &Write,
        access: &Access,
        allowance: &mut Allowance,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let mut entry = self.compose(write);
        let (on_conflict, imported) = write
            .options
            .as_ref()
            .map_or((OnConflict::Replace, None), |options| (options.on_conflict, options.imported.as_ref()));
        if let Some(imported) = imported {
            self.restore_members(&mut entry, imported).map_err(|error| error.within("imported"))?;
            if entry.is_expired(self.now.time) {
                Object::new(out).raw("expired", "true");
                return Ok(());
            }
        }
        let prepared = self.prepare(entry, on_conflict, access, allowance)?;
        if let Prepared::Replacement(new) = &prepared
            && write.options.as_ref().is_some_and(|options| options.ttl.is_some())
            && let Some(old) = self.store.get(new.id)
        {
            require_may_expire(old, new.status().expires_at, access)?;
        }
        let written = if imported.is_some() || !self.config.has_rules() {
            self.store_prepared(prepared)
        } else {
            self.fire(prepared, allowance, &mut Vec::new())?
        };
        let mut result = Object::new(out);
        result.word("id", written.id.spelled()).integer("version", written.version);
        if let Some(graph) = write.options.as_ref().and_then(|options| options.labels.graph.as_ref()) {
            // A graph that was kept for its key may have another IRI.
            result.string("graph", self.store.get(written.id).and_then(Entry::iri).unwrap_or(&graph.iri));
        }
        if let Some(remark) = written.remark {
            result.raw(remark, "true");
            if self.store.get(written.id).is_some_and(|kept| kept.state() == State::Dead) {
                result.word("state", "dead");
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn compose(&mut self, write: &Write) -> Entry {
        let now = self.now.time;
        let entry = Entry::plain(Id(self.next_serial()), write.type_name.clone(), write.data.clone(), now);
        // An imported entry that has no expiry is to have none.
        let is_new = || write.options.as_ref().is_none_or(|options| options.imported.is_none());
        let default_ttl = self
            .config
            .settings
            .default_ttl
            .filter(|ttl| *ttl != Span::ZERO && is_new() && !is_system(&write.type_name));
        let ready_at = now.after(write.options.as_ref().map_or(Span::ZERO, |options| options.delay));
        let expiry = |ttl: Option<Span>| match ttl {
            Some(ttl) => now.after(ttl),
            None => ready_at.after(default_ttl.unwrap_or(Span::FOREVER)),
        };
        let Some(options) = &write.options else {
            return if default_ttl.is_some() {
                entry.with(Status { expires_at: expiry(None), ..Status::default() }, Default::default())
            } else {
                entry
            };
        };
        let mut status = Status { priority: options.priority, expires_at: expiry(options.ttl), ..Status::default() };
        if options.delay != Span::ZERO {
            status =
                Status { state: State::Delayed, ready_at, place: Serial::PENDING, turn: Serial::PENDING, ..status };
        }
        entry.with(status, options.labels.clone())
    }

    /// Checks a new entry, and settles what becomes of one that already has its key or IRI.
    #[inline]
    fn prepare(
        &mut self,
        entry: Entry,
        on_conflict: OnConflict,
        access: &Access,
        allowance: &mut Allowance,
    ) -> Result<Prepared, Error> {
        self.config.check(&entry, &self.limits)?;
        require_authority(&entry, access)?;
        allowance.count_bytes(entry.content_len())?;
        let Some(old) = self.rival(&entry, access)? else { return Ok(Prepared::New(entry)) };
        match on_conflict {
            OnConflict::Keep => {
                self.transactions.observe_read(old.id);
                return Ok(Prepared::Kept(Written { id: old.id, version: old.status().version, remark: Some("kept") }));
            }
            OnConflict::Error => {
                return Err(refuse!(
                    Conflict,
                    "{} is in use by entry {}; choose another, or another on_conflict",
                    unique_part(&entry),
                    old.id
                ));
            }
            OnConflict::Replace => require_at_home(&old)?,
        }
        Ok(Prepared::Replacement(self.replacement(&old, entry)))
    }

    /// The entry that has this one's key or IRI.
    #[inline]
    pub(super) fn rival(&mut self, entry: &Entry, access: &Access) -> Result<Option<Entry>, Error> {
        if entry.labels().key.is_none() && entry.iri().is_none() {
            return Ok(None);
        }
        let mut found: Option<Entry> = None;
        for rival in self.store.rivals(entry).cloned().collect::<smallvec::SmallVec<[Entry; 2]>>() {
            if rival.is_expired(self.now.time) {
                self.remove(EventKind::Expired, rival.id);
            } else if rival.type_name != entry.type_name {
                return Err(refuse!(Conflict, "an entry of another type holds this graph's IRI; choose another IRI"));
            } else if !rival.is_open_to(access) {
                return Err(refuse!(
                    NoPerm,
                    "{} is in use by a graph that this token may not change",
                    unique_part(entry)
                ));
            } else if found.replace(rival.clone()).is_some_and(|first| first.id != rival.id) {
                return Err(refuse!(
                    Conflict,
                    "the key and the graph's IRI belong to two different entries; delete one of them"
                ));
            }
        }
        Ok(found)
    }

    pub(super) fn replacement(&mut self, old: &Entry, mut new: Entry) -> Entry {
        let serial = Serial(std::mem::replace(&mut new.id, old.id).0);
        let was = old.status();
        let alive = was.state != State::Dead;
        let unchanged =
            alive && Json::new(&old.data).same(Json::new(&new.data)) && old.labels().graph == new.labels().graph;
        let same_lane = alive && old.labels().lane == new.labels().lane;
        let lane = new.labels().lane.clone();
        let status = new.status_mut();
        status.version = was.version + 1;
        status.locked = was.locked;
        status.lane_place = if same_lane { was.lane_place } else { serial };
        let visible = status.turn != Serial::PENDING;
        status.place = if was.place == Serial::PENDING && visible { serial } else { was.place };
        if visible {
            status.turn = serial;
        }
        if (unchanged || was.claim.is_some()) && status.state != State::Dead {
            (status.attempts, status.error, status.holder) = (was.attempts, was.error.clone(), was.holder.clone());
            if let Some(claim) = &was.claim {
                let claimed_in = claim.former_lane.as_ref().or(old.labels().lane.as_ref());
                let former_lane = claimed_in.filter(|name| Some(*name) != lane.as_ref()).cloned();
                (status.state, status.claim) = (State::Claimed, Some(Claim { again: true, former_lane, ..*claim }));
            }
        }
        new
    }

    #[inline]
    fn store_prepared(&mut self, prepared: Prepared) -> Written {
        let (kind, entry) = match prepared {
            Prepared::New(entry) => (EventKind::Written, entry),
            Prepared::Replacement(entry) => (EventKind::Updated, entry),
            Prepared::Kept(written) => return written,
        };
        let written = Written { id: entry.id, version: entry.status().version, remark: None };
        self.put(kind, entry);
        written
    }

    /// Stores an entry unless a rule consumes it, then all that its rules write. `chain` holds the rules that led here.
    fn fire(
        &mut self,
        prepared: Prepared,
        allowance: &mut Allowance,
        chain: &mut Vec<ArcStr>,
    ) -> Result<Written, Error> {
        let (Prepared::New(entry) | Prepared::Replacement(entry)) = &prepared else {
            return Ok(self.store_prepared(prepared));
        };
        let (rules, entry) = (self.config.rules_for(entry), entry.clone());
        let written = match rules.iter().any(|rule| rule.consume) {
            true => Written { id: Id(self.next_serial()), version: 1, remark: Some("consumed") },
            false => self.store_prepared(prepared),
        };
        rules.iter().try_for_each(|rule| self.fire_rule(rule, &entry, allowance, chain))?;
        Ok(written)
    }

    fn fire_rule(
        &mut self,
        rule: &Rule,
        cause: &Entry,
        allowance: &mut Allowance,
        chain: &mut Vec<ArcStr>,
    ) -> Result<(), Error> {
        chain.push(rule.name.clone());
        if chain.len() > DEEPEST_CHAIN {
            let names: Vec<_> = chain.iter().map(|name| format!("{:?}", clip(name))).collect();
            return Err(invalid!(
                "rules loop, or chain over {DEEPEST_CHAIN} deep: {}; narrow or remove one of them",
                names.join(" -> ")
            ));
        }
        for output in rule.outputs(cause, self.limits) {
            let prepared = output.and_then(|write| {
                allowance.count_step()?;
                let entry = self.compose(&write);
                self.prepare(
                    entry,
                    write.options.map_or(OnConflict::Replace, |options| options.on_conflict),
                    Access::full(),
                    allowance,
                )
            });
            self.fire(
                prepared.map_err(|error| error.within(format_args!("rule {:?}", clip(&rule.name))))?,
                allowance,
                chain,
            )?;
        }
        chain.pop();
        Ok(())
    }
}

/// Names what makes an entry unique.
fn unique_part(entry: &Entry) -> String {
    match (&entry.labels().key, entry.iri()) {
        (Some(key), _) => format!("the key {:?}", clip(key)),
        (None, iri) => format!("the graph <{}>", iri.map_or("", |iri| clip(iri))),
    }
}

/// Bringing an entry's expiry forward removes it, as `delete` does.
pub(super) fn require_may_expire(entry: &Entry, at: Time, access: &Access) -> Result<(), Error> {
    if at >= entry.status().expires_at || access.has(Right::Take) {
        return Ok(());
    }
    Err(refuse!(NoPerm, "that ttl would end entry {} sooner, which needs the take permission", entry.id))
}

pub(super) fn require_at_home(entry: &Entry) -> Result<(), Error> {
    if entry.state() == State::Moving {
        return Err(refuse!(
            TryAgain,
            "entry {} is on its way to another space; try again, or look for it there",
            entry.id
        ));
    }
    Ok(())
}
