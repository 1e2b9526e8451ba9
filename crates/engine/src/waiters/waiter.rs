//! One waiting request, and the changes that could serve it.

use std::sync::Arc;

use smallvec::SmallVec;
use tupled_model::identity::Identity;
use tupled_model::request::{Action, Fetch, Request, Step, Verb};
use tupled_model::template::Template;
use tupled_model::time::Time;

use super::groups::{GroupId, Routes};
use super::interest::Interest;
use crate::halt::{CallerId, Shortfall};
use crate::operations::scan::Progress;

/// A request, with what earlier slices of it have done.
#[derive(Debug)]
pub(crate) struct Job {
    pub request: Box<Request>,
    pub progress: Option<Box<Progress>>,
}

#[derive(Debug)]
pub(crate) struct Waiter {
    /// Its place in line: its first caller's id. A repeat changes the caller but not the place.
    pub arrival: CallerId,
    pub caller: CallerId,
    pub job: Job,
    pub since: Time,
    pub until: Time,
    /// When a layer means to end the wait, if one does.
    pub layers_until: Option<Time>,
    /// Its search ran out of budget, so it is not known that nothing matches.
    pub stalled: bool,
    pub stalls: u32,
    pub shortfall: Shortfall,
    /// The step that its groups were chosen for.
    pub(super) filed_for: Option<usize>,
    pub(super) groups: SmallVec<[(GroupId, Routes); 1]>,
}

impl Waiter {
    pub fn new(caller: CallerId, job: Job, now: Time) -> Box<Waiter> {
        let until = now.after(job.request.wait);
        Box::new(Waiter {
            arrival: caller,
            caller,
            job,
            since: now,
            until,
            layers_until: None,
            stalled: false,
            stalls: 0,
            shortfall: Shortfall::default(),
            filed_for: None,
            groups: SmallVec::new(),
        })
    }

    pub fn templates(&self) -> impl Iterator<Item = &Arc<Template>> {
        let followed =
            if let Action::Follow(follow) = &self.job.request.action { Some(&follow.template) } else { None };
        self.job.request.action.steps().iter().filter_map(|step| step.template()).chain(followed)
    }

    /// The one search that holds it up, if only an offer to that search can help. In an `atomic` that is so when
    /// no earlier step could choose differently, which spares a crowd of them from being tried at every change.
    pub(super) fn blocker(&self) -> Option<&Fetch> {
        let (earlier, rest) = self.job.request.action.steps().split_at_checked(self.shortfall.step)?;
        let settled = |step: &Step| match step {
            Step::Write(write) => write.entry.is_plain() && write.imported.is_none() && write.timing.is_none(),
            step => matches!(step, Step::Ack { .. }),
        };
        match rest.first()? {
            Step::Fetch(fetch) if self.job.request.action.fetch().is_some() => {
                Some(fetch).filter(|_| Interest::of(&self.job.request).needs_offer())
            }
            Step::Fetch(fetch)
                if fetch.verb != Verb::Read && self.job.request.txn.is_none() && earlier.iter().all(settled) =>
            {
                Some(fetch)
            }
            _ => None,
        }
    }

    /// All that it must hear of. A step that names an entry can turn into an error, which ends the wait.
    pub(super) fn concerns(&self) -> impl Iterator<Item = (Arc<Template>, Interest)> {
        let (blocker, interest) = (self.blocker(), Interest::of(&self.job.request));
        let offers = blocker.map(|fetch| {
            (fetch.template.clone(), if fetch.verb == Verb::Read { Interest::Read } else { Interest::Take })
        });
        let changes =
            self.templates().filter(move |_| blocker.is_none()).map(move |template| (template.clone(), interest));
        let named = self.job.request.action.steps().iter().filter_map(Step::named_entry);
        let awaited = if let Action::Outcome(id) = self.job.request.action { Some((id, Interest::Look)) } else { None };
        let by_id = named.map(|id| (id, Interest::Act)).chain(awaited);
        offers
            .into_iter()
            .chain(changes)
            .chain(by_id.map(|(id, interest)| (Arc::new(Template::of_entry(id)), interest)))
    }

    pub(super) fn routes(&self, interest: Interest) -> Routes {
        let step = self.job.request.action.steps().get(self.filed_for.unwrap_or(0)).filter(|_| interest.needs_offer());
        Identity::routes(if let Some(Step::Fetch(fetch)) = step { fetch.caller.as_ref() } else { None })
    }
}
