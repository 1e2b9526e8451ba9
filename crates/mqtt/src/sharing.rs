//! Shared subscriptions: each message goes to one member, in turn among those that keep up.

use std::cell::LazyCell;
use std::sync::Arc;

use arcstr::ArcStr;

use crate::context::Context;
use crate::delivery::{Delivery, Grant, Queue};
use crate::message::Message;
use crate::session::Session;
use crate::state::{Group, State, Subscriber};
use crate::subscription::Options;

impl State {
    pub fn join(&mut self, key: usize, name: &ArcStr, filter: &str, options: Options) {
        let at = *self.by_group_name.entry(name.clone()).or_insert_with(|| {
            let (name, members, queue) = (name.clone(), Vec::new(), Queue::default());
            self.groups.insert(Group { name, members, turn: 0, durable_members: 0, queue, has_warned: false })
        });
        self.tree.insert(filter, Subscriber::Group(at), Options::default());
        let (group, session) = (&mut self.groups[at], &mut self.sessions[key]);
        match group.members.iter_mut().find(|(member, _)| *member == key) {
            Some(member) => member.1 = options,
            None => {
                group.members.push((key, options));
                group.durable_members += usize::from(session.is_durable);
                session.groups.push(at);
            }
        }
    }

    pub fn leave(&mut self, cx: &mut Context<'_>, key: usize, name: &str, filter: &str) {
        let Some(&at) = self.by_group_name.get(name) else { return };
        let (group, session) = (&mut self.groups[at], &mut self.sessions[key]);
        group.members.retain(|(member, _)| *member != key);
        group.durable_members -= usize::from(session.is_durable);
        session.groups.retain(|group| *group != at);
        if group.members.is_empty() {
            self.groups.remove(at).queue.erase_front_while(cx, |_| true);
            self.by_group_name.remove(name);
            self.tree.remove(filter, Subscriber::Group(at));
        }
    }

    pub fn offer_to_group(&mut self, cx: &mut Context<'_>, at: usize, message: &Arc<Message>) {
        let is_next = message.qos == 0 || self.groups[at].queue.is_empty();
        let member = is_next.then(|| self.next_member(at, message, |session| session.is_hungry(cx))).flatten();
        let (group, grant) = (&self.groups[at], Grant { qos: message.qos, ..Grant::default() });
        let mut delivery = Delivery::new(message, grant, Some(group.name.clone()));
        if member.is_none() && message.qos > 0 && group.members.iter().any(|(_, options)| options.qos > 0) {
            let group = &mut self.groups[at];
            group.queue.erase_expired(cx);
            if !cx.has_room(group.queue.len(), group.queue.bytes()) {
                return cx.note_drop(&group.name, &mut group.has_warned);
            } else if group.durable_members > 0 {
                delivery.save(cx, 0);
            }
            group.has_warned &= !group.queue.is_empty();
            group.queue.push(cx, delivery);
            if group.queue.len() == 1 {
                group.members.iter().for_each(|(member, _)| self.sessions[*member].call_back());
            }
        } else if let Some(member) = member.or_else(|| self.next_member(at, message, |session| session.link.is_some()))
        {
            self.hand_over(cx, at, member, delivery);
        }
    }

    /// Hands a group's waiting messages to the members that have room.
    pub fn distribute(&mut self, cx: &mut Context<'_>, at: usize) {
        self.groups[at].queue.erase_expired(cx);
        while let Some(message) = self.groups[at].queue.front().map(|delivery| delivery.message.clone())
            && let Some(member) = self.next_member(at, &message, |session| session.is_hungry(cx))
            && let Some(delivery) = self.groups[at].queue.remove(cx, 0)
        {
            self.hand_over(cx, at, member, delivery);
        }
    }

    fn next_member(
        &mut self,
        at: usize,
        message: &Message,
        suits: impl Fn(&Session) -> bool,
    ) -> Option<(usize, Options)> {
        let Group { members, turn, .. } = &mut self.groups[at];
        let member = |position: usize| (&self.sessions[members[position].0], members[position].1);
        let can_take = |position: usize| {
            let (session, options) = member(position);
            session.may_send(message, &Grant::new(message, options))
        };
        // A message that no connected member can take goes to one all the same, to be discarded there.
        let is_hopeless = LazyCell::new(|| !(0..members.len()).any(can_take));
        let mut positions = (*turn..*turn + members.len()).map(|position| position % members.len());
        let position = positions.find(|position| {
            let session = member(*position).0;
            suits(session) && session.rights.reads(&message.topic) && (can_take(*position) || *is_hopeless)
        })?;
        *turn = position + 1;
        Some(members[position])
    }

    /// The member's copy gets a new record, since a session's records are in the order of its ids.
    fn hand_over(&mut self, cx: &mut Context<'_>, at: usize, (key, options): (usize, Options), waiting: Delivery) {
        let (grant, session) = (Grant::new(&waiting.message, options), &mut self.sessions[key]);
        if grant.qos > 0 {
            let delivery = Delivery::new(&waiting.message, grant, waiting.group.clone());
            session.launch(cx, delivery, self.groups[at].durable_members > 0);
        } else if !waiting.message.is_expired(cx.now) {
            session.offer(cx, &waiting.message, grant);
        }
        waiting.erase(cx);
    }

    /// The group that takes a delivery back from a member that has gone. At QoS 2 the member may have passed it on
    /// already, so no other may get it.
    pub fn group_to_retry(&self, delivery: &Delivery) -> Option<usize> {
        let is_safe = delivery.grant.qos == 1 || delivery.id == 0;
        self.by_group_name.get(delivery.group.as_ref().filter(|_| is_safe)?).copied()
    }

    /// Gives the shared messages of a session that has lost its connection to the other members.
    pub fn take_back_shared(&mut self, cx: &mut Context<'_>, key: usize) {
        let mut groups = Vec::new();
        for position in (0..self.sessions[key].in_flight.len()).rev() {
            if let Some(at) = self.group_to_retry(&self.sessions[key].in_flight[position])
                && let Some(delivery) = self.sessions[key].in_flight.remove(cx, position)
            {
                self.groups[at].queue.insert(cx, 0, delivery);
                groups.push(at);
            }
        }
        groups.dedup();
        for at in groups {
            self.distribute(cx, at);
            self.groups[at].members.iter().for_each(|(member, _)| self.sessions[*member].call_back());
        }
    }
}
