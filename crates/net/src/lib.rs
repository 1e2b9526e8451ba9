//! How one part of tupled reaches another: the library its server, a link its other side, and a node its peers.

mod address;
#[cfg(feature = "http")]
pub mod frames;
#[cfg(feature = "http")]
pub mod http;
mod tls;

pub use self::address::{Address, Stream, Transport};
