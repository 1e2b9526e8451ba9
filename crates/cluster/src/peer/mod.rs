//! Traffic between nodes: streams upgraded from HTTP on the one port, which carry frames.

mod dial;
mod frames;
mod handshake;
mod message;
mod network;
pub(crate) mod snapshot;

pub(crate) use self::dial::{Dialer, LONGEST_IDLE, Peer};
pub(crate) use self::frames::{Connection, receive, send_all};
pub(crate) use self::handshake::{Addressee, PATH, PROTOCOL, Secret};
pub(crate) use self::message::{Answer, Question, Standing};
pub(crate) use self::network::Network;
