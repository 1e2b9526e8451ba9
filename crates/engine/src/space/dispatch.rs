//! Runs a request: once, all or nothing.

use std::sync::Arc;

use tupled_model::access::Access;
use tupled_model::codec::put_number;
use tupled_model::error::{Error, invalid, refuse};
use tupled_model::log_record;
use tupled_model::request::{Action, Follow, Request, Step};
use tupled_model::response::Response;
use tupled_model::token::{Id, TxnToken};

use super::parts::{Answer, Space};
use crate::budget::SLICE;
use crate::halt::{Attempt, CallerId, Halt};
use crate::log::COMMITS;
use crate::operations::{claims, follow, readers, scan, steps, update};
use crate::waiters::Job;
use tupled_model::time::Now;

/// However many steps a request has, they get no more slices than this between them.
const MOST_SLICES: usize = 64;

impl Space {
    /// No reply may be sent until the records from [`Space::flush`] are durable.
    #[inline]
    pub fn handle(&mut self, now: Now, caller: CallerId, request: impl Into<Box<Request>>) -> Result<Answer, Error> {
        let mut request = request.into();
        self.catch_up(now);
        if request.id.is_some()
            && let Some(answer) = self.recognise(caller, &mut request)
        {
            return answer;
        }
        let mut job = Job { request, progress: None };
        let answer = match self.attempt(&mut job, None, SLICE) {
            Ok(response) => Ok(Answer::Done(response)),
            Err(Halt::Refused(error)) => Err(self.note_refusal(&job.request, error)),
            Err(Halt::NoMatch(_)) if job.request.wait.0 == 0 && !self.is_behind(self.now().time) => {
                Ok(self.give_up(&job.request).map_or(Answer::NoMatch, Answer::Done))
            }
            Err(halt) => Ok(self.park(caller, job, halt)),
        };
        self.wake();
        answer
    }

    /// If `among` is given, no other entry can match.
    #[inline]
    pub(super) fn attempt(&mut self, job: &mut Job, among: Option<&[Id]>, budget: usize) -> Attempt<Response> {
        let serial_before = self.draft.counters.serial;
        self.draft.budget.start(budget.saturating_mul(job.request.action.steps().len().clamp(1, MOST_SLICES)));
        let outcome = self.dispatch(job, among);
        match &outcome {
            Ok(response) => self.commit_and_remember(&job.request, response),
            Err(_) => {
                self.draft.roll_back();
                self.commit();
            }
        }
        // A transaction or a consuming rule gives out ids that no record holds. A restart must not issue them again.
        let serial = self.draft.counters.serial;
        self.log.counters_due |= outcome.is_ok() && serial > self.log.reserved && serial > serial_before;
        outcome
    }

    #[inline]
    fn dispatch(&mut self, Job { request, progress }: &mut Job, among: Option<&[Id]>) -> Attempt<Response> {
        if let Some(reason) = self.read_only.as_ref().filter(|_| request.alters_entries()) {
            return Err(refuse!(NoPerm, "{reason}").into());
        }
        let (Request { op, action, access, identity, txn, .. }, draft) = (&mut **request, &mut self.draft);
        let now = draft.now();
        Ok(match action {
            _ if let Some(txn) = *txn => self.transactions.run(txn, draft, action, access)?,
            Action::Step(Step::Fetch(fetch)) if let Some(name) = &fetch.reader => {
                readers::read(draft, &mut self.reader_hints, name, fetch, access)?
            }
            Action::Step(Step::Ack { claim, .. })
                if claim.history == draft.counters.history
                    && draft.store().get(claim.id).is_none_or(|entry| entry.fence() != Some(claim.fence))
                    && let Some(first) = self.finished.ack(claim.fence) =>
            {
                first
            }
            Action::Step(_) | Action::Atomic(_) => {
                let response = steps::run(draft, action, access, among)?;
                draft.admit(0).map(|()| response)?
            }
            Action::RenewClaim { claim, lease, progress } => {
                claims::renew(draft, *claim, *lease, progress.as_ref(), access)?
            }
            Action::Show(id) => update::show(draft, *id, access)?,
            Action::Outcome(id) => update::outcome(draft, *id, access)?,
            Action::Scan(task) => {
                scan::scan(draft, &self.history, task, progress.get_or_insert_default(), access, identity.as_ref())?
            }
            Action::Follow(follow) => self.follow(follow, access)?,
            Action::Begin { lease, locking } => self.transactions.begin(draft, *lease, *locking, access)?,
            Action::RenewTxn(txn, lease) => self.transactions.renew(*txn, now.time, *lease, access)?,
            Action::Commit(txn) => self.commit_transaction(*txn, access)?,
            Action::Abort(txn) => self.transactions.abort(*txn, draft, access)?,
            Action::Cancel(id) => self.cancel(id),
            Action::Transactions => self.transactions.report(now),
            Action::Waiters => self.report_waiters(access),
            Action::Stats => self.report_stats(access)?,
            Action::Drop => self.drop_everything(),
            Action::Query(_) | Action::Spaces => return Err(invalid!("{} is not available here", op.name()).into()),
        })
    }

    fn follow(&mut self, follow: &mut Follow, access: &Access) -> Attempt<Response> {
        // A cursor must outlive a restart even in a space that nobody has written to, which then takes room.
        if let Some(shortage) = self.draft.shortage.as_ref().filter(|_| self.holds_nothing()) {
            return Err(shortage.clone().into());
        }
        let outcome = follow::follow(&mut self.draft, &self.history, follow, access);
        if !self.log.followed && !matches!(outcome, Err(Halt::Refused(_))) {
            (self.log.followed, self.log.counters_due) = (true, true);
        }
        outcome
    }

    fn commit_transaction(&mut self, txn: TxnToken, access: &Arc<Access>) -> Attempt<Response> {
        if !self.finished.has_commit(txn) {
            self.transactions.commit(txn, &mut self.draft, access)?;
            self.finished.add_commit(txn);
            self.log.record(log_record::Action::Delete, COMMITS, |out| {
                put_number(out, txn.epoch);
                put_number(out, txn.number);
            });
        }
        Ok(Response::Ok)
    }
}
