//! Retained messages. Their entries are the only copy, and a new subscription gets them a slice at a time, as fast as
//! its client reads.

use std::ops::Bound;
use std::sync::Arc;

use tupled_model::entry::Entry;
use tupled_model::token::Id;
use tupled_model::topic::includes;

use crate::context::Context;
use crate::delivery::Grant;
use crate::entries::{message_in, sender};
use crate::replay::Replay;
use crate::session::Session;
use crate::state::State;

const SLICE_BYTES: usize = 16 << 10;
const SLICE_TOPICS: usize = 2000;

impl State {
    /// Keeps the index in step with a change to an entry.
    pub fn index_retained(&mut self, cx: &mut Context<'_>, before: Option<&Entry>, after: Option<&Entry>) {
        let weight = |topic: &str| 64 + topic.len();
        if let Some(topic) = before.and_then(Entry::retained_topic)
            && self.retained.remove(&*topic).is_some()
        {
            cx.common.other_bytes -= weight(&topic);
        }
        if let Some((topic, entry)) = after.and_then(Entry::retained_topic).zip(after)
            && self.retained.insert(Box::from(&*topic), entry.id).is_none()
        {
            cx.common.other_bytes += weight(&topic);
        }
    }

    /// Sends a session the next slice of the retained messages that it is owed.
    pub fn replay(&mut self, cx: &mut Context<'_>, key: usize) {
        let (session, mut allowance) = (&mut self.sessions[key], SLICE_TOPICS);
        while let Some((filter, mut replay)) = session.replays.pop_first() {
            let prefix = filter.split(['+', '#']).next().unwrap_or_default();
            let is_exact = prefix == filter;
            // `a/#` matches `a` too.
            let prefix = if is_exact { prefix } else { prefix.strip_suffix('/').unwrap_or(prefix) };
            let start = replay.after.as_deref().map_or(Bound::Included(prefix), Bound::Excluded);
            let topics = self.retained.range::<str, _>((start, Bound::Unbounded));
            let mut topics =
                topics.take_while(|(topic, _)| if is_exact { ***topic == *prefix } else { topic.starts_with(prefix) });
            let mut last = None;
            let is_finished = loop {
                let Some((topic, id)) = topics.next() else { break true };
                let (messages, bytes) = session.link.as_ref().map(|link| link.outbox.backlog()).unwrap_or_default();
                let has_room = bytes < SLICE_BYTES && cx.has_room(messages, bytes);
                if allowance == 0 || !has_room || !session.is_hungry(cx) {
                    break false;
                }
                (last, allowance, cx.work) = (Some(topic), allowance - 1, cx.work + 64);
                if includes(&filter, topic) && !replay.early.contains_key(topic) {
                    send(cx, session, &filter, &replay, *id);
                }
            };
            if is_finished {
                replay.erase(cx);
                continue;
            } else if last.is_some() {
                replay.after = last.cloned();
                replay.save(cx);
            }
            session.replays.insert(filter, replay);
            break;
        }
    }

    /// Sends the retained message that a session is still owed on a topic, which must not come after a newer one.
    #[cold]
    pub fn replay_early(&mut self, cx: &mut Context<'_>, key: usize, topic: &str) {
        let (session, Some(id)) = (&mut self.sessions[key], self.retained.get(topic)) else { return };
        let mut replays = std::mem::take(&mut session.replays);
        for (filter, replay) in replays.iter_mut().filter(|(filter, _)| includes(filter, topic)) {
            if replay.advance(cx, topic) {
                send(cx, session, filter, replay, *id);
            }
        }
        session.replays = replays;
    }

    /// Gives a session all that it has room for, from wherever that waits.
    pub fn feed(&mut self, cx: &mut Context<'_>, key: usize) {
        let has_backlog = self.sessions[key].link.as_ref().is_some_and(|link| link.outbox.tally().bytes > 0);
        let sent_before = cx.common.figures.sent;
        self.sessions[key].pump(cx);
        self.replay(cx, key);
        for position in 0..self.sessions[key].groups.len() {
            self.distribute(cx, self.sessions[key].groups[position]);
        }
        // If a full outbox was not what held a group's messages back, they are not for this member.
        let (session, may_be_full) = (&self.sessions[key], has_backlog || cx.common.figures.sent > sent_before);
        let group_waits = may_be_full && session.groups.iter().any(|at| !self.groups[*at].queue.is_empty());
        if group_waits || !session.replays.is_empty() || !session.queue.is_empty() {
            session.call_back();
        }
    }
}

fn send(cx: &mut Context<'_>, session: &mut Session, filter: &str, replay: &Replay, id: Id) {
    let options = session.subscriptions[filter].options;
    let is_owed = |entry: &&Entry| {
        entry.reader_position().is_some_and(|serial| serial < replay.horizon)
            && !(options.no_local && entry.labels().from.is_some() && entry.labels().from == sender(&session.id))
    };
    let message = cx.space.get(id).filter(is_owed).and_then(|entry| message_in(entry, cx.now));
    if let Some(message) = message.filter(|message| !message.payload.is_empty()) {
        let grant = Grant { retain: true, ..Grant::new(&message, options) };
        session.offer(cx, &Arc::new(message), grant);
    }
}
