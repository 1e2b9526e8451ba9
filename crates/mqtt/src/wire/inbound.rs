//! Reads the packets that a client sends once it is connected.

use bytes::{Buf, Bytes};
use mqtt5_protocol::encoding::{decode_string, decode_variable_int, variable_int_len};
use mqtt5_protocol::packet::subscribe::{RetainHandling, SubscriptionOptions};
use mqtt5_protocol::{Properties, PropertyId};

use super::fields::{self, OF_MESSAGE, packet_id, require};
use super::refusal::{Reason, Refusal};
use crate::config::MOST_FILTERS_IN_PACKET;
use crate::message::Message;

/// The most that a packet's length can say.
const LONGEST_BODY: usize = (1 << 28) - 1;

/// How one client's packets are spelled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dialect {
    /// 3 is version 3.1, and 4 is 3.1.1.
    pub level: u8,
    pub is_bridge: bool,
    pub wants_reasons: bool,
    /// That the client takes.
    pub largest_packet: u32,
}

impl Default for Dialect {
    fn default() -> Dialect {
        Dialect { level: 4, is_bridge: false, wants_reasons: true, largest_packet: u32::MAX }
    }
}

impl Dialect {
    pub fn is_five(self) -> bool {
        self.level == 5
    }

    /// Whether the client can be sent a packet with a body of this length.
    #[inline]
    pub fn takes(self, body: usize) -> bool {
        body <= LONGEST_BODY && 1 + variable_int_len(body as u32) + body <= self.largest_packet as usize
    }

    /// Refuses a request whose answer the client could not be sent.
    pub fn require_room(self, answer: usize) -> Result<(), Refusal> {
        let why = "the answer is larger than the client's Maximum Packet Size; raise that";
        require(self.takes(answer), || Refusal::new(Reason::PacketTooLarge, why))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub first: u8,
    pub body: &'a [u8],
    /// Its length takes more bytes than it needs, which only version 5 forbids.
    is_padded: bool,
}

impl<'a> Frame<'a> {
    /// Takes a packet off the front of `bytes`, if a whole one is there.
    pub fn take(bytes: &mut &'a [u8], largest: usize) -> Result<Option<Frame<'a>>, Refusal> {
        let Some((&first, mut rest)) = bytes.split_first() else { return Ok(None) };
        if rest.len() < 4 && rest.iter().all(|byte| byte & 0x80 != 0) {
            return Ok(None);
        }
        let length = decode_variable_int(&mut rest)? as usize;
        let head = bytes.len() - rest.len();

        if head + length > largest {
            let why = format!("a packet may have {largest} bytes; send less, or raise the server's --max-entry");
            return Err(Refusal::new(Reason::PacketTooLarge, why));
        }
        Ok(rest.split_at_checked(length).map(|(body, rest)| {
            *bytes = rest;
            Frame { first, body, is_padded: head > 1 + variable_int_len(length as u32) }
        }))
    }
}

/// The steps of QoS 1 and 2, as the first bytes of their packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ack {
    Acknowledged = 0x40,
    Received = 0x50,
    Released = 0x62,
    Completed = 0x70,
}

pub(crate) struct Publish {
    pub message: Message,
    /// Zero at QoS 0.
    pub id: u16,
    pub alias: Option<u16>,
}

/// One filter of a SUBSCRIBE.
pub(crate) struct Request {
    pub filter: String,
    pub options: SubscriptionOptions,
    /// Zero is none.
    pub identifier: u32,
}

pub(crate) enum Inbound {
    Publish(Publish),
    Ack { step: Ack, id: u16, is_refusal: bool },
    Subscribe(u16, Vec<Request>),
    Unsubscribe(u16, Vec<String>),
    Ping,
    Disconnect { keeps_will: bool, session_expiry: Option<u32> },
}

impl Inbound {
    pub fn read(Frame { first, mut body, is_padded }: Frame<'_>, dialect: Dialect) -> Result<Inbound, Refusal> {
        let (body, is_five) = (&mut body, dialect.is_five());
        require(!(is_five && is_padded), Refusal::padded)?;
        let mut ack = |step| {
            let id = packet_id(body)?;
            ending(body, is_five, &[]).map(|(code, _)| Inbound::Ack { step, id, is_refusal: code >= 0x80 })
        };
        let packet = match first {
            0x30..=0x3f => Inbound::Publish(publish(first, body, is_five)?),
            0x40 => ack(Ack::Acknowledged)?,
            0x50 => ack(Ack::Received)?,
            0x62 => ack(Ack::Released)?,
            0x70 => ack(Ack::Completed)?,
            0x82 => Inbound::Subscribe(packet_id(body)?, requests(body, dialect)?),
            0xa2 => {
                let id = packet_id(body)?;
                fields::properties(body, is_five, &[])?;
                Inbound::Unsubscribe(id, list(body, dialect, |body| Ok(decode_string(body)?))?)
            }
            0xc0 => Inbound::Ping,
            0xe0 => {
                let (code, all) = ending(body, is_five, &[PropertyId::SessionExpiryInterval])?;
                let session_expiry = all.and_then(|all| all.get_session_expiry_interval());
                Inbound::Disconnect { keeps_will: code != 0, session_expiry }
            }
            0x10 | 0x20 | 0x90 | 0xb0 | 0xd0 | 0xf0 => {
                return Err(Refusal::protocol("a client may not send that packet now"));
            }
            _ => return Err(Refusal::malformed("the packet has a reserved type or flag")),
        };
        require(body.is_empty(), || Refusal::malformed("the packet is longer than its fields")).map(|()| packet)
    }
}

fn publish(first: u8, body: &mut &[u8], is_five: bool) -> Result<Publish, Refusal> {
    let (is_repeat, qos, retain) = (first & 8 != 0, first >> 1 & 3, first & 1 != 0);
    require(qos > 0 || !is_repeat, || Refusal::malformed("a message of QoS 0 is never a repeat"))?;
    let topic = decode_string(body)?;
    let id = if qos > 0 { packet_id(body)? } else { 0 };
    let all = fields::properties(
        body,
        is_five,
        &[&OF_MESSAGE, &[PropertyId::TopicAlias, PropertyId::SubscriptionIdentifier]],
    )?;
    let has_identifier = all.as_ref().is_some_and(|all| all.contains(PropertyId::SubscriptionIdentifier));
    require(!has_identifier, || Refusal::protocol("only the server sends a subscription identifier with a message"))?;
    let alias = all.as_ref().and_then(Properties::get_topic_alias);
    require(alias.is_some() || !topic.is_empty(), || Refusal::protocol("the message has no topic"))?;
    let payload = Bytes::copy_from_slice(std::mem::take(body));
    Ok(Publish { message: fields::message(topic, payload, qos, retain, all.as_ref())?, id, alias })
}

fn requests(body: &mut &[u8], dialect: Dialect) -> Result<Vec<Request>, Refusal> {
    let all = fields::properties(body, dialect.is_five(), &[&[PropertyId::SubscriptionIdentifier]])?;
    let identifiers = all.map(|all| all.subscription_identifiers()).unwrap_or_default();
    require(identifiers.len() < 2, || Refusal::protocol("a SUBSCRIBE has at most one identifier"))?;
    list(body, dialect, |body| {
        let (filter, bits) = (decode_string(body)?, body.try_get_u8()?);
        require(dialect.is_five() || bits < 3, || Refusal::malformed("a subscription has a reserved flag"))?;
        require(bits & 3 != 3 && bits & 0x30 != 0x30, || Refusal::protocol("a subscription's option is out of range"))?;
        let mut options = SubscriptionOptions::decode(bits)?;
        // A bridge must not get back what it has sent, and must learn what is retained.
        if dialect.is_bridge && !dialect.is_five() && !filter.starts_with("$share/") {
            (options.no_local, options.retain_as_published) = (true, true);
            options.retain_handling = RetainHandling::SendAtSubscribe;
        }
        Ok(Request { filter, options, identifier: identifiers.first().copied().unwrap_or(0) })
    })
}

fn list<T>(
    body: &mut &[u8],
    dialect: Dialect,
    mut read: impl FnMut(&mut &[u8]) -> Result<T, Refusal>,
) -> Result<Vec<T>, Refusal> {
    require(!body.is_empty(), || Refusal::protocol("the packet names no filter"))?;
    let items = std::iter::from_fn(|| (!body.is_empty()).then(|| read(body)));
    let items: Vec<T> = items.take(MOST_FILTERS_IN_PACKET).collect::<Result<_, _>>()?;
    // An identifier, no properties, and a code for each filter.
    dialect.require_room(3 + items.len())?;
    let too_many =
        || Refusal::new(Reason::QuotaExceeded, format!("a packet may name {MOST_FILTERS_IN_PACKET} filters"));
    require(body.is_empty(), too_many).map(|()| items)
}

/// The reason code and properties that version 5 may leave off the end of a packet.
fn ending(body: &mut &[u8], is_five: bool, allowed: &[PropertyId]) -> Result<(u8, Option<Properties>), Refusal> {
    let code = if is_five { body.try_get_u8().unwrap_or(0) } else { 0 };
    Ok((code, fields::properties(body, is_five && !body.is_empty(), &[allowed, &[PropertyId::ReasonString]])?))
}
