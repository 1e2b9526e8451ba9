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

#[cfg(test)]
mod tests;
