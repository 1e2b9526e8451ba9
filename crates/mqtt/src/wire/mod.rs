//! MQTT's packets.
//!
//! `mqtt5-protocol` reads and writes their strings, numbers and properties. The packets themselves are put together
//! here, because its own refuse a password with no user name, take any property anywhere, and know neither 3.1 nor
//! bridges.

mod connect;
mod fields;
mod inbound;
mod outbound;
mod refusal;

pub(crate) use self::connect::Connect;
pub(crate) use self::inbound::{Ack, Dialect, Frame, Inbound, Publish, Request};
pub(crate) use self::outbound::{
    Envelope, write_ack, write_codes, write_connack, write_disconnect, write_publish_head,
};
pub(crate) use self::refusal::{Reason, Refusal};

/// For fuzzing: reads a CONNECT and the packets after it, and says how many were sound.
pub fn read_all(mut bytes: &[u8]) -> usize {
    let (mut dialect, mut count) = (Dialect::default(), 0);
    while let Ok(Some(frame)) = Frame::take(&mut bytes, 1 << 20)
        && if count == 0 { Connect::read(frame, &mut dialect).is_ok() } else { Inbound::read(frame, dialect).is_ok() }
    {
        count += 1;
    }
    count
}
