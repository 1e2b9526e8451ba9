//! Reads the fields that several packets have.

use bytes::{Buf, Bytes};
use mqtt5_protocol::{Properties, PropertyId, PropertyValue};
use tupled_model::topic::is_topic;

use super::refusal::{Reason, Refusal};
use crate::message::{self, Message};

/// What a PUBLISH and a will may both have.
pub(super) const OF_MESSAGE: [PropertyId; 5] = {
    use PropertyId::*;
    [PayloadFormatIndicator, MessageExpiryInterval, ContentType, ResponseTopic, CorrelationData]
};

pub(super) fn require(holds: bool, fault: impl FnOnce() -> Refusal) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(fault()) }
}

pub(super) fn packet_id(body: &mut &[u8]) -> Result<u16, Refusal> {
    Some(body.try_get_u16()?).filter(|id| *id != 0).ok_or_else(|| Refusal::protocol("a packet identifier is never 0"))
}

/// `None` if there are none. User properties are allowed everywhere.
pub(super) fn properties(
    body: &mut &[u8],
    is_five: bool,
    allowed: &[&[PropertyId]],
) -> Result<Option<Properties>, Refusal> {
    if !is_five {
        return Ok(None);
    } else if let [0, rest @ ..] = body {
        *body = rest;
        return Ok(None);
    }
    let (before, all) = (body.len(), Properties::decode(body)?);
    require(before - body.len() == all.encoded_len(), Refusal::padded)?;
    for (id, value) in all.iter() {
        let is_allowed = id == PropertyId::UserProperty || allowed.iter().any(|ids| ids.contains(&id));
        require(is_allowed, || Refusal::malformed("the packet has a property that does not belong in it"))?;
        match (id, value) {
            (_, PropertyValue::Byte(2..))
            | (PropertyId::ReceiveMaximum, PropertyValue::TwoByteInteger(0))
            | (PropertyId::MaximumPacketSize, PropertyValue::FourByteInteger(0))
            | (_, PropertyValue::VariableByteInteger(0)) => {
                return Err(Refusal::protocol("a property is out of range"));
            }
            (PropertyId::ResponseTopic, PropertyValue::Utf8String(topic)) if !is_topic(topic) => {
                return Err(Refusal::protocol("a response topic may not be empty or have + or #"));
            }
            _ => {}
        }
    }
    Ok(Some(all))
}

/// An empty topic is left for the caller to refuse, since an alias may stand for it.
pub(super) fn message(
    topic: String,
    payload: Bytes,
    qos: u8,
    retain: bool,
    all: Option<&Properties>,
) -> Result<Message, Refusal> {
    require(qos < 3, || Refusal::malformed("there is no QoS 3"))?;
    require(topic.is_empty() || is_topic(&topic), || {
        Refusal::new(Reason::TopicNameInvalid, "a topic may not have + or #")
    })?;
    Ok(Message {
        topic: topic.into(),
        payload,
        qos,
        retain,
        lifetime: all.and_then(Properties::get_message_expiry_interval),
        forwarded: all.and_then(|all| message::Properties::among(all).encode()),
        ..Message::default()
    })
}
