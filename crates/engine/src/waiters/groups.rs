//! Waiters indexed by what could serve them, and the order in which a change wakes them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;
use tupled_model::entry::Entry;
use tupled_model::identity::{EVERYONE, Identity};
use tupled_model::template::Template;
use tupled_model::token::Id;

use super::interest::Interest;
use crate::budget::Budget;
use crate::change::Change;
use crate::halt::CallerId;
use crate::store::Entries;
use crate::template_index::{Filing, TemplateIndex};

pub(super) type GroupId = u64;
pub(super) type Routes = SmallVec<[u64; 4]>;

/// The waiters that share a template, so that a change is matched once for them all.
#[derive(Debug)]
struct Group {
    template: Arc<Template>,
    interest: Interest,
    filing: Filing,
    /// Each is listed under every route that reaches it, so a routed entry skips all other callers.
    members: BTreeSet<(u64, CallerId)>,
}

/// Members of a group that recent changes may have served.
#[derive(Debug)]
pub(crate) struct Wakeup {
    group: GroupId,
    route: u64,
    pub interest: Interest,
    /// The entries that came on offer.
    pub offers: Vec<Id>,
    /// The member whose turn is next.
    next: Option<CallerId>,
}

#[derive(Debug, Default)]
pub(crate) struct Groups {
    groups: HashMap<GroupId, Group>,
    group_ids: HashMap<(Arc<Template>, Interest), GroupId>,
    last_group: GroupId,
    index: TemplateIndex<GroupId>,
    pub wakeups: Vec<Wakeup>,
    wakeup_of: HashMap<(GroupId, u64), usize>,
    /// Lookers before consumers, and then the longest wait first.
    turns: BinaryHeap<Reverse<(bool, CallerId, usize)>>,
    /// No waiting follower wants any event before this one.
    pub events_offered: u64,
}

impl Groups {
    pub(super) fn join(
        &mut self,
        template: &Arc<Template>,
        interest: Interest,
        routes: Routes,
        arrival: CallerId,
    ) -> (GroupId, Routes) {
        let id = *self.group_ids.entry((template.clone(), interest)).or_insert_with(|| {
            self.last_group += 1;
            self.last_group
        });
        let group = self.groups.entry(id).or_insert_with(|| Group {
            template: template.clone(),
            interest,
            filing: self.index.insert(template, id),
            members: BTreeSet::new(),
        });
        group.members.extend(routes.iter().map(|route| (*route, arrival)));
        (id, routes)
    }

    pub(super) fn leave(&mut self, arrival: CallerId, groups: &[(GroupId, Routes)]) {
        for (id, routes) in groups {
            let Some(group) = self.groups.get_mut(id) else { continue };
            routes.iter().for_each(|route| _ = group.members.remove(&(*route, arrival)));
            if group.members.is_empty()
                && let Some(group) = self.groups.remove(id)
            {
                self.index.remove(&group.template, &group.filing, *id);
                self.group_ids.remove(&(group.template, group.interest));
            }
        }
    }

    /// Marks those that a committed change may serve.
    #[inline]
    pub fn notice(&mut self, change: &Change, store: &Entries, budget: &mut Budget) {
        if self.index.is_empty() {
            return;
        }
        let (before, after) = (change.before.as_ref(), change.after.as_ref());
        if let Some(after) = after {
            self.notice_entry(after, after.is_offered(), budget);
        }
        // With the same text and labels it matches the same templates.
        if let Some(before) = before.filter(|before| after.is_none_or(|after| !before.differs_only_in_status(after))) {
            self.notice_entry(before, false, budget);
        }
        let lanes = before.into_iter().flat_map(Entry::lanes);
        for front in lanes.flat_map(|lane| store.lane_fronts(lane)).filter(|front| front.id != change.id) {
            self.notice_entry(front, front.is_offered(), budget);
        }
    }

    fn notice_entry(&mut self, entry: &Entry, offered: bool, budget: &mut Budget) {
        let Groups { index, groups, wakeups, wakeup_of, turns, .. } = self;
        for id in index.candidates(entry, budget) {
            let Some(Group { template, interest, .. }) = groups.get(&id) else { continue };
            // Where it would take too long to tell, the waiter finds out in its own slices.
            let may_match = (offered || !interest.needs_offer())
                && template.types.matches(entry.type_name())
                && budget.guess(template, entry) != Some(false);
            if !may_match {
                continue;
            }
            let (group, interest) = (&groups[&id], *interest);
            let route = if interest.needs_offer() { Identity::route(entry.labels().to.as_ref()) } else { EVERYONE };
            let position = *wakeup_of.entry((id, route)).or_insert_with(|| {
                wakeups.push(Wakeup { group: id, route, interest, offers: Vec::new(), next: None });
                wakeups.len() - 1
            });
            let wakeup = &mut wakeups[position];
            wakeup.offers.extend(interest.needs_offer().then_some(entry.id));
            let first = group.member_after(route, CallerId(0));
            if std::mem::replace(&mut wakeup.next, first) != first {
                turns.extend(first.map(|first| Reverse((interest.consumes(), first, position))));
            }
        }
    }

    /// The next waiter to try, and the position of what woke it. `None` ends the round.
    #[inline]
    pub fn next_turn(&mut self) -> Option<(CallerId, usize)> {
        while let Some(Reverse((consumes, arrival, position))) = self.turns.pop() {
            let wakeup = &mut self.wakeups[position];
            if wakeup.next == Some(arrival) {
                wakeup.next =
                    self.groups.get(&wakeup.group).and_then(|group| group.member_after(wakeup.route, arrival));
                self.turns.extend(wakeup.next.map(|next| Reverse((consumes, next, position))));
                return Some((arrival, position));
            }
        }
        if !self.wakeups.is_empty() {
            self.wakeups.clear();
            self.wakeup_of.clear();
            self.wakeup_of.shrink_to(16);
        }
        None
    }

    /// Ends a wakeup whose offers have all gone.
    pub fn calm(&mut self, position: usize) {
        self.wakeups[position].next = None;
    }

    /// All that is on offer in this round to a member of these groups: entries may have reached it by several routes.
    pub(super) fn offers_for<'a>(&'a self, groups: &'a [(GroupId, Routes)]) -> impl Iterator<Item = &'a [Id]> {
        let keys = groups.iter().take(1).flat_map(|(group, routes)| routes.iter().map(|route| (*group, *route)));
        keys.filter_map(|key| self.wakeup_of.get(&key)).map(|position| &self.wakeups[*position].offers[..])
    }
}

impl Group {
    fn member_after(&self, route: u64, after: CallerId) -> Option<CallerId> {
        let (found, arrival) = *self.members.range((route, CallerId(after.0 + 1))..).next()?;
        (found == route).then_some(arrival)
    }
}
