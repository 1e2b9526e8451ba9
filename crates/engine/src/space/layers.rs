//! What features above the engine build on: editing entries directly, metadata, and serving a waiter from outside.

use std::ops::{ControlFlow, RangeBounds};

use tupled_model::access::Access;
use tupled_model::entry::{Entry, State};
use tupled_model::error::Error;
use tupled_model::event::EventKind;
use tupled_model::json::Json;
use tupled_model::log_record::Action;
use tupled_model::request::{Request, Write};
use tupled_model::response::{Reply, Response};
use tupled_model::state::States;
use tupled_model::template::Template;
use tupled_model::time::{Now, Time};
use tupled_model::token::Id;

use super::parts::{Answer, Space};
use crate::budget::{Budget, SLICE};
use crate::draft::{Draft, refusal};
use crate::halt::CallerId;
use crate::log::{METADATA, SUBJECT};
use crate::operations::allowance::Allowance;
use crate::operations::{inputs, obstacles, rules, write};
use crate::search::Sweep;
use crate::tap::{Tap, Tapped};

/// What [`Space::edit`] offers.
impl Draft {
    /// Stores an entry as it is. Its key and IRI must be free, and with no event, followers are not told.
    /// It fires no rules.
    pub fn set(&mut self, event: Option<EventKind>, entry: Entry) {
        self.put_unheard(event, entry);
    }

    pub fn unset(&mut self, event: EventKind, id: Id) {
        self.remove(event, id);
    }

    /// Removes an entry that another space now has.
    pub fn unset_moved(&mut self, id: Id, to: &str) {
        self.remove_noting(EventKind::Moved, id, Some(&to.into()));
    }

    /// As the operation does, rules and all.
    pub fn write(&mut self, write: &Write, access: &Access) -> Result<Response, Error> {
        self.write_within(write, access, &mut Allowance::new(&self.limits))
    }

    /// As one of several steps, which share the limits on a request.
    pub fn write_within(
        &mut self,
        write: &Write,
        access: &Access,
        allowance: &mut Allowance,
    ) -> Result<Response, Error> {
        let start = self.changes().len();
        let response = write::write(self, write, access, &[], allowance).map_err(refusal)?;
        rules::react(self, start, allowance).map(|()| response).map_err(refusal)
    }

    /// Refuses data that breaks a declared type.
    pub fn require_declared(&mut self, entry: &Entry) -> Result<(), Error> {
        self.check(entry).map_err(refusal)
    }

    /// Refuses the changes so far if they make the space grow while it may not.
    pub fn require_room(&self) -> Result<(), Error> {
        self.admit(0)
    }

    /// Refuses to bring an entry's expiry forward for a token that may not remove it.
    pub fn require_may_expire(entry: &Entry, at: Time, access: &Access) -> Result<(), Error> {
        write::require_may_expire(entry, at, access)
    }

    /// Refuses an entry that is held for another space.
    pub fn require_at_home(entry: &Entry) -> Result<(), Error> {
        write::require_at_home(entry)
    }

    /// The entry that a write of this one would replace.
    pub fn rival(&mut self, entry: &Entry) -> Result<Option<Entry>, Error> {
        write::rival(self, entry, Access::full())
    }

    /// Whether it was written with `on_conflict once`, and a `done` record has its key.
    pub fn is_done_already(&self, entry: &Entry) -> bool {
        entry.job().once && self.contents().done_with_key_of(entry).is_some()
    }

    /// `new` as it is to be stored in the place of `old`.
    pub fn replacement(old: &Entry, new: Entry) -> Entry {
        write::replacement(old, new)
    }
}

impl Space {
    /// Commits what `edit` does, or if it fails, none of it. Waiters are served at the next [`Space::wake_favouring`].
    pub fn edit<T>(&mut self, edit: impl FnOnce(&mut Draft) -> Result<T, Error>) -> Result<T, Error> {
        self.draft.budget.start(Budget::UNLIMITED);
        let outcome = edit(&mut self.draft);
        if outcome.is_err() {
            self.draft.roll_back();
        }
        self.commit();
        outcome
    }

    /// The reply that [`Space::remember`] kept, if this request is a repeat.
    pub fn recall(&mut self, request: &mut Request) -> Option<Reply> {
        let answer = self.recognise(CallerId(0), request)?;
        Some(answer.map(|answer| if let Answer::Done(response) = answer { Some(response) } else { None }))
    }

    /// Keeps the reply to an edit that has just been made for this request, to be stored together with it.
    pub fn remember(&mut self, request: &Request, response: &Response) {
        self.commit_and_remember(request, response);
    }

    /// Runs the timers that are due, and says whether every expired entry has now been removed.
    pub fn is_current(&mut self, now: Now) -> bool {
        self.catch_up(now);
        self.draft.store().next_expiry().is_none_or(|(time, _)| time > self.now().time)
    }

    /// The entry that holds an IRI, in any state.
    pub fn graph(&self, iri: &str) -> Option<&Entry> {
        self.draft.graph(iri)
    }

    /// Whether it has outstanding needs or dependants, which keep it in this space.
    pub fn is_in_flow(&self, entry: &Entry) -> bool {
        entry.state() == State::Blocked || self.draft.store().is_in_flow(entry.id)
    }

    /// Some entry that others here need, if there is one.
    pub fn needed_entry(&self) -> Option<Id> {
        self.draft.store().flows()?.needs().find(|need| self.get(*need).is_some())
    }

    pub fn is_held_back(&self, entry: &Entry) -> bool {
        obstacles::closed_gate(&self.draft, entry).is_some()
    }

    /// The entry with the inputs of its needs in it, so that it can do without them in another space.
    pub fn carrying_inputs(&self, entry: &Entry) -> Entry {
        let (mut entry, mut shown) = (entry.clone(), entry.clone());
        inputs::add_inputs(&self.draft, &mut shown, Access::full(), inputs::Audience::Destination);
        shown.run().inputs.iter().for_each(|all| inputs::carry(&mut entry, Json::new(all), |_| true));
        entry
    }

    /// Whether it has an entry of exactly this type.
    #[inline]
    pub fn holds_type(&self, name: &str) -> bool {
        self.draft.store().len_of(name) > 0
    }

    /// Whether it outlives the process.
    pub fn keeps_data(&self) -> bool {
        self.log.is_enabled()
    }

    /// A number above all earlier ones, even those that a restore has forgotten.
    pub fn issue_number(&mut self) -> u64 {
        self.draft.next_serial()
    }

    /// The entries that open transactions have taken. No event tells of these, or of their return.
    pub fn hidden(&self) -> impl Iterator<Item = &Entry> {
        self.transactions.locked().filter_map(|id| self.get(id))
    }

    /// The callers whose `purge` or `retry` has changed some entries, and has yet to finish.
    pub fn partly_served(&self) -> impl Iterator<Item = CallerId> {
        let begun = self
            .waiters
            .iter()
            .filter(|waiter| waiter.job.progress.as_ref().is_some_and(|progress| progress.count > 0));
        begun.filter(|waiter| waiter.job.request.alters_entries()).map(|waiter| waiter.caller)
    }

    /// Shows `visit` one slice of the matches beyond `after`, by id. Says whether they ran out or it had enough.
    pub fn walk_slice(
        &mut self,
        template: &Template,
        state: Option<State>,
        after: &mut Id,
        mut visit: impl FnMut(&Entry) -> ControlFlow<()>,
    ) -> bool {
        self.draft.budget.start(4 * SLICE);
        let states = state.map_or(States::Live, States::Only);
        let sweep = Sweep {
            template,
            access: Access::full(),
            states,
            last: Id(self.draft.counters.serial),
            newest_first: false,
        };
        let is_done = self.draft.sweep(&sweep, after, |entry, _| Ok(visit(entry))).is_ok();
        // A layer has no waiter to resume, and its templates are an admin's.
        if let Some(slow) = self.draft.budget.take_slow_match() {
            self.draft.budget.learn(slow.run());
        }
        is_done
    }

    /// Values that a layer has stored beside the entries, by number.
    pub fn metadata_in(&self, numbers: impl RangeBounds<u64>) -> impl Iterator<Item = (u64, &[u8])> {
        self.metadata.range(numbers).map(|(number, value)| (*number, &**value))
    }

    pub fn metadata(&self, number: u64) -> Option<&[u8]> {
        self.metadata.get(&number).map(|value| &**value)
    }

    /// Stores or removes a value, durably with whatever else changes before the next flush. Its number is below 2^60.
    pub fn set_metadata(&mut self, number: u64, value: Option<&[u8]>) {
        assert!(number & SUBJECT == 0, "the number is too high");
        let was_there = self.apply_metadata(number, value);
        if let Some(value) = value {
            self.log.record(Action::Put, METADATA | number, |out| out.extend_from_slice(value));
        } else if was_there {
            self.log.record(Action::Delete, METADATA | number, |_| {});
        }
    }

    /// Keeps each later change to an entry of exactly this type for [`Space::take_tapped`]. A space has one tap, and
    /// stays in memory for it.
    pub fn tap(&mut self, type_name: &'static str) {
        self.tap.get_or_insert(Tap { type_name, changes: Vec::new() });
    }

    /// Those of exactly this type. It looks at every entry, so it is only for a layer that is starting.
    pub fn entries_of<'a>(&'a self, type_name: &'a str) -> impl Iterator<Item = &'a Entry> {
        self.draft.contents().all().filter(move |entry| entry.type_name() == type_name && !entry.state().is_record())
    }

    #[inline]
    pub fn has_tapped(&self) -> bool {
        self.tap.as_ref().is_some_and(|tap| !tap.changes.is_empty())
    }

    /// Exchanges the changes for an empty list.
    pub fn take_tapped(&mut self, empty: &mut Vec<Tapped>) {
        if let Some(tap) = &mut self.tap {
            std::mem::swap(&mut tap.changes, empty);
        }
    }

    pub fn with_key(&self, type_name: &str, key: &str) -> Option<&Entry> {
        self.get(self.draft.store().by_key(type_name, key)?.id)
    }

    /// What requests that add data get while memory or disk is short.
    pub fn shortage(&self) -> Option<&Error> {
        self.draft.shortage.as_ref()
    }

    /// Tries a waiter that has been [narrowed](Request::narrow) on these entries too. Says whether it still waits.
    pub fn offer(&mut self, now: Now, caller: CallerId, among: Vec<(Id, u64)>) -> bool {
        self.catch_up(now);
        let Some(mut waiter) = self.waiters.take_by_caller(caller) else { return false };
        let (arrival, standing) = (waiter.arrival, standing_offer(&waiter.job.request).unwrap_or_default());
        waiter.job.request.narrow([among, standing.clone()].concat());
        self.retry_waiter(waiter, None, Budget::UNLIMITED);
        // What the layer found may rest on other entries, so it must not outlast this moment.
        let unserved = self.waiters.take(arrival).map(|mut waiter| {
            waiter.job.request.narrow(standing);
            self.waiters.wait(waiter);
        });
        self.wake();
        unserved.is_some()
    }

    /// Serves the waiters after an [edit](Space::edit). Those who only look still go first, and then each
    /// `favoured` caller is offered the entries that came for it, ahead of longer waits.
    pub fn wake_favouring(&mut self, favoured: &[(CallerId, Vec<Id>)]) {
        let mut favoured = Some(favoured);
        while favoured.is_some_and(|favoured| !favoured.is_empty())
            && let Some((arrival, wakeup)) = self.waiters.groups.next_turn()
        {
            let interest = self.waiters.groups.wakeups[wakeup].interest;
            for (caller, ids) in favoured.take_if(|_| interest.consumes()).into_iter().flatten() {
                self.offer_first(*caller, ids);
            }
            self.give_turn(arrival, wakeup, true);
        }
        favoured.into_iter().flatten().for_each(|(caller, ids)| self.offer_first(*caller, ids));
        self.wake();
    }

    fn offer_first(&mut self, caller: CallerId, ids: &[Id]) {
        let Some(mut waiter) = self.waiters.take_by_caller(caller) else { return };
        // They have passed whatever test it was narrowed for.
        if let Some(mut among) = standing_offer(&waiter.job.request) {
            among.retain(|(id, _)| self.get(*id).is_some());
            among.extend(ids.iter().filter_map(|id| Some((*id, self.get(*id)?.status().version))));
            waiter.job.request.narrow(among);
        }
        if waiter.stalled {
            return self.waiters.stall(waiter);
        }
        let one_is_enough = waiter.job.request.action.fetch().is_some_and(|fetch| fetch.min == 1);
        self.retry_waiter(waiter, one_is_enough.then_some(ids), SLICE);
    }

    pub fn still_waits(&self, caller: CallerId) -> bool {
        self.waiters.arrival_of(caller).is_some()
    }

    /// How many more entries a waiter needs, as far as its last search could tell.
    pub fn lacks(&self, caller: CallerId) -> Option<usize> {
        self.waiters.of_caller(caller).map(|waiter| waiter.shortfall.entries).filter(|entries| *entries > 0)
    }

    /// Has `waiters` show when a layer means to [end a wait](Space::end_wait).
    pub fn plan_end_of_wait(&mut self, caller: CallerId, until: Time) {
        self.waiters.set_layers_until(caller, until);
    }

    /// Gives a waiter *no match* as soon as this space has been searched to the end.
    pub fn end_wait(&mut self, caller: CallerId) {
        let Some(mut waiter) = self.waiters.take_by_caller(caller) else { return };
        if waiter.stalled {
            waiter.until = self.now().time;
            return self.waiters.stall(waiter);
        }
        self.time_out(waiter);
    }
}

fn standing_offer(request: &Request) -> Option<Vec<(Id, u64)>> {
    request.action.fetch()?.template.narrowing.among.as_deref().map(Vec::from)
}
