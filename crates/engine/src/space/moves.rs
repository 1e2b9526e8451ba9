//! What links need of a space: sending entries away, taking them in, and keeping copies.

use std::ops::ControlFlow;
use std::sync::Arc;

use arcstr::ArcStr;

use super::commit::Kind;
use super::write::require_at_home;
use super::{CallerId, SLICE, Space};
use crate::access::Access;
use crate::entry::{Entry, Graph, Serial, State, Status};
use crate::error::{Error, clip, invalid, refuse};
use crate::history::EventKind;
use crate::identity::Identity;
use crate::json::{self, Json};
use crate::limits::at_most;
use crate::request::{Action, Request, Step, checked_name};
use crate::store::{Budget, Sweep};
use crate::template::Template;
use crate::time::{Now, Time};
use crate::token::Id;
use crate::type_name::{check_type_name, is_system, is_within};

const LARGEST_DETAILS: usize = 256 << 10;

impl Request {
    /// Narrows a `read` to the entries that a search may move.
    #[must_use]
    pub fn among_movable(mut self, mut except: Vec<Id>) -> Request {
        if let Action::Step(Step::Fetch(fetch)) = &mut self.action {
            except.sort_unstable();
            Arc::make_mut(&mut fetch.template).narrowing.movable_except = Some(except.into());
        }
        self
    }
}

impl Entry {
    /// Whether nobody holds it, so that it could leave.
    pub fn is_free(&self) -> bool {
        !self.is_held()
    }
}

impl Space {
    /// Runs what has fallen due, as a request would. Call it before the methods below.
    pub fn bring_up_to(&mut self, now: Now) {
        self.catch_up(now);
    }

    /// Whether it has an entry of exactly this type.
    #[inline]
    pub fn holds_type(&self, name: &str) -> bool {
        self.store.shelf_len(name) > 0
    }

    /// Whether it outlives the process.
    pub fn keeps_data(&self) -> bool {
        self.log.is_enabled()
    }

    /// A number above all earlier ones, even those that a restore has forgotten.
    pub fn issue_number(&mut self) -> u64 {
        self.next_serial()
    }

    /// Shows `visit` one slice of the matches beyond `after`, by id. Says whether they ran out or it had enough.
    pub fn walk_slice(
        &mut self,
        template: &Template,
        state: Option<State>,
        after: &mut Id,
        visit: impl FnMut(&Entry) -> ControlFlow<()>,
    ) -> bool {
        self.store.budget = Budget(4 * SLICE);
        self.store
            .sweep(&Sweep { template, access: Access::full(), state, last: Id(self.serial) }, after, visit)
            .is_ok()
    }

    /// Holds a free entry for its journey.
    pub fn start_move(&mut self, mut entry: Entry, travel: ArcStr) {
        let status = entry.status_mut();
        (status.state, status.travel) = (State::Moving, Some(travel));
        self.put(Kind::Quiet, entry);
        self.commit();
    }

    /// Removes an entry that has another home now, or that no space is to have.
    pub fn finish_move(&mut self, id: Id, event: EventKind) {
        self.remove(event, id);
        self.commit();
    }

    /// Ends a journey where it began. With `death`, the entry is dead, and a new reason replaces its error.
    pub fn undo_move(&mut self, mut entry: Entry, travel: Option<ArcStr>, death: Option<Option<ArcStr>>) {
        let status = entry.status_mut();
        status.travel = travel;
        status.state = if status.ready_at == Time(0) { State::Ready } else { State::Delayed };
        let Some(reason) = death else {
            self.put(EventKind::Released, entry);
            return self.commit();
        };
        (status.state, status.ready_at, status.error) = (State::Dead, Time(0), reason.or(status.error.take()));
        for line in [&mut status.place, &mut status.turn].into_iter().filter(|line| **line == Serial::PENDING) {
            *line = Serial::OWN;
        }
        self.put(EventKind::Dead, entry);
        self.commit();
    }

    /// Takes in an entry from another space under a new id. `None` means that it expired on the way.
    /// `TRYAGAIN` is the only refusal that may pass by itself.
    pub fn finish_arrival(&mut self, entry: &Entry, replace: bool) -> Result<Option<Id>, Error> {
        let outcome = self.draft_arrival(entry, replace);
        self.conclude(outcome)
    }

    fn draft_arrival(&mut self, sent: &Entry, replace: bool) -> Result<Option<Id>, Error> {
        if let Some(reason) = &self.read_only {
            return Err(refuse!(NoPerm, "{reason}"));
        }
        let was = sent.status();
        let mut status = Status {
            version: was.version.clamp(1, 1 << 62),
            priority: was.priority,
            expires_at: was.expires_at,
            attempts: was.attempts,
            error: was.error.clone(),
            holder: was.holder.clone(),
            travel: was.travel.clone(),
            ..Status::default()
        };
        if was.state == State::Dead {
            status.state = State::Dead;
        } else if was.ready_at > self.now.time {
            (status.state, status.ready_at) = (State::Delayed, was.ready_at);
            (status.place, status.turn) = (Serial::PENDING, Serial::PENDING);
        }
        let mut labels = sent.labels().clone();
        labels.origin.get_or_insert_with(|| sent.id.to_string().into());
        if labels
            .lane_types
            .as_ref()
            .is_some_and(|types| !types.split(',').any(|name| is_within(&sent.type_name, name)))
        {
            return Err(invalid!("the entry is of a type that its writer could not use"));
        }
        for name in [&labels.key, &labels.lane, &labels.origin].into_iter().flatten() {
            checked_name(name)?;
        }
        for identity in [&mut labels.from, &mut labels.to, &mut status.holder] {
            *identity = identity.as_ref().map_or(Ok(None), |identity| Identity::parse(identity.text()))?;
        }
        let entry = self.foreign_entry(&sent.type_name, &sent.data, sent.written_at)?.with(status, labels);
        at_most("the entry's size in bytes", entry.data.len(), self.limits.entry, "--max-entry")?;
        at_most("the graph's size in bytes", entry.content_len(), self.limits.request, "--max-request")?;
        if entry.weight() - entry.content_len() > LARGEST_DETAILS {
            return Err(invalid!("the entry's error or its record of travel is too long"));
        }
        json::check(&entry.data, self.limits.nesting)?;
        self.config.check(&entry, &self.limits)?;
        if entry.is_expired(self.now.time) {
            return Ok(None);
        }
        let (event, entry) = match self.rival(&entry, Access::full())? {
            None => (EventKind::Written, entry),
            Some(old) => {
                require_at_home(&old)?;
                // Links vouch only for the graph that arrives, so no other may be overwritten.
                if !replace || old.iri().is_some_and(|iri| Some(iri) != entry.iri()) {
                    let name = entry.labels().key.as_ref().or(entry.iri()).map_or("", |name| clip(name));
                    return Err(refuse!(Conflict, "the key or graph {name:?} is already in use there"));
                }
                (EventKind::Updated, self.replacement(&old, entry))
            }
        };
        let id = entry.id;
        self.put(event, entry);
        self.admit(0).map(|()| Some(id))
    }

    /// The rest of the engine trusts an entry's type and data to be well formed.
    fn foreign_entry(&mut self, type_name: &str, data: &str, written_at: Time) -> Result<Entry, Error> {
        check_type_name(type_name)?;
        if is_system(type_name) {
            return Err(refuse!(NoPerm, "types under sys never cross a link"));
        }
        let data = json::check(data, json::DEEPEST)?;
        if !data.starts_with(['{', '[']) {
            return Err(invalid!("an entry's data must be an object or an array"));
        }
        Ok(Entry::plain(Id(self.next_serial()), self.store.shared_name(type_name), data.as_ref().into(), written_at))
    }

    /// Serves the waiters after the changes above. Those who only look still go first, and then each
    /// `favoured` caller is offered the entries that came for it, ahead of longer waits.
    pub fn wake_favouring(&mut self, favoured: &[(CallerId, Vec<Id>)]) {
        let mut favoured = Some(favoured);
        while let Some((arrival, rousing)) = self.waiters.groups.next_turn() {
            let interest = self.waiters.groups.rousings[rousing].interest;
            if let Some(favoured) = favoured.take_if(|_| interest.consumes()) {
                favoured.iter().for_each(|(caller, ids)| self.offer_first(*caller, ids));
            }
            self.give_turn(arrival, rousing);
        }
        favoured.into_iter().flatten().for_each(|(caller, ids)| self.offer_first(*caller, ids));
        self.wake();
    }

    fn offer_first(&mut self, caller: CallerId, ids: &[Id]) {
        let Some(mut waiter) = self.waiters.take_by_caller(caller) else {
            return;
        };
        // They met its `where` in the space that they came from, whose other graphs may have been needed for that.
        if let Some(mut among) = waiter.request.standing_offer() {
            among.retain(|(id, _)| self.store.get(*id).is_some());
            among.extend(ids.iter().filter_map(|id| Some((*id, self.store.get(*id)?.status().version))));
            waiter.request.narrow(among);
        }
        if waiter.stalled {
            return self.waiters.stall(waiter);
        }
        let one_is_enough = waiter.request.action.fetch().is_some_and(|fetch| fetch.min == 1);
        self.retry_waiter(waiter, one_is_enough.then_some(ids), SLICE);
    }

    pub fn still_waits(&self, caller: CallerId) -> bool {
        self.waiters.arrival_of(caller).is_some()
    }

    /// How many more entries a waiter needs, as far as its last search could tell.
    pub fn lacks(&self, caller: CallerId) -> Option<usize> {
        self.waiters.of_caller(caller).map(|waiter| waiter.lack.entries).filter(|entries| *entries > 0)
    }

    /// Gives a waiter *no match* as soon as this space has been searched to the end.
    pub fn stop_waiting(&mut self, caller: CallerId) {
        let Some(mut waiter) = self.waiters.take_by_caller(caller) else {
            return;
        };
        if waiter.stalled {
            waiter.until = self.now.time;
            return self.waiters.stall(waiter);
        }
        self.time_out(waiter);
    }

    /// Stores a copy of another space's entry, given as that space shows it, in place of the copy `old`.
    pub fn put_copy(&mut self, old: Option<Id>, shown: Json<'_>, travel: ArcStr) -> Result<Id, Error> {
        let outcome = self.draft_copy(old, shown, travel);
        self.conclude(outcome)
    }

    fn draft_copy(&mut self, old: Option<Id>, shown: Json<'_>, travel: ArcStr) -> Result<Id, Error> {
        let text = |name| shown.field(name).and_then(Json::string).map(|text| ArcStr::from(&*text));
        let data = shown.field("data").map_or("", Json::text);
        let mut entry = self.foreign_entry(&text("type").unwrap_or_default(), data, self.now.time)?;
        self.restore_members(&mut entry, shown.text())?;
        let labels = entry.labels_mut();
        labels.graph = text("graph").zip(text("rdf")).map(|(iri, rdf)| Arc::new(Graph { iri, rdf }));
        labels.origin = labels.origin.take().or_else(|| text("id"));
        entry.status_mut().travel = Some(travel);

        let mut event = EventKind::Written;
        match old.and_then(|id| self.store.get(id)).cloned() {
            Some(old) if old.type_name == entry.type_name => {
                let serial = Serial(std::mem::replace(&mut entry.id, old.id).0);
                let (was, status) = (old.status(), entry.status_mut());
                for (line, before) in [(&mut status.place, was.place), (&mut status.turn, was.turn)] {
                    if *line != Serial::PENDING {
                        *line = if before == Serial::PENDING { serial } else { before };
                    }
                }
                if status.version != was.version && status.turn != Serial::PENDING {
                    status.turn = serial;
                }
                if entry.data == old.data && entry.status() == was && entry.labels() == old.labels() {
                    return Ok(old.id);
                }
                event = EventKind::Updated;
            }
            Some(old) => _ = self.remove(EventKind::Deleted, old.id),
            None => {}
        }
        // The original holds its key now, so any other holder is a copy of something that has gone.
        let stale: Vec<Id> = self.store.rivals(&entry).map(|rival| rival.id).collect();
        stale.into_iter().for_each(|id| _ = self.remove(EventKind::Deleted, id));
        let id = entry.id;
        self.put(event, entry);
        self.admit(0).map(|()| id)
    }
}
