//! Writes the packets that a client gets.

use bytes::BufMut;
use mqtt5_protocol::encoding::{encode_variable_int, variable_int_len};
use mqtt5_protocol::{Properties, PropertyId};
use tupled_model::time::Time;

use super::inbound::{Ack, Dialect};
use super::refusal::{Reason, Refusal};
use crate::message::Message;

/// What differs between two subscribers' copies of a message.
#[derive(Clone, Copy, Default)]
pub(crate) struct Envelope<'a> {
    pub qos: u8,
    pub retain: bool,
    pub is_repeat: bool,
    pub id: u16,
    pub identifiers: &'a [u32],
    /// With whether the client knows it already, so that the topic is left out.
    pub alias: Option<(u16, bool)>,
}

impl Envelope<'_> {
    fn topic<'m>(&self, message: &'m Message) -> &'m str {
        if let Some((_, true)) = self.alias { "" } else { &message.topic }
    }

    /// The lengths of the properties and of the packet's body.
    fn lengths(&self, message: &Message, dialect: Dialect) -> (usize, usize) {
        let plain = 2 + self.topic(message).len() + if self.qos > 0 { 2 } else { 0 } + message.payload.len();
        if !dialect.is_five() {
            return (0, plain);
        }
        let properties = message.encoded_properties().len()
            + message.lifetime.map_or(0, |_| 5)
            + self.alias.map_or(0, |_| 3)
            + self.identifiers.iter().map(|identifier| 1 + variable_int_len(*identifier)).sum::<usize>();
        (properties, plain + variable_int_len(properties as u32) + properties)
    }

    #[inline]
    pub fn fits(&self, message: &Message, dialect: Dialect) -> bool {
        dialect.takes(self.lengths(message, dialect).1)
    }
}

#[inline]
fn put_length(out: &mut Vec<u8>, length: usize) {
    match length {
        ..0x80 => out.push(length as u8),
        _ => encode_variable_int(out, length as u32).expect("the packet has been seen to fit"),
    }
}

/// All of a PUBLISH but its payload. The message must [fit](Envelope::fits).
#[inline]
pub(crate) fn write_publish_head(
    out: &mut Vec<u8>,
    message: &Message,
    envelope: Envelope<'_>,
    dialect: Dialect,
    now: Time,
) {
    let ((properties, body), topic) = (envelope.lengths(message, dialect), envelope.topic(message));
    out.push(0x30 | u8::from(envelope.is_repeat) << 3 | envelope.qos << 1 | u8::from(envelope.retain));
    put_length(out, body);
    out.extend_from_slice(&(topic.len() as u16).to_be_bytes());
    out.extend_from_slice(topic.as_bytes());
    if envelope.qos > 0 {
        out.put_u16(envelope.id);
    }
    if !dialect.is_five() {
        return;
    }
    put_length(out, properties);
    out.extend_from_slice(message.encoded_properties());
    if let Some(seconds) = message.seconds_left(now) {
        out.push(PropertyId::MessageExpiryInterval as u8);
        out.put_u32(seconds);
    }
    if let Some((alias, _)) = envelope.alias {
        out.push(PropertyId::TopicAlias as u8);
        out.put_u16(alias);
    }
    for identifier in envelope.identifiers {
        out.push(PropertyId::SubscriptionIdentifier as u8);
        put_length(out, *identifier as usize);
    }
}

pub(crate) fn write_ack(out: &mut Vec<u8>, step: Ack, id: u16, refusal: Option<&Refusal>, dialect: Dialect) {
    let [high, low] = id.to_be_bytes();
    match refusal.filter(|_| dialect.is_five()) {
        None => out.extend_from_slice(&[step as u8, 2, high, low]),
        Some(refusal) => {
            let why = dialect.wants_reasons.then_some(&*refusal.why);
            write_explained(out, step as u8, &[high, low, refusal.reason.into()], why, dialect);
        }
    }
}

/// A SUBACK or an UNSUBACK.
pub(crate) fn write_codes(out: &mut Vec<u8>, is_subscribe: bool, id: u16, reasons: &[Reason], dialect: Dialect) {
    let mut body = id.to_be_bytes().to_vec();
    if dialect.is_five() {
        body.push(0);
        body.extend(reasons.iter().map(|reason| u8::from(*reason)));
    } else if is_subscribe {
        body.extend(reasons.iter().map(|reason| u8::from(*reason).min(0x80)));
    }
    write_packet(out, if is_subscribe { 0x90 } else { 0xb0 }, &body);
}

/// `verdict` has whether a session was found, and the server's properties.
pub(crate) fn write_connack(out: &mut Vec<u8>, verdict: Result<(bool, &Properties), &Refusal>, dialect: Dialect) {
    match verdict {
        Ok((is_present, properties)) => {
            let mut body = vec![u8::from(is_present && dialect.level > 3), 0];
            if dialect.is_five() {
                properties.encode(&mut body).expect("the server's own properties are sound");
            }
            write_packet(out, 0x20, &body);
        }
        Err(refusal) if dialect.is_five() => {
            let is_stopping = refusal.reason == Reason::ServerShuttingDown;
            let reason = if is_stopping { Reason::ServerUnavailable } else { refusal.reason };
            write_explained(out, 0x20, &[0, reason.into()], Some(&refusal.why), dialect);
        }
        Err(refusal) => {
            let code = match refusal.reason {
                Reason::UnsupportedProtocolVersion => 1,
                Reason::ClientIdentifierNotValid => 2,
                Reason::ServerShuttingDown | Reason::QuotaExceeded => 3,
                Reason::BadUsernameOrPassword => 4,
                Reason::NotAuthorized => 5,
                // Version 3 closes the connection on a fault of form, and says nothing.
                _ => return,
            };
            write_packet(out, 0x20, &[0, code]);
        }
    }
}

pub(crate) fn write_disconnect(out: &mut Vec<u8>, refusal: &Refusal, dialect: Dialect) {
    if dialect.is_five() {
        write_explained(out, 0xe0, &[refusal.reason.into()], Some(&refusal.why), dialect);
    }
}

/// The reason's text is left out if the client could not take it, and so is the packet if even that is too large.
fn write_explained(out: &mut Vec<u8>, first: u8, head: &[u8], why: Option<&str>, dialect: Dialect) {
    let (mut properties, mut body) = (Properties::new(), head.to_vec());
    if let Some(why) = why {
        properties.set_reason_string(why[..why.floor_char_boundary(1024)].replace(char::is_control, " "));
    }
    if properties.encode(&mut body).is_err() || !dialect.takes(body.len()) {
        body = [head, &[0]].concat();
    }
    if dialect.takes(body.len()) {
        write_packet(out, first, &body);
    }
}

fn write_packet(out: &mut Vec<u8>, first: u8, body: &[u8]) {
    out.push(first);
    put_length(out, body.len());
    out.extend_from_slice(body);
}
