//! Traffic between nodes: streams upgraded from HTTP on the one port, which carry frames.

mod answer;
mod dial;
mod frames;
mod handshake;
mod message;
mod network;
mod snapshot;

pub(crate) use self::answer::route;
pub(crate) use self::dial::{Dialer, Peer};
pub(crate) use self::frames::{Connection, Reader, send_all};
pub(crate) use self::message::{Answer, Question, Standing};
pub(crate) use self::network::Network;
