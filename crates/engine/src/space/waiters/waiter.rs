//! One waiting request, and the changes that could serve it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::groups::{GroupId, Routes};
use crate::identity::Identity;
use crate::request::{Action, Fetch, Request, Step, Verb, Write};
use crate::space::CallerId;
use crate::template::Template;
use crate::time::Time;

/// A waiter's place in line: its first caller's id. A repeat changes the caller but not the place.
pub(in crate::space) type Arrival = CallerId;

#[derive(Debug)]
pub(in crate::space) struct Waiter {
    pub arrival: Arrival,
    pub caller: CallerId,
    pub request: Request,
    pub since: Time,
    pub until: Time,
    /// Its search ran out of budget, so it is not known that nothing matches.
    pub stalled: bool,
    pub stalls: u32,
    pub lack: Lack,
    /// The step that its groups were chosen for.
    pub(super) filed_for: Option<usize>,
    pub(super) groups: SmallVec<[(GroupId, Routes); 1]>,
}

/// What a request was short of when it last found no match.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::space) struct Lack {
    /// The position of the step that failed.
    pub step: usize,
    /// How many more entries it needed.
    pub entries: usize,
}

/// What sort of change could serve a waiter. Those that only look come first, and are served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::space) enum Interest {
    /// A matching entry on offer, for a `read`.
    Read,
    /// Any change to a matching entry, for a follower, a reader or a read in a transaction.
    Look,
    /// A matching entry on offer, for a `take` or `claim`.
    Take,
    /// Any change to a matching entry, for an `atomic` or a take in a transaction.
    Act,
}

impl Interest {
    fn of(request: &Request) -> Interest {
        match (&request.action, request.action.fetch()) {
            (Action::Follow(_), _) => Interest::Look,
            (_, Some(fetch)) => match (fetch.verb == Verb::Read, request.txn.is_none() && fetch.reader.is_none()) {
                (true, true) => Interest::Read,
                (true, false) => Interest::Look,
                (false, true) => Interest::Take,
                (false, false) => Interest::Act,
            },
            _ if request.alters_entries() => Interest::Act,
            _ => Interest::Look,
        }
    }

    pub fn needs_offer(self) -> bool {
        matches!(self, Interest::Read | Interest::Take)
    }

    pub fn consumes(self) -> bool {
        matches!(self, Interest::Take | Interest::Act)
    }
}

impl Waiter {
    pub fn new(caller: CallerId, request: Request, now: Time) -> Box<Waiter> {
        let until = now.after(request.wait);
        Box::new(Waiter {
            arrival: caller,
            caller,
            request,
            since: now,
            until,
            stalled: false,
            stalls: 0,
            lack: Lack::default(),
            filed_for: None,
            groups: SmallVec::new(),
        })
    }

    pub fn templates(&self) -> impl Iterator<Item = &Arc<Template>> {
        let followed = if let Action::Follow(follow) = &self.request.action { Some(&follow.template) } else { None };
        self.request.action.steps().iter().filter_map(|step| step.template()).chain(followed)
    }

    /// The one search that holds it up, if only an offer to that search can help. In an `atomic` that is so when
    /// no earlier step could choose differently, which spares a crowd of them from being tried at every change.
    pub(super) fn blocker(&self) -> Option<&Fetch> {
        let (earlier, rest) = self.request.action.steps().split_at_checked(self.lack.step)?;
        let settled = |step: &Step| matches!(step, Step::Ack(_) | Step::Write(Write { options: None, .. }));
        match rest.first()? {
            Step::Fetch(fetch) if self.request.action.fetch().is_some() => {
                Some(fetch).filter(|_| Interest::of(&self.request).needs_offer())
            }
            Step::Fetch(fetch)
                if fetch.verb != Verb::Read && self.request.txn.is_none() && earlier.iter().all(settled) =>
            {
                Some(fetch)
            }
            _ => None,
        }
    }

    /// All that it must hear of. A step that names an entry can turn into an error, which ends the wait.
    pub(super) fn concerns(&self) -> impl Iterator<Item = (Arc<Template>, Interest)> {
        let (blocker, interest) = (self.blocker(), Interest::of(&self.request));
        let offers = blocker.map(|fetch| {
            (fetch.template.clone(), if fetch.verb == Verb::Read { Interest::Read } else { Interest::Take })
        });
        let changes =
            self.templates().filter(move |_| blocker.is_none()).map(move |template| (template.clone(), interest));
        let named = self.request.action.steps().iter().filter_map(Step::named_entry);
        offers.into_iter().chain(changes).chain(named.map(|id| (Arc::new(Template::of_entry(id)), Interest::Act)))
    }

    pub(super) fn routes(&self, interest: Interest) -> Routes {
        let step = self.request.action.steps().get(self.filed_for.unwrap_or(0)).filter(|_| interest.needs_offer());
        Identity::routes(if let Some(Step::Fetch(fetch)) = step { fetch.caller.as_ref() } else { None })
    }
}
