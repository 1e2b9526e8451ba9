//! Waiters indexed by what could serve them, and the order in which a change rouses them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Arrival, Interest, Waiter};
use crate::entry::Entry;
use crate::identity::{EVERYONE, Identity};
use crate::space::CallerId;
use crate::space::commit::Change;
use crate::store::Store;
use crate::template::Template;
use crate::token::Id;
use crate::watch::{Filing, Watch};

pub(super) type GroupId = u64;
pub(super) type Routes = SmallVec<[u64; 4]>;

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
pub(in crate::space) struct Rousing {
    group: GroupId,
    route: u64,
    pub interest: Interest,
    /// The entries that came on offer.
    pub offers: Vec<Id>,
    /// The member whose turn is next.
    next: Option<Arrival>,
}

#[derive(Debug, Default)]
pub(in crate::space) struct Groups {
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

impl Groups {
    pub(super) fn join(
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

    pub(super) fn leave(&mut self, arrival: Arrival, groups: &[(GroupId, Routes)]) {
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
        let lanes = before.into_iter().flat_map(Entry::lanes);
        for front in lanes.flat_map(|lane| store.lane_fronts(lane)).filter(|front| front.id != change.id) {
            self.notice_entry(front, front.is_offered());
        }
    }

    fn notice_entry(&mut self, entry: &Entry, offered: bool) {
        let Groups { watch, groups, rousings, rousing_of, turns, .. } = self;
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
