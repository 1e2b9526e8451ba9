//! A wait from start to end: parking a request, trying it again, and answering it.

use smallvec::SmallVec;
use tupled_model::error::{Error, refuse};
use tupled_model::request::{Action, Origin, Request};
use tupled_model::response::{Reply, Response};
use tupled_model::time::Now;
use tupled_model::token::Id;

use super::parts::{Answer, Chore, Space};
use crate::budget::{SLICE, Verdict};
use crate::halt::{CallerId, Halt};
use crate::operations::follow::nothing_new;
use crate::operations::needs::settle_next;
use crate::requests::RequestState;
use crate::transactions::lost;
use crate::waiters::{Job, Waiter};

/// What serving waiters may cost before the rest are left for later slices. One that stalls loses its turn, so it is generous.
const WAKING: usize = 64 * SLICE;

impl Space {
    pub(super) fn park(&mut self, caller: CallerId, job: Job, halt: Halt) -> Answer {
        let now = self.now().time;
        if let Some(id) = &job.request.id {
            self.requests.set(id, RequestState::Waiting(caller), now);
        }
        if let Some(txn) = job.request.txn {
            self.transactions.add_waiter(txn, caller, |arrival| self.waiters.contains(arrival));
        }
        self.keep_waiting(Waiter::new(caller, job, now), halt);
        Answer::Later
    }

    fn keep_waiting(&mut self, mut waiter: Box<Waiter>, halt: Halt) {
        match halt {
            Halt::Refused(error) => self.refuse_waiter(&waiter, error),
            Halt::NoMatch(shortfall) if waiter.until > self.now().time => {
                waiter.shortfall = shortfall;
                self.waiters.wait(waiter);
            }
            Halt::NoMatch(_) if !self.is_behind(waiter.until) => self.time_out(waiter),
            Halt::Stalled if let Some(slow) = self.draft.budget.take_slow_match() => {
                self.chores.push(Chore::Match(waiter.arrival, slow));
                self.waiters.suspend(waiter);
            }
            Halt::NoMatch(_) | Halt::Stalled => self.waiters.stall(waiter),
        }
    }

    /// Whether anyone still waits for this [`Chore::Match`].
    pub fn wants_verdict(&self, arrival: CallerId) -> bool {
        self.waiters.contains(arrival)
    }

    pub fn resume_with(&mut self, now: Now, arrival: CallerId, verdict: Verdict) {
        self.catch_up(now);
        self.draft.budget.learn(verdict);
        self.waiters.resume(arrival);
    }

    /// The caller has gone, so its wait ends and consumes nothing.
    pub fn hang_up(&mut self, caller: CallerId) {
        if let Some(waiter) = self.waiters.take_by_caller(caller) {
            self.waiters.retire(&waiter);
            self.note_fruitless(&waiter.job.request, RequestState::Open);
        }
    }

    /// The answer to a request that found nothing and will not wait any longer.
    pub(super) fn give_up(&mut self, request: &Request) -> Option<Response> {
        let is_follower = matches!(request.action, Action::Follow(_));
        self.note_fruitless(request, if is_follower { RequestState::Open } else { RequestState::NoMatch });
        is_follower.then(|| nothing_new(&self.history))
    }

    pub(super) fn end_wait_of(&mut self, arrival: CallerId) {
        if let Some(waiter) = self.waiters.take(arrival) {
            self.time_out(waiter);
        }
    }

    pub(super) fn time_out(&mut self, waiter: Box<Waiter>) {
        // A count or a follower that is cut short in mid-search has no true answer to give.
        if waiter.stalled && !waiter.job.request.op.may_not_match() {
            return self.refuse_waiter(&waiter, refuse!(Conflict, "the request was cancelled"));
        }
        let response = self.give_up(&waiter.job.request);
        self.answer(&waiter, Ok(response));
    }

    pub(super) fn refuse_waiter(&mut self, waiter: &Waiter, error: Error) {
        let error = self.note_refusal(&waiter.job.request, error);
        self.answer(waiter, Err(error));
    }

    fn answer(&mut self, waiter: &Waiter, reply: Reply) {
        self.waiters.retire(waiter);
        self.replies.push((waiter.caller, reply));
    }

    /// Serves everyone that the committed changes can serve, and those that their changes serve in turn.
    #[inline]
    pub(super) fn wake(&mut self) {
        let (began, mut settling) = (self.work_done(), SLICE);
        loop {
            while settling > 0 && self.is_settling() && settle_next(&mut self.draft) {
                settling -= 1;
                self.commit();
            }
            while let Some((arrival, is_open)) = self.transactions.concerned.pop() {
                match self.waiters.take(arrival) {
                    Some(waiter) if is_open => self.waiters.stall(waiter),
                    Some(waiter) => self.refuse_waiter(&waiter, lost()),
                    None => {}
                }
            }
            let Some((arrival, wakeup)) = self.waiters.groups.next_turn() else { break };
            self.give_turn(arrival, wakeup, self.work_done().wrapping_sub(began) < WAKING);
        }
        self.waiters.groups.events_offered = self.history.kept().end;
        self.history.trim(self.draft.limits.history);
    }

    pub(super) fn give_turn(&mut self, arrival: CallerId, wakeup: usize, has_time: bool) {
        if !self.waiters.groups.has_more_to_give(wakeup, self.draft.store()) {
            return self.waiters.groups.calm(wakeup);
        }
        let interest = self.waiters.groups.wakeups[wakeup].interest;
        let Some(mut waiter) = self.waiters.take(arrival) else { return };
        if let Action::Follow(follow) = &mut waiter.job.request.action
            && let (Origin::At(cursor), false) = (&mut follow.from, waiter.stalled)
        {
            cursor.event = cursor.event.max(self.waiters.groups.events_offered);
        }
        if waiter.stalled || !has_time {
            return self.waiters.stall(waiter);
        }
        let lives_on_offers = interest.needs_offer() && !self.waiters.groups.has_openings;
        if lives_on_offers && waiter.shortfall.entries > 1 {
            // An offer may be counted twice or be of no use, which only brings the next search forward.
            let offered = self.waiters.offers_for(&waiter).map(<[Id]>::len).sum();
            waiter.shortfall.entries = waiter.shortfall.entries.saturating_sub(offered);
            if waiter.shortfall.entries > 0 {
                return self.waiters.wait(waiter);
            }
        }
        // Nothing served it before these changes, so if one entry is enough, it is among their offers.
        let is_simple = lives_on_offers && waiter.job.request.action.fetch().is_some_and(|fetch| fetch.min == 1);
        let offers: Option<Vec<Id>> =
            is_simple.then(|| self.waiters.offers_for(&waiter).collect::<SmallVec<[_; 2]>>().concat());
        let steps = waiter.job.request.action.steps().len().max(1);
        self.retry_waiter(waiter, offers.as_deref(), (WAKING / steps).max(SLICE));
    }

    /// Gives a stalled request its next slice.
    pub(super) fn resume_stalled(&mut self) {
        let Some(mut waiter) = self.waiters.next_stalled() else { return };
        waiter.stalls = waiter.stalls.saturating_add(1);
        // Many slow steps can evict each other's views, so their slice grows until one is enough.
        let many_searches = matches!(waiter.job.request.action, Action::Atomic(_) | Action::Commit(_))
            || waiter.job.request.action.fetch().is_some_and(|fetch| fetch.min > 1);
        let growth = if many_searches { (waiter.stalls / 1024).min(20) } else { 0 };
        self.retry_waiter(waiter, None, SLICE << growth);
    }

    pub(super) fn retry_waiter(&mut self, mut waiter: Box<Waiter>, among: Option<&[Id]>, budget: usize) {
        match self.attempt(&mut waiter.job, among, budget) {
            Ok(response) => self.answer(&waiter, Ok(Some(response))),
            Err(halt) => self.keep_waiting(waiter, halt),
        }
    }
}
