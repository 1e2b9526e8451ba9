//! The requests that are waiting, indexed by what could serve them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::CallerId;
use super::commit::Change;
use crate::entry::Entry;
use crate::identity::{EVERYONE, Identity};
use crate::request::{Action, Fetch, Request, Step, Verb, Write};
use crate::store::Store;
use crate::template::Template;
use crate::time::Time;
use crate::token::Id;
use crate::watch::{Filing, Watch};

/// A waiter's place in line: its first caller's id. A repeat changes the caller but not the place.
pub(super) type Arrival = CallerId;

#[derive(Debug)]
pub(super) struct Waiter {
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
    filed_for: Option<usize>,
    groups: SmallVec<[(GroupId, Routes); 1]>,
}

/// What a request was short of when it last found no match.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Lack {
    /// The position of the step that failed.
    pub step: usize,
    /// How many more entries it needed.
    pub entries: usize,
}

/// What sort of change could serve a waiter. Those that only look come first, and are served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Interest {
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

type GroupId = u64;
type Routes = SmallVec<[u64; 4]>;

/// The waiters that share a template, so that a change is matched once for them all.
#[derive(Debug)]
struct Group {
    template: Arc<Template>,
    interest: Interest,
    filing: Filing,
    /// Each is listed under every route that reaches it, so a routed entry skips all other callers.
    members: BTreeSet<(u64, Arrival)>,
}

/// Members of a group that recent changes may have served.
#[derive(Debug)]
pub(super) struct Rousing {
    group: GroupId,
    route: u64,
    pub interest: Interest,
    /// The entries that came on offer.
    pub offers: Vec<Id>,
    /// The member whose turn is next.
    next: Option<Arrival>,
}

#[derive(Debug, Default)]
pub(super) struct Waiters {
    all: HashMap<Arrival, Box<Waiter>>,
    /// Only where a repeat has taken over.
    by_caller: HashMap<CallerId, Arrival>,
    deadlines: BTreeSet<(Time, Arrival)>,
    stalled: VecDeque<Arrival>,
    groups: HashMap<GroupId, Group>,
    group_ids: HashMap<(Arc<Template>, Interest), GroupId>,
    last_group: GroupId,
    watch: Watch<GroupId>,
    pub rousings: Vec<Rousing>,
    rousing_of: HashMap<(GroupId, u64), usize>,
    /// Lookers before consumers, and then the longest wait first.
    turns: BinaryHeap<Reverse<(bool, Arrival, usize)>>,
    /// No waiting follower wants any event before this one.
    pub events_offered: u64,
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
    fn blocker(&self) -> Option<&Fetch> {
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
    fn concerns(&self) -> impl Iterator<Item = (Arc<Template>, Interest)> {
        let (blocker, interest) = (self.blocker(), Interest::of(&self.request));
        let offers = blocker.map(|fetch| {
            (fetch.template.clone(), if fetch.verb == Verb::Read { Interest::Read } else { Interest::Take })
        });
        let changes =
            self.templates().filter(move |_| blocker.is_none()).map(move |template| (template.clone(), interest));
        let named = self.request.action.steps().iter().filter_map(Step::named_entry);
        offers.into_iter().chain(changes).chain(named.map(|id| (Arc::new(Template::of_entry(id)), Interest::Act)))
    }

    fn routes(&self, interest: Interest) -> Routes {
        let step = self.request.action.steps().get(self.filed_for.unwrap_or(0)).filter(|_| interest.needs_offer());
        Identity::routes(if let Some(Step::Fetch(fetch)) = step { fetch.caller.as_ref() } else { None })
    }
}

impl Waiters {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Waiter> {
        self.all.values().map(|waiter| &**waiter)
    }

    pub fn contains(&self, arrival: Arrival) -> bool {
        self.all.contains_key(&arrival)
    }

    pub fn arrival_of(&self, caller: CallerId) -> Option<Arrival> {
        let arrival = self.by_caller.get(&caller).copied().unwrap_or(caller);
        self.all.get(&arrival).filter(|waiter| waiter.caller == caller).map(|_| arrival)
    }

    /// Lends a waiter out. It must come back by `wait`, `stall` or `retire`.
    pub fn take(&mut self, arrival: Arrival) -> Option<Box<Waiter>> {
        self.all.remove(&arrival)
    }

    /// Keeps a waiter that nothing serves at present.
    pub fn wait(&mut self, mut waiter: Box<Waiter>) {
        let step = waiter.blocker().map(|_| waiter.lack.step);
        if waiter.groups.is_empty() || waiter.filed_for != step {
            waiter.filed_for = step;
            let old = std::mem::take(&mut waiter.groups);
            self.leave(waiter.arrival, &old);
            let join = |(template, interest)| self.join(&template, interest, waiter.routes(interest), waiter.arrival);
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

    pub fn retire(&mut self, waiter: &Waiter) {
        self.by_caller.remove(&waiter.caller);
        self.deadlines.remove(&(waiter.until, waiter.arrival));
        self.leave(waiter.arrival, &waiter.groups);
    }

    fn leave(&mut self, arrival: Arrival, groups: &[(GroupId, Routes)]) {
        for (id, routes) in groups {
            let Some(group) = self.groups.get_mut(id) else { continue };
            routes.iter().for_each(|route| _ = group.members.remove(&(*route, arrival)));
            if group.members.is_empty()
                && let Some(group) = self.groups.remove(id)
            {
                self.watch.remove(&group.template, &group.filing, *id);
                self.group_ids.remove(&(group.template, group.interest));
            }
        }
    }

    /// Gives a waiter a new caller and deadline, and returns the old caller.
    pub fn take_over(&mut self, arrival: Arrival, caller: CallerId, until: Time) -> Option<CallerId> {
        let waiter = self.all.get_mut(&arrival)?;
        self.deadlines.remove(&(waiter.until, arrival));
        self.deadlines.extend((until != Time::NEVER && !waiter.stalled).then_some((until, arrival)));
        self.by_caller.remove(&waiter.caller);
        self.by_caller.insert(caller, arrival);
        waiter.until = until;
        Some(std::mem::replace(&mut waiter.caller, caller))
    }

    fn join(
        &mut self,
        template: &Arc<Template>,
        interest: Interest,
        routes: Routes,
        arrival: Arrival,
    ) -> (GroupId, Routes) {
        let id = *self.group_ids.entry((template.clone(), interest)).or_insert_with(|| {
            self.last_group += 1;
            self.last_group
        });
        let group = self.groups.entry(id).or_insert_with(|| Group {
            template: template.clone(),
            interest,
            filing: self.watch.insert(template, id),
            members: BTreeSet::new(),
        });
        group.members.extend(routes.iter().map(|route| (*route, arrival)));
        (id, routes)
    }

    #[inline]
    pub fn next_deadline(&self) -> Option<(Time, Arrival)> {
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

    /// Marks those that a committed change may serve.
    #[inline]
    pub fn notice(&mut self, change: &Change, store: &Store) {
        if self.watch.is_empty() {
            return;
        }
        let (before, after) = (change.before.as_ref(), change.after.as_ref());
        if let Some(after) = after {
            self.notice_entry(after, after.is_offered());
        }
        // With the same data and labels it matches the same templates.
        let alike = |before: &Entry| {
            after.is_some_and(|after| {
                arcstr::ArcStr::ptr_eq(&before.data, &after.data) && before.labels() == after.labels()
            })
        };
        if let Some(before) = before.filter(|before| !alike(before)) {
            self.notice_entry(before, false);
        }
        if let Some(front) = before
            .and_then(|before| store.lane_front(before.labels().lane.as_ref()?))
            .filter(|front| front.id != change.id)
        {
            self.notice_entry(front, front.is_offered());
        }
    }

    fn notice_entry(&mut self, entry: &Entry, offered: bool) {
        let Waiters { watch, groups, rousings, rousing_of, turns, .. } = self;
        watch.candidates(entry, |id| {
            let Some(group) = groups.get(&id) else { return };
            let interest = group.interest;
            if (interest.needs_offer() && !offered) || !group.template.matches(entry) {
                return;
            }
            let route = if interest.needs_offer() { Identity::route(entry.labels().to.as_ref()) } else { EVERYONE };
            let position = *rousing_of.entry((id, route)).or_insert_with(|| {
                rousings.push(Rousing { group: id, route, interest, offers: Vec::new(), next: None });
                rousings.len() - 1
            });
            let rousing = &mut rousings[position];
            rousing.offers.extend(interest.needs_offer().then_some(entry.id));
            let first = group.member_after(route, CallerId(0));
            if std::mem::replace(&mut rousing.next, first) != first {
                turns.extend(first.map(|first| Reverse((interest.consumes(), first, position))));
            }
        });
    }

    /// The next waiter to try, and the position of what roused it. `None` ends the round.
    #[inline]
    pub fn next_turn(&mut self) -> Option<(Arrival, usize)> {
        while let Some(Reverse((consumes, arrival, position))) = self.turns.pop() {
            let rousing = &mut self.rousings[position];
            if rousing.next == Some(arrival) {
                rousing.next =
                    self.groups.get(&rousing.group).and_then(|group| group.member_after(rousing.route, arrival));
                self.turns.extend(rousing.next.map(|next| Reverse((consumes, next, position))));
                return Some((arrival, position));
            }
        }
        if !self.rousings.is_empty() {
            self.rousings.clear();
            self.rousing_of.clear();
            self.rousing_of.shrink_to(16);
        }
        None
    }

    /// Ends a rousing whose offers have all gone.
    pub fn calm(&mut self, position: usize) {
        self.rousings[position].next = None;
    }

    /// All that is on offer to a waiter in this round: entries may have reached it by several routes.
    pub fn offers_for<'a>(&'a self, waiter: &'a Waiter) -> impl Iterator<Item = &'a [Id]> {
        let keys = waiter.groups.iter().take(1).flat_map(|(group, routes)| routes.iter().map(|route| (*group, *route)));
        keys.filter_map(|key| self.rousing_of.get(&key)).map(|position| &self.rousings[*position].offers[..])
    }
}

impl Group {
    fn member_after(&self, route: u64, after: Arrival) -> Option<Arrival> {
        let (found, arrival) = *self.members.range((route, CallerId(after.0 + 1))..).next()?;
        (found == route).then_some(arrival)
    }
}
