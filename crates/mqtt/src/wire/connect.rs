//! Reads a CONNECT.

use bytes::{Buf, Bytes};
use mqtt5_protocol::encoding::{decode_binary, decode_string};
use mqtt5_protocol::{PropertyId, PropertyValue};
use tupled_model::time::Span;

use super::fields::{self, OF_MESSAGE, require};
use super::inbound::{Dialect, Frame};
use super::refusal::{Reason, Refusal};
use crate::message::Will;

/// Mosquitto's bridges add this to the protocol's level.
const BRIDGE: u8 = 0x80;

const ALLOWED: [PropertyId; 8] = {
    use PropertyId::*;
    [
        SessionExpiryInterval,
        ReceiveMaximum,
        MaximumPacketSize,
        TopicAliasMaximum,
        RequestResponseInformation,
        RequestProblemInformation,
        AuthenticationMethod,
        AuthenticationData,
    ]
};

pub(crate) struct Connect {
    pub id: String,
    pub clean_start: bool,
    pub keep_alive: u16,
    /// In seconds. The highest means never.
    pub session_expiry: u32,
    pub will: Option<Will>,
    pub password: Option<Bytes>,
    pub receive_maximum: u16,
    pub alias_maximum: u16,
}

impl Connect {
    /// Fills in `dialect` as soon as it can, since a refusal must be spoken in it.
    pub fn read(Frame { first, mut body, .. }: Frame<'_>, dialect: &mut Dialect) -> Result<Connect, Refusal> {
        let body = &mut body;
        require(first == 0x10, || Refusal::protocol("the first packet must be a CONNECT"))?;
        let (name, level) = (decode_string(body)?, body.try_get_u8()?);
        match (name.as_str(), level & !BRIDGE) {
            ("MQTT", 4 | 5) | ("MQIsdp", 3) => {
                (dialect.level, dialect.is_bridge) = (level & !BRIDGE, level & BRIDGE != 0)
            }
            ("MQTT" | "MQIsdp", _) => {
                return Err(Refusal::new(Reason::UnsupportedProtocolVersion, "it is not 3.1, 3.1.1 or 5"));
            }
            _ => return Err(Refusal::malformed("the protocol is not MQTT")),
        }
        let (flags, keep_alive, is_five) = (body.try_get_u8()?, body.try_get_u16()?, dialect.is_five());
        let [reserved, clean_start, has_will, _, _, will_retain, has_password, has_user] =
            std::array::from_fn(|bit| flags & 1 << bit != 0);
        let is_sound = !reserved && (has_will || flags & 0x38 == 0) && (is_five || has_user || !has_password);
        require(is_sound, || Refusal::malformed("the CONNECT's flags contradict each other"))?;

        let all = fields::properties(body, is_five, &[&ALLOWED])?.unwrap_or_default();
        dialect.largest_packet = all.get_maximum_packet_size().unwrap_or(u32::MAX);
        dialect.wants_reasons = all.get_request_problem_information().unwrap_or(true);
        if all.contains(PropertyId::AuthenticationMethod) {
            return Err(Refusal::new(Reason::BadAuthenticationMethod, "give a token as the password"));
        }
        require(!all.contains(PropertyId::AuthenticationData), || {
            Refusal::protocol("authentication data needs a method")
        })?;

        let id = decode_string(body)?;
        let will = has_will.then(|| read_will(body, is_five, flags >> 3 & 3, will_retain)).transpose()?;
        has_user.then(|| decode_string(body)).transpose()?;
        let password = has_password.then(|| decode_binary(body)).transpose()?;
        require(body.is_empty(), || Refusal::malformed("the packet is longer than its fields"))?;
        let lasts_for_ever = !is_five && !clean_start;
        Ok(Connect {
            id,
            clean_start,
            keep_alive,
            session_expiry: if lasts_for_ever { u32::MAX } else { all.get_session_expiry_interval().unwrap_or(0) },
            will,
            password,
            receive_maximum: all.get_receive_maximum().unwrap_or(u16::MAX),
            alias_maximum: all.get_topic_alias_maximum().unwrap_or(0),
        })
    }
}

fn read_will(body: &mut &[u8], is_five: bool, qos: u8, retain: bool) -> Result<Will, Refusal> {
    let all = fields::properties(body, is_five, &[&OF_MESSAGE, &[PropertyId::WillDelayInterval]])?;
    let message = fields::message(decode_string(body)?, decode_binary(body)?, qos, retain, all.as_ref())?;
    require(!message.topic.is_empty(), || Refusal::new(Reason::TopicNameInvalid, "the will has no topic"))?;
    let delay = match all.as_ref().and_then(|all| all.get(PropertyId::WillDelayInterval)) {
        Some(PropertyValue::FourByteInteger(seconds)) => Span::seconds((*seconds).into()),
        _ => Span::ZERO,
    };
    Ok(Will { message, delay })
}
