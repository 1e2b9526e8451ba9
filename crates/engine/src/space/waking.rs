//! A wait from start to end: parking a request, trying it again, and answering it.

use super::waiters::{Arrival, Interest, Waiter};
use super::{Answer, CallerId, Halt, Reply, SLICE, Space};
use crate::error::{Error, refuse};
use crate::request::{Action, Origin, Request};
use crate::token::Id;

impl Space {
    pub(super) fn park(&mut self, caller: CallerId, request: Request, stalled: bool) -> Answer {
        self.note_waiting(&request, caller);
        if let Some(txn) = request.txn {
            self.transactions.add_waiter(txn, caller, &self.waiters);
        }
        let mut waiter = Waiter::new(caller, request, self.now.time);
        waiter.lack = self.lack;
        if stalled {
            self.waiters.stall(waiter)
        } else {
            self.waiters.wait(waiter)
        }
        Answer::Later
    }

    /// The caller has gone, so its wait ends and consumes nothing.
    pub fn hang_up(&mut self, caller: CallerId) {
        if let Some(waiter) = self.waiters.take_by_caller(caller) {
            self.waiters.retire(&waiter);
            self.note_abandoned(&waiter.request);
        }
    }

    /// Answers a request that found nothing and will not wait any longer.
    pub(super) fn give_up(&mut self, request: &Request, out: &mut Vec<u8>) -> Answer {
        if let Action::Follow(follow) = &request.action {
            self.note_abandoned(request);
            self.nothing_new(follow, out);
            return Answer::Done;
        }
        self.note_no_match(request);
        Answer::NoMatch
    }

    pub(super) fn time_out(&mut self, waiter: Box<Waiter>) {
        let mut out = Vec::new();
        // A count or a follower that is cut short in mid-search has no true answer to give.
        if waiter.stalled && !waiter.request.op.may_not_match() {
            return self.refuse_waiter(&waiter, refuse!(Conflict, "the request was cancelled"));
        }
        let answer = self.give_up(&waiter.request, &mut out);
        self.answer(&waiter, Ok((answer == Answer::Done).then_some(out)));
    }

    pub(super) fn refuse_waiter(&mut self, waiter: &Waiter, error: Error) {
        let error = self.note_refusal(&waiter.request, error);
        self.answer(waiter, Err(error));
    }

    pub(super) fn answer(&mut self, waiter: &Waiter, reply: Reply) {
        self.waiters.retire(waiter);
        self.replies.push((waiter.caller, reply));
    }

    /// Serves everyone that the committed changes can serve, and those that their changes serve in turn.
    #[inline]
    pub(super) fn wake(&mut self) {
        while let Some((arrival, rousing)) = self.waiters.groups.next_turn() {
            self.give_turn(arrival, rousing);
        }
        self.waiters.groups.events_offered = self.history.next;
        self.history.trim(self.limits.history);
    }

    pub(super) fn give_turn(&mut self, arrival: Arrival, rousing: usize) {
        if self.offers_remain(rousing) {
            self.rouse(arrival, self.waiters.groups.rousings[rousing].interest);
        } else {
            self.waiters.groups.calm(rousing);
        }
    }

    /// Spares the rest of a crowd from being tried once its first few have taken everything.
    fn offers_remain(&mut self, rousing: usize) -> bool {
        let rousing = &mut self.waiters.groups.rousings[rousing];
        let taking = rousing.interest == Interest::Take;
        let gone = |id: &mut Id| {
            self.store
                .get(*id)
                .is_none_or(|entry| !entry.is_offered() || (taking && !self.store.lane_lets_through(entry)))
        };
        while rousing.offers.pop_if(gone).is_some() {}
        !rousing.offers.is_empty() || !rousing.interest.needs_offer()
    }

    fn rouse(&mut self, arrival: Arrival, interest: Interest) {
        let Some(mut waiter) = self.waiters.take(arrival) else { return };
        if waiter.stalled {
            return self.waiters.stall(waiter);
        }
        if let Action::Follow(follow) = &mut waiter.request.action
            && let Origin::At(cursor) = &mut follow.from
        {
            cursor.event = cursor.event.max(self.waiters.groups.events_offered);
        }
        if interest.needs_offer() && waiter.lack.entries > 1 {
            // An offer may be counted twice or be of no use, which only brings the next search forward.
            waiter.lack.entries =
                waiter.lack.entries.saturating_sub(self.waiters.groups.offers_for(&waiter).map(<[Id]>::len).sum());
            if waiter.lack.entries > 0 {
                return self.waiters.wait(waiter);
            }
        }
        // Nothing served it before these changes, so if one entry is enough, it is among their offers.
        let simple = interest.needs_offer() && waiter.request.action.fetch().is_some_and(|fetch| fetch.min == 1);
        let offers: Option<Vec<Id>> =
            simple.then(|| self.waiters.groups.offers_for(&waiter).collect::<smallvec::SmallVec<[_; 2]>>().concat());
        // A waiter that stalls here loses its turn, so it gets far more than a slice.
        self.retry_waiter(waiter, offers.as_deref(), SLICE * 64);
    }

    /// Gives a stalled request its next slice.
    pub(super) fn resume_stalled(&mut self) {
        let Some(mut waiter) = self.waiters.next_stalled() else { return };
        waiter.stalls = waiter.stalls.saturating_add(1);
        // Many slow steps can evict each other's views, so their slice grows until one is enough.
        let many_searches = matches!(waiter.request.action, Action::Atomic(_) | Action::Commit(_));
        let growth = if many_searches { (waiter.stalls / 4096).min(20) } else { 0 };
        self.retry_waiter(waiter, None, SLICE << growth);
    }

    pub(super) fn retry_waiter(&mut self, mut waiter: Box<Waiter>, among: Option<&[Id]>, budget: usize) {
        let mut out = Vec::new();
        match self.attempt(&mut waiter.request, among, budget, &mut out) {
            Ok(()) => self.answer(&waiter, Ok(Some(out))),
            Err(Halt::Stalled) => self.waiters.stall(waiter),
            Err(Halt::NoMatch) if waiter.until > self.now.time => {
                waiter.lack = self.lack;
                self.waiters.wait(waiter);
            }
            Err(Halt::NoMatch) => self.time_out(waiter),
            Err(Halt::Refused(error)) => self.refuse_waiter(&waiter, error),
        }
    }
}
