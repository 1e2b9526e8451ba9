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
use crate::gates::{Gate, Templates};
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
    /// Gates that had turned the group away, and have made room.
    gates: Vec<Gate>,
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
    /// A gate has opened in this round, so an entry may be had that is nobody's offer.
    pub has_openings: bool,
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
        for id in self.index.candidates(entry, budget) {
            let Some(Group { template, interest, .. }) = self.groups.get(&id) else { continue };
            // Where it would take too long to tell, the waiter finds out in its own slices.
            let may_match = (offered || !interest.needs_offer())
                && template.types.matches(entry.type_name())
                && budget.guess(template, entry) != Some(false);
            if !may_match {
                continue;
            }
            let needs_offer = interest.needs_offer();
            let route = if needs_offer { Identity::route(entry.labels().to.as_ref()) } else { EVERYONE };
            self.rouse(id, route).offers.extend(needs_offer.then_some(entry.id));
        }
    }

    /// Marks those that a gate had turned away, now that it has made room.
    pub fn notice_opening(&mut self, gate: Gate, templates: Templates) {
        for key in templates
            .into_iter()
            .flat_map(|it| [Interest::Read, Interest::Take, Interest::Act].map(|interest| (it.clone(), interest)))
        {
            // Only a link's reads are turned away.
            let is_gated = key.1 != Interest::Read || key.0.narrowing.movable_except.is_some();
            if let Some(&id) = is_gated.then(|| self.group_ids.get(&key)).flatten() {
                self.rouse(id, EVERYONE).gates.push(gate);
                self.has_openings = true;
            }
        }
    }

    /// Gives the turn to the longest wait among a group's members on one route.
    #[inline]
    fn rouse(&mut self, id: GroupId, route: u64) -> &mut Wakeup {
        let (group, wakeups) = (&self.groups[&id], &mut self.wakeups);
        let position = *self.wakeup_of.entry((id, route)).or_insert_with(|| {
            let (offers, gates) = (Vec::new(), Vec::new());
            wakeups.push(Wakeup { group: id, route, interest: group.interest, offers, gates, next: None });
            wakeups.len() - 1
        });
        let first = group.member_after(route, CallerId(0));
        if std::mem::replace(&mut wakeups[position].next, first) != first {
            self.turns.extend(first.map(|first| Reverse((group.interest.consumes(), first, position))));
        }
        &mut wakeups[position]
    }

    /// Spares the rest of a crowd from being tried once its first few have taken everything, or filled every slot.
    pub fn has_more_to_give(&mut self, position: usize, store: &Entries) -> bool {
        let wakeup = &mut self.wakeups[position];
        let is_taking = wakeup.interest == Interest::Take;
        let gates =
            store.gates().filter(|_| is_taking).and_then(|it| Some((it, &self.groups.get(&wakeup.group)?.template)));
        let is_closed =
            |list: &[Gate]| gates.is_some_and(|(it, template)| it.turn_away(list, template, store.now).is_some());
        let is_gone = |id: &mut Id| {
            store.get(*id).is_none_or(|entry| {
                !entry.is_offered()
                    || (is_taking && !store.lane_lets_through(entry))
                    || gates.is_some_and(|(gates, _)| is_closed(&gates.limits.gates_of(entry)))
            })
        };
        while wakeup.offers.pop_if(is_gone).is_some() {}
        while wakeup.gates.pop_if(|gate| is_closed(&[*gate])).is_some() {}
        !wakeup.offers.is_empty() || !wakeup.gates.is_empty() || !wakeup.interest.needs_offer()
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
            self.has_openings = false;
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
