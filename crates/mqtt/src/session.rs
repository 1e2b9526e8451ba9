//! What the broker keeps for one client id, and how messages flow to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arcstr::ArcStr;
use foldhash::HashMap;
use tupled_model::access::{Access, Right};
use tupled_model::codec::{Decoder, put_bytes, put_number};
use tupled_model::error::Error;
use tupled_model::log_record::Damaged;
use tupled_model::time::{Span, Time};
use tupled_model::topic::MESSAGE;

use crate::config::GRACE;
use crate::context::{Context, Record};
use crate::delivery::{Delivery, Grant, Queue};
use crate::link::Link;
use crate::message::{Message, Will};
use crate::replay::Replay;
use crate::subscription::Subscription;
use crate::wire::{Ack, Envelope};

/// A client is given more from a shared subscription, or of the retained messages, only while it has fewer in flight.
const FEW: usize = 64;

/// A token's permissions, with what they come to for messages.
pub(crate) struct Rights {
    pub access: Arc<Access>,
    reads: bool,
    writes: bool,
}

impl Rights {
    pub fn new(access: Arc<Access>, space: &str) -> Rights {
        let reaches = access.covers_space(space) && access.covers_type(MESSAGE);
        Rights { reads: reaches && access.has(Right::Read), writes: reaches && access.has(Right::Write), access }
    }

    pub fn reads_any(&self) -> bool {
        self.reads
    }

    #[inline]
    pub fn reads(&self, topic: &str) -> bool {
        self.reads && self.access.covers_topic(topic)
    }

    #[inline]
    pub fn require_write(&self, topic: &str, space: &str) -> Result<(), Error> {
        if !self.writes {
            self.access
                .require_space(space)
                .and(self.access.require_type(MESSAGE))
                .and(self.access.require(Right::Write))?;
        }
        if self.access.covers_topic(topic) { Ok(()) } else { Err(self.access.topic_refusal()) }
    }
}

pub(crate) struct Session {
    pub id: ArcStr,
    pub rights: Rights,
    /// It was to outlast its first connection, so its subscriptions and messages are stored.
    pub is_durable: bool,
    /// In seconds. The highest means never.
    pub expiry: u32,
    pub will: Option<Box<Will>>,
    pub record: u64,
    pub link: Option<Link>,
    /// When its last connection ended, and whether that was by a restart or failover.
    pub left_at: Time,
    pub was_cut_off: bool,
    pub subscriptions: HashMap<ArcStr, Subscription>,
    /// Those of its subscriptions that are shared.
    pub groups: Vec<usize>,
    pub replays: BTreeMap<ArcStr, Replay>,
    pub queue: Queue,
    /// In the order of their ids.
    pub in_flight: Queue,
    pub last_id: u16,
    /// The ids of its own QoS 2 messages that it has yet to release, with their records.
    pub receipts: HashMap<u16, u64>,
    has_warned: bool,
}

impl Session {
    pub fn new(id: ArcStr, rights: Rights, expiry: u32) -> Session {
        Session {
            id,
            rights,
            is_durable: expiry > 0,
            expiry,
            will: None,
            record: 0,
            link: None,
            left_at: Time::NEVER,
            was_cut_off: false,
            subscriptions: HashMap::default(),
            groups: Vec::new(),
            replays: BTreeMap::new(),
            queue: Queue::default(),
            in_flight: Queue::default(),
            last_id: 0,
            receipts: HashMap::default(),
            has_warned: false,
        }
    }

    /// Stores it if a restart would need it, which is also so for the will of one that is not durable.
    pub fn save(&mut self, cx: &mut Context<'_>) {
        if !self.is_durable && self.will.is_none() {
            return cx.erase(Record::Session, std::mem::take(&mut self.record));
        }
        cx.save(Record::Session, &mut self.record, |out| {
            put_bytes(out, self.id.as_bytes());
            put_bytes(out, serde_json::to_vec(&*self.rights.access).expect("permissions are JSON"));
            put_number(out, self.expiry.into());
            put_number(out, self.left_at.0);
            if let Some(will) = &self.will {
                put_number(out, will.delay.0);
                will.message.encode(out);
            }
        });
    }

    pub fn decode(record: u64, mut from: Decoder<'_>, space: &str, now: Time) -> Result<Session, Damaged> {
        let id = from.text()?.into();
        let access =
            serde_json::from_slice(from.bytes()?).map_err(|_| Damaged("a session's permissions are not JSON"))?;
        let mut session = Session::new(id, Rights::new(Arc::new(access), space), from.number()? as u32);
        let left_at = Time(from.number()?);
        (session.record, session.was_cut_off, session.left_at) = (record, left_at == Time::NEVER, left_at.min(now));
        if !from.0.is_empty() {
            session.will = Some(Box::new(Will { delay: Span(from.number()?), message: Message::decode(&mut from)? }));
        }
        Ok(session)
    }

    /// Roughly its memory, without its subscriptions and messages.
    pub fn weight(&self) -> usize {
        size_of::<Session>() + 256 + self.id.len()
    }

    pub fn ends_at(&self) -> Time {
        if self.expiry == u32::MAX { Time::NEVER } else { self.left_at.after(Span::seconds(self.expiry.into())) }
    }

    /// When its will is published or, with none, when it ends.
    pub fn due_at(&self) -> Time {
        let Some(will) = &self.will else { return self.ends_at() };
        let due = self.left_at.after(will.delay).min(self.ends_at());
        if self.was_cut_off { due.max(self.left_at.after(GRACE)) } else { due }
    }

    /// Sends a message, queues it, or drops it for want of room.
    #[inline]
    pub fn offer(&mut self, cx: &mut Context<'_>, message: &Arc<Message>, grant: Grant) {
        if !self.rights.reads(&message.topic) {
            return;
        } else if grant.qos > 0 {
            return self.enqueue(cx, Delivery::new(message, grant, None));
        }
        let Some(link) = self.link.as_mut().filter(|link| grant.envelope().fits(message, link.dialect)) else { return };
        let (messages, bytes) = link.outbox.backlog();
        if cx.has_room(messages, bytes) {
            self.has_warned &= bytes > 0 || !self.queue.is_empty();
            link.send(cx, message, grant.envelope());
        } else {
            cx.note_drop(&self.id, &mut self.has_warned);
        }
    }

    fn enqueue(&mut self, cx: &mut Context<'_>, mut delivery: Delivery) {
        if self.queue.is_empty() && self.may_launch(cx) {
            self.has_warned = false;
            return self.launch(cx, delivery, self.is_durable);
        }
        self.queue.erase_expired(cx);
        if !cx.has_room(self.queue.len(), self.queue.bytes()) {
            return cx.note_drop(&self.id, &mut self.has_warned);
        }
        if self.is_durable {
            delivery.save(cx, self.record);
        }
        cx.work += 256;
        self.queue.push(cx, delivery);
        self.call_back();
    }

    /// For when a message waits for it. An acknowledgement would bring it back to the broker, so with nothing in flight
    /// its connection must come by itself.
    pub fn call_back(&self) {
        if let Some(link) = self.link.as_ref().filter(|_| self.in_flight.is_empty()) {
            link.outbox.promise_more();
        }
    }

    fn next_id(&self) -> u16 {
        self.last_id.checked_add(1).unwrap_or(1)
    }

    /// Ids are given in turn, so only the oldest in flight can be in the way of the next.
    fn may_launch(&self, cx: &Context<'_>) -> bool {
        let Some(link) = &self.link else { return false };
        link.sent == self.in_flight.len()
            && link.sent < link.window
            && cx.has_room(0, self.in_flight.bytes())
            // A client can acknowledge what it has not read.
            && cx.has_room(0, link.outbox.tally().bytes / 2)
            && self.in_flight.front().is_none_or(|oldest| oldest.id != self.next_id())
    }

    /// Whether it is connected and keeping up.
    pub fn is_hungry(&self, cx: &Context<'_>) -> bool {
        self.queue.is_empty() && self.in_flight.len() < FEW && self.may_launch(cx)
    }

    /// Gives a delivery its id and sends it. The id is stored first, so that a restart repeats it under the same one.
    pub fn launch(&mut self, cx: &mut Context<'_>, mut delivery: Delivery, is_stored: bool) {
        let is_wanted = self.may_send(&delivery.message, &delivery.grant) && !delivery.message.is_expired(cx.now);
        if !is_wanted {
            return delivery.erase(cx);
        }
        delivery.id = self.next_id();
        self.last_id = delivery.id;
        if is_stored {
            delivery.save(cx, self.record);
        }
        if let Some(link) = &mut self.link {
            link.send(cx, &delivery.message, Envelope { id: delivery.id, ..delivery.grant.envelope() });
            link.sent += 1;
        }
        self.in_flight.push(cx, delivery);
    }

    pub fn may_send(&self, message: &Message, grant: &Grant) -> bool {
        self.rights.reads(&message.topic)
            && self.link.as_ref().is_some_and(|link| grant.envelope().fits(message, link.dialect))
    }

    /// Sends all that its window has room for: first what an earlier connection left unfinished, and then the queue.
    pub fn pump(&mut self, cx: &mut Context<'_>) {
        while let Some(link) = self.link.as_ref().filter(|link| link.sent < link.window)
            && let Some(delivery) = self.in_flight.get(link.sent)
        {
            let (position, is_barred) =
                (link.sent, !delivery.is_released && !self.may_send(&delivery.message, &delivery.grant));
            let Some(link) = self.link.as_mut().filter(|_| !is_barred) else {
                self.in_flight.remove(cx, position).into_iter().for_each(|delivery| delivery.erase(cx));
                continue;
            };
            link.sent += 1;
            if delivery.is_released {
                link.acknowledge(cx, Ack::Released, delivery.id, None);
            } else {
                link.send(
                    cx,
                    &delivery.message,
                    Envelope { id: delivery.id, is_repeat: true, ..delivery.grant.envelope() },
                );
            }
        }
        while self.may_launch(cx)
            && let Some(delivery) = self.queue.remove(cx, 0)
        {
            self.launch(cx, delivery, self.is_durable);
        }
    }

    /// Takes a client's answer to a message in flight. Says whether there was one with that id.
    pub fn settle(&mut self, cx: &mut Context<'_>, step: Ack, id: u16, is_refusal: bool) -> bool {
        let is_answered = |delivery: &Delivery| match step {
            Ack::Acknowledged => delivery.id == id && delivery.grant.qos == 1,
            Ack::Received => delivery.id == id && delivery.grant.qos == 2,
            Ack::Released | Ack::Completed => delivery.id == id && delivery.is_released,
        };
        let (Some(link), Some(position)) = (&mut self.link, self.in_flight.iter().position(is_answered)) else {
            return false;
        };
        if let Some(delivery) = self.in_flight.get_mut(position).filter(|_| step == Ack::Received && !is_refusal) {
            if !std::mem::replace(&mut delivery.is_released, true) && delivery.record != 0 {
                delivery.save(cx, self.record);
            }
            link.acknowledge(cx, Ack::Released, id, None);
        } else if let Some(delivery) = self.in_flight.remove(cx, position) {
            link.sent -= usize::from(position < link.sent);
            delivery.erase(cx);
        }
        true
    }
}
