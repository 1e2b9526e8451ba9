//! A session's present connection, as the broker sees it.

use std::sync::Arc;

use foldhash::HashMap;
use tupled_model::entry::Entry;

use crate::config::{MOST_ALIASES, MOST_IN_FLIGHT};
use crate::context::Context;
use crate::message::Message;
use crate::outbox::{LARGEST_COPIED, Outbox};
use crate::wire::{self, Ack, Connect, Dialect, Envelope, Reason, Refusal};

/// A longer topic gets no alias from the server, which would have to keep a copy of it.
const LONGEST_ALIASED: usize = 256;

pub(crate) struct Link {
    pub outbox: Arc<Outbox>,
    pub dialect: Dialect,
    /// The most messages that may be in flight to it.
    pub window: usize,
    /// How many of the session's messages in flight have been sent on this connection.
    pub sent: usize,
    /// An entry as this client's messages are, but for their data.
    pub blank: Option<Entry>,
    their_aliases: Vec<Box<str>>,
    our_aliases: HashMap<Box<str>, u16>,
    most_aliases: u16,
}

impl Link {
    pub fn new(outbox: Arc<Outbox>, dialect: Dialect, connect: &Connect) -> Link {
        Link {
            outbox,
            dialect,
            window: connect.receive_maximum.min(MOST_IN_FLIGHT).into(),
            sent: 0,
            blank: None,
            their_aliases: Vec::new(),
            our_aliases: HashMap::default(),
            most_aliases: connect.alias_maximum.min(MOST_ALIASES),
        }
    }

    /// Sends a packet once the changes so far are durable.
    pub fn reply(&self, cx: &mut Context<'_>, write: impl FnOnce(&mut Vec<u8>, Dialect)) {
        if self.outbox.push(cx.round(), None, |out| write(out, self.dialect)) {
            cx.common.waiting.push(self.outbox.clone());
        }
    }

    pub fn acknowledge(&self, cx: &mut Context<'_>, step: Ack, id: u16, refusal: Option<&Refusal>) {
        self.reply(cx, |out, dialect| wire::write_ack(out, step, id, refusal, dialect));
    }

    /// The message must [fit](Envelope::fits).
    #[inline]
    pub fn send(&mut self, cx: &mut Context<'_>, message: &Message, mut envelope: Envelope<'_>) {
        if self.most_aliases > 0 {
            envelope.alias = self.alias_for(message, envelope);
        }
        let (round, now) = (if message.qos > 0 { cx.round() } else { 0 }, cx.now);
        let write = |out: &mut Vec<u8>| wire::write_publish_head(out, message, envelope, self.dialect, now);
        if self.outbox.push(round, Some(&message.payload), write) {
            cx.common.waiting.push(self.outbox.clone());
        }
        cx.common.figures.sent += 1;
        cx.work += 32 + message.topic.len() + message.payload.len().min(LARGEST_COPIED);
    }

    /// The first topics that a client gets keep their aliases.
    fn alias_for(&mut self, message: &Message, envelope: Envelope<'_>) -> Option<(u16, bool)> {
        let (known, next) = (self.our_aliases.get(&message.topic).copied(), self.our_aliases.len() as u16 + 1);
        let is_worth_one = next <= self.most_aliases && message.topic.len() <= LONGEST_ALIASED;
        let alias = known.map(|alias| (alias, true)).or(is_worth_one.then_some((next, false)));
        let alias = alias.filter(|_| Envelope { alias, ..envelope }.fits(message, self.dialect))?;
        if known.is_none() {
            self.our_aliases.insert(message.topic.clone(), next);
        }
        Some(alias)
    }

    /// Learns the client's alias for a topic, or puts the topic in its place.
    pub fn resolve(&mut self, alias: u16, topic: &mut Box<str>) -> Result<(), Refusal> {
        if !(1..=MOST_ALIASES).contains(&alias) {
            return Err(Refusal::new(Reason::TopicAliasInvalid, format!("a topic alias is from 1 to {MOST_ALIASES}")));
        }
        self.their_aliases.resize(self.their_aliases.len().max(alias.into()), Box::default());
        let known = &mut self.their_aliases[usize::from(alias - 1)];
        match (topic.is_empty(), known.is_empty()) {
            (true, true) => return Err(Refusal::protocol("the topic alias has not been given a topic")),
            (true, false) => topic.clone_from(known),
            (false, _) => known.clone_from(topic),
        }
        Ok(())
    }

    /// Ends the connection, and tells a client of version 5 why.
    pub fn close(&self, refusal: Option<&Refusal>) {
        if let Some(refusal) = refusal {
            self.outbox.push(0, None, |out| wire::write_disconnect(out, refusal, self.dialect));
        }
        self.outbox.close();
    }
}
