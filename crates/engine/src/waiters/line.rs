//! Every waiter, and when each is next due.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;
use tupled_model::request::Request;
use tupled_model::time::Time;
use tupled_model::token::Id;

use super::groups::Groups;
use super::waiter::Waiter;
use crate::halt::CallerId;

#[derive(Debug, Default)]
pub(crate) struct Waiters {
    all: HashMap<CallerId, Box<Waiter>>,
    /// Only where a repeat has taken over.
    by_caller: HashMap<CallerId, CallerId>,
    deadlines: BTreeSet<(Time, CallerId)>,
    stalled: VecDeque<CallerId>,
    pub groups: Groups,
}

impl Waiters {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Waiter> {
        self.all.values().map(|waiter| &**waiter)
    }

    pub fn of_caller(&self, caller: CallerId) -> Option<&Waiter> {
        self.all.get(&self.arrival_of(caller)?).map(|waiter| &**waiter)
    }

    pub fn set_layers_until(&mut self, caller: CallerId, until: Time) {
        if let Some(waiter) = self.arrival_of(caller).and_then(|arrival| self.all.get_mut(&arrival)) {
            waiter.layers_until = Some(until);
        }
    }

    pub fn contains(&self, arrival: CallerId) -> bool {
        self.all.contains_key(&arrival)
    }

    pub fn arrival_of(&self, caller: CallerId) -> Option<CallerId> {
        let arrival = self.by_caller.get(&caller).copied().unwrap_or(caller);
        self.all.get(&arrival).filter(|waiter| waiter.caller == caller).map(|_| arrival)
    }

    /// Lends a waiter out. It must come back by `wait`, `stall` or `retire`.
    pub fn take(&mut self, arrival: CallerId) -> Option<Box<Waiter>> {
        self.all.remove(&arrival)
    }

    /// As [`Waiters::take`], by the caller that would get its answer.
    pub fn take_by_caller(&mut self, caller: CallerId) -> Option<Box<Waiter>> {
        self.take(self.arrival_of(caller)?)
    }

    /// Keeps a waiter that nothing serves at present.
    pub fn wait(&mut self, mut waiter: Box<Waiter>) {
        let step = waiter.blocker().map(|_| waiter.shortfall.step);
        if waiter.groups.is_empty() || waiter.filed_for != step {
            waiter.filed_for = step;
            let old = std::mem::take(&mut waiter.groups);
            self.groups.leave(waiter.arrival, &old);
            let join =
                |(template, interest)| self.groups.join(&template, interest, waiter.routes(interest), waiter.arrival);
            waiter.groups = waiter.concerns().map(join).collect();
        }
        waiter.stalled = false;
        self.deadlines.extend((waiter.until != Time::NEVER).then_some((waiter.until, waiter.arrival)));
        self.all.insert(waiter.arrival, waiter);
    }

    /// Keeps a waiter that is to be tried again soon, and does not time out meanwhile.
    pub fn stall(&mut self, mut waiter: Box<Waiter>) {
        if !std::mem::replace(&mut waiter.stalled, true) {
            self.stalled.push_back(waiter.arrival);
            self.deadlines.remove(&(waiter.until, waiter.arrival));
        }
        self.all.insert(waiter.arrival, waiter);
    }

    /// Keeps a waiter that is not to be tried until [`Waiters::resume`].
    pub fn suspend(&mut self, mut waiter: Box<Waiter>) {
        waiter.stalled = true;
        self.deadlines.remove(&(waiter.until, waiter.arrival));
        self.all.insert(waiter.arrival, waiter);
    }

    pub fn resume(&mut self, arrival: CallerId) {
        self.stalled.extend(self.all.get(&arrival).filter(|waiter| waiter.stalled).map(|_| arrival));
    }

    pub fn offers_for<'a>(&'a self, waiter: &'a Waiter) -> impl Iterator<Item = &'a [Id]> {
        self.groups.offers_for(&waiter.groups)
    }

    /// Roughly the bytes of memory in use. Templates are small beside a connection, unless they have expressions, which are
    /// counted apart.
    pub fn weight(&self) -> usize {
        self.all.len() * (size_of::<Waiter>() + size_of::<Request>() + 512)
    }

    pub fn retire(&mut self, waiter: &Waiter) {
        self.by_caller.remove(&waiter.caller);
        self.deadlines.remove(&(waiter.until, waiter.arrival));
        self.groups.leave(waiter.arrival, &waiter.groups);
    }

    /// Gives a waiter a new caller and deadline, and returns the old caller.
    pub fn take_over(&mut self, arrival: CallerId, caller: CallerId, until: Time) -> Option<CallerId> {
        let waiter = self.all.get_mut(&arrival)?;
        self.deadlines.remove(&(waiter.until, arrival));
        self.deadlines.extend((until != Time::NEVER && !waiter.stalled).then_some((until, arrival)));
        self.by_caller.remove(&waiter.caller);
        self.by_caller.insert(caller, arrival);
        waiter.until = until;
        Some(std::mem::replace(&mut waiter.caller, caller))
    }

    #[inline]
    pub fn next_deadline(&self) -> Option<(Time, CallerId)> {
        self.deadlines.first().copied()
    }

    pub fn has_stalled(&self) -> bool {
        !self.stalled.is_empty()
    }

    /// Lends out the stalled waiter whose turn it is.
    pub fn next_stalled(&mut self) -> Option<Box<Waiter>> {
        let mut waiter =
            std::iter::from_fn(|| self.stalled.pop_front()).find_map(|arrival| self.all.remove(&arrival))?;
        waiter.stalled = false;
        Some(waiter)
    }
}
