//! One subscriber's copy of a message of QoS 1 or 2, and a queue of those.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arcstr::ArcStr;
use foldhash::HashMap;
use smallvec::SmallVec;
use tupled_model::codec::{Decoder, put_bytes, put_number};
use tupled_model::log_record::Damaged;

use crate::context::{Context, Record};
use crate::message::Message;
use crate::subscription::Options;
use crate::wire::Envelope;

/// What a session's matching subscriptions make of a message.
#[derive(Clone, Default)]
pub(crate) struct Grant {
    pub qos: u8,
    pub retain: bool,
    pub identifiers: SmallVec<[u32; 2]>,
}

impl Grant {
    #[inline]
    pub fn new(message: &Message, options: Options) -> Grant {
        let mut grant = Grant::default();
        grant.add(message, options);
        grant
    }

    #[inline]
    pub fn add(&mut self, message: &Message, options: Options) {
        self.qos = self.qos.max(options.qos.min(message.qos));
        self.retain |= options.keeps_retain && message.retain;
        if options.identifier != 0 {
            self.identifiers.push(options.identifier);
        }
    }

    #[inline]
    pub fn envelope(&self) -> Envelope<'_> {
        Envelope { qos: self.qos, retain: self.retain, identifiers: &self.identifiers, ..Envelope::default() }
    }
}

pub(crate) struct Delivery {
    pub message: Arc<Message>,
    pub grant: Grant,
    /// The shared subscription that it came through.
    pub group: Option<ArcStr>,
    /// Zero until it is in flight.
    pub id: u16,
    /// The client has received it at QoS 2, so only the release is ever sent again.
    pub is_released: bool,
    pub record: u64,
}

impl Delivery {
    pub fn new(message: &Arc<Message>, grant: Grant, group: Option<ArcStr>) -> Delivery {
        Delivery { message: message.clone(), grant, group, id: 0, is_released: false, record: 0 }
    }

    /// `session` is the record of the session that has it, or zero. The message is stored once, for all its copies.
    pub fn save(&mut self, cx: &mut Context<'_>, session: u64) {
        let mut message = self.message.record.load(Relaxed);
        if message == 0 {
            cx.save(Record::Message, &mut message, |out| self.message.encode(out));
            self.message.record.store(message, Relaxed);
        }
        if self.record == 0 {
            *cx.common.references.entry(message).or_default() += 1;
        }
        let Delivery { grant, group, id, is_released, record, .. } = self;
        cx.save(Record::Delivery, record, |out| {
            let numbers =
                [session, message, grant.qos.into(), grant.retain.into(), (*id).into(), (*is_released).into()];
            numbers.into_iter().for_each(|number| put_number(out, number));
            put_bytes(out, group.as_deref().unwrap_or_default());
            grant.identifiers.iter().for_each(|identifier| put_number(out, (*identifier).into()));
        });
    }

    /// With its session's record.
    pub fn decode(
        record: u64,
        mut from: Decoder<'_>,
        messages: &HashMap<u64, Arc<Message>>,
    ) -> Result<(Delivery, u64), Damaged> {
        let session = from.number()?;
        let message = messages.get(&from.number()?).ok_or(Damaged("a delivery's message is missing"))?.clone();
        let mut grant =
            Grant { qos: from.number()?.clamp(1, 2) as u8, retain: from.number()? == 1, ..Grant::default() };
        let (id, is_released) = (from.number()? as u16, from.number()? == 1);
        let group = Some(from.text()?).filter(|name| !name.is_empty()).map(ArcStr::from);
        while !from.0.is_empty() {
            grant.identifiers.push(from.number()? as u32 & 0x0fff_ffff);
        }
        Ok((Delivery { message, grant, group, id, is_released, record }, session))
    }

    /// Removes its record, and the message's if no other refers to that.
    pub fn erase(self, cx: &mut Context<'_>) {
        let message = self.message.record.load(Relaxed);
        if let Some(count) = cx.common.references.get_mut(&message).filter(|_| self.record != 0) {
            *count -= 1;
            if *count == 0 {
                cx.common.references.remove(&message);
                cx.erase(Record::Message, self.message.record.swap(0, Relaxed));
            }
        }
        cx.erase(Record::Delivery, self.record);
    }

    fn weight(&self) -> usize {
        size_of::<Delivery>() + self.message.weight()
    }
}

/// It keeps count of its memory, and of everyone's.
#[derive(Default)]
pub(crate) struct Queue {
    deliveries: VecDeque<Delivery>,
    bytes: usize,
}

impl std::ops::Deref for Queue {
    type Target = VecDeque<Delivery>;

    fn deref(&self) -> &VecDeque<Delivery> {
        &self.deliveries
    }
}

impl Queue {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get_mut(&mut self, position: usize) -> Option<&mut Delivery> {
        self.deliveries.get_mut(position)
    }

    pub fn insert(&mut self, cx: &mut Context<'_>, position: usize, delivery: Delivery) {
        self.bytes += delivery.weight();
        cx.common.queue_bytes += delivery.weight();
        cx.common.figures.queued += 1;
        self.deliveries.insert(position, delivery);
    }

    pub fn push(&mut self, cx: &mut Context<'_>, delivery: Delivery) {
        self.insert(cx, self.len(), delivery);
    }

    pub fn remove(&mut self, cx: &mut Context<'_>, position: usize) -> Option<Delivery> {
        let delivery = self.deliveries.remove(position)?;
        self.bytes -= delivery.weight();
        cx.common.queue_bytes -= delivery.weight();
        cx.common.figures.queued -= 1;
        if self.is_empty() {
            self.deliveries.shrink_to(4);
        }
        Some(delivery)
    }

    pub fn erase_front_while(&mut self, cx: &mut Context<'_>, is_spent: impl Fn(&Delivery) -> bool) {
        while self.front().is_some_and(&is_spent)
            && let Some(delivery) = self.remove(cx, 0)
        {
            delivery.erase(cx);
        }
    }

    pub fn erase_expired(&mut self, cx: &mut Context<'_>) {
        let now = cx.now;
        self.erase_front_while(cx, |delivery| delivery.message.is_expired(now));
    }
}
